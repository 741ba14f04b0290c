//! A restart of the server inside its pod. The operator's request may be a minute old, so the agent checks again.

use std::collections::BTreeMap;

use holdfast_protocol::aerospike::Member;
use holdfast_protocol::{Action, Request};

use super::stability::NodeState;

/// The pods that are asked together, if this is a request for a restart. Any server that starts after it fulfils it.
pub fn batch(request: &Request) -> Option<&[String]> {
    match &request.action {
        Action::RestartServer { batch } => Some(batch),
        _ => None,
    }
}

/// The first of a batch to stop ends the cluster's stability, so the rest need only see that no other node is down.
pub fn is_spared(batch: &[String], members: &[Member], seen: &BTreeMap<String, NodeState>, stable: bool) -> bool {
    let mut others = members.iter().filter(|member| !batch.contains(&member.pod));
    let has_joined = |member: &Member| seen.get(&member.pod).is_some_and(|it| it.size > 1);
    stable || members.len() == 1 || batch.len() > 1 && others.all(has_joined)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_stops_only_while_every_node_outside_its_batch_is_up() {
        for (members, batch, up, stable, want) in [
            ("abc", "a", "abc", true, true),
            ("abc", "a", "abc", false, false),
            ("abc", "ab", "ac", false, true),
            ("abc", "ab", "ab", false, false),
            ("a", "a", "a", false, true),
        ] {
            let pods = |letters: &str| letters.chars().map(String::from).collect::<Vec<_>>();
            let listed: Vec<_> = pods(members).into_iter().map(|pod| Member { pod, ..Member::default() }).collect();
            let seen = pods(up).into_iter().map(|pod| (pod, NodeState { size: 2, ..NodeState::default() })).collect();
            assert_eq!(is_spared(&pods(batch), &listed, &seen, stable), want, "{batch} of {members}, with {up} up");
        }
    }
}
