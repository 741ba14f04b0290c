//! Which versions a cluster's servers may run. While there are several, the balancer is off and the order is strict.

use std::collections::BTreeSet;

use holdfast_plan::sharded_cluster::Order;

use crate::model::Version;

/// `has_spread` says that the cluster has shards and that some part is healthy on the manifest's revision, and
/// `is_settled` that every part is. A version that only a canary has had decides no order.
pub fn next(known: &BTreeSet<String>, target: &Version, has_spread: bool, is_settled: bool) -> BTreeSet<String> {
    let mut versions = if is_settled { BTreeSet::new() } else { known.clone() };
    versions.extend((is_settled || has_spread).then(|| target.to_string()));
    versions
}

pub fn order(versions: &BTreeSet<String>, target: &Version) -> Order {
    let is_newer =
        |text: &String| text.parse::<Version>().is_ok_and(|it| (it.series, it.patch) > (target.series, target.patch));
    match () {
        () if versions.iter().all(|it| *it == target.to_string()) => Order::Any,
        () if versions.iter().any(is_newer) => Order::Downgrade,
        () => Order::Upgrade,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_upgrade_that_has_spread_goes_back_in_the_reverse_order() {
        let mut versions = BTreeSet::new();
        for (target, has_spread, is_settled, want) in [
            ("9.0.0", false, false, Order::Any),
            ("7.0.33", true, false, Order::Any),
            ("8.3.99", false, false, Order::Upgrade),
            ("8.0.23", true, false, Order::Upgrade),
            ("7.0.33", true, false, Order::Downgrade),
            ("7.0.33", true, true, Order::Any),
            ("7.0.34", true, false, Order::Upgrade),
            ("7.0.33", true, false, Order::Downgrade),
        ] {
            let target = target.parse().unwrap();
            versions = next(&versions, &target, has_spread, is_settled);
            assert_eq!(order(&versions, &target), want, "{target} among {versions:?}");
        }
    }
}
