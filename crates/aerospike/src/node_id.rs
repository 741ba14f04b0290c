//! A node's id: its rack, a letter and its ordinal, which the server reads as hexadecimal. Rosters name it, so it never
//! changes. The letter tells apart the revisions of a rack, whose nodes run side by side.

use std::collections::BTreeMap;

use holdfast_protocol::aerospike::Bundle;

use crate::api::AerospikeCluster;
use crate::names::{RackKey, number_after, set_name};
use crate::racks::Racks;

/// For a rack with no revision.
pub const PLAIN: char = 'a';
pub const OF_REVISIONS: [char; 5] = ['b', 'c', 'd', 'e', 'f'];

pub fn format(rack: u32, letter: char, ordinal: u32) -> String {
    format!("{rack}{letter}{ordinal}")
}

pub fn rack(node_id: &str) -> Option<u32> {
    node_id.split(char::is_alphabetic).next()?.parse().ok()
}

/// For [`Bundle::node_letters`]. A StatefulSet keeps its letter, which the status also shows if the bundle is lost.
pub fn letters(object: &AerospikeCluster, previous: Option<&Bundle>, racks: &Racks) -> BTreeMap<String, char> {
    let set = |key: &RackKey| set_name(object.metadata.name.as_deref().unwrap_or_default(), key);
    let shown = |set: &str| {
        let (_, pod) = object.status.as_ref()?.pods.iter().find(|(pod, _)| number_after(set, pod).is_some())?;
        pod.aerospike.node_id.to_lowercase().chars().find(|letter| OF_REVISIONS.contains(letter))
    };
    let known = |set: &str| previous.and_then(|bundle| bundle.node_letters.get(set).copied()).or_else(|| shown(set));
    let revised = || racks.keys().filter(|key| !key.revision.is_empty());
    let mut letters: BTreeMap<_, _> = revised().filter_map(|key| Some((key, known(&set(key))?))).collect();
    for key in revised() {
        let is_free = |letter: &char| letters.iter().all(|(other, taken)| other.id != key.id || taken != letter);
        if let Some(letter) = OF_REVISIONS.into_iter().find(is_free) {
            letters.entry(key).or_insert(letter);
        }
    }
    letters.into_iter().map(|(key, letter)| (set(key), letter)).collect()
}
