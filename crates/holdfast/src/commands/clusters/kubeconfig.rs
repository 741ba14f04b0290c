//! The operator's kubeconfig, with a context for each member cluster. Entries that others wrote stay as they are.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::Config;
use serde_json::{Value, json};

use super::access::Credentials;

const LISTS: [&str; 3] = ["clusters", "users", "contexts"];

/// How the operator reaches one cluster.
pub struct Entry {
    pub server: String,
    server_name: Option<String>,
    ca_bundle: String,
    token: String,
}

impl Entry {
    /// Trusts the cluster's own CA and those of the user's context, as a proxy may stand in front.
    pub fn new(server: Option<String>, users: &Config, Credentials { token, ca }: Credentials) -> Self {
        let users_server = users.cluster_url.to_string().trim_end_matches('/').to_owned();
        let server = server.unwrap_or_else(|| users_server.clone());
        let pem = |der: &Vec<u8>| {
            let lines: Vec<String> = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
            format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
        };
        let others: String = users.root_cert.iter().flatten().map(pem).filter(|pem| !ca.contains(pem)).collect();
        let server_name = users.tls_server_name.clone().filter(|_| server == users_server);
        Self { server, server_name, ca_bundle: others + &ca, token }
    }
}

#[derive(Clone, PartialEq)]
pub struct Kubeconfig(Value);

