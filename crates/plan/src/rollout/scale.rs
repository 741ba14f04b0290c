//! Rules for the number of members and the size of their volumes.

use super::survey::Need;
use super::{Action, Claim, Config, Group, Health, Member, Next, Reason, Survey, World, peers, roll};

pub(super) fn grow(survey: &Survey) -> Option<Next> {
    let small: Vec<_> = survey.stayers().filter(|member| member.claim == Claim::Small).map(|m| m.id).collect();
    (!small.is_empty()).then(|| survey.take(Action::Grow, small, Reason::VolumeTooSmall))
}

pub(super) fn discard_claims(survey: &Survey) -> Option<Next> {
    let misfits: Vec<_> = survey.stayers().filter(|member| member.claim == Claim::Misfit).map(|m| m.id).collect();
    (!misfits.is_empty() && survey.set().claim_templates_fresh && survey.set().trial.is_none())
        .then(|| survey.make_pods(Action::DiscardClaims, misfits, Reason::ClaimTemplateChanged))
}

/// New members come before restarts: they make those safer, and the first of them is a canary that costs nothing.
pub(super) fn out(survey: &Survey) -> Option<Next> {
    let group = survey.group;
    let mut wanted = (group.members.len() as u32..group.replicas).map(|ordinal| group.id.member(ordinal)).peekable();
    let first = *wanted.peek().filter(|_| !roll::awaits_pod(survey))?;
    if survey.needs_staging() && survey.is_serving() {
        let failed = |canary: &Member| canary.is_broken() || canary.config() == Config::Refused;
        let hurt = |member: &Member| {
            matches!(survey.need(member), Some(Need::Restart(_))) && member.is(Health::Failing) && !member.is_primary()
        };
        if survey.canaries().next().is_none() {
            // A failing member is the better canary, because the change may be what mends it.
            return (!survey.stayers().any(hurt))
                .then(|| survey.try_on(first, Action::Add, Reason::ReplicasChanged))?;
        }
        if !survey.canaries().any(failed) {
            return None;
        }
    }
    survey.set().trial.is_none().then(|| survey.make_pods(Action::Add, wanted, Reason::ReplicasChanged))
}

/// How many of a group's members the agents should want. The primary stops counting the others in its own time.
pub fn electorate(world: &World, group: &Group) -> u32 {
    let present = group.members.len() as u32;
    let survey = Survey::new(world, group);
    let follows_manifest = match (world.hold, survey.primary()) {
        _ if present == 0 => true,
        (Some(_), _) => false,
        _ if group.replicas >= present => true,
        _ if group.peers.is_some() => !peers::removable(&survey).is_empty(),
        (None, Some(primary)) => !survey.is_leaving(primary) && may_shrink(&survey),
        // A new database that was asked for too many members would wait for them for ever.
        (None, None) => group.set.as_ref().is_some_and(|set| set.good.is_none()),
    };
    if follows_manifest { group.replicas } else { present }
}

/// Members leave once the rest are healthy and up to date, so that their restarts still have standbys to lean on. A
/// broken one would block those restarts, as would one that was let go already, so then they leave first.
fn may_shrink(survey: &Survey) -> bool {
    // Of every group, because members that move from one to another must arrive before they leave.
    let stayers = || survey.everyone().filter(|member| !survey.is_leaving(member));
    let complete = survey.world.groups.iter().all(|group| group.members.len() as u32 >= group.replicas);
    let current = stayers().all(|member| survey.need(member).is_none() && member.config() == Config::Loaded);
    let blocking = |member: &Member| !(member.is_healthy() || member.is(Health::Recovering) && member.counted);
    // An arbiter votes from the moment that it is added, so a voter that is down can keep it from being added at all.
    let awaits_seat = |member: &Member| member.is_passive() && !member.counted;
    survey.leavers().all(|member| !member.counted)
        || complete && current && stayers().all(Member::is_healthy)
        || complete && survey.leavers().any(blocking) && stayers().all(|it| it.is_healthy() || awaits_seat(it))
}

pub(super) fn shrink(survey: &Survey) -> Option<Next> {
    survey.leavers().next().filter(|_| !survey.world.handing_over && may_shrink(survey))?;
    let primary = survey.primary()?;
    if survey.is_leaving(primary) {
        let successor = survey.successor(|member| !survey.is_leaving(member))?;
        return Some(survey.take(Action::Switchover { to: successor.id }, [primary.id], Reason::PrimaryLeaving));
    }
    (survey.group.released && survey.leavers().all(|member| !member.counted))
        .then(|| survey.take(Action::Remove, survey.leavers().map(|member| member.id), Reason::ReplicasChanged))
}
