//! Scaling in where there is no primary: each member holds a share of the data, which the others must take over.

use super::context::Context;
use super::step::{Action, Cause, Next};
use super::world::{Config, Health, Member, MemberId, Topology};

pub(super) fn shrink(context: &Context) -> Option<Next> {
    let leaving = removable(context);
    (!leaving.is_empty() && context.set.released).then(|| context.take(Action::Remove, leaving, Cause::ReplicasChanged))
}

/// The members that can leave now, in order. They are the set's last.
pub(super) fn removable(context: &Context) -> Vec<MemberId> {
    let Topology::Peers(batches) = context.set.topology else { return Vec::new() };
    let last_first = || context.members().rev().take_while(|member| context.is_leaving(member));
    let mut chosen: Vec<_> = if is_at_rest(context) {
        last_first().take(batches.removals.max(1)).map(|member| member.id).collect()
    } else {
        // The others are never healthy while a member is down, so one that never held data must not wait for them.
        // Any other may have the last copy of what it shared with a member that left just before.
        let aged = context.set.stateful_set.as_ref().is_some_and(|stateful_set| stateful_set.aged);
        let never_ran =
            |it: &Member| !it.counted && (it.is_broken() || it.is(Health::Pending) || it.pod.is_none() && aged);
        last_first().take_while(|member| never_ran(member)).map(|it| it.id).collect()
    };
    chosen.reverse();
    chosen
}

/// New members have arrived, and those that stay are up to date: an edit that shrinks may also make them larger.
fn is_at_rest(context: &Context) -> bool {
    let current = |member: &Member| context.need(member).is_none() && member.config() == Config::Loaded;
    context.world.sets.iter().all(|set| set.members.len() as u32 >= set.replicas)
        && context.all_members().all(|member| member.is_healthy() && (context.is_leaving(member) || current(member)))
}
