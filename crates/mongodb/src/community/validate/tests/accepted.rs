use serde_json::json;

use super::*;
use crate::model::{FeatureVersion, Series};
use crate::validate::testing::{accepted, sizes};

#[test]
fn a_minimal_spec_gets_the_defaults() {
    let (set, ignored) = accepted(check, json!({}));
    assert_eq!((set.cluster_domain.as_str(), set.config.port, set.exclusive_users), ("cluster.local", 27017, false));
    assert_eq!(set.config.mechanisms, ["SCRAM-SHA-256"]);
    assert_eq!(sizes(&set, 0), "data-volume=10G logs-volume=2G");
    assert!(ignored.is_empty());
}

#[test]
fn more_than_seven_members_need_no_member_config() {
    let (set, _) = accepted(check, json!({"members": 50, "featureCompatibilityVersion": "7.0"}));
    assert_eq!((set.placements[0].members, set.feature_version), (50, FeatureVersion::Pinned(Series(7, 0))));
    let config = json!([{"priority": "2.5"}, {"votes": 0}, {}, {"votes": 1}]);
    let (set, ignored) = accepted(check, json!({"memberConfig": config}));
    let options: Vec<_> = set.placements[0].options.iter().map(|it| (it.votes, it.priority)).collect();
    assert_eq!(options, [(Some(true), Some(2.5)), (Some(false), Some(0.0)), (None, None)]);
    assert_eq!(ignored, ["spec.memberConfig[3]"]);
}

#[test]
fn arbiters_take_the_horizons_after_the_members() {
    let (set, _) =
        accepted(check, json!({"arbiters": 1, "security": {"tls": tls()}, "replicaSetHorizons": horizons(4)}));
    assert_eq!(set.placements[0].options[2].horizons["outside"], "db-2.example.com:27017");
    assert_eq!(json!(set.arbiter_horizons), json!([{"outside": "db-3.example.com:27017"}]));
}

#[test]
fn the_originals_other_containers_are_absorbed_and_change_nothing() {
    let agent = json!({"name": "mongodb-agent", "image": "mongodb/agent:108", "volumeMounts": [{"name": "hooks", "mountPath": "/h"}]});
    let fields = pod(json!({"containers": [agent], "initContainers": [{"name": "mongod-posthook"}]}));
    let (set, ignored) = accepted(check, fields);
    assert_eq!(set, accepted(check, json!({})).0);
    let want = ["containers[0]", "containers[0].image", "initContainers[0]"];
    assert_eq!(ignored, want.map(|field| format!("spec.statefulSet.spec.template.spec.{field}")));
}

#[test]
fn the_servers_container_keeps_what_a_user_may_set() {
    let resources = json!({"limits": {"memory": "2Gi"}});
    let mounts =
        json!([{"name": "data-volume", "mountPath": "/data/"}, {"name": "logs-volume", "mountPath": "/spare"}]);
    let given = json!({"name": "mongod", "resources": resources, "command": ["sh"], "volumeMounts": mounts});
    let (set, ignored) = accepted(check, pod(json!({"containers": [given]})));
    let want = json!([{"name": "mongod", "resources": resources, "volumeMounts": [mounts[1]]}]);
    assert_eq!(json!(set.placements[0].workload.template)["spec"]["containers"], want);
    assert!(
        matches!(&ignored[..], [a, b] if a.ends_with(".command") && b.ends_with(".volumeMounts[0]")),
        "{ignored:?}"
    );
}

#[test]
fn claims_merge_by_name_and_a_volume_replaces_one() {
    let sized =
        |name: &str| json!({"metadata": {"name": name}, "spec": {"resources": {"requests": {"storage": "50Gi"}}}});
    let classed = json!({"metadata": {"name": "data-volume"}, "spec": {"storageClassName": "fast"}});
    let (set, ignored) = accepted(
        check,
        stateful_set(json!({
            "serviceName": "members", "replicas": 3, "selector": {}, "podManagementPolicy": "Parallel",
            "volumeClaimTemplates": [sized("dumps"), classed],
            "template": {"spec": {"volumes": [{"name": "logs-volume", "emptyDir": {}}]}},
        })),
    );
    assert_eq!((sizes(&set, 0).as_str(), set.service.as_deref()), ("data-volume=10G dumps=50Gi", Some("members")));
    assert_eq!(json!(set.placements[0].workload.claims[0])["spec"]["storageClassName"], "fast");
    assert_eq!(
        ignored,
        ["spec.statefulSet.spec.podManagementPolicy", "spec.statefulSet.spec.volumeClaimTemplates[dumps]"]
    );
}

#[test]
fn users_get_their_secrets_and_options() {
    let app = user(json!({
        "scramCredentialsSecretName": "app", "connectionStringSecretNamespace": "shop",
        "additionalConnectionStringConfig": {"W": 2, "tls": false},
    }));
    let (set, ignored) = accepted(
        check,
        json!({
            "security": {"tls": tls(), "authentication": {"modes": ["X509", "SCRAM"], "ignoreUnknownUsers": false}},
            "additionalConnectionStringConfig": {"w": "majority", "retryWrites": true},
            "users": [app, {"name": "CN=Ann, O=Shop", "db": "$external"}],
        }),
    );
    let [app, ann] = [0, 1].map(|index| set.users[index].connection.clone().unwrap());
    assert_eq!((app.secret.as_str(), app.namespace), ("rs-admin-app", None));
    assert_eq!(json!(app.options), json!({"W": "2", "retryWrites": "true"}));
    assert_eq!(set.users[0].login.as_ref().unwrap().scram_secret, "app-scram-credentials");
    assert_eq!((ann.secret.as_str(), &set.users[1].login), ("rs-external-cn-ann-o-shop", &None));
    assert!(set.exclusive_users);
    assert_eq!(ignored, ["spec.users[0].additionalConnectionStringConfig.tls"]);
}

#[test]
fn a_role_comes_after_those_it_inherits_from() {
    let privileges = json!([{"resource": {"db": "shop", "collection": ""}, "actions": ["find"]}]);
    let roles = json!([
        {"role": "child", "db": "admin", "roles": [{"name": "parent", "db": "shop"}]},
        {"role": "parent", "db": "shop", "privileges": privileges},
    ]);
    let (set, _) = accepted(check, json!({"security": {"roles": roles}}));
    assert_eq!((set.roles[0].name.name.as_str(), json!(set.roles[0].privileges)), ("parent", privileges));
}

#[test]
fn enterprise_options_pass_with_an_image_of_ones_own() {
    let fields = pod(json!({"containers": [{"name": "mongod", "image": "mirror/enterprise:8"}]}));
    accepted(check, with(fields, json!({"additionalMongodConfig": {"auditLog.destination": "console"}})));
}
