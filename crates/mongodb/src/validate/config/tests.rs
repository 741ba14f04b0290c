use serde_json::json;

use super::*;
use crate::model::ReplicaSet;
use crate::validate::testing::{accepted, assert_refused};

fn check(given: Value, findings: &mut Findings) -> Option<ReplicaSet> {
    let config = read(ResourceKind::Community, "spec", Some(&serde_json::from_value(given).unwrap()), None, findings);
    findings.errors.is_empty().then(|| ReplicaSet { config, ..ReplicaSet::default() })
}

#[test]
fn nested_and_dotted_keys_come_to_the_same() {
    let want = json!({
        "storage": {"directoryPerDB": true, "wiredTiger": {"engineConfig": {"cacheSizeGB": "0.5"}}},
        "setParameter": {"failpoint.slow": "{\"mode\":\"off\"}", "ttlMonitorEnabled": false},
    });
    let dotted = json!({
        "storage.directoryPerDB": true,
        "storage": {"wiredTiger.engineConfig": {"cacheSizeGB": "0.5"}, "directoryPerDB": true},
        "setParameter.failpoint.slow": {"mode": "off"},
        "setParameter": {"ttlMonitorEnabled": false},
    });
    for given in [want.clone(), dotted] {
        assert_eq!(Value::from(accepted(check, given).0.config.settings), want);
    }
}

#[test]
fn what_holdfast_manages_is_taken_out() {
    let given = json!({
        "net": {"port": "27018", "bindIp": "127.0.0.1", "ssl": {"PEMKeyFile": "/a.pem", "mode": "disabled"}},
        "storage.dbPath": "/srv/mongo/",
        "security.authorization": "enabled",
    });
    let (ReplicaSet { config, .. }, ignored) = accepted(check, given);
    assert_eq!((config.port, config.data_dir.as_str(), config.settings.len()), (27018, "/srv/mongo", 0));
    assert_eq!(ignored, ["net.bindIp", "net.tls.PEMKeyFile"].map(|key| format!("spec.additionalMongodConfig.{key}")));
}

#[test]
fn refusals() {
    assert_refused(
        check,
        [
            (json!({"net.port": 1, "net": {"port": 2}}), "net.port", "is set twice"),
            (json!({"replication.oplogSizeMB": 1, "replication.oplogSizeMB.x": 2}), "oplogSizeMB", "also holds"),
            (json!({"net": "fast"}), ".net", "is a section"),
            (json!({"net.port": {"value": 1}}), "net.port.value", "takes one value"),
            (json!({"net.port": "many"}), "net.port", "1 to 65535"),
            (json!({"net.port": STATUS_PORT}), "net.port", "the agent listens"),
            (json!({"net.tls.mode": "requireTLS"}), "net.tls.mode", "contradicts"),
            (json!({"storage.dbPath": "data"}), "dbPath", "absolute"),
            (json!({"storage.dbPath": "/data/../etc"}), "dbPath", "absolute"),
            (json!({"storage.dbPath": "/opt"}), "dbPath", "overlaps /opt/holdfast"),
            (json!({"replication": {"replSetName": "rs0"}}), "replSetName", "named after the resource"),
            (json!({"security.keyFile": "/k"}), "keyFile", "remove it"),
            (json!({"security.authorization": "disabled"}), "authorization", "whether clients log in"),
            (json!({"processManagement.fork": true}), "fork", "child"),
            (json!({"sharding.clusterRole": "shardsvr"}), "clusterRole", "sharded"),
            (json!({"net": {"maxIncomingConnections": {"__exec": "id"}}}), "__exec", "not run"),
            (json!({"setParameter": {"a": {"__rest": "x"}}}), "__rest", "not run"),
            (json!({"a": [{"__exec": "id"}]}), ".a", "plain values"),
            (json!({"a..b": 1}), "a..b", "no name"),
            (json!({"a\nfork": 1}), "fork", "no name"),
            (json!({"a.".repeat(5000) + "z": 1}), "z", "no name"),
            (json!({"a": "x".repeat(MAX_CONFIG_KIB << 10)}), "Config", "limit is 32 KiB"),
        ],
    );
}
