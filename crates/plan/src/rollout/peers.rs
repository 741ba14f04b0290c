//! Scaling in where there is no primary: each member holds a share of the data, which the others must take over.

use super::{Action, Config, Health, Member, MemberId, Next, Reason, Survey};

pub(super) fn shrink(survey: &Survey) -> Option<Next> {
    let leaving = removable(survey);
    (!leaving.is_empty() && survey.group.released)
        .then(|| survey.take(Action::Remove, leaving, Reason::ReplicasChanged))
}

/// The members that can leave now, in order. They are the group's last.
pub(super) fn removable(survey: &Survey) -> Vec<MemberId> {
    let Some(batches) = survey.group.peers else { return Vec::new() };
    let last_first = || survey.members().rev().take_while(|member| survey.is_leaving(member));
    let mut chosen: Vec<_> = if is_at_rest(survey) {
        last_first().take(batches.removals.max(1)).map(|member| member.id).collect()
    } else {
        // The others are never healthy while a member is down, so one that never held data must not wait for them.
        // Any other may have the last copy of what it shared with a member that left just before.
        let aged = survey.group.set.as_ref().is_some_and(|set| set.aged);
        let never_ran =
            |it: &Member| !it.counted && (it.is_broken() || it.is(Health::Pending) || it.pod.is_none() && aged);
        last_first().take_while(|member| never_ran(member)).map(|it| it.id).collect()
    };
    chosen.reverse();
    chosen
}

/// New members have arrived, and those that stay are up to date: an edit that shrinks may also make them larger.
fn is_at_rest(survey: &Survey) -> bool {
    let current = |member: &Member| survey.need(member).is_none() && member.config() == Config::Loaded;
    survey.world.groups.iter().all(|group| group.members.len() as u32 >= group.replicas)
        && survey.everyone().all(|member| member.is_healthy() && (survey.is_leaving(member) || current(member)))
}
