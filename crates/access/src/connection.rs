//! The Secret that an application connects with.

use holdfast_protocol::Sensitive;
use holdfast_protocol::access::Endpoint;
use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL, Key};
use k8s_openapi::ByteString;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::api::API;
use crate::item::Item;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub fn secret_name(object: &str) -> String {
    format!("{object}-connection")
}

pub struct Connection<'a> {
    pub database: &'a str,
    pub username: &'a str,
    pub password: &'a Sensitive,
    pub endpoint: &'a Endpoint,
    /// Past any pooler, for what needs a whole session.
    pub direct: &'a Endpoint,
}

impl Connection<'_> {
    pub fn secret(&self, server: &Key, item: &Item) -> Value {
        let Self { database, username, endpoint, direct, .. } = *self;
        let password = self.password.expose();
        let [path, user, secret] = [database, username, password].map(|text| utf8_percent_encode(text, ESCAPED));
        // Verifying needs the CA in a file, whose path only the application knows.
        let mode = |endpoint: &Endpoint| if endpoint.tls { "require" } else { "disable" };
        let rest =
            |endpoint: &Endpoint| format!("{}:{}/{path}?sslmode={}", endpoint.host, endpoint.port, mode(endpoint));
        let entries = [
            ("type", "postgresql".into()),
            ("provider", "holdfast".into()),
            ("host", endpoint.host.clone()),
            ("port", endpoint.port.to_string()),
            ("database", database.into()),
            ("username", username.into()),
            ("password", password.into()),
            ("uri", format!("postgresql://{user}:{secret}@{}", rest(endpoint))),
            ("direct-uri", format!("postgresql://{user}:{secret}@{}", rest(direct))),
            ("jdbc-url", format!("jdbc:postgresql://{}&user={user}&password={secret}", rest(endpoint))),
        ];
        let entries = entries.into_iter().chain(endpoint.ca.clone().map(|ca| ("ca.crt", ca)));
        json!({
            "apiVersion": "v1", "kind": "Secret", "type": "servicebinding.io/postgresql",
            "metadata": {
                "name": secret_name(&item.name), "namespace": server.namespace(),
                "labels": {ENGINE_LABEL: API, DATABASE_LABEL: server.name()},
                "ownerReferences": [item.as_owner()],
            },
            "data": entries.map(|(key, text)| (key, json!(ByteString(text.into())))).collect::<Value>(),
        })
    }
}
