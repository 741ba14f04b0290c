use super::scaling::{Edits, Fixture, size};
use super::*;
use crate::render::changes::check_change;

fn factor(factor: u32) -> (&'static str, Value) {
    ("aerospikeConfig/namespaces/0/replication-factor", json!(factor))
}

fn is_healthy(fixture: &mut Fixture, edits: &Edits) -> bool {
    fixture.reconcile(edits).1.members[0].is_healthy()
}

fn apply(fixture: &mut Fixture, factor: u32) {
    for ordinal in 0..3 {
        let usage = fixture.report(ordinal).node.as_mut().unwrap().namespaces.get_mut("test").unwrap();
        (usage.replication_factor, usage.copies) = (Some(factor), Some(factor));
    }
}

#[test]
fn no_node_may_stop_until_the_servers_have_the_new_factor() {
    let mut fixture = Fixture::new(&[factor(1)], 1);
    assert!(is_healthy(&mut fixture, &[factor(1)]) && fixture.bundle.replication_factors.is_empty());
    assert!(!is_healthy(&mut fixture, &[factor(2)]));
    assert_eq!(fixture.bundle.replication_factors["test"], 2);
    assert!(!fixture.reconcile(&[factor(2)]).1.does_without("c-0-9"), "a volume could be given up");
    apply(&mut fixture, 2);
    assert!(is_healthy(&mut fixture, &[factor(2)]));

    assert!(!is_healthy(&mut fixture, &[factor(1)]), "a revert is a change too");
    assert_eq!(fixture.bundle.replication_factors["test"], 1);
}

#[test]
fn a_new_node_starts_only_after_the_change() {
    let edits = [factor(3), size(4)];
    let mut fixture = Fixture::new(&[], 1);
    fixture.racks = Fixture::new(&[size(4)], 1).racks;
    fixture.report(3).node = None;
    fixture.reconcile(&edits);
    assert_eq!(fixture.bundle.members.len(), 3);
    apply(&mut fixture, 3);
    fixture.reconcile(&edits);
    assert_eq!(fixture.bundle.members.len(), 4);
}

#[test]
fn a_higher_factor_needs_room() {
    for (used, to, want) in [
        (60, 3, ""),
        (60, 5, ""),
        (70, 3, "cannot be 3: c-0-0 would need about 111 MiB for its data, and stops writes at 100 MiB"),
        (100, 1, ""),
    ] {
        let Fixture { bundle, racks } = Fixture::new(&[], used);
        let got =
            check_change(&cluster(&[factor(to)]), Some(&bundle), &racks).err().map(|it| it.message).unwrap_or_default();
        assert!(got.contains(want) && got.is_empty() == want.is_empty(), "{got:?} is not {want:?}");
    }
}
