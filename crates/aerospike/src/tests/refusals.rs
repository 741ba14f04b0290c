use super::*;
use crate::validate::{EDITION_ANNOTATION, Edition};

const NAMESPACE: &str = "spec.aerospikeConfig.namespaces[0]";

fn assert_refused(edits: &[(&str, Value)], want: &str) {
    let got = validated(&object(edits)).map(drop).expect_err(want).to_string();
    assert!(got.contains(want), "{got:?} lacks {want:?}");
}

#[test]
fn a_mistake_is_named_with_its_field() {
    for (path, value, want) in [
        ("size", json!(0), "spec.size: 0 is out of range"),
        ("sise", json!(1), "spec.sise: unknown field"),
        ("image", json!("aerospike/aerospike-server:latest"), "has no version in its tag"),
        ("image", json!("registry1.2:5000/server@sha256:1234"), "has no version in its tag"),
        ("image", json!("aerospike-server:5.7.0.1"), "spec.image: 5.7.0.1 is too old"),
        ("aerospikeConfig/security", json!(null), "spec.aerospikeConfig.security: has no value"),
        ("aerospikeConfig/security", json!({}), "spec.aerospikeAccessControl: is required"),
        ("aerospikeConfig/service/cluster-name", json!("other"), "service.cluster-name: Holdfast sets this"),
        ("aerospikeConfig/service/user", json!("{{pod-ip}}"), "service.user: \"{{pod-ip}}\" holds '{'"),
        ("aerospikeConfig/service/feature-key-file", json!("/k/f"), "feature-key-file: /k/f is on no volume"),
        ("aerospikeConfig/service/work-directory", json!("/w"), "work-directory: /w holds the server's metadata"),
        ("aerospikeConfig/network/fabric", json!({}), "network.fabric: has no port"),
        ("aerospikeConfig/network/fabric/port", json!(3000), "3000 is in use"),
        ("aerospikeConfig/network/service/tls-port", json!(4333), "network.service: has a tls-port but no tls-name"),
        ("aerospikeConfig/network/heartbeat/mode", json!("multicast"), "heartbeat.mode: Holdfast sets this"),
        ("aerospikeConfig/namespaces", json!([]), "spec.aerospikeConfig.namespaces: is required"),
        (
            "aerospikeConfig/namespaces/0/storage-engine/devices",
            json!(["/dev/b"]),
            "no Block volume is attached at /dev/b",
        ),
        (
            "aerospikeConfig/namespaces/0/storage-engine/devices",
            json!(["/dev/a", "/dev/a"]),
            "/dev/a is already in use",
        ),
        (
            "aerospikeConfig/namespaces/0/storage-engine/files",
            json!(["/opt/aerospike/../x"]),
            "is on no persistent volume",
        ),
        ("aerospikeConfig/namespaces/0/replication-factor", json!(0), "replication-factor: 0 is out of range"),
        ("storage/volumes/0/initMethod", json!("dd"), "volumes[0].initMethod: is a method for devices"),
        (
            "storage/volumes/1/initMethod",
            json!("deleteFiles"),
            "volumes[1].initMethod: deleteFiles needs a file system",
        ),
        ("storage/volumes/0/source/emptyDir", json!({}), "volumes[0].source: needs exactly one"),
        ("storage/volumes/0/source/persistentVolume/size", json!("1GB"), "size: \"1GB\" is no size"),
        ("storage/volumes/0/aerospike/path", json!("/opt"), "overlaps Holdfast's /opt/holdfast"),
        ("storage/volumes/0/sidecars", json!([{"containerName": "x", "path": "/x"}]), "there is no container \"x\""),
        ("storage/deleteLocalStorageOnRestart", json!(true), "deleteLocalStorageOnRestart: applies to no volume"),
        ("storage/deleteLocalStorageOnPodRecovery", json!(true), "OnPodRecovery: is not supported"),
        ("podSpec", json!({"hostNetwork": true, "multiPodPerHost": true}), "spec.podSpec.hostNetwork: pods in one"),
        ("podSpec/sidecars", json!([{"name": "aerospike-server", "image": "x"}]), "aerospike-server is already in use"),
        ("podSpec/affinity", json!({"nodeAfinity": {}}), "spec.podSpec.affinity.nodeAfinity: unknown field"),
        ("rackConfig/racks", json!([{"id": 1}, {"id": 1}]), "racks[1].id: 1 is already in use"),
        ("rackConfig/racks", json!([{"id": 0}, {"id": 1}]), "racks[0].id: 0 is out of range"),
        ("rackConfig/racks", json!([{"id": 1, "revision": "V2"}]), "racks[0].revision: \"V2\" cannot be in a pod"),
        ("rackConfig/racks", json!([{"id": 1, "revision": "v".repeat(50)}]), "revision: makes the StatefulSet's name"),
        ("rackConfig/racks", json!([{"id": 1, "aerospikeConfig": {"network": {}}}]), "must be the same on every node"),
        ("rackConfig/namespaces", json!(["tset"]), "there is no namespace \"tset\""),
        ("aerospikeNetworkPolicy/access", json!("customInterface"), "customAccessNetworkNames: is required"),
        ("aerospikeNetworkPolicy/fabric", json!("pod"), "fabric: can only be customInterface"),
        ("operations", json!([{"kind": "PodRestart", "id": "1", "podList": ["d-0-0"]}]), "is no pod of this cluster"),
        ("operatorClientCert/secretCertSource", json!({"secretName": "s", "secretNamespace": "other"}), "are not read"),
        ("maxUnavailable", json!("two"), "spec.maxUnavailable: is no count"),
        ("rackConfig/maxIgnorablePods", json!(-1), "spec.rackConfig.maxIgnorablePods: is no count"),
        ("enableRackIDOverride", json!(true), "spec.enableRackIDOverride: is not supported"),
    ] {
        assert_refused(&[(path, value)], want);
    }
}

