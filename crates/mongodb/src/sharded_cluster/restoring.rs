//! Where a shard gets its data while its cluster is forming.

use holdfast_protocol::backup::Restore;
use holdfast_protocol::mongodb::sharding::Cut;
use holdfast_reconciler::{Issue, Reason};

use crate::replica_set::membership::Survey;

/// The shard's volumes hold data that was not restored to the cut.
#[derive(Debug, PartialEq)]
pub struct OtherData;

/// What the shard restores, and up to which position. `cut` is absent while the config servers have no primary.
pub fn next(shard: &Survey, cut: Option<&Cut>, index: u32) -> Result<(Restore, Option<u64>), OtherData> {
    let stored = Some(&shard.bundle).filter(|_| !shard.is_left_over);
    let until = stored.and_then(|bundle| bundle.sharding.as_ref()?.restore_until);
    match cut.and_then(|cut| Some((cut, cut.shards.get(&index)?))) {
        Some((cut, _)) if shard.is_bootstrapped && until != Some(cut.position) => Err(OtherData),
        _ if shard.is_bootstrapped => Ok((Restore::default(), until)),
        Some((cut, source)) => {
            Ok((Restore { from: Some(source.clone()), to: Some(cut.target.clone()) }, Some(cut.position)))
        }
        None => {
            Ok((stored.and_then(|bundle| Some(bundle.backups.as_ref()?.restore.clone())).unwrap_or_default(), until))
        }
    }
}

pub fn refusal(set: &str) -> Issue {
    let message = format!(
        "the volumes of the shard {set} hold data of another moment than the restored config servers; delete that \
         shard's PVCs, and it is restored too"
    );
    Issue::new(Reason::RestoreFailed, message)
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::backup::Backups;
    use holdfast_protocol::mongodb::sharding::Sharding;

    use super::*;

    #[test]
    fn a_shard_neither_starts_empty_nor_keeps_data_of_another_moment() {
        let cut = Cut { position: 7, target: "noon".into(), shards: [(0, "a@b".into())].into() };
        let restore = Restore { from: Some("a@b".into()), to: Some("noon".into()) };
        let mut told = Survey::default();
        told.bundle.backups = Some(Backups { restore: restore.clone(), ..Backups::default() });
        told.bundle.sharding = Some(Sharding { restore_until: Some(7), ..Sharding::default() });
        for (case, shard, cut, want) in [
            ("new", Survey::default(), Some(&cut), Ok((restore.clone(), Some(7)))),
            ("during an election", told.clone(), None, Ok((restore, Some(7)))),
            (
                "restored",
                Survey { is_bootstrapped: true, ..told.clone() },
                Some(&cut),
                Ok((Restore::default(), Some(7))),
            ),
            ("on old volumes", Survey { is_bootstrapped: true, ..Survey::default() }, Some(&cut), Err(OtherData)),
            (
                "an earlier resource's order",
                Survey { is_left_over: true, ..told },
                None,
                Ok((Restore::default(), None)),
            ),
        ] {
            assert_eq!(next(&shard, cut, 0), want, "{case}");
        }
    }
}
