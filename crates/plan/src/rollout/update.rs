//! Rules that bring members up to date: reloads, restarts and the switchover.

use std::cmp::Reverse;

use super::context::{Context, Need};
use super::nodes;
use super::step::{Action, Cause, Next, Wait};
use super::world::{Config, Health, Member, Topology};

pub(super) fn leave_cordoned_node(context: &Context) -> Option<Next> {
    let primary = context.members().find(|member| member.is_primary() && member.is_cordoned())?;
    if context.world.switching_over || context.all_members().any(|member| member.is(Health::Stopping)) {
        return None;
    }
    let successor = context.successor(|member| !member.is_cordoned() && !context.is_leaving(member))?;
    Some(context.take(Action::Switchover { to: successor.id }, [primary.id], Cause::NodeCordoned))
}

/// A pod that died while the template was staged came back on the unproved revision too. If that fails, only one
/// member stays on it, unless the good one is seen to fail as well.
pub(super) fn roll_back_extras(context: &Context) -> Option<Next> {
    let stateful_set = context.stateful_set();
    let good = stateful_set.good.as_ref().filter(|_| stateful_set.trial.is_none())?;
    let kept = context.canaries().last()?;
    let works = |member: &Member| member.runs(good) && member.config() == Config::Loaded && !member.is_broken();
    let no_better = !context.members().any(works) && context.members().any(|m| m.runs(good) && m.is_broken());
    if no_better || !context.canaries().all(Member::is_broken) {
        return None;
    }
    let extra = (context.updatable().filter(|member| member.id != kept.id && !member.is_primary()))
        .find(|member| member.is(Health::Failing) && !member.runs(good))?;
    Some(if extra.live()?.revision.pod == good.pod {
        context.take(Action::Reload(good.config.clone()), [extra.id], Cause::BackToLastGood)
    } else {
        context.make_pods(Action::Restart, [extra.id], Cause::BackToLastGood)
    })
}

pub(super) fn standbys(context: &Context) -> Option<Next> {
    if context.is_proved() { roll_out(context) } else { start_canary(context) }
}

/// Brings a proved revision to the other standbys.
fn roll_out(context: &Context) -> Option<Next> {
    let outdated = outdated_standbys(context);
    let reloads: Vec<_> = outdated.iter().filter(|(_, need)| *need == Need::Reload).map(|(m, _)| m.id).collect();
    if !reloads.is_empty() {
        return Some(context.take(reload(context), reloads, Cause::ConfigurationChanged));
    }
    let &(first, need) = outdated.iter().find(|(member, _)| may_restart(context, member))?;
    let Need::Restart(cause) = need else { return None };
    if context.all_members().count() == 1 {
        return update_member(context, first, need);
    }
    let budget =
        if let Topology::Peers(batches) = context.set.topology { batches.restarts } else { context.world.budget };
    let room = if first.is_healthy() { budget.max(1) } else { 1 };
    let in_place = first.restarts_in_place();
    let batch = (outdated.iter().filter(|(member, other)| *other == need && may_restart(context, member)))
        .filter(|(member, _)| member.restarts_in_place() == in_place)
        .map(|(member, _)| member.id)
        .take(room);
    Some(if in_place {
        context.take(restart_server(context), batch, cause)
    } else {
        context.make_pods(Action::Restart, batch, cause)
    })
}

/// Gives an unproved revision to a canary.
fn start_canary(context: &Context) -> Option<Next> {
    let stateful_set = context.stateful_set();
    let mut outdated = outdated_standbys(context);
    let has_worked = |member: &Member| {
        member.is_healthy() || member.is_primary() || member.pod.as_ref().is_some_and(|pod| pod.initialized)
    };
    if stateful_set.good.is_none() && !context.set.is_stateless() && !context.all_members().any(has_worked) {
        // Nothing has ever worked, so there is nothing to protect.
        let &(member, need) = outdated.first()?;
        return update_member(context, member, need);
    }
    if awaits_pod(context) {
        return None;
    }
    // It could never prove the revision, and would keep the others from trying.
    outdated.retain(|(member, _)| !member.is_ignored());
    // A member that is already broken would prove nothing about a reload, unless an earlier change broke it.
    let touched = |member: &Member| stateful_set.good.as_ref().is_some_and(|good| !member.runs(good));
    outdated.sort_by_key(|(member, need)| *need == Need::Reload && !member.is_healthy() && !touched(member));
    let chosen = outdated
        .iter()
        .find(|(member, need)| may_try(context, member) && (*need == Need::Reload || may_restart(context, member)));
    if let Some(&(member, need)) = chosen {
        return update_member(context, member, need);
    }
    // The good template may be what admission refuses, as when a quota has shrunk.
    let wanted = context.needs_staging() && stateful_set.aged && context.canaries().next().is_none();
    let missing = context.staying().find(|member| member.pod.is_none()).filter(|_| wanted)?;
    context.make_canary(missing.id, Action::Restart, Cause::RevisionChanged)
}