#[test]
fn community_is_refused_each_enterprise_feature_by_name() {
    let community = ("image", json!("aerospike/aerospike-server:8.1.2.0"));
    cluster(&[community.clone(), ("rackConfig/racks", json!([{"id": 1}, {"id": 2}]))]);
    let memory = |name: &str| json!({"name": name, "storage-engine": {"type": "memory", "data-size": 1}});
    for (edit, field) in [
        (("aerospikeConfig/security", json!({})), "spec.aerospikeConfig.security:".to_owned()),
        (("aerospikeConfig/xdr", json!({"src-id": 1})), "spec.aerospikeConfig.xdr:".into()),
        (("aerospikeConfig/network/tls", json!([{"name": "t"}])), "spec.aerospikeConfig.network.tls[0]:".into()),
        (("aerospikeConfig/namespaces/0/strong-consistency", json!(false)), format!("{NAMESPACE}.strong-consistency:")),
        (("aerospikeConfig/namespaces", json!(["a", "b", "c"].map(memory))), "a third namespace".into()),
        (two_racks(), "spec.rackConfig.namespaces: spreading copies over racks".into()),
        (("size", json!(9)), "spec.size: a node beyond the 8th".into()),
    ] {
        assert_refused(&[community.clone(), edit], &format!("{field} needs Enterprise Edition"));
    }
}

#[test]
fn a_batch_needs_a_copy_of_everything_in_another_rack() {
    let batch = |key| (key, json!("50%"));
    let [rolling, scaling] = ["rackConfig/rollingUpdateBatchSize", "rackConfig/scaleDownBatchSize"].map(batch);
    let strong = ("aerospikeConfig/namespaces/0/strong-consistency", json!(true));
    cluster(&[two_racks(), rolling.clone(), scaling.clone()]);
    cluster(&[two_racks(), rolling.clone(), strong.clone()]);
    for (edit, want) in [
        (("rackConfig/namespaces", json!([])), "is not in spec.rackConfig.namespaces"),
        (("size", json!(1)), "is in only one rack"),
        (("aerospikeConfig/namespaces/0/replication-factor", json!(1)), "has a replication-factor of 1"),
        (strong, "scaleDownBatchSize: a batch could take every copy of a record, as namespace test has strong"),
    ] {
        assert_refused(&[two_racks(), rolling.clone(), scaling.clone(), edit], want);
    }
}

#[test]
fn local_volumes_are_deleted_only_where_records_have_a_second_copy() {
    let edits = [("storage/deleteLocalStorageOnRestart", json!(true)), ("storage/localStorageClasses", json!(["ssd"]))];
    cluster(&edits);
    for edit in [("size", json!(1)), ("aerospikeConfig/namespaces/0/replication-factor", json!(1))] {
        assert_refused(&[&edits[..], &[edit]].concat(), "OnRestart: a restart would delete the only copy");
    }
}

#[test]
fn access_control_is_checked_before_the_server_sees_it() {
    let role = |fields: Value| ("aerospikeAccessControl/roles", json!([fields]));
    for (edit, want) in [
        (("aerospikeAccessControl/users/0/roles", json!(["read"])), "list admin, with sys-admin and user-admin"),
        (("aerospikeAccessControl/users/1", json!({"name": "holdfast-agent", "secretName": "s"})), "is predefined"),
        (("aerospikeAccessControl/users/1", json!({"name": "a;b", "secretName": "s"})), "\"a;b\" is no name"),
        (("aerospikeAccessControl/users/0/roles/2", json!("reader")), "there is no role \"reader\""),
        (role(json!({"name": "read", "privileges": ["read"]})), "read is predefined"),
        (role(json!({"name": "r", "privileges": ["sys-admin.test"]})), "covers the whole cluster"),
        (role(json!({"name": "r", "privileges": ["read.tset"]})), "there is no namespace"),
        (role(json!({"name": "r", "privileges": ["read"], "whitelist": ["10.0.0.0/33"]})), "is no address"),
        (role(json!({"name": "r", "privileges": ["read"], "readQuota": 5})), "enable-quotas"),
    ] {
        assert_refused(&[&secured()[..], &[edit]].concat(), want);
    }
}

