use holdfast_reconciler::commands::Commands;

use super::changes::running;
use super::scaling::{Fixture, community, size};
use super::*;
use crate::node_id::letters;
use crate::render::changes::check_change;

fn revision(revision: &str) -> (&'static str, Value) {
    ("rackConfig/racks", json!([{"id": 1, "revision": revision}]))
}

fn racks_of(revisions: &[&str]) -> Racks {
    revisions.iter().flat_map(|it| running(&[revision(it)]).1).collect()
}

#[test]
fn a_new_revision_is_a_new_stateful_set_that_may_have_other_volumes() {
    let edits = [revision("v2"), ("storage/volumes/0/source/persistentVolume/storageClass", json!("hdd"))];
    let (bundle, racks) = running(&[revision("")]);
    check_change(&cluster(&edits), Some(&bundle), &racks).unwrap();
    let sets = sets(&edits, Some(&bundle), racks);
    let fates = sets.iter().map(|set| (&*set.spec.name, set.spec.peers().unwrap().retired));
    assert_eq!(Vec::from_iter(fates), [("c-1", true), ("c-1-v2", false)]);
    assert_eq!(sets[1].spec.selector["aerospike.com/rack-revision"], "v2");
    assert_eq!(ClusterKind::databases_of_set("c-1-v2"), ["c"]);
    cluster(&[revision("v2"), ("operations", json!([{"kind": "PodRestart", "id": "1", "podList": ["c-1-v2-0"]}]))]);
}

#[test]
fn revisions_that_run_together_have_different_node_ids_for_good() {
    let mut object = object(&[]);
    let bundle = Fixture::new(&[revision("v2")], 1).bundle;
    assert_eq!(bundle.members[2].node_id, "1b2");
    let both = letters(&object, Some(&bundle), &racks_of(&["", "v1", "v2"]));
    assert_eq!(both, [("c-1-v1".into(), 'c'), ("c-1-v2".into(), 'b')].into());

    let (alone, bundle) = (racks_of(&["v1"]), Bundle { node_letters: both, ..bundle });
    assert_eq!(letters(&object, Some(&bundle), &alone), [("c-1-v1".into(), 'c')].into());
    object.status = serde_json::from_value(json!({"pods": {"c-1-v1-0": {"aerospike": {"nodeID": "1C0"}}}})).unwrap();
    assert_eq!(letters(&object, None, &alone), [("c-1-v1".into(), 'c')].into(), "the bundle is lost");
}

#[test]
fn a_replacement_that_could_never_join_is_refused() {
    let refusal =
        check_change(&cluster(&[revision("6")]), None, &racks_of(&["1", "2", "3", "4", "5", "6"])).unwrap_err();
    assert!(refusal.message.contains("rack 1 has 5 revisions already"), "{refusal}");

    for (nodes, is_refused) in [(4, false), (5, true)] {
        let (bundle, mut racks) = running(&[community(), size(nodes), revision("v1")]);
        let next = cluster(&[community(), size(nodes), revision("v2")]);
        racks.entry(next.racks[0].key.clone()).or_default();
        let verdict = check_change(&next, Some(&bundle), &racks);
        assert_eq!(
            verdict.is_err_and(|it| it.message.contains("makes 10, and Community Edition allows 8")),
            is_refused
        );
    }
}