/// The primary goes last, and hands over first if it has to restart.
pub(super) fn primary(context: &Context) -> Option<Next> {
    let primary = context.staying().find(|member| member.is_primary())?;
    let need = context.need(primary).filter(|_| !context.world.switching_over && !awaits_pod(context))?;
    if !context.is_proved() && !may_try(context, primary) {
        return None;
    }
    let others = || context.others(primary.id);
    if need == Need::Reload {
        let ahead = |other: &Member| context.need(other).is_none() && other.config() == Config::Loaded;
        let excused = |other: &Member| context.is_leaving(other) || other.is_broken() && context.is_proved();
        return others().all(|other| ahead(other) || excused(other)).then(|| update_member(context, primary, need))?;
    }
    let beyond_help = primary.is(Health::Failing) && !others().any(Member::is_healthy);
    if !beyond_help && nodes::held_back(context).is_some() {
        return None;
    }
    if others().next().is_none() || beyond_help {
        return update_member(context, primary, need);
    }
    if !others().all(Member::is_healthy) {
        return None;
    }
    if others().all(Member::is_passive) {
        return update_member(context, primary, need);
    }
    // Handing over to a cordoned node would only be undone.
    Some(match context.successor(|member| !member.is_cordoned() || primary.is_cordoned()) {
        Some(to) => context.take(Action::Switchover { to: to.id }, [primary.id], Cause::PrimaryMustRestart),
        None if context.world.sets.iter().any(|set| set.unreachable) => return None,
        None => Next::Wait(Wait::Successor),
    })
}

/// With no primary, a canary cannot become healthy until enough failing members have joined it to elect one.
pub(super) fn canaries_need_quorum(context: &Context) -> bool {
    (context.set.has_peers() || !context.is_serving()) && context.canaries().all(|canary| canary.is(Health::Recovering))
}

/// The template is staged for a member whose pod has yet to appear.
pub(super) fn awaits_pod(context: &Context) -> bool {
    context.members().any(|member| Some(member.id.ordinal) == context.stateful_set().trial && member.live().is_none())
}

fn may_try(context: &Context, member: &Member) -> bool {
    // A canary cannot restart while another member is down, so that member may go first.
    let held_up = context.canaries().all(|canary| canary.is_healthy() && canary.config() == Config::NeedsRestart);
    context.canaries().next().is_none()
        || context.on_trial(member)
        || member.is(Health::Failing) && (held_up || canaries_need_quorum(context))
}

pub(super) fn may_restart(context: &Context, member: &Member) -> bool {
    if member.is(Health::Pending) && context.set.is_stateless() {
        // It may be unready for only a moment, so it must not follow a pod that has yet to come back.
        let is_returning = |other: &Member| other.live().is_none() || other.runs(&context.of(other).set.target);
        return context.others(member.id).all(|other| other.is_healthy() || !is_returning(other));
    }
    // Such a member serves nobody and casts no useful vote, so replacing it takes nothing away.
    if member.is(Health::Failing) || member.is(Health::Pending) {
        return true;
    }
    let alone = context.others(member.id).next().is_none();
    !context.world.switching_over
        && !nodes::is_pinned(member)
        && (alone || !context.lacks_primary())
        && context
            .others(member.id)
            .all(|other| other.is_healthy() || other.is_ignored() || is_beyond_repair(context, other))
}

/// A restart is due and nothing else is awaited, so a member of a frozen set is in its way.
pub(super) fn await_frozen(context: &Context) -> Option<Next> {
    context.staying().find(|member| context.need(member).is_some())?;
    let mut frozen = context.world.sets.iter().filter(|set| set.frozen).flat_map(|set| &set.members);
    let awaited = frozen.find(|member| !member.is_healthy() && !is_beyond_repair(context, member))?;
    Some(Next::Wait(Wait::Member(awaited.id)))
}

/// No step could repair a member of a frozen set, so the others wait for one only while it stops or starts.
fn is_beyond_repair(context: &Context, member: &Member) -> bool {
    let set = context.of(member).set;
    set.frozen
        && (member.is_broken()
            || member.pod.is_none() && set.stateful_set.as_ref().is_none_or(|stateful_set| stateful_set.aged))
}

/// The worst off come first, then those that an abandoned change has touched, then the highest ordinal.
fn outdated_standbys<'a>(context: &Context<'a>) -> Vec<(&'a Member, Need)> {
    let standbys = context.updatable().filter(|member| !member.is_primary());
    let mut outdated: Vec<_> = standbys.filter_map(|member| Some((member, context.need(member)?))).collect();
    outdated.sort_by_key(|(member, _)| {
        let untouched = context.stateful_set().good.as_ref().is_some_and(|good| member.runs(good));
        // After a claim template was added, Kubernetes makes no pod while one of a lower ordinal lacks that volume.
        let lowest_first = context.set.is_stateless().then_some(member.id);
        (member.live().map(|pod| pod.health), untouched, lowest_first, Reverse(member.id))
    });
    outdated
}

fn update_member(context: &Context, member: &Member, need: Need) -> Option<Next> {
    match need {
        Need::Reload => Some(context.take(reload(context), [member.id], Cause::ConfigurationChanged)),
        Need::Restart(Cause::SettingNeedsRestart) if context.set.ephemeral && context.all_members().count() == 1 => {
            Some(Next::Wait(Wait::Consent(member.id)))
        }
        Need::Restart(cause) if member.restarts_in_place() => {
            Some(context.take(restart_server(context), [member.id], cause))
        }
        Need::Restart(cause) => context.make_canary(member.id, Action::Restart, cause),
    }
}

fn reload(context: &Context) -> Action {
    Action::Reload(context.set.target.config.clone())
}

fn restart_server(context: &Context) -> Action {
    Action::RestartServer(context.set.target.config.clone())
}
