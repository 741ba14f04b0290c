//! Rules that bring members up to date: reloads, restarts and the switchover.

use std::cmp::Reverse;

use super::survey::Need;
use super::{Action, Config, Health, Member, Next, Reason, Survey, Wait, nodes};

pub(super) fn leave_cordoned_node(survey: &Survey) -> Option<Next> {
    let primary = survey.members().find(|member| member.is_primary() && member.is_cordoned())?;
    if survey.world.handing_over || survey.everyone().any(|member| member.is(Health::Stopping)) {
        return None;
    }
    let successor = survey.successor(|member| !member.is_cordoned() && !survey.is_leaving(member))?;
    Some(survey.take(Action::Switchover { to: successor.id }, [primary.id], Reason::NodeCordoned))
}

/// A pod that died while the template was staged came back on the unproved revision too. If that fails, only one
/// member stays on it, unless the good one is seen to fail as well.
pub(super) fn roll_back_extras(survey: &Survey) -> Option<Next> {
    let set = survey.set();
    let good = set.good.as_ref().filter(|_| set.trial.is_none())?;
    let kept = survey.canaries().last()?;
    let works = |member: &Member| member.runs(good) && member.config() == Config::Loaded && !member.is_broken();
    let no_better = !survey.members().any(works) && survey.members().any(|m| m.runs(good) && m.is_broken());
    if no_better || !survey.canaries().all(Member::is_broken) {
        return None;
    }
    let extra = (survey.in_play().filter(|member| member.id != kept.id && !member.is_primary()))
        .find(|member| member.is(Health::Failing) && !member.runs(good))?;
    Some(if extra.live()?.revision.pod == good.pod {
        survey.take(Action::Reload(good.config.clone()), [extra.id], Reason::BackToLastGood)
    } else {
        survey.make_pods(Action::Restart, [extra.id], Reason::BackToLastGood)
    })
}

pub(super) fn standbys(survey: &Survey) -> Option<Next> {
    if survey.is_proved() { spread(survey) } else { try_out(survey) }
}

/// Brings a proved revision to the other standbys.
fn spread(survey: &Survey) -> Option<Next> {
    let outdated = outdated_standbys(survey);
    let reloads: Vec<_> = outdated.iter().filter(|(_, need)| *need == Need::Reload).map(|(m, _)| m.id).collect();
    if !reloads.is_empty() {
        return Some(survey.take(reload(survey), reloads, Reason::ConfigurationChanged));
    }
    let &(first, need) = outdated.iter().find(|(member, _)| may_restart(survey, member))?;
    let Need::Restart(reason) = need else { return None };
    if survey.everyone().count() == 1 {
        return bring_up(survey, first, need);
    }
    let budget = survey.group.peers.map_or(survey.world.budget, |batches| batches.restarts);
    let room = if first.is_healthy() { budget.max(1) } else { 1 };
    let in_place = first.restarts_in_place();
    let batch = (outdated.iter().filter(|(member, other)| *other == need && may_restart(survey, member)))
        .filter(|(member, _)| member.restarts_in_place() == in_place)
        .map(|(member, _)| member.id)
        .take(room);
    Some(if in_place {
        survey.take(restart_server(survey), batch, reason)
    } else {
        survey.make_pods(Action::Restart, batch, reason)
    })
}

/// Gives an unproved revision to a canary.
fn try_out(survey: &Survey) -> Option<Next> {
    let set = survey.set();
    let mut outdated = outdated_standbys(survey);
    let has_worked = |member: &Member| {
        member.is_healthy() || member.is_primary() || member.pod.as_ref().is_some_and(|pod| pod.initialized)
    };
    if set.good.is_none() && !survey.everyone().any(has_worked) {
        // Nothing has ever worked, so there is nothing to protect.
        let &(member, need) = outdated.first()?;
        return bring_up(survey, member, need);
    }
    if awaits_pod(survey) {
        return None;
    }
    // A member that is already broken would prove nothing about a reload, unless an earlier change broke it.
    let touched = |member: &Member| set.good.as_ref().is_some_and(|good| !member.runs(good));
    outdated.sort_by_key(|(member, need)| *need == Need::Reload && !member.is_healthy() && !touched(member));
    let chosen = outdated
        .iter()
        .find(|(member, need)| may_try(survey, member) && (*need == Need::Reload || may_restart(survey, member)));
    if let Some(&(member, need)) = chosen {
        return bring_up(survey, member, need);
    }
    // The good template may be what admission refuses, as when a quota has shrunk.
    let wanted = survey.needs_staging() && set.aged && survey.canaries().next().is_none();
    let missing = survey.stayers().find(|member| member.pod.is_none()).filter(|_| wanted)?;
    survey.try_on(missing.id, Action::Restart, Reason::RevisionChanged)
}

