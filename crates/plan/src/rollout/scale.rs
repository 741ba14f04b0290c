//! Rules for the number of members and the size of their volumes.

use super::context::{Context, Need};
use super::step::{Action, Cause, Next};
use super::world::{Claim, Config, Health, Member, MemberSet, World};
use super::{peers, update};

pub(super) fn grow(context: &Context) -> Option<Next> {
    let small: Vec<_> = context.staying().filter(|member| member.claim == Claim::Small).map(|m| m.id).collect();
    (!small.is_empty()).then(|| context.take(Action::Grow, small, Cause::VolumeTooSmall))
}

pub(super) fn discard_claims(context: &Context) -> Option<Next> {
    let misfits: Vec<_> = context.staying().filter(|member| member.claim == Claim::Misfit).map(|m| m.id).collect();
    (!misfits.is_empty() && context.stateful_set().claim_templates_fresh && context.stateful_set().trial.is_none())
        .then(|| context.make_pods(Action::DiscardClaims, misfits, Cause::ClaimTemplateChanged))
}

/// New members come before restarts: they make those safer, and the first of them is a canary that costs nothing.
pub(super) fn out(context: &Context) -> Option<Next> {
    let set = context.set;
    let mut wanted = (set.members.len() as u32..set.replicas).map(|ordinal| set.id.member(ordinal)).peekable();
    let first = *wanted.peek().filter(|_| !update::awaits_pod(context))?;
    if context.needs_staging() && context.is_serving() {
        let failed = |canary: &Member| canary.is_broken() || canary.config() == Config::Refused;
        let hurt = |member: &Member| {
            matches!(context.need(member), Some(Need::Restart(_)))
                && member.is(Health::Failing)
                && !member.is_primary()
                && !member.is_ignored()
        };
        if context.canaries().next().is_none() {
            // A failing member is the better canary, because the change may be what repairs it.
            return (!context.staying().any(hurt))
                .then(|| context.make_canary(first, Action::Add, Cause::ReplicasChanged))?;
        }
        if !context.canaries().any(failed) {
            return None;
        }
    }
    context.stateful_set().trial.is_none().then(|| context.make_pods(Action::Add, wanted, Cause::ReplicasChanged))
}

/// Stateless members hand nothing over, so they leave whatever anybody's health.
pub(super) fn shrink_stateless(context: &Context) -> Option<Next> {
    context.leaving().next().filter(|_| context.set.is_stateless())?;
    Some(context.take(Action::Remove, context.leaving().map(|member| member.id), Cause::ReplicasChanged))
}

/// How many of a set's members the agents should want. The primary stops counting the others in its own time.
pub fn wanted_count(world: &World, set: &MemberSet) -> u32 {
    let present = set.members.len() as u32;
    let context = Context::new(world, set);
    let follows_manifest = match (world.hold, context.primary()) {
        _ if present == 0 => true,
        (Some(_), _) => false,
        _ if set.replicas >= present || set.is_stateless() => true,
        _ if set.has_peers() => !peers::removable(&context).is_empty(),
        (None, Some(primary)) => !context.is_leaving(primary) && may_shrink(&context),
        // A new database that was asked for too many members would wait for them for ever.
        (None, None) => set.stateful_set.as_ref().is_some_and(|stateful_set| stateful_set.good.is_none()),
    };
    if follows_manifest { set.replicas } else { present }
}

/// Members leave once the rest are healthy and up to date, so that their restarts still have standbys to lean on. A
/// broken one would block those restarts, as would one that was let go already, so then they leave first.
fn may_shrink(context: &Context) -> bool {
    // Of every set, because members that move from one to another must arrive before they leave.
    let staying = || context.all_members().filter(|member| !context.is_leaving(member));
    let complete = context.world.sets.iter().all(|set| set.members.len() as u32 >= set.replicas);
    let current = staying().all(|member| context.need(member).is_none() && member.config() == Config::Loaded);
    let blocking = |member: &Member| !(member.is_healthy() || member.is(Health::Recovering) && member.counted);
    // An arbiter votes from the moment that it is added, so a voter that is down can keep it from being added at all.
    let awaits_seat = |member: &Member| member.is_passive() && !member.counted;
    context.leaving().all(|member| !member.counted)
        || complete && current && staying().all(Member::is_healthy)
        || complete && context.leaving().any(blocking) && staying().all(|it| it.is_healthy() || awaits_seat(it))
}

pub(super) fn shrink(context: &Context) -> Option<Next> {
    context.leaving().next().filter(|_| !context.world.switching_over && may_shrink(context))?;
    let primary = context.primary()?;
    if context.is_leaving(primary) {
        let successor = context.successor(|member| !context.is_leaving(member))?;
        return Some(context.take(Action::Switchover { to: successor.id }, [primary.id], Cause::PrimaryLeaving));
    }
    (context.set.released && context.leaving().all(|member| !member.counted))
        .then(|| context.take(Action::Remove, context.leaving().map(|member| member.id), Cause::ReplicasChanged))
}
