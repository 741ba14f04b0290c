use holdfast_protocol::Report;
use holdfast_protocol::aerospike::{NEW_CLAIM_ANNOTATION, Node};
use holdfast_reconciler::status::Outcome;
use holdfast_reconciler::{Member, Need, PodView, Reason, catch, observe};
use k8s_openapi::api::core::v1::Secret;

use super::*;
use crate::render::bundle;
use crate::render::services::services;
use crate::status::summarize;

fn pod(edits: &[(&str, Value)]) -> Value {
    json!(sets(edits, None, Racks::new())[0].spec.target.as_ref().unwrap().template.spec)
}

#[test]
fn the_file_has_what_holdfast_owns() {
    let want = "\
logging {
    console {
        context any info
    }
}
namespace test {
    rack-id 2
    storage-engine device {
        device /dev/a
    }
}
network {
    fabric {
        port 3001
    }
    heartbeat {
        mode mesh
        port 3002
        {{seeds}}
    }
    service {
        access-address {{host-ip}}
        access-port {{service-node-port}}
        alternate-access-address {{pod-ip}}
        alternate-access-port 3000
        port 3000
    }
}
service {
    cluster-name c
    node-id {{node-id}}
}
";
    let edits = [
        two_racks(),
        ("podSpec/multiPodPerHost", json!(true)),
        ("aerospikeNetworkPolicy/alternateAccess", json!("pod")),
    ];
    assert_eq!(render::files(&cluster(&edits))[1], (2, want.into()));
    assert_eq!(crate::conf::Section::parse(want).to_string(), want);
}

#[test]
fn nodes_are_dealt_over_racks_that_keep_the_vendors_names() {
    let sets = sets(&[two_racks()], None, Racks::new());
    let sizes: Vec<_> =
        sets.iter().map(|it| (it.spec.name.as_str(), it.spec.target.as_ref().unwrap().replicas)).collect();
    assert_eq!(sizes, [("c-1", 2), ("c-2", 1)]);
    assert_eq!(sets[1].spec.selector["aerospike.com/rack-id"], "2");
    let claim = json!(sets[0].spec.target.as_ref().unwrap().claims[1]);
    assert_eq!((&claim["metadata"]["name"], &claim["spec"]["volumeMode"]), (&json!("disk"), &json!("Block")));
    assert!(claim["metadata"]["annotations"][NEW_CLAIM_ANNOTATION].is_string());
}

#[test]
fn a_claim_that_the_agent_does_not_prepare_is_never_marked_as_new() {
    let edits = [(
        "storage/volumes/2",
        json!({
            "name": "shared", "source": {"persistentVolume": {"size": "1Gi"}},
            "aerospike": {"path": "/shared", "mountOptions": {"readOnly": true}},
        }),
    )];
    let claim = json!(sets(&edits, None, Racks::new())[0].spec.target.as_ref().unwrap().claims[2]);
    assert!(claim["metadata"]["annotations"][NEW_CLAIM_ANNOTATION].is_null());
}

#[test]
fn placement_binds_every_alternative_of_the_users_affinity() {
    let term = |key: &str| json!({"matchExpressions": [{"key": key, "operator": "Exists"}]});
    let required =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term("x"), term("y")]}});
    let pod = pod(&[two_racks(), ("podSpec/affinity/nodeAffinity", required), ("k8sNodeBlockList", json!(["n1"]))]);
    let terms = &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    for term in [&terms[0], &terms[1]] {
        assert_eq!(
            term["matchExpressions"][1],
            json!({"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a"]})
        );
        assert_eq!(term["matchFields"], json!([{"key": "metadata.name", "operator": "NotIn", "values": ["n1"]}]));
    }
}