#[test]
fn federal_edition_needs_certificates_for_users_and_agents() {
    let image = ("image", json!("aerospike/aerospike-server-federal:8.1.2.0"));
    let admin = json!({"name": "admin", "authMode": "PKIOnly", "roles": ["sys-admin", "user-admin"]});
    let source = json!({"secretName": "tls", "clientCertFilename": "cert", "clientKeyFilename": "key"});
    let valid = [
        image.clone(),
        ("aerospikeConfig/security", json!({})),
        ("aerospikeAccessControl/users", json!([admin])),
        ("aerospikeConfig/network/tls", json!([{"name": "t", "ca-file": "/opt/aerospike/ca"}])),
        ("aerospikeConfig/network/service", json!({"port": 3000, "tls-port": 4333, "tls-name": "t"})),
        ("operatorClientCert/secretCertSource", source),
    ];
    for (edit, want) in [
        (secured()[1].clone(), "users[0].authMode"),
        (("aerospikeConfig/network/service", json!({"port": 3000})), "network.service"),
        (("aerospikeConfig/network/service/tls-authenticate-client", json!("false")), "network.service"),
        (("operatorClientCert/secretCertSource", json!({"secretName": "tls"})), "clientCertFilename"),
    ] {
        assert_refused(&[&valid[..], &[edit]].concat(), &format!("{want}: Federal Edition accepts no password"));
    }
    let (bundle, racks) = super::changes::running(&[image]);
    let refusal = render::changes::check_change(&cluster(&valid), Some(&bundle), &racks).unwrap_err();
    assert!(refusal.message.contains("add the service's tls-port in an earlier edit"), "{refusal}");
}

#[test]
fn the_image_gives_version_and_edition_whatever_surrounds_them() {
    for (image, version, edition) in [
        ("enterprise.example:5000/aerospike-server:8.1.2.0_3", "8.1.2.0", Edition::Community),
        ("aerospike/aerospike-server-enterprise:7.2.0.1@sha256:1.2.3.4.5", "7.2.0.1", Edition::Enterprise),
        ("aerospike:ee-8.0.0.1", "8.0.0.1", Edition::Enterprise),
        ("aerospike/aerospike-server-federal:8.1.0.0-ubuntu24.04", "8.1.0.0", Edition::Federal),
    ] {
        let image = cluster(&[("image", json!(image))]).image;
        assert_eq!((image.version_text().as_str(), image.edition), (version, edition), "{}", image.name);
    }
    let mut renamed = object(&[("image", json!("mirror/db:8.1.2.0")), two_racks()]);
    renamed.metadata.annotations = Some([(EDITION_ANNOTATION.into(), "enterprise".into())].into());
    assert!(validated(&renamed).is_ok());
}

#[test]
fn a_version_from_the_future_is_accepted_with_a_warning() {
    assert!(cluster(&[]).cautions().is_empty());
    assert!(cluster(&[("image", json!("server:12.0.0.1"))]).cautions()[0].contains("12.0.0.1 is newer than"));
}

#[test]
fn what_aerospikes_operator_stored_is_accepted_and_changes_nothing() {
    let stored = object(&[
        ("maxUnavailable", json!(1)),
        ("rackConfig/racks", json!([{"id": 0, "effectiveAerospikeConfig": {"x": 1}, "storage": {}, "podSpec": {}}])),
        ("storage/volumes/0/effectiveInitMethod", json!("none")),
        ("aerospikeConfig/service", json!({"cluster-name": "c", "node-id": "ENV_NODE_ID"})),
        ("aerospikeConfig/network/heartbeat/mode", json!("mesh")),
        ("aerospikeConfig/network/service/access-addresses", json!(["<access-address>"])),
        ("aerospikeConfig/network/service/access-port", json!(3000)),
    ]);
    let (stored, findings) = validate::<ClusterKind>(&stored);
    assert_eq!((render::files(&stored.unwrap()), findings.ignored), (render::files(&cluster(&[])), Vec::new()));
}

#[test]
fn a_field_that_is_not_acted_on_is_reported_once() {
    let edits =
        [two_racks(), ("maxUnavailable", json!(2)), ("storage/blockVolumePolicy/wipeMethod", json!("deleteFiles"))];
    let fields: Vec<_> =
        validate::<ClusterKind>(&object(&edits)).1.ignored.into_iter().map(|finding| finding.field).collect();
    assert_eq!(fields, ["spec.storage.blockVolumePolicy.wipeMethod", "spec.maxUnavailable"]);
}

