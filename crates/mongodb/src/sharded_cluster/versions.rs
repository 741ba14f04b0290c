//! Which versions a cluster's servers may run. While there are several, the balancer is off and the order is strict.

use std::collections::BTreeSet;

use holdfast_plan::sharded_cluster::Order;

use crate::model::Version;

/// `is_settled` says that every part is healthy on the manifest's revision.
pub fn next(known: &BTreeSet<String>, target: &Version, is_settled: bool) -> BTreeSet<String> {
    let mut versions = if is_settled { BTreeSet::new() } else { known.clone() };
    // A cluster that has never worked has no order to keep.
    if is_settled || !known.is_empty() {
        versions.insert(target.to_string());
    }
    versions
}

pub fn order(versions: &BTreeSet<String>, target: &Version) -> Order {
    let is_newer = |text: &String| text.parse::<Version>().is_ok_and(|version| version.series > target.series);
    match versions.len() {
        ..2 => Order::Any,
        _ if versions.iter().any(is_newer) => Order::Downgrade,
        _ => Order::Upgrade,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_aborted_upgrade_goes_back_in_the_reverse_order() {
        let mut versions = BTreeSet::new();
        for (target, is_settled, want) in [
            ("9.0.0", false, Order::Any),
            ("7.0.34", false, Order::Any),
            ("7.0.34", true, Order::Any),
            ("8.0.99", false, Order::Upgrade),
            ("8.0.23", false, Order::Upgrade),
            ("7.0.34", false, Order::Downgrade),
            ("7.0.34", true, Order::Any),
        ] {
            let target = target.parse().unwrap();
            versions = next(&versions, &target, is_settled);
            assert_eq!(order(&versions, &target), want, "{target} among {versions:?}");
        }
    }
}