impl Default for Kubeconfig {
    fn default() -> Self {
        Self(json!({"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []}))
    }
}

impl Kubeconfig {
    /// Gives no cause, because the parser's message could quote a token.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}');
        let mut fields: serde_json::Map<String, Value> = serde_saphyr::from_str(text).ok()?;
        for list in LISTS {
            let items = fields.entry(list).or_insert(Value::Null);
            *items = if items.is_null() { json!([]) } else { items.is_array().then(|| items.take())? };
        }
        Some(Self(fields.into()))
    }

    /// JSON, which is also YAML. Absent if it would not open again: YAML limits the length of a key.
    pub fn to_bytes(&self) -> Option<Vec<u8>> {
        Some(format!("{:#}\n", self.0).into_bytes()).filter(|bytes| Self::parse(bytes).is_some())
    }

    pub fn names(&self) -> Vec<String> {
        self.items("contexts").filter_map(|context| context["name"].as_str()).map(String::from).collect()
    }

    pub fn server_of(&self, name: &str) -> Option<String> {
        let cluster = &self.items("contexts").find(|context| context["name"] == name)?["context"]["cluster"];
        Some(self.items("clusters").find(|it| it["name"] == *cluster)?["cluster"]["server"].as_str()?.into())
    }

    pub fn set(&mut self, name: &str, entry: &Entry) {
        let before = self.clone();
        self.remove(name);
        // Another context may use a cluster or a user that has this name.
        let is_taken = |own: &String| LISTS[..2].iter().any(|list| self.items(list).any(|item| item["name"] == **own));
        let own = std::iter::successors(Some(name.to_owned()), |own| Some(format!("{own}-holdfast")));
        let own = own.into_iter().find(|own| !is_taken(own));
        let mut cluster = json!({"server": entry.server});
        if !entry.ca_bundle.is_empty() {
            cluster["certificate-authority-data"] = BASE64_STANDARD.encode(&entry.ca_bundle).into();
        }
        if let Some(server_name) = &entry.server_name {
            cluster["tls-server-name"] = server_name.as_str().into();
        }
        let items = [
            json!({"name": own, "cluster": cluster}),
            json!({"name": own, "user": {"token": entry.token}}),
            json!({"name": name, "context": {"cluster": own, "user": own}}),
        ];
        for (list, item) in LISTS.into_iter().zip(items) {
            let place = before.items(list).position(|old| old["name"] == item["name"]);
            if let Some(items) = self.0[list].as_array_mut() {
                items.insert(place.unwrap_or(usize::MAX).min(items.len()), item);
            }
        }
    }

    /// Removes a context, with the cluster and the user that no other needs.
    pub fn remove(&mut self, name: &str) {
        let Some(gone) = self.items("contexts").find(|context| context["name"] == name).cloned() else { return };
        self.drop_item("contexts", &gone["name"]);
        for (list, key) in [("clusters", "cluster"), ("users", "user")] {
            if self.items("contexts").all(|other| other["context"][key] != gone["context"][key]) {
                self.drop_item(list, &gone["context"][key]);
            }
        }
    }

    fn items(&self, list: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.0[list].as_array().into_iter().flatten()
    }

    fn drop_item(&mut self, list: &str, name: &Value) {
        self.0[list].as_array_mut().into_iter().for_each(|items| items.retain(|item| item["name"] != *name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THEIRS: &str = "\
clusters: [{name: east, cluster: {server: 'https://old.example'}}]
users: [{name: shared, user: {token: theirs}}]
contexts: [{name: legacy, context: {cluster: east, user: shared}}]
";

    fn entry(server: &str) -> Entry {
        let credentials = Credentials { token: "secret".into(), ca: "PEM".into() };
        Entry::new(Some(server.into()), &Config::new("https://mine.example".parse().unwrap()), credentials)
    }

    #[test]
    fn adding_twice_changes_nothing_and_removing_restores_what_others_wrote() {
        let theirs = Kubeconfig::parse(THEIRS.as_bytes()).unwrap();
        let mut kubeconfig = theirs.clone();
        kubeconfig.set("east", &entry("https://east.example"));
        kubeconfig.set("west", &entry("https://west.example"));
        let added = kubeconfig.clone();
        kubeconfig.set("east", &entry("https://east.example"));
        assert!(kubeconfig == added);
        let servers = ["legacy", "east"].map(|name| kubeconfig.server_of(name).unwrap());
        assert_eq!(servers, ["https://old.example", "https://east.example"]);
        let read =
            kube::config::Kubeconfig::from_yaml(str::from_utf8(&kubeconfig.to_bytes().unwrap()).unwrap()).unwrap();
        assert_eq!(read.contexts.len(), 3);
        ["east", "west", "never"].iter().for_each(|name| kubeconfig.remove(name));
        assert!(kubeconfig == theirs);
    }

    #[test]
    fn one_that_could_not_be_read_again_is_not_written() {
        let with_key = |length| Kubeconfig(json!({"users": [{"k".repeat(length): 1}]}));
        assert_eq!([1000, 1100].map(|length| with_key(length).to_bytes().is_some()), [true, false]);
        for config in (1000..1100).map(with_key) {
            let Some(written) = config.to_bytes() else { continue };
            assert_eq!(Kubeconfig::parse(&written).unwrap().0["users"], config.0["users"]);
        }
    }

    /// In bytes of JSON.
    fn longest_key(value: &Value) -> usize {
        let fields = value.as_object().into_iter().flatten();
        let fields = fields.map(|(key, value)| json!(key).to_string().len().max(longest_key(value)));
        fields.chain(value.as_array().into_iter().flatten().map(longest_key)).max().unwrap_or(0)
    }

    #[test]
    fn a_fuzzed_kubeconfig_loses_a_context_and_reads_the_same_again() {
        let sample =
            "clusters: [{name: c, cluster: {server: s}}]\nusers:\ncontexts: [{name: a, context: {cluster: c}}]";
        holdfast_test_support::fuzz_within(32 << 20, &[sample], |bytes| {
            let Some(mut config) = Kubeconfig::parse(bytes) else { return false };
            config.remove("a");
            assert_eq!(config.server_of("a"), None);
            let Some(written) = config.to_bytes() else {
                assert!(longest_key(&config.0) > 1000, "nothing else may keep it from being written");
                return false;
            };
            assert_eq!(Kubeconfig::parse(&written).map(|again| again.names()), Some(config.names()));
            true
        });
    }
}
