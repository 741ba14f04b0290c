use fastrand::Rng;

use super::ShardState::{Live, Starting};
use super::*;

type Labels = BTreeMap<Key, Option<Index>>;

/// What a manager that has just started makes of these labels.
fn settle(labels: &Labels, shards: &[ShardState]) -> Labels {
    let mut placement = Placement::default();
    labels.iter().for_each(|(key, label)| placement.add(*key, *label));
    placement.place(shards);
    placement.balance(shards);
    labels.keys().map(|key| (*key, placement.shard_of(*key))).collect()
}

fn moved(before: &Labels, after: &Labels) -> usize {
    before.iter().filter(|(key, label)| after[key] != **label).count()
}

fn assert_bounded(labels: &Labels, count: usize) {
    assert!(labels.values().all(|label| label.is_some_and(|index| usize::from(index) < count)));
    let mean = labels.len() as f64 / count as f64;
    for shard in 0..count as Index {
        let load = labels.values().filter(|label| **label == Some(shard)).count() as f64;
        assert!((0.9 * mean).floor() <= load && load <= (1.1 * mean).ceil(), "{load} keys where the mean is {mean}");
    }
}

/// Runs `check` on settled fleets of many sizes. A failure's output ends with its seed.
fn for_fleets(check: impl Fn(&mut Rng, Labels, usize)) {
    for seed in 0..200 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let most = [10, 100, 1000][seed as usize % 3];
        let (keys, count) = (rng.usize(..most), rng.usize(1..=12));
        let fresh = (0..keys).map(|number| (Key::new("demo", &format!("{seed}-{number}")), None)).collect();
        check(&mut rng, settle(&fresh, &vec![Live; count]), count);
    }
}

#[test]
fn a_change_in_size_keeps_the_bounds_and_moves_close_to_the_minimum() {
    for_fleets(|rng, before, from| {
        assert_bounded(&before, from);
        let to = rng.usize(1..=12);
        let after = settle(&before, &vec![Live; to]);
        assert_bounded(&after, to);
        let least = before.len() * from.abs_diff(to) / from.max(to);
        assert!(moved(&before, &after) <= least + from.max(to), "{from} to {to}: {}", moved(&before, &after));
    });
}

#[test]
fn any_labels_are_brought_within_the_bounds_and_then_stay_through_restarts() {
    for_fleets(|rng, labels, count| {
        let scrambled = labels.keys().map(|key| (*key, Some(rng.u16(..count as Index + 1)))).collect();
        let settled = settle(&scrambled, &vec![Live; count]);
        assert_bounded(&settled, count);
        let restarting: Vec<_> = (0..count).map(|_| if rng.bool() { Live } else { Starting }).collect();
        assert_eq!(settle(&settled, &restarting), settled);
    });
}

#[test]
fn nothing_moves_to_a_shard_that_is_not_ready() {
    for_fleets(|_, mut labels, count| {
        let (before, shards) = (labels.clone(), [vec![Live; count], vec![Starting]].concat());
        labels.insert(Key::new("demo", "new"), None);
        let after = settle(&labels, &shards);
        assert_eq!(moved(&before, &after), 0);
        assert_bounded(&after, count);
    });
}

#[test]
fn adding_keys_one_by_one_never_moves_another() {
    for count in 1..=12 {
        let (mut placement, shards) = (Placement::default(), vec![Live; count]);
        for number in 0..500 {
            placement.add(Key::new("demo", &number.to_string()), None);
            assert!(!placement.place(&shards) && !placement.balance(&shards), "key {number} of {count} shards");
        }
    }
}

#[test]
fn uneven_labels_within_the_bounds_are_taken_over_as_they_are() {
    let labels = |first: usize| (0..200).map(move |n| (Key::new("", &n.to_string()), Some(Index::from(n >= first))));
    for (first, want) in [(110, 0), (111, 11)] {
        let before = labels(first).collect();
        assert_eq!(moved(&before, &settle(&before, &[Live, Live])), want);
    }
}

#[test]
fn most_keys_get_the_shard_that_they_rank_first() {
    let fresh = (0..10_000).map(|number| (Key::new("demo", &format!("db-{number}")), None)).collect();
    let labels = settle(&settle(&fresh, &[Live; 3]), &[Live; 4]);
    let content = labels.iter().filter(|(key, label)| **label == (0..4).max_by_key(|shard| key.score(*shard)));
    assert!(content.count() > 9_500);
}
