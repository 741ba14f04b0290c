use std::sync::Arc;

use holdfast_protocol::Report;
use holdfast_reconciler::{PodView, SetView, Target};
use k8s_openapi::api::apps::v1::StatefulSet;

use super::*;
use crate::render::changes::check_change;

fn target(edits: &[(&str, Value)]) -> Target {
    sets(edits, None, Racks::new()).remove(0).spec.target.unwrap()
}

/// A cluster that has come up on this manifest.
pub fn running(edits: &[(&str, Value)]) -> (Bundle, Racks) {
    let cluster = cluster(edits);
    let rack = |(set, rack): (MemberSet, &crate::validate::Rack)| {
        let (name, mut target) = (set.spec.name, set.spec.target.unwrap());
        target.annotations.insert("holdfast.dev/rollout".into(), json!({"good": target.revision}).to_string());
        let set = json!({"metadata": {"name": name, "annotations": target.annotations}, "spec": {"replicas": target.replicas}});
        let report = Some(Report { epoch: 1, config: target.revision.config.clone(), ..Report::default() });
        let pod = |ordinal| {
            let mut pod = PodView::default();
            (pod.name, pod.uid, pod.report) = (format!("{name}-{ordinal}"), format!("{ordinal}"), report.clone());
            pod.node = Some(format!("node{ordinal}"));
            Arc::new(pod)
        };
        let set = SetView::from(&serde_json::from_value::<StatefulSet>(set).unwrap());
        (
            rack.key.clone(),
            Children { set: Some(set.into()), pods: (0..target.replicas).map(pod).collect(), ..Children::default() }
                .into(),
        )
    };
    let racks = sets(edits, None, Racks::new()).into_iter().zip(&cluster.racks).map(rack).collect();
    (Bundle { configs: render::config::configs(&cluster).collect(), ..Bundle::default() }, racks)
}

#[test]
fn each_edit_is_nothing_or_live_or_a_new_server_or_a_new_pod_before_any_step() {
    let dynamic = ("enableDynamicConfigUpdate", json!(true));
    let threads = ("aerospikeConfig/service/migrate-threads", json!(2));
    let factor = ("aerospikeConfig/namespaces/0/replication-factor", json!(3));
    let ((bundle, racks), old) = (running(&[]), target(&[]).revision);
    for (edits, want) in [
        (vec![dynamic.clone()], "nothing"),
        (vec![("size", json!(5)), ("storage/volumes/0/source/persistentVolume/size", json!("2Gi"))], "nothing"),
        (vec![("k8sNodeBlockList", json!(["elsewhere"])), ("storage/volumes/0/cascadeDelete", json!(true))], "nothing"),
        (vec![("storage/volumes/1/initMethod", json!("blkdiscard"))], "live"),
        (vec![dynamic.clone(), threads.clone()], "live"),
        (vec![("storage/volumes/1/wipeMethod", json!("dd"))], "nothing"),
        (vec![("storage/volumes/1/wipeMethod", json!("blkdiscard"))], "live"),
        (vec![threads.clone()], "new server"),
        (vec![factor.clone()], "live"),
        (vec![factor.clone(), dynamic.clone(), threads.clone()], "live"),
        (vec![factor, threads.clone()], "new server"),
        (vec![dynamic.clone(), ("aerospikeConfig/network/fabric/send-threads", json!(4))], "new server"),
        (vec![("aerospikeConfig/namespaces/0/storage-engine/defrag-sleep", json!(9))], "new server"),
        (vec![("aerospikeConfig/namespaces/0/partition-tree-sprigs", json!(512))], "new pod"),
        (vec![("aerospikeConfig/namespaces/1", json!({"name": "b", "storage-engine": {"type": "memory"}}))], "new pod"),
        (
            vec![dynamic.clone(), threads, ("aerospikeConfig/namespaces/0/storage-engine/data-size", json!("1G"))],
            "new pod",
        ),
        (vec![dynamic, ("aerospikeNetworkPolicy/access", json!("pod"))], "new server"),
        (vec![("image", json!("aerospike/aerospike-server-enterprise:8.1.1.0"))], "new pod"),
        (vec![("podSpec/aerospikeContainer/resources", json!({"requests": {"cpu": "1"}}))], "new pod"),
    ] {
        let spec = sets(&edits, Some(&bundle), racks.clone()).remove(0).spec;
        let (new, peers) = (spec.target.clone().unwrap().revision, spec.peers().cloned().unwrap());
        let got = match () {
            () if new == old => "nothing",
            () if new.pod == old.pod && peers.reloadable.contains(&old.config) => "live",
            () if new.pod == old.pod && peers.restartable.contains(&old.config) => "new server",
            () => "new pod",
        };
        assert_eq!((got, peers.evictees.len()), (want, 0), "{edits:?}");
    }
}