#[test]
fn clients_reach_a_pod_by_a_host_port_or_a_node_port_or_neither() {
    let multi = ("podSpec/multiPodPerHost", json!(true));
    let inside = ("aerospikeNetworkPolicy", json!({"access": "pod", "alternateAccess": "pod"}));
    for (edits, host_port, node_ports) in
        [(vec![], json!(3000), false), (vec![multi], json!(null), true), (vec![inside], json!(null), false)]
    {
        let ports = pod(&edits)["containers"][0]["ports"].clone();
        let port = |name: &str| {
            ports.as_array().unwrap().iter().find(|port| port["name"] == name).unwrap()["hostPort"].clone()
        };
        assert_eq!(
            (port("service"), port("fabric"), cluster(&edits).has_pod_services()),
            (host_port, json!(null), node_ports)
        );
    }
    let edits = [("seedsFinderServices/loadBalancer", json!({"port": 30}))];
    let all = services(&identity(&object(&edits), [0]), &cluster(&edits), &["c-0-0".into()]);
    let names: Vec<_> = all
        .iter()
        .filter(|it| it["spec"]["publishNotReadyAddresses"] == true)
        .map(|it| &it["metadata"]["name"])
        .collect();
    assert_eq!(names, ["c", "c-0-0", "c-lb"]);
    assert_eq!(all[2]["spec"]["ports"][0]["targetPort"], 3000);
}

#[test]
fn only_a_device_makes_the_server_root_and_a_sidecar_sees_its_volumes() {
    let exporter = json!([{"name": "exporter", "image": "x", "ports": [{"name": "exporter", "containerPort": 9145}]}]);
    let attached = ("storage/volumes/0/sidecars", json!([{"containerName": "exporter", "path": "/w"}]));
    let containers = &pod(&[("podSpec/sidecars", exporter), attached])["containers"];
    assert_eq!(containers[0]["volumeDevices"], json!([{"name": "disk", "devicePath": "/dev/a"}]));
    assert_eq!(containers[0]["securityContext"]["runAsUser"], 0);
    assert!(containers[0]["resources"].is_null());
    assert_eq!(containers[1]["volumeMounts"], json!([{"name": "work", "mountPath": "/w"}]));
    assert_eq!(containers[1]["securityContext"]["runAsNonRoot"], true);
}

#[test]
fn the_status_adds_up_the_migrations() {
    let mut observed = observe(&sets(&[], None, Racks::new()), Timestamp::UNIX_EPOCH);
    for migrating in [500, 1000] {
        let mut pod = PodView::default();
        let node = Some(Node { migrating, ..Node::default() });
        (pod.running, pod.report) = (true, Some(Report { node, ..Report::default() }));
        observed.members.push(Member { pod: Some(pod.into()), ..Member::default() });
    }
    let status = summarize(&object(&[]), None, &Outcome { groups: vec![observed], ..Outcome::default() });
    assert_eq!((status.migrating_partitions, &*status.phase), (1500, "InProgress"));
}

#[test]
fn a_user_who_left_the_manifest_is_dropped_and_the_agents_keep_their_password() {
    let secret = |password: &str| {
        let data = holdfast_reconciler::secrets::data([("password", password)]);
        let mut inputs = inputs(&object(&[]));
        inputs.provide(Need::Secret(inputs.identity.key.sibling("admin")), Some(Secret { data, ..Secret::default() }));
        inputs
    };
    let next = |previous: Option<&Bundle>, edits: &[(&str, Value)], password: &str| {
        let (cluster, identity) = (cluster(edits), identity(&object(edits), [0]));
        let observed = observe(&sets(edits, None, Racks::new()), Timestamp::UNIX_EPOCH);
        let credentials = catch(bundle::credentials(&cluster, &secret(password))).unwrap()?;
        Ok::<_, holdfast_reconciler::Issue>(bundle::assemble(
            &identity,
            previous,
            Some((&cluster, credentials)),
            &Racks::new(),
            &observed,
            Default::default(),
        ))
    };
    let with_app =
        [&secured()[..], &[("aerospikeAccessControl/users/1", json!({"name": "app", "secretName": "admin"}))]].concat();
    let first = next(None, &with_app, "one").unwrap();
    let second = next(Some(&first), &secured(), "two").unwrap();
    let (old, new) = (first.access.unwrap(), second.access.clone().unwrap());
    assert_eq!((&new.agent_password, &new.dropped_users[..]), (&old.agent_password, &["app".to_owned()][..]));
    assert_eq!(new.users[0].password.as_ref().unwrap().expose(), "two");
    assert_eq!(next(Some(&second), &secured(), "two").unwrap(), second);
    assert!(next(Some(&second), &with_app, "two").unwrap().access.unwrap().dropped_users.is_empty());
    let refusal = next(None, &secured(), "hunter2\n").unwrap_err();
    assert!(refusal.reason == Reason::InvalidSecret && !refusal.message.contains("hunter2"), "{refusal}");
}
