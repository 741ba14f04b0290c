//! Rules for the StatefulSet and what its template holds.

use super::context::Context;
use super::step::{Action, Cause, Next, Wait};
use super::world::{Config, Health, Hold, Member, Revision};
use super::{scale, update};

pub(super) fn create(context: &Context) -> Option<Next> {
    let set = context.set;
    if let Some(stateful_set) = &set.stateful_set {
        return stateful_set.deleting.then_some(Next::Wait(Wait::StatefulSet));
    }
    // Pods without a StatefulSet are not replaced when they die, so a pause does not leave them like that.
    let running = context.members().any(|member| member.pod.is_some());
    if let Some(hold) = context.world.hold.filter(|hold| *hold == Hold::Refused || !running) {
        return Some(Next::Wait(Wait::Held(hold)));
    }
    // Members beyond the wanted number may hold the newest data: they come back, and then leave in good order.
    let present = set.members.len() as u32;
    let replicas = match running {
        true => present,
        false if set.is_stateless() => set.replicas,
        false => present.max(set.replicas),
    };
    Some(context.take(Action::Create, (0..replicas).map(|ordinal| set.id.member(ordinal)), Cause::NoStatefulSet))
}

/// Takes an unproved revision out of the template as soon as the chosen member no longer waits for it.
pub(super) fn end_trial(context: &Context) -> Option<Next> {
    let stateful_set = context.set.stateful_set.as_ref().filter(|stateful_set| !stateful_set.deleting)?;
    let chosen = context.set.id.member(stateful_set.trial?);
    let withdraw = Some(context.take(Action::Withdraw, [], Cause::TrialOver));
    if context.world.hold.is_some() || stateful_set.template != context.set.target || !stateful_set.fresh {
        return withdraw;
    }
    if let Some(accept) = accept(context) {
        return Some(accept);
    }
    let Some(member) = context.members().find(|member| member.id == chosen && member.live().is_none()) else {
        let next = scale::out(context).or_else(|| update::standbys(context)).or_else(|| update::primary(context));
        return match next {
            Some(Next::Take(ref step)) if matches!(step.action, Action::Add | Action::Restart) => {
                if step.members == [chosen] { next } else { withdraw }
            }
            Some(Next::Wait(Wait::StatefulSet)) => next,
            _ => withdraw,
        };
    };
    let exposed = |other: &Member| other.is(Health::Stopping) || other.pod.is_none() && stateful_set.aged;
    let superseded = context.canaries().next().is_some() && !update::canaries_need_quorum(context);
    if member.is(Health::Lost)
        || context.is_leaving(member)
        || superseded
        || context.members().any(|other| other.id != chosen && exposed(other))
    {
        return withdraw;
    }
    // Left to the later rules, which add no pod during a trial: the wait for a new pod can be long.
    None
}

pub(super) fn accept(context: &Context) -> Option<Next> {
    let (stateful_set, target) = (context.stateful_set(), &context.set.target);
    let proved = |revision: &Revision| {
        context
            .members()
            .any(|member| member.runs(revision) && member.is_healthy() && member.config() == Config::Loaded)
    };
    // What the primary now runs may be what keeps every standby from being healthy, and so from proving a revert.
    let unprovable = context.successor(|_| true).is_none() && !context.all_members().all(Member::is_healthy);
    let revision =
        if !context.is_proved() && (proved(target) || unprovable && stateful_set.earlier.as_ref() == Some(target)) {
            target
        } else if stateful_set.good.is_none() && (proved(&stateful_set.template) || has_joined(context)) {
            &stateful_set.template
        } else {
            return None;
        };
    Some(context.take(Action::Accept(revision.clone()), [], Cause::Proved))
}

/// A new rack, or a cluster that starts on kept volumes, is not healthy until its migrations end, which can take hours.
/// Meanwhile it holds data, so an unproved revision must not displace the one that it has joined on.
fn has_joined(context: &Context) -> bool {
    let serves = |member: &Member| member.is(Health::Recovering) && member.live().is_some_and(|pod| pod.initialized);
    // A new cluster that lacks members could never prove the edit that repairs them.
    let is_established =
        context.world.sets.iter().flat_map(|set| &set.stateful_set).any(|stateful_set| stateful_set.good.is_some())
            || context.all_members().all(serves);
    context.set.has_peers()
        && context.stateful_set().template != context.set.target
        && is_established
        && context
            .members()
            .any(|it| serves(it) && it.runs(&context.stateful_set().template) && it.config() == Config::Loaded)
}

pub(super) fn publish(context: &Context) -> Option<Next> {
    let stateful_set = context.stateful_set();
    let stale = !stateful_set.fresh || stateful_set.template != context.set.target;
    // The target may mount a claim that only the next StatefulSet will have.
    let awaits_replacement = context.set.is_stateless() && !stateful_set.claim_templates_fresh;
    (stale && !context.needs_staging() && !awaits_replacement)
        .then(|| context.take(Action::Publish, [], Cause::TemplateChanged))
}

/// The new StatefulSet is made from the target, so this waits until the target is all that the old one holds.
pub(super) fn replace_set(context: &Context) -> Option<Next> {
    (!context.stateful_set().claim_templates_fresh && !context.needs_staging())
        .then(|| context.take(Action::ReplaceSet, [], Cause::ClaimTemplateChanged))
}
