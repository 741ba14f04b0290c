//! The member's part in a major upgrade: what the planner is told, and what the operator is.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_plan::election::{Elector, Record};
use holdfast_plan::upgrade::{self as plan, Effects, MOST_ATTEMPTS, Order, Upgrader, View};
use holdfast_protocol::upgrade::{Permit, Phase, Upgrade, UpgradeReport};

use super::inputs::Inputs;
use crate::postgres::messages::{DesiredUpgrade, Fitness, Offer};

#[derive(Default)]
pub struct Upgrading {
    upgrader: Upgrader,
    offer: Option<Offer>,
    /// Why the last attempt that this agent saw failed.
    failure: Option<(u64, String)>,
    pub report: Option<UpgradeReport>,
}

impl Upgrading {
    pub fn hear(&mut self, offer: Option<Offer>) {
        // Messages may overtake each other.
        self.offer = self.offer.into_iter().chain(offer).max_by_key(|offer| (offer.epoch, offer.catalog.is_some()));
    }

    /// `members` has the fitness of those that are in touch, this one included. One that `is_busy` begins nothing.
    pub fn advance(
        &mut self,
        inputs: &Inputs,
        wanted: Option<&Upgrade>,
        members: &BTreeMap<u32, &Fitness>,
        is_busy: bool,
    ) -> Effects {
        let Inputs { now, pod, elector, observed, replicas, is_drained, .. } = *inputs;
        let is_due = |(it, record): &(&Upgrade, &Record)| {
            it.permit != Permit::Withdrawn && record.upgraded.is_none_or(|done| done.major < it.major)
        };
        let due = wanted.zip(elector.record()).filter(is_due);
        let order = due.filter(|_| !is_busy).map(|(it, _)| Order {
            id: it.id,
            major: it.major,
            may_begin: it.may_begin(jiff::Timestamp::now().as_second()),
        });
        let own = members.get(&pod.ordinal);
        let obstacles: BTreeMap<u32, Option<String>> = (members.iter())
            .filter(|(_, fitness)| wanted.is_some_and(|it| it.id == fitness.id))
            .map(|(id, fitness)| (*id, obstacle(fitness, own.copied())))
            .collect();
        let epoch = elector.record().map_or(0, |record| record.epoch);
        let failed = members.iter().find(|(_, fitness)| fitness.has_failed_in(epoch));
        if let Some((id, Fitness { id: upgrade, failure: Some((_, cause)), .. })) = failed {
            self.failure = Some((*upgrade, format!("{}: {cause}", pod.name_of(*id))));
        }
        // Room that the upgrade itself has taken does not end it.
        let is_ready = |(id, obstacle): (&u32, &Option<String>)| {
            ((obstacle.is_none() || elector.is_upgrading()) && !members[id].has_failed_in(epoch)).then_some(*id)
        };
        let ready: BTreeSet<u32> = obstacles.iter().filter_map(is_ready).collect();
        let rehearsed = observed.upgrade.rehearsed.as_ref();
        let rehearsal = rehearsed.map(|it| it.rehearsal);
        let view = View {
            now,
            order,
            elector,
            replicas,
            rehearsal,
            ready: &ready,
            is_checkpointed: observed.checkpointed,
            is_drained,
        };
        let effects = self.upgrader.advance(&view);

        let is_running = self.upgrader.is_under_way() || elector.is_upgrading();
        let reported =
            if is_running { wanted.zip(elector.record()) } else { due.filter(|_| elector.status().state.serving) };
        self.report = reported.map(|(wanted, record)| {
            let failure = self.failure.as_ref().filter(|(id, _)| *id == wanted.id).map(|(_, cause)| cause.as_str());
            let failure = failure.unwrap_or("a member was lost, or took too long");
            let blocker = obstacles.iter().find_map(|(id, it)| Some(format!("{}: {}", pod.name_of(*id), it.as_ref()?)));
            let verdict = rehearsed.map(|it| it.verdict.clone());
            let (phase, message) = match (blocker, &verdict) {
                _ if is_running => (Phase::Running, String::new()),
                _ if record.attempts_at(wanted.id) >= MOST_ATTEMPTS => (Phase::GivenUp, failure.into()),
                (Some(blocker), _) => (Phase::Blocked, blocker),
                (_, Some(Err(cause))) => (Phase::Blocked, cause.clone()),
                (_, None) => (Phase::Rehearsing, String::new()),
                (_, Some(Ok(_))) => match plan::awaited(record, &view).first() {
                    Some(id) => (Phase::Rehearsed, format!("waiting for {} to catch up", pod.name_of(*id))),
                    None if record.attempts_at(wanted.id) > 0 => {
                        (Phase::Rehearsed, format!("the last attempt went back: {failure}"))
                    }
                    None => (Phase::Rehearsed, String::new()),
                },
            };
            UpgradeReport {
                id: wanted.id,
                phase,
                message,
                pause_seconds: verdict.and_then(Result::ok).map(|it| it.as_secs() + 1),
            }
        });
        effects
    }

    /// After the elector has seen the effects.
    pub fn desired(&self, elector: &Elector, effects: Effects) -> DesiredUpgrade {
        let open = elector.record().filter(|record| record.released.is_none()).map(|record| record.epoch);
        DesiredUpgrade {
            rehearse_after: effects.rehearse_after,
            stage: open.filter(|_| effects.hand_over.is_some() && elector.is_upgrading()),
            offer: self.offer.filter(|offer| Some(offer.epoch) == open),
            swap: elector.adopts_staged(),
        }
    }
}

/// A standby takes the primary's control file, which must describe its pages too.
fn obstacle(fitness: &Fitness, primary: Option<&Fitness>) -> Option<String> {
    let differs = primary.is_some_and(|primary| primary.has_checksums != fitness.has_checksums);
    let words = "its data checksums differ from the primary's; rebuild it";
    fitness.obstacle.clone().or(differs.then(|| words.into()))
}
