//! The server's configuration file.

use std::path::Path;

use holdfast_protocol::mongodb::sharding::ClusterRole;
use holdfast_protocol::mongodb::{Bundle, Config};
use serde_json::{Map, Value, json};

use super::Environment;
use super::version::Version;

/// A server that is told to stop waits this long for its clients to go elsewhere. Its own default is 15 s.
const QUIESCE_MILLIS: u32 = 300;
/// A router's clients have transactions to finish, which no other router can take over.
const ROUTER_QUIESCE_MILLIS: u32 = 3000;
/// How soon a router learns of a changed password. Its own default is 30 s.
const USER_CACHE_SECONDS: u32 = 2;
/// Other ways of saying what the agent says, and settings that would lock it out.
const OVERRULED: [&str; 9] = [
    "net.bindIpAll",
    "processManagement.fork",
    "replication.replSet",
    "security.authorization",
    "security.clusterAuthMode",
    "net.tls.PEMKeyFile",
    "net.tls.PEMKeyPassword",
    "net.tls.certificateKeyFilePassword",
    "net.tls.CAFile",
];

const SCRAM_SHA_256: &str = "SCRAM-SHA-256";

/// JSON, which the server reads as YAML, so that no value can turn into a setting.
pub fn render(env: &Environment, bundle: &Bundle, config: &Config, version: Version) -> Value {
    let mut settings = Settings(config.settings.clone());
    if let Some(Value::Object(by_old_name)) = settings.take("net.ssl") {
        by_old_name.into_iter().for_each(|(name, value)| settings.suggest(&format!("net.tls.{name}"), value));
    }
    for path in OVERRULED {
        settings.take(path);
    }
    settings.set("net.bindIp", env.bind.into());
    settings.set("net.port", config.port.into());
    if config.is_router() {
        configure_router(&mut settings, bundle, version);
    } else {
        configure_member(&mut settings, bundle, config, version);
    }
    if config.open {
        settings.set("security.transitionToAuth", true.into());
    }
    settings.set("security.keyFile", name(&env.key_file()));
    settings.suggest("net.unixDomainSocket.enabled", false.into());
    if env.ipv6 {
        settings.set("net.ipv6", true.into());
    }
    if !config.mechanisms.is_empty() {
        let mut mechanisms = config.mechanisms.clone();
        // For the user that agents are to routers.
        let has_router_user = config.cluster_role.is_some_and(|role| role != ClusterRole::Shard);
        if has_router_user && mechanisms.iter().all(|it| it != SCRAM_SHA_256) {
            mechanisms.push(SCRAM_SHA_256.into());
        }
        settings.set("setParameter.authenticationMechanisms", mechanisms.join(",").into());
    }
    match bundle.tls.as_ref().filter(|_| config.tls) {
        Some(files) => {
            settings.set("net.tls.mode", json!(bundle.tls_mode));
            settings.set("net.tls.certificateKeyFile", name(&env.certificate_file()));
            settings.set("net.tls.allowConnectionsWithoutCertificates", true.into());
            // Members know each other by the key, so a certificate that is only good for servers will do.
            settings.suggest("setParameter.tlsWithholdClientCertificate", true.into());
            if files.ca.is_empty() {
                settings.set("setParameter.tlsUseSystemCA", true.into());
            } else {
                settings.set("net.tls.CAFile", name(&env.ca_file()));
            }
        }
        None => drop(settings.take("net.tls")),
    }
    Value::Object(settings.0)
}