#[test]
fn an_operation_or_a_blocked_node_picks_its_own_pods() {
    let (bundle, racks) = running(&[]);
    for (edit, want) in [
        (("operations", json!([{"kind": "PodRestart", "id": "1"}])), ["012", ""]),
        (("operations", json!([{"kind": "WarmRestart", "id": "1", "podList": ["c-0-1"]}])), ["", "1"]),
        (("k8sNodeBlockList", json!(["node2"])), ["2", ""]),
    ] {
        let peers = sets(&[edit], Some(&bundle), racks.clone()).remove(0).spec.peers().cloned().unwrap();
        assert_eq!([peers.evictees, peers.restartees].map(String::from_iter), want);
    }
}

#[test]
fn the_edit_that_makes_batches_safe_is_not_rolled_out_in_batches() {
    let edits = [("size", json!(8)), two_racks(), ("rackConfig/rollingUpdateBatchSize", json!("50%"))];
    let unaware = [edits[0].clone(), two_racks(), ("rackConfig/namespaces", json!([]))];
    for (before, want) in [(&edits, 2), (&unaware, 1)] {
        let (bundle, racks) = running(before);
        assert_eq!(sets(&edits, Some(&bundle), racks)[0].spec.peers().unwrap().batches.restarts, want);
    }
}

#[test]
fn an_edit_that_a_running_cluster_would_not_survive_is_refused() {
    let single = ("aerospikeConfig/namespaces/0/replication-factor", json!(1));
    let strong = ("aerospikeConfig/namespaces/0/strong-consistency", json!(true));
    for (before, after, want) in [
        (vec![], vec![("size", json!(1))], ""),
        (vec![], vec![two_racks(), ("storage/volumes/0/source/persistentVolume/storageClass", json!("hdd"))], ""),
        (
            vec![],
            vec![("storage/volumes/0/source/persistentVolume/storageClass", json!("hdd"))],
            "volume work of rack 0",
        ),
        (vec![], vec![("podSpec/multiPodPerHost", json!(true))], "multiPodPerHost: cannot change"),
        (vec![], vec![two_racks(), ("aerospikeConfig/network/fabric/port", json!(4001))], "fabric: a port's number"),
        (vec![], vec![("aerospikeConfig/namespaces/0/strong-consistency", json!(true))], "strong-consistency of test"),
        (vec![], vec![("aerospikeConfig/namespaces/0/name", json!("other"))], "/dev/a holds the records of test"),
        (vec![], vec![single.clone()], "the agent of c-0-0 is too old"),
        (vec![strong.clone()], vec![strong, single.clone()], "cannot change under strong consistency"),
        (vec![], vec![("image", json!("aerospike-server-federal:8.1.2.0"))], "Federal Edition"),
        (vec![two_racks()], vec![two_racks(), ("rackConfig/racks/0/zone", json!("b"))], "rack 1 cannot move"),
        (secured().into(), vec![], "security: cannot be turned off"),
        (vec![single.clone()], vec![single.clone(), ("size", json!(2))], "c-0-2 would take the only copy"),
        (vec![single], vec![("size", json!(2))], "c-0-2 would take the only copy"),
    ] {
        let (bundle, racks) = running(&before);
        let got = check_change(&cluster(&after), Some(&bundle), &racks).err().map(|it| it.message).unwrap_or_default();
        assert!(got.contains(want) && got.is_empty() == want.is_empty(), "{got:?} is not {want:?}");
    }
}

#[test]
fn a_device_goes_to_another_namespace_only_once_no_node_uses_it() {
    let freed = [("aerospikeConfig/namespaces/0/storage-engine", json!({"type": "memory", "data-size": "1G"}))];
    let given = cluster(&[("aerospikeConfig/namespaces/0/name", json!("other"))]);
    let ((mut bundle, mut racks), (old_bundle, old_racks)) = (running(&freed), running(&[]));
    assert!(check_change(&given, Some(&bundle), &racks).is_ok());

    bundle.configs.extend(old_bundle.configs);
    racks.get_mut(&0.into()).unwrap().children.pods[0] = old_racks[&0.into()].children.pods[0].clone();
    let refusal = check_change(&given, Some(&bundle), &racks).unwrap_err();
    assert!(refusal.message.contains("/dev/a holds the records of test"), "{refusal}");
}

#[test]
fn a_new_holdfast_computes_the_same_revisions() {
    let revision = target(&[]).revision;
    assert_eq!((revision.pod.as_str(), revision.config.as_str()), ("579009ff7b2cbb28", "94f06d7b7bf061ec"));
}