#[test]
fn more_claims_than_a_rack_can_record_are_refused() {
    let edits = |count: usize| {
        let volume = |n| {
            let source = json!({"persistentVolume": {"size": "1Gi"}});
            json!({"name": format!("v{n:050}"), "aerospike": {"path": format!("/v{n}")}, "source": source})
        };
        [
            ("aerospikeConfig/namespaces/0/storage-engine", json!({"type": "memory"})),
            ("validationPolicy/skipWorkDirValidate", true.into()),
            ("storage/volumes", (0..count).map(volume).collect()),
        ]
    };
    cluster(&edits(3000));
    assert_refused(&edits(4000), "spec.storage.volumes: the names of rack 0's persistent volumes and devices take");
}

#[test]
fn each_limit_is_reached_and_not_passed() {
    fn many(count: usize, item: fn(usize) -> Value) -> Value {
        (1..=count).map(item).collect()
    }
    let namespaces = |count| many(count, |n| json!({"name": format!("n{n}"), "storage-engine": {"type": "memory"}}));
    let volumes = |count| {
        let scratch =
            |n| json!({"name": format!("v{n}"), "aerospike": {"path": format!("/v{n}")}, "source": {"emptyDir": {}}});
        many(count, scratch)
    };
    let settings = |count: usize| -> Value { (0..count).map(|n| (format!("{n:064}"), "a".repeat(874))).collect() };
    let roles = |count| {
        many(count, |n| json!({"name": format!("{n:04}"), "privileges": ["read"], "whitelist": vec!["::1"; 167]}))
    };
    type OfSize<'a> = &'a dyn Fn(usize) -> Value;
    let cases: [(&str, OfSize, usize, &str); 6] = [
        ("size", &|count| count.into(), 256, "spec.size: 257 is out of range"),
        ("rackConfig/racks", &|count| many(count, |id| json!({"id": id})), 32, "has 33 racks"),
        ("aerospikeConfig/namespaces", &namespaces, 32, "namespaces: has 33 entries"),
        ("storage/volumes", &volumes, 4096, "volumes: has 4097 entries"),
        ("aerospikeConfig/service", &settings, 277, "more than 262144 bytes over all racks"),
        ("aerospikeAccessControl/roles", &roles, 1026, "more than the 1 MiB"),
    ];
    for (path, value, most, want) in cases {
        let base =
            [("aerospikeConfig/namespaces", namespaces(1)), ("validationPolicy/skipWorkDirValidate", true.into())];
        let edits = |count| [&secured()[..], &base, &[(path, value(count))]].concat();
        cluster(&edits(most));
        assert_refused(&edits(most + 1), want);
    }
}

#[test]
fn a_work_directory_that_goes_with_its_pod_must_be_asked_for() {
    let fleeting = ("storage/volumes/0/source", json!({"emptyDir": {}}));
    assert_refused(
        std::slice::from_ref(&fleeting),
        "/opt/aerospike holds the server's metadata, and is on no persistent volume",
    );
    let accepted = [fleeting, ("validationPolicy/skipWorkDirValidate", json!(true))];
    assert_eq!(cluster(&accepted).cautions(), [""; 0]);
    assert!(cluster(&[&accepted[..], &secured()].concat()).cautions()[0].contains("users and rosters are lost"));
}

#[test]
fn a_roster_counts_only_the_racks_that_have_its_namespace() {
    let storage = json!({"type": "device", "files": ["/opt/aerospike/s"], "filesize": "1G"});
    let own = json!({"namespaces": [{"name": "s", "strong-consistency": true, "storage-engine": storage}]});
    let racks = ("rackConfig/racks", json!([{"id": 1, "aerospikeConfig": own}, {"id": 2}]));
    cluster(&[racks.clone(), ("size", json!(4))]);
    assert_refused(&[racks.clone(), ("size", json!(2))], "spec.size: leaves 1 nodes for the 2 copies of s");
    assert_refused(&[racks, ("size", json!(4)), ("rosterNodeBlockList", json!(["1a0"]))], "BlockList: leaves 1 nodes");
}

#[test]
fn a_plan_warns_that_community_edition_brings_deleted_records_back() {
    let community = ("image", json!("aerospike/aerospike-server:8.1.2.0"));
    assert!(cluster(std::slice::from_ref(&community)).cautions()[0].contains("brings back records that were deleted"));
    let emptied = ("aerospikeConfig/namespaces/0/storage-engine/cold-start-empty", json!(true));
    assert_eq!(cluster(&[community, emptied]).cautions(), [""; 0]);
}
