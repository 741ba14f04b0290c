//! From an AppBinding and its Secrets to the server that it describes.

use std::net::IpAddr;

use holdfast_protocol::Sensitive;
use holdfast_protocol::postgres::PORT;
use holdfast_protocol::source::{Address, ClientCertificate, Source};
use holdfast_reconciler::secrets::{CredentialSource, value_of};
use holdfast_reconciler::{Attempt, DependentKind, Inputs, Issue, ObjectRef, Reason};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;

const SSL_MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Binding {
    client_config: ClientConfig,
    secret: Named,
    tls_secret: Named,
    secret_transforms: Vec<serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ClientConfig {
    url: Option<String>,
    service: Option<Service>,
    ca_bundle: Option<ByteString>,
    #[serde(rename = "insecureSkipTLSVerify")]
    insecure_skip_tls_verify: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Service {
    name: String,
    namespace: String,
    port: u16,
    path: String,
    query: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

/// The parts of an address, as they are written.
#[derive(Debug, Default, PartialEq)]
struct Location {
    servers: Vec<Address>,
    path: String,
    query: String,
}

/// Reads the AppBinding `name`, which the manifest's `field` gives. It is always in the database's own namespace, as it
/// lends its credentials. The read is live and no watch follows it, so the caller should requeue.
pub(crate) fn read(inputs: &Inputs, field: &str, name: &str) -> Attempt<Source> {
    let key = inputs.identity.key.sibling(name);
    let reference = ObjectRef { cluster: None, resource: DependentKind::AppBinding.resource(), key };
    let Some(object) = inputs.object(reference)? else {
        let message = format!("{field}: AppBinding {name} does not exist in this namespace; create it");
        return Err(Issue::waiting(Reason::SourceMissing, message).into());
    };
    let field = format!("{field}: AppBinding {name}");
    let invalid = |cause: String| Issue::new(Reason::InvalidSource, format!("{field}: {cause}"));
    let binding = Binding::deserialize(&object.data["spec"]).map_err(|error| invalid(format!("spec: {error}")))?;
    if binding.secret.name.is_empty() {
        return Err(invalid("spec.secret.name: name a Secret with the keys username and password".into()).into());
    }
    let secret = |name: &str| -> Attempt<&Secret> {
        let missing =
            || Issue::waiting(Reason::SecretMissing, format!("{field}: Secret {name} does not exist; create it"));
        Ok(inputs.secret(name)?.ok_or_else(missing)?)
    };
    let secret_name = &binding.secret.name;
    let credentials =
        CredentialSource { field: &field, secret_name, may_generate: false, default_username: "postgres" };
    let credentials = credentials.parse(&inputs.identity, secret(secret_name)?)?;
    let tls = (!binding.tls_secret.name.is_empty()).then(|| secret(&binding.tls_secret.name)).transpose()?;
    let known = Source {
        name: name.into(),
        username: credentials.username,
        password: credentials.password,
        ..Source::default()
    };
    Ok(complete(known, &binding, inputs.identity.key.namespace(), tls).map_err(invalid)?)
}

/// `source` has its name and credentials.
fn complete(source: Source, binding: &Binding, namespace: &str, tls: Option<&Secret>) -> Result<Source, String> {
    if !binding.secret_transforms.is_empty() {
        return Err(
            "spec.secretTransforms: they are not applied; give the Secret the keys username and password".into()
        );
    }
    // Both go into files of lines, and a name that starts with a slash is a pattern in pg_hba.conf.
    let is_odd = |text: &str| text.contains(['\n', '\r']);
    if is_odd(source.password.expose()) || is_odd(&source.username) || source.username.starts_with('/') {
        return Err("spec.secret: its username or password has a line break, or the name starts with a slash".into());
    }
    let config = &binding.client_config;
    let Location { servers, path, query } = match (&config.url, &config.service) {
        (Some(url), _) => parse_url(url).map_err(|cause| format!("spec.clientConfig.url: {cause}"))?,
        (None, Some(service)) => locate(service, namespace)?,
        (None, None) => Location::default(),
    };
    let text = |bytes: &[u8]| Some(String::from_utf8_lossy(bytes).into_owned()).filter(|text| !text.trim().is_empty());
    let in_secret = |key| text(value_of(tls?, key)?);
    let ca = config.ca_bundle.as_ref().and_then(|bundle| text(&bundle.0)).or_else(|| in_secret("ca.crt"));
    let mut ssl_mode = ssl_mode(&query)?.unwrap_or(if ca.is_some() { "verify-ca" } else { "prefer" });
    if config.insecure_skip_tls_verify && ssl_mode.starts_with("verify") {
        ssl_mode = "require";
    }
    let verifies = ssl_mode.starts_with("verify");
    if verifies && ca.is_none() {
        return Err(format!("spec.clientConfig.caBundle: sslmode={ssl_mode} needs the server's CA; add it"));
    }
    let database = percent_encoding::percent_decode_str(path.trim_start_matches('/')).decode_utf8_lossy();
    if database.contains(char::is_control) {
        return Err("spec.clientConfig: the database's name has a control character; correct the path".into());
    }
    let client = in_secret("tls.crt").zip(in_secret("tls.key"));
    Ok(Source {
        servers,
        database: if database.is_empty() { "postgres".into() } else { database.into_owned() },
        ssl_mode: ssl_mode.into(),
        ca: ca.filter(|_| verifies),
        client: client.map(|(certificate, key)| ClientCertificate { certificate, key: Sensitive::new(key) }),
        ..source
    })
}

/// KubeDB's plugin puts an outside address where the Service's name belongs.
fn locate(service: &Service, namespace: &str) -> Result<Location, String> {
    let Service { name, port, path, query, .. } = service;
    let namespace = if service.namespace.is_empty() { namespace } else { &service.namespace };
    let host = if name.contains(['.', ':']) { name.clone() } else { format!("{name}.{namespace}.svc") };
    if !is_host(&host) {
        return Err("spec.clientConfig.service.name: use a Service's name, a DNS name or an IP address".into());
    }
    let servers = vec![Address { host, port: if *port == 0 { PORT } else { *port } }];
    Ok(Location { servers, path: path.clone(), query: query.clone() })
}

/// libpq's form, which may list several servers. No error quotes it, as it may hold a password.
fn parse_url(url: &str) -> Result<Location, &'static str> {
    let rest = match url.split_once("://") {
        Some(("postgres" | "postgresql", rest)) => rest,
        Some(_) => return Err("start it with postgresql://"),
        None => url,
    };
    if rest.contains('@') {
        return Err("it has credentials; move them to the Secret");
    }
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, path) = rest.split_once('/').unwrap_or((rest, ""));
    let servers = servers.split(',').map(parse_address).collect::<Option<_>>();
    let servers = servers.ok_or("write it as postgresql://HOST:PORT, with commas between several servers")?;
    Ok(Location { servers, path: path.into(), query: query.into() })
}

fn parse_address(text: &str) -> Option<Address> {
    let (host, port) = match text.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => text.split_at(text.find(':').unwrap_or(text.len())),
    };
    let port = if port.is_empty() { PORT } else { port.strip_prefix(':')?.parse().ok().filter(|port| *port > 0)? };
    is_host(host).then(|| Address { host: host.into(), port })
}