/// The primary goes last, and hands over first if it has to restart.
pub(super) fn primary(survey: &Survey) -> Option<Next> {
    let primary = survey.stayers().find(|member| member.is_primary())?;
    let need = survey.need(primary).filter(|_| !survey.world.handing_over && !awaits_pod(survey))?;
    if !survey.is_proved() && !may_try(survey, primary) {
        return None;
    }
    let others = || survey.others(primary.id);
    if need == Need::Reload {
        let ahead = |other: &Member| survey.need(other).is_none() && other.config() == Config::Loaded;
        let excused = |other: &Member| survey.is_leaving(other) || other.is_broken() && survey.is_proved();
        return others().all(|other| ahead(other) || excused(other)).then(|| bring_up(survey, primary, need))?;
    }
    let beyond_help = primary.is(Health::Failing) && !others().any(Member::is_healthy);
    if !beyond_help && nodes::held_back(survey).is_some() {
        return None;
    }
    if others().next().is_none() || beyond_help {
        return bring_up(survey, primary, need);
    }
    if !others().all(Member::is_healthy) {
        return None;
    }
    if others().all(Member::is_passive) {
        return bring_up(survey, primary, need);
    }
    // Handing over to a cordoned node would only be undone.
    Some(match survey.successor(|member| !member.is_cordoned() || primary.is_cordoned()) {
        Some(to) => survey.take(Action::Switchover { to: to.id }, [primary.id], Reason::PrimaryMustRestart),
        None if survey.world.groups.iter().any(|group| group.unseen) => return None,
        None => Next::Wait(Wait::Successor),
    })
}

/// With no primary, a canary cannot become healthy until enough failing members have joined it to elect one.
pub(super) fn canaries_need_company(survey: &Survey) -> bool {
    (survey.group.peers.is_some() || !survey.is_serving())
        && survey.canaries().all(|canary| canary.is(Health::Recovering))
}

/// The template is staged for a member whose pod has yet to appear.
pub(super) fn awaits_pod(survey: &Survey) -> bool {
    survey.members().any(|member| Some(member.id.ordinal) == survey.set().trial && member.live().is_none())
}

fn may_try(survey: &Survey, member: &Member) -> bool {
    // A canary cannot restart while another member is down, so that member may go first.
    let held_up = survey.canaries().all(|canary| canary.is_healthy() && canary.config() == Config::NeedsRestart);
    survey.canaries().next().is_none()
        || survey.on_trial(member)
        || member.is(Health::Failing) && (held_up || canaries_need_company(survey))
}

pub(super) fn may_restart(survey: &Survey, member: &Member) -> bool {
    // Such a member serves nobody and casts no useful vote, so replacing it takes nothing away.
    if member.is(Health::Failing) || member.is(Health::Pending) {
        return true;
    }
    let alone = survey.others(member.id).next().is_none();
    !survey.world.handing_over
        && !nodes::is_pinned(member)
        && (alone || !survey.lacks_primary())
        && survey.others(member.id).all(Member::is_healthy)
}

/// The worst off come first, then those that an abandoned change has touched, then the highest ordinal.
fn outdated_standbys<'a>(survey: &Survey<'a>) -> Vec<(&'a Member, Need)> {
    let standbys = survey.in_play().filter(|member| !member.is_primary());
    let mut outdated: Vec<_> = standbys.filter_map(|member| Some((member, survey.need(member)?))).collect();
    outdated.sort_by_key(|(member, _)| {
        let untouched = survey.set().good.as_ref().is_some_and(|good| member.runs(good));
        (member.live().map(|pod| pod.health), untouched, Reverse(member.id))
    });
    outdated
}

fn bring_up(survey: &Survey, member: &Member, need: Need) -> Option<Next> {
    match need {
        Need::Reload => Some(survey.take(reload(survey), [member.id], Reason::ConfigurationChanged)),
        Need::Restart(Reason::SettingNeedsRestart) if survey.group.ephemeral && survey.everyone().count() == 1 => {
            Some(Next::Wait(Wait::Consent(member.id)))
        }
        Need::Restart(reason) if member.restarts_in_place() => {
            Some(survey.take(restart_server(survey), [member.id], reason))
        }
        Need::Restart(reason) => survey.try_on(member.id, Action::Restart, reason),
    }
}

fn reload(survey: &Survey) -> Action {
    Action::Reload(survey.group.target.config.clone())
}

fn restart_server(survey: &Survey) -> Action {
    Action::RestartServer(survey.group.target.config.clone())
}
