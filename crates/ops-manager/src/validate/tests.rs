use holdfast_runtime::findings::Invalid;
use serde_json::json;

use super::*;
use crate::MongoDbOpsManager;

/// The smallest manifest, with these fields in place of its own.
fn validated(fields: Value) -> (Result<Installation, Invalid>, Findings) {
    let mut spec = json!({"version": "8.0.26", "applicationDatabase": {"version": "8.0.23", "members": 3}});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    holdfast_reconciler::validate(&MongoDbOpsManager::new("demo", "om", spec))
}

pub fn installation(fields: Value) -> Result<Installation, Invalid> {
    validated(fields).0
}

fn bucket(fields: Value) -> Value {
    let mut store = json!({"name": "s", "s3BucketName": "b", "s3BucketEndpoint": "e", "irsaEnabled": true});
    store.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!([store])
}

fn spread(clusters: Value) -> Value {
    json!({"topology": "MultiCluster", "clusterSpecList": clusters})
}

#[test]
fn each_mistake_is_refused_under_its_field() {
    let one = json!({"clusterName": "a", "members": 1, "backup": {"members": 1}});
    let kmip = |url: &str, ca: &str| json!({"backup": {"encryption": {"kmip": {"server": {"url": url, "ca": ca}}}}});
    let s3 = |fields| json!({"backup": {"s3Stores": bucket(fields)}});
    let locked = bucket(json!({"objectLockEnabled": true}));
    for (fields, want) in [
        (json!({"version": "8.0"}), "version"),
        (json!({"version": "4.4.0"}), "version"),
        (json!({"version": "7.0.1"}), "applicationDatabase.version"),
        (json!({"applicationDatabase": null}), "applicationDatabase"),
        (json!({"replicas": -1}), "replicas"),
        (json!({"clusterSpecList": [one]}), "clusterSpecList"),
        (spread(json!([])), "clusterSpecList"),
        (spread(json!([one, one])), "clusterSpecList[1].clusterName"),
        (spread(json!([{"clusterName": "a", "members": 1}])), "clusterSpecList"),
        (json!({"configuration": {"a_b": "c"}}), "configuration.a_b"),
        (json!({"configuration": {"a": "b\nc=d"}}), "configuration.a"),
        (json!({"configuration": {"brs.queryable.proxyPort": "x"}}), "configuration.brs.queryable.proxyPort"),
        (json!({"jvmParameters": ["-Da=$b"]}), "jvmParameters[0]"),
        (json!({"opsManagerURL": "https://om.example/other?"}), "opsManagerURL"),
        (json!({"opsManagerURL": "http://127.0.0.1:8080"}), "opsManagerURL"),
        (
            json!({"externalConnectivity": {"type": "LoadBalancer", "loadBalancerIP": "1.2"}}),
            "externalConnectivity.loadBalancerIP",
        ),
        (json!({"backup": {"headDB": {"storage": "big"}}}), "backup.headDB.storage"),
        (json!({"backup": {"blockStores": [{"name": "b"}]}}), "backup.blockStores[0].mongodbResourceRef"),
        (s3(json!({"name": ".."})), "backup.s3Stores[0].name"),
        (s3(json!({"mongodbUserRef": {"name": "u"}})), "backup.s3Stores[0].mongodbUserRef"),
        (s3(json!({"irsaEnabled": false})), "backup.s3Stores[0].s3SecretRef.name"),
        (json!({"backup": {"s3OpLogStores": locked}}), "backup.s3OpLogStores[0].objectLockEnabled"),
        (json!({"version": "8.0.18", "backup": {"s3Stores": locked}}), "backup.s3Stores[0].objectLockEnabled"),
        (kmip("kmip://k:1", "ca"), "backup.encryption.kmip.server.url"),
        (kmip("k:5696", ""), "backup.encryption.kmip.server.ca"),
    ] {
        let refused = installation(fields.clone()).err().map(|invalid| invalid.0).unwrap_or_default();
        let got: Vec<_> = refused.iter().map(|finding| finding.field.clone()).collect();
        assert_eq!(got, [format!("spec.{want}")], "{fields}: {refused:?}");
    }
}

#[test]
fn a_minor_release_of_the_database_is_judged_by_its_major_and_gets_a_warning() {
    let database = json!({"version": "8.2.1", "members": 3});
    let (model, findings) = validated(json!({"applicationDatabase": database}));
    assert!(model.unwrap().warnings.len() == 1 && findings.warnings[0].message.contains("major release"));
    assert!(installation(json!({"version": "7.0.1", "applicationDatabase": database})).is_err());
}

#[test]
fn what_is_not_acted_on_is_reported() {
    let (model, findings) = validated(json!({
        "clusterDomain": "a", "clusterName": "b", "configuration": {"mongo.mongoUri": "x", "a": "b\\\nc"},
        "backup": {"s3Stores": bucket(json!({"s3SecretRef": {"name": "k"}}))},
    }));
    model.unwrap();
    let fields: Vec<_> = findings.ignored.into_iter().map(|finding| finding.field).collect();
    assert_eq!(
        fields,
        ["spec.clusterName", "spec.backup.s3Stores[0].s3SecretRef", "spec.configuration.mongo.mongoUri"]
    );
}

#[test]
fn a_clusters_own_settings_lie_over_the_shared_ones() {
    let mut fields = spread(json!([
        {"clusterName": "a", "members": 1},
        {
            "clusterName": "b", "members": 2, "configuration": {"x": "own"}, "jvmParameters": ["-Down"],
            "backup": {"members": 1, "headDB": {"storage": "5G"}},
        },
    ]));
    fields["configuration"] = json!({"x": "shared", "y": "shared"});
    fields["jvmParameters"] = json!(["-Dshared"]);
    fields["backup"] = json!({"headDB": {"storage": "1G", "storageClass": "fast"}});
    let placements = installation(fields).unwrap().placements;
    let got: Vec<_> = placements
        .iter()
        .map(|it| json!([it.configuration, it.application.jvm_parameters, it.daemons.replicas]))
        .collect();
    let want =
        [json!([{"x": "shared", "y": "shared"}, ["-Dshared"], 0]), json!([{"x": "own", "y": "shared"}, ["-Down"], 1])];
    assert_eq!(got, want);
    let head = json!(placements[1].daemons.workload.claims[0].spec);
    assert_eq!(json!([head["resources"]["requests"]["storage"], head["storageClassName"]]), json!(["5G", "fast"]));
}
