//! What a standby leader does for the members that stream from it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use holdfast_plan::election::{Leading, Position};

use crate::clock;
use crate::postgres::control::Control;
use crate::postgres::history::{self, Timeline};
use crate::postgres::messages::{DesiredState, PrimaryState};
use crate::postgres::settings::slot_name;
use crate::postgres::slots::{self, Slot};
use crate::postgres::sql::Recovery;
use crate::postgres::supervisor::checkpoints::Checkpoints;
use crate::postgres::supervisor::instance::Instance;
use crate::postgres::supervisor::primary::{MAX_BACKLOG, TIMELINES_TOLD};
use crate::postgres::{paths, wal};

#[derive(Default)]
pub struct Cascade {
    lineage: Vec<Timeline>,
    restartpoints: Checkpoints,
}

impl Cascade {
    /// Publishes the leader's state for its peers, and returns that for the election.
    pub async fn serve(
        &mut self,
        instance: &mut Instance,
        control: Control,
        recovery: &Recovery,
        term: u64,
        has_joined: bool,
        desired: &DesiredState,
    ) -> Result<Leading> {
        let folder = Path::new(paths::WAL);
        if self.lineage.last().is_none_or(|last| history::known(folder).is_ok_and(|ids| ids.last() > Some(&last.id))) {
            self.lineage = wal::read_end(control).await?.1;
            self.lineage.drain(..self.lineage.len().saturating_sub(TIMELINES_TOLD));
        }
        let (last, offset) = (self.lineage.last().copied(), instance.observed.replayed);
        let checkpointed = last.is_some_and(|last| last.id == recovery.checkpoint_timeline);
        if !checkpointed {
            self.restartpoints.since(clock::now(), &instance.mounted.bundle.username).await;
        }
        let listed = slots::list(instance.session()?).await?;
        if has_joined {
            drop_logical_slots(instance, &listed).await?;
        }
        // A rewind or a copy leaves no slots. A member that streamed before it has compared its WAL with the new lineage
        // could have it overwritten by a rival timeline's.
        let has_slot = |id: u32| listed.iter().any(|slot| slot.name == slot_name(id));
        let has_compared = |id| desired.peers.get(&id).is_some_and(|peer| peer.leaders_timeline == last);
        let admitted: BTreeSet<u32> =
            desired.standbys.iter().copied().filter(|id| has_slot(*id) || has_compared(*id)).collect();
        slots::ensure_physical(instance.session()?, &listed, &admitted, false).await?;

        let standbys = instance.session()?.standbys().await?;
        let standbys = || standbys.iter().filter_map(|(name, it)| Some((instance.pod.ordinal_of(name)?, *it)));
        let flushed: BTreeMap<u32, u64> = standbys().map(|(id, (flushed, _))| (id, flushed)).collect();
        let replayed: BTreeMap<u32, u64> = standbys().map(|(id, (_, replayed))| (id, replayed)).collect();
        let replaying: BTreeSet<u32> =
            replayed.iter().filter(|(_, replayed)| *replayed + MAX_BACKLOG < offset).map(|(id, _)| *id).collect();
        let timeline = self.lineage.iter().rfind(|timeline| timeline.start < offset);
        instance.observed.position = timeline.map(|it| Position { term: it.term, timeline: it.id, offset });
        instance.observed.checkpointed = desired.checkpoint;
        instance.observed.primary_state = Some(PrimaryState {
            owes_statistics: false,
            term,
            address: instance.pod.address,
            tls: instance.mounted.bundle.tls.is_some(),
            lineage: self.lineage.clone(),
            oldest: wal::oldest(folder, &control)?,
            offset,
            flushed: flushed.clone(),
            replaying: replaying.clone(),
            limits: recovery.limits,
            checkpointed,
            replayed,
            slots: has_joined.then(Vec::new),
            restart_turn: None,
            handing_over: desired.checkpoint,
            overrides: Some(instance.overrides.clone()),
            cascade: Some(admitted),
        });
        // Until it has joined, the commits of its time as a primary stay under the rosters that they had.
        let rule = has_joined.then(|| desired.rule.clone());
        Ok(Leading { term, at: clock::now(), rule, offset, flushed, unprepared: replaying, ..Leading::default() })
    }
}

/// Those from its time as a primary would keep the WAL, and replay old changes after a promotion.
async fn drop_logical_slots(instance: &mut Instance, listed: &[Slot]) -> Result<()> {
    let left: Vec<&Slot> = listed.iter().filter(|slot| instance.known_slots.names.contains(&slot.name)).collect();
    for slot in left.iter().filter(|slot| slot.pid.is_none()) {
        instance.session()?.drop_slot(&slot.name).await?;
    }
    instance.known_slots.set(left.iter().filter(|slot| slot.pid.is_some()).map(|slot| slot.name.clone()).collect())
}