/// libpq would take other text for a list, or for the folder of a socket.
fn is_host(text: &str) -> bool {
    let is_name = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    text.parse::<IpAddr>().is_ok() || (is_name && text.starts_with(|first: char| first.is_ascii_alphanumeric()))
}

/// Other parameters could name files in the pod.
fn ssl_mode(query: &str) -> Result<Option<&'static str>, String> {
    let mut mode = None;
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        mode = SSL_MODES.into_iter().find(|mode| parameter.strip_prefix("sslmode=") == Some(mode));
        if mode.is_none() {
            return Err(format!(
                "spec.clientConfig: the query may only set sslmode, to one of {}",
                SSL_MODES.join(", ")
            ));
        }
    }
    Ok(mode)
}

#[cfg(test)]
mod tests {
    use holdfast_reconciler::secrets::data;
    use serde_json::{Value, json};

    use super::*;

    /// The servers, the database and the mode.
    fn describe(config: Value, tls: Option<&Secret>) -> String {
        let binding = serde_json::from_value(json!({"clientConfig": config})).unwrap();
        complete(Source::default(), &binding, "shop", tls).map_or_else(
            |cause| cause,
            |source| {
                assert_eq!(source.ca.is_some(), source.ssl_mode.starts_with("verify"));
                let servers: Vec<_> = source.servers.iter().map(|it| format!("{} {}", it.host, it.port)).collect();
                format!("{} {} {}", servers.join(", "), source.database, source.ssl_mode)
            },
        )
    }

    #[test]
    fn a_binding_gives_its_servers_or_says_what_is_wrong() {
        for (config, wanted) in [
            (json!({"service": {"name": "db", "path": "/"}}), "db.shop.svc 5432 postgres prefer"),
            (json!({"service": {"name": "db", "namespace": "b", "port": 6}}), "db.b.svc 6 postgres prefer"),
            (json!({"service": {"name": "192.0.2.7", "query": "sslmode=disable"}}), "192.0.2.7 5432 postgres disable"),
            (json!({"url": "postgresql://a:1,[::1]/my%20db?sslmode=require"}), "a 1, ::1 5432 my db require"),
            (json!({"url": "a:1", "caBundle": "Y2E="}), "a 1 postgres verify-ca"),
            (json!({"url": "a:1", "caBundle": "Y2E=", "insecureSkipTLSVerify": true}), "a 1 postgres require"),
            (json!({}), " postgres prefer"),
            (json!({"url": "a?sslmode=verify-full"}), "needs the server's CA"),
            (json!({"url": "postgres://me:hunter2@a"}), "move them to the Secret"),
            (json!({"url": "a?password=hunter2"}), "may only set sslmode"),
            (json!({"url": "mysql://a"}), "start it with"),
            (json!({"url": "a:0"}), "HOST:PORT"),
            (json!({"service": {"name": "/tmp/a.b"}}), "service.name"),
        ] {
            let described = describe(config.clone(), None);
            assert!(described.contains(wanted) && !described.contains("hunter2"), "{config}: {described}");
        }
    }

    #[test]
    fn the_ca_may_come_from_the_tls_secret() {
        let tls = Secret { data: data([("ca.crt", "ca")]), ..Secret::default() };
        assert_eq!(describe(json!({"url": "a"}), Some(&tls)), "a 5432 postgres verify-ca");
    }

    #[test]
    fn a_fuzzed_url_names_only_hosts() {
        holdfast_test_support::fuzz_text(&["postgresql://a.b:5432,[::1]:7,c/db?sslmode=require"], |text| {
            let Ok(location) = parse_url(text) else { return false };
            assert!(location.servers.iter().all(|it| it.port > 0 && !it.host.contains([',', '/', '@', ' ', '\''])));
            !location.servers.is_empty()
        });
    }
}
