use serde_json::{Value, json};

use super::*;
use holdfast_mongodb::validate::testing::{accepted, assert_refused, sizes, with};

/// The field `name` names the resource.
fn check(mut fields: Value, findings: &mut Findings) -> Option<ReplicaSet> {
    let name = fields.as_object_mut().unwrap().remove("name").unwrap_or("om".into());
    let spec = findings.decode(FIELD, with(json!({"version": "8.0.23-ent", "members": 3}), fields))?;
    validate(name.as_str().unwrap(), "cluster.local", &spec, findings).filter(|_| findings.errors.is_empty())
}

/// Clusters `c0`, `c1` and so on, each with two members unless its fields say otherwise.
fn spread<const N: usize>(clusters: [Value; N]) -> Value {
    let entry = |(index, fields)| with(json!({"clusterName": format!("c{index}"), "members": 2}), fields);
    let list: Value = clusters.into_iter().enumerate().map(entry).collect();
    json!({"topology": "MultiCluster", "members": null, "clusterSpecList": list})
}

fn domain(domain: &str) -> Value {
    json!({"externalAccess": {"externalDomain": domain}})
}

#[test]
fn a_minimal_spec_gets_one_claim_and_a_generated_password() {
    let (set, ignored) = accepted(check, json!({}));
    let login = set.users[0].login.as_ref().unwrap();
    assert_eq!((set.name.as_str(), sizes(&set, 0).as_str(), set.config.separate_journal), ("om-db", "data=16G", true));
    assert_eq!((login.password.name.as_str(), login.generated), ("om-db-om-password", true));
    assert_eq!((ignored.len(), set.tls), (0, None));
}

#[test]
fn volumes_tls_password_and_stopped_members() {
    let (set, ignored) = accepted(
        check,
        json!({
            "podSpec": {"persistence": {"multiple": {"journal": {"storage": "2Gi"}}}},
            "security": {"certsSecretPrefix": "p"},
            "additionalMongodConfig": {"net": {"ssl": {"mode": "preferSSL"}}},
            "passwordSecretKeyRef": {"name": "mine"},
            "automationConfig": {"processes": [{"name": "om-db-1", "disabled": true}, {"name": "om-db-3", "disabled": true}]},
            "agent": {"logLevel": "DEBUG"},
        }),
    );
    assert_eq!(sizes(&set, 0), "data=16G journal=2Gi logs=3G");
    let tls = set.tls.unwrap();
    assert_eq!((tls.secret.as_str(), tls.ca.name.as_str(), tls.optional), ("p-om-db-cert", "om-db-ca", true));
    assert!(!set.users[0].login.as_ref().unwrap().generated);
    assert_eq!(set.disabled, ["om-db-1".to_owned()].into());
    assert_eq!(ignored, ["agent", "automationConfig.processes[1]"].map(|field| format!("{FIELD}.{field}")));
}

#[test]
fn a_clusters_override_is_merged_over_the_shared_template() {
    let server = |list: &str| json!({"name": "mongod", "resources": {list: {"memory": "1Gi"}}});
    let shared = json!({"spec": {"containers": [{"name": "mongodb-agent"}, server("limits")]}});
    let own = json!({"statefulSet": {"spec": {"template": {"spec": {"containers": [server("requests")]}}}}});
    let fields = with(spread([own, json!({}), json!({"members": 0})]), json!({"podSpec": {"podTemplate": shared}}));
    let (set, ignored) = accepted(check, fields);
    let containers = |index: usize| json!(set.placements[index].workload.template)["spec"]["containers"].take();
    let both = json!({"limits": {"memory": "1Gi"}, "requests": {"memory": "1Gi"}});
    assert_eq!(
        (containers(0), containers(1)),
        (json!([{"name": "mongod", "resources": both}]), json!([server("limits")]))
    );
    assert_eq!(ignored, [format!("{FIELD}.podSpec.podTemplate.spec.containers[0]")]);
}

#[test]
fn refusals() {
    let voters = json!({"members": 4, "memberConfig": vec![json!({"votes": 1}); 4]});
    let sidecar = json!({"podSpec": {"podTemplate": {"spec": {"containers": [{"name": "extra"}]}}}});
    let persistence = |persistence| json!({"podSpec": {"persistence": persistence}});
    assert_refused(
        check,
        [
            (json!({"name": "a".repeat(50)}), "metadata.name", "up to 49"),
            (with(spread([domain("a.example")]), json!({"name": "a".repeat(42)})), "metadata.name", "up to 41"),
            (json!({"version": "8.2"}), "version", "MAJOR.MINOR.PATCH"),
            (json!({"members": 2}), "members", "3 to 50"),
            (json!({"members": null}), "members", "is required"),
            (json!({"type": "Standalone"}), "type", "use ReplicaSet"),
            (json!({"connectivity": {"replicaSetHorizons": []}}), "connectivity", "externalAccess"),
            (json!({"podSpec": {"gpu": "1"}}), "podSpec.gpu", "unknown field"),
            (persistence(json!({"single": {}, "multiple": {}})), "persistence", "keep one"),
            (persistence(json!({"single": {"storage": "1 GB"}})), "single.storage", "no size"),
            (json!({"additionalMongodConfig": {"setParameter": {"notablescan": "true"}}}), "notablescan", "queries"),
            (json!({"security": {"certsSecretPrefix": "<prefix>"}}), "certsSecretPrefix", "no object's name"),
            (json!({"clusterSpecList": [{"clusterName": "a", "members": 3}]}), "clusterSpecList", "MultiCluster"),
            (spread([]), "clusterSpecList", "0 entries"),
            (spread([json!({"members": 1})]), "clusterSpecList", "2 to 50"),
            (spread([json!({"members": 30}), json!({"members": 21})]), "clusterSpecList", "51 members"),
            (spread([json!({}), json!({"members": -1})]), "[1].members", "0 to 50"),
            (spread([json!({}), json!({"clusterName": "c0"})]), "[1].clusterName", "twice"),
            (spread([voters.clone(), voters]), "clusterSpecList", "8 members"),
            (spread([domain("a.example"), domain("a.example")]), "[1].externalAccess.externalDomain", "its own"),
            (spread([domain("a.example"), json!({})]), "[1].externalAccess.externalDomain", "or none"),
            (with(spread([json!({}), json!({})]), sidecar), "podTemplate.spec.containers[0].image", "needs one"),
        ],
    );
}
