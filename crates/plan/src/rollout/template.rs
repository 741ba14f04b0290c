//! Rules for the StatefulSet and what its template holds.

use super::{Action, Config, Health, Hold, Member, Next, Reason, Revision, Survey, Wait, roll, scale};

pub(super) fn create(survey: &Survey) -> Option<Next> {
    let group = survey.group;
    if let Some(set) = &group.set {
        return set.deleting.then_some(Next::Wait(Wait::StatefulSet));
    }
    // Pods without a set are not replaced when they die, so a pause does not leave them like that.
    let running = survey.members().any(|member| member.pod.is_some());
    if let Some(hold) = survey.world.hold.filter(|hold| *hold == Hold::Refused || !running) {
        return Some(Next::Wait(Wait::Held(hold)));
    }
    // Members beyond the wanted number may hold the newest data: they come back, and then leave in good order.
    let present = group.members.len() as u32;
    let replicas = if running { present } else { present.max(group.replicas) };
    Some(survey.take(Action::Create, (0..replicas).map(|ordinal| group.id.member(ordinal)), Reason::NoStatefulSet))
}

/// Takes an unproved revision out of the template as soon as the chosen member no longer waits for it.
pub(super) fn end_trial(survey: &Survey) -> Option<Next> {
    let set = survey.group.set.as_ref().filter(|set| !set.deleting)?;
    let chosen = survey.group.id.member(set.trial?);
    let withdraw = Some(survey.take(Action::Withdraw, [], Reason::TrialOver));
    if survey.world.hold.is_some() || set.template != survey.group.target || !set.fresh {
        return withdraw;
    }
    if let Some(accept) = accept(survey) {
        return Some(accept);
    }
    let Some(member) = survey.members().find(|member| member.id == chosen && member.live().is_none()) else {
        let next = scale::out(survey).or_else(|| roll::standbys(survey)).or_else(|| roll::primary(survey));
        return match next {
            Some(Next::Take(ref step)) if matches!(step.action, Action::Add | Action::Restart) => {
                if step.members == [chosen] { next } else { withdraw }
            }
            Some(Next::Wait(Wait::StatefulSet)) => next,
            _ => withdraw,
        };
    };
    let exposed = |other: &Member| other.is(Health::Stopping) || other.pod.is_none() && set.aged;
    let superseded = survey.canaries().next().is_some() && !roll::canaries_need_company(survey);
    if member.is(Health::Lost)
        || survey.is_leaving(member)
        || superseded
        || survey.members().any(|other| other.id != chosen && exposed(other))
    {
        return withdraw;
    }
    // Left to the later rules, which add no pod during a trial: the wait for a new pod can be long.
    None
}

pub(super) fn accept(survey: &Survey) -> Option<Next> {
    let (set, target) = (survey.set(), &survey.group.target);
    let proved = |revision: &Revision| {
        survey.members().any(|member| member.runs(revision) && member.is_healthy() && member.config() == Config::Loaded)
    };
    // What the primary now runs may be what keeps every standby from being healthy, and so from proving a revert.
    let unprovable = survey.successor(|_| true).is_none() && !survey.everyone().all(Member::is_healthy);
    let revision = if !survey.is_proved() && (proved(target) || unprovable && set.earlier.as_ref() == Some(target)) {
        target
    } else if set.good.is_none() && (proved(&set.template) || has_joined(survey)) {
        &set.template
    } else {
        return None;
    };
    Some(survey.take(Action::Accept(revision.clone()), [], Reason::Proved))
}

/// A new rack, or a cluster that starts on kept volumes, is not healthy until its migrations end, which can take hours.
/// Meanwhile it holds data, so an unproved revision must not displace the one that it has joined on.
fn has_joined(survey: &Survey) -> bool {
    let serves = |member: &Member| member.is(Health::Recovering) && member.live().is_some_and(|pod| pod.initialized);
    // A new cluster that lacks members could never prove the edit that mends them.
    let is_established = survey.world.groups.iter().flat_map(|group| &group.set).any(|set| set.good.is_some())
        || survey.everyone().all(serves);
    survey.group.peers.is_some()
        && survey.set().template != survey.group.target
        && is_established
        && survey.members().any(|it| serves(it) && it.runs(&survey.set().template) && it.config() == Config::Loaded)
}

pub(super) fn publish(survey: &Survey) -> Option<Next> {
    let set = survey.set();
    let stale = !set.fresh || set.template != survey.group.target;
    (stale && !survey.needs_staging()).then(|| survey.take(Action::Publish, [], Reason::TemplateChanged))
}

/// The new set is made from the target, so this waits until the target is all that the old one holds.
pub(super) fn replace_set(survey: &Survey) -> Option<Next> {
    (!survey.set().claim_templates_fresh && !survey.needs_staging())
        .then(|| survey.take(Action::ReplaceSet, [], Reason::ClaimTemplateChanged))
}