fn configure_member(settings: &mut Settings, bundle: &Bundle, config: &Config, version: Version) {
    settings.set("storage.dbPath", config.data_dir.as_str().into());
    settings.set("replication.replSetName", bundle.set.as_str().into());
    if let Some(role) = config.cluster_role {
        let role = if role == ClusterRole::ConfigServer { "configsvr" } else { "shardsvr" };
        settings.set("sharding.clusterRole", role.into());
    }
    if version >= (5, 0) {
        settings.suggest("setParameter.shutdownTimeoutMillisForSignaledShutdown", QUIESCE_MILLIS.into());
    }
    if version >= (7, 0) {
        // A secondary would otherwise wait 12 s for a dead sync source, and hold up the new primary's majority writes.
        settings.suggest("setParameter.oplogNetworkTimeoutBufferSeconds", 2.into());
        settings.suggest("setParameter.oplogFetcherSteadyStateMaxFetcherRestarts", 0.into());
    }
    if version >= (5, 3) {
        settings.set("setParameter.allowMultipleArbiters", true.into());
    }
}

fn configure_router(settings: &mut Settings, bundle: &Bundle, version: Version) {
    let config_servers = bundle.sharding.as_ref().map_or("", |sharding| &sharding.config_servers);
    settings.set("sharding.configDB", config_servers.into());
    settings.suggest("setParameter.userCacheInvalidationIntervalSecs", USER_CACHE_SECONDS.into());
    if version >= (5, 0) {
        settings.suggest("setParameter.mongosShutdownTimeoutMillisForSignaledShutdown", ROUTER_QUIESCE_MILLIS.into());
    }
}

fn name(path: &Path) -> Value {
    path.to_string_lossy().into()
}

struct Settings(Map<String, Value>);

impl Settings {
    fn set(&mut self, path: &str, value: Value) {
        *self.slot(path) = value;
    }

    /// Sets what the user has not.
    fn suggest(&mut self, path: &str, value: Value) {
        let slot = self.slot(path);
        if slot.is_null() {
            *slot = value;
        }
    }

    fn slot(&mut self, path: &str) -> &mut Value {
        let (first, rest) = path.split_once('.').unwrap_or((path, ""));
        rest.split('.').fold(self.0.entry(first).or_insert(Value::Null), |section, key| {
            if !section.is_object() {
                *section = json!({});
            }
            &mut section[key]
        })
    }

    fn take(&mut self, path: &str) -> Option<Value> {
        let (sections, key) = path.rsplit_once('.')?;
        sections.split('.').try_fold(&mut self.0, |section, key| section.get_mut(key)?.as_object_mut())?.remove(key)
    }
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::{Sensitive, TlsFiles};

    use super::*;

    fn rendered(settings: Value, tls: bool, version: Version) -> Value {
        let files = TlsFiles { certificate: "c".into(), key: Sensitive::new("k"), ca: "a".into() };
        let bundle = Bundle { set: "orders".into(), tls: Some(files), ..Bundle::default() };
        let config = Config { settings: settings.as_object().unwrap().clone(), port: 1, tls, ..Config::default() };
        render(&Environment::in_pod(false), &bundle, &config, version)
    }

    #[test]
    fn the_users_settings_stay_unless_they_would_lock_the_agent_out() {
        let users = json!({
            "net": { "port": 2, "bindIpAll": true, "ssl": { "mode": "disabled", "disabledProtocols": "TLS1_0" } },
            "replication": "nonsense",
            "setParameter": { "shutdownTimeoutMillisForSignaledShutdown": 9 },
        });
        let settings = rendered(users.clone(), true, (8, 0));
        for (pointer, want) in [
            ("/net/port", Some(json!(1))),
            ("/net/bindIpAll", None),
            ("/net/ssl", None),
            ("/net/tls/mode", Some(json!("allowTLS"))),
            ("/net/tls/disabledProtocols", Some(json!("TLS1_0"))),
            ("/replication/replSetName", Some(json!("orders"))),
            ("/setParameter/shutdownTimeoutMillisForSignaledShutdown", Some(json!(9))),
        ] {
            assert_eq!(settings.pointer(pointer), want.as_ref(), "{pointer}");
        }
        assert_eq!(rendered(users, false, (8, 0)).pointer("/net/tls"), None);
    }

    #[test]
    fn an_old_server_gets_no_parameter_that_it_lacks() {
        assert_eq!(rendered(json!({}), false, (4, 4)).get("setParameter"), None);
    }
}
