use holdfast_mongodb::model::Part;
use holdfast_runtime::findings::Findings;
use serde_json::{Value, json};

use crate::api::MongoDb;
use crate::model::Deployment;

fn read(base: Value, more: Value) -> (Option<Deployment>, Findings) {
    let mut spec = json!({"version": "8.0.23"});
    for fields in [base, more] {
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    }
    let mut findings = Findings::default();
    (super::validate(&MongoDb::new("shop", "db", spec), &mut findings), findings)
}

fn sharded(more: Value) -> (Option<Deployment>, Findings) {
    let counts = json!({"shardCount": 2, "mongodsPerShardCount": 3, "mongosCount": 2, "configServerCount": 3});
    let mut base = counts;
    base["type"] = "ShardedCluster".into();
    read(base, more)
}

#[test]
fn each_part_has_the_originals_names_and_its_own_settings() {
    let (model, findings) = sharded(json!({
        "security": {"certsSecretPrefix": "p"},
        "shardPodSpec": {"persistence": {"single": {"storage": "1Gi"}}},
        "shardOverrides": [{"shardNames": ["db-1"], "members": 5, "podSpec": {"persistence": {"multiple": {}}}}],
    }));
    assert_eq!((findings.errors, findings.ignored), (vec![], vec![]));
    let model = model.unwrap();
    let described = model.parts("db").into_iter().map(|part| {
        let placement = &part.placements[0];
        let (service, secret) = (part.service.clone().unwrap_or_default(), part.tls.clone().unwrap().secret);
        format!("{} {service} {secret} {} {}", part.name, placement.members, placement.workload.claims.len())
    });
    let want = [
        "db-config db-cs p-db-config-cert 3 1",
        "db-0 db-sh p-db-0-cert 3 1",
        "db-1 db-sh p-db-1-cert 5 3",
        "db-mongos db-svc p-db-mongos-cert 2 0",
    ];
    assert_eq!(described.collect::<Vec<_>>(), want);
    assert_eq!(model.sharded().unwrap().part("db", Part::Shard(7)).name, "db-7");
}

#[test]
fn clients_log_in_only_if_the_manifest_says_so() {
    for (security, is_open) in [(json!({}), true), (json!({"authentication": {"enabled": true}}), false)] {
        let (model, findings) = read(json!({"type": "Standalone"}), json!({"security": security}));
        assert_eq!((model.unwrap().lead().config.open, findings.warnings.len()), (is_open, usize::from(is_open)));
    }
}

#[test]
fn a_database_that_is_not_persistent_has_no_claims() {
    let model = sharded(json!({"persistent": false})).0.unwrap();
    assert!(model.parts("db").iter().all(|part| part.placements[0].workload.claims.is_empty()));
}

#[test]
fn a_refusal_names_its_one_field() {
    let port = json!({"shardNames": ["db-1"], "additionalMongodConfig": {"net.port": 27018}});
    for (more, want) in [
        (json!({"topology": "MultiCluster"}), "topology"),
        (json!({"backup": {"mode": "enabled"}}), "backup.mode"),
        (
            json!({"backup": {"mode": "enabled"}, "credentials": "c", "opsManager": {"configMapRef": {"name": "p"}}}),
            "backup.mode",
        ),
        (json!({"opsManager": {"configMapRef": {"name": "p"}}}), "credentials"),
        (json!({"type": null}), "type"),
        (json!({"type": "ReplicaSet"}), "members"),
        (json!({"type": "Standalone", "members": 3}), "members"),
        (json!({"shardCount": 101}), "shardCount"),
        (json!({"mongosCount": 0}), "mongosCount"),
        (json!({"service": "db-sh"}), "service"),
        (
            json!({"mongos": {"additionalMongodConfig": {"storage.directoryPerDB": true}}}),
            "mongos.additionalMongodConfig.storage.directoryPerDB",
        ),
        (json!({"shardOverrides": [{"shardNames": ["other-0"]}]}), "shardOverrides[0].shardNames"),
        (json!({"shardOverrides": [port]}), "shardOverrides[0].additionalMongodConfig.net.port"),
        (
            json!({"security": {"authentication": {"enabled": true, "modes": ["LDAP"]}}}),
            "security.authentication.modes",
        ),
        (json!({"prometheus": {"username": "a:b", "passwordSecretRef": {"name": "p"}}}), "prometheus.username"),
    ] {
        let (model, findings) = sharded(more);
        let fields: Vec<_> = findings.errors.into_iter().map(|error| error.field).collect();
        assert_eq!((model.is_none(), fields), (true, vec![format!("spec.{want}")]));
    }
}
