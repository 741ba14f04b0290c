//! The parts of a cluster are rolled out one at a time, so that a bad edit breaks one member in all.

/// The config servers, a shard or the routers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Part {
    /// A pod or the template is of another revision than the manifest's.
    pub is_outdated: bool,
    pub is_healthy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The version stays, so a part that is in trouble need not wait.
    Any,
    /// A router works only with servers that are at least as new as itself.
    Upgrade,
    Downgrade,
}

/// `parts` are the config servers, the shards and the routers, in that order.
pub fn awaits_turn(parts: &[Part], index: usize, order: Order) -> bool {
    let own = parts[index];
    let blocks = |(other, part): (usize, &Part)| match order {
        Order::Any => own.is_healthy && (other < index && part.is_outdated || !part.is_healthy),
        _ if other == index || (other < index) != (order == Order::Upgrade) => false,
        _ => part.is_outdated || own.is_healthy && !part.is_healthy,
    };
    own.is_outdated && parts.iter().enumerate().any(blocks)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `o` is outdated and `.` is current. `O` and `!` are the same, but unhealthy.
    fn moving(parts: &str, order: Order) -> Vec<usize> {
        let part = |c: char| Part { is_outdated: "oO".contains(c), is_healthy: "o.".contains(c) };
        let parts: Vec<_> = parts.chars().map(part).collect();
        (0..parts.len()).filter(|index| parts[*index].is_outdated && !awaits_turn(&parts, *index, order)).collect()
    }

    #[test]
    fn one_part_moves_at_a_time() {
        for (case, parts, order, want) in [
            ("an edit", "oooo", Order::Any, vec![0]),
            ("a broken canary stops the others", ".!oo", Order::Any, vec![]),
            ("a revert starts with the broken part", "oO..", Order::Any, vec![1]),
            ("an upgrade", "..oo", Order::Upgrade, vec![2]),
            ("the routers wait for the last shard's last member", "..!o", Order::Upgrade, vec![]),
            ("a broken router does not jump the queue", "oooO", Order::Upgrade, vec![0]),
            ("a downgrade", "oooo", Order::Downgrade, vec![3]),
            ("an aborted upgrade, beside another shard's trouble", "oO!.", Order::Downgrade, vec![1]),
        ] {
            assert_eq!(moving(parts, order), want, "{case}");
        }
    }

    #[test]
    fn no_two_parts_wait_for_each_other() {
        let all = (0..4_usize.pow(4)).map(|n| (0..4).map(|place| b"oO.!"[n >> (2 * place) & 3] as char).collect());
        for parts in all.filter(|parts: &String| parts.contains(['o', 'O']) && !parts.contains('!')) {
            for order in [Order::Any, Order::Upgrade, Order::Downgrade] {
                assert!(!moving(&parts, order).is_empty(), "{parts} in {order:?}");
            }
        }
    }
}
