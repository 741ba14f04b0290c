//! Rules for members that share a node, and for those whose volume is tied to one that is cordoned or gone.

use super::survey::Need;
use super::{Action, Health, Hindrance, Member, Next, Reason, Survey, Volume, Wait};

/// Gives up a volume that went with its node. The member's next pod gets a new one, and copies the data.
pub(super) fn rebuild(survey: &Survey) -> Option<Next> {
    let lost = survey.stayers().find(|member| member.is_stranded() && hindrance(survey, member).is_none())?;
    // During a trial its next pod would get the unproved revision.
    survey.set().trial.is_none().then(|| survey.make_pods(Action::Rebuild, [lost.id], Reason::NodeGone))
}

pub(super) fn move_apart(survey: &Survey) -> Option<Next> {
    let member = survey.stayers().find(|it| !it.is_primary() && it.live().is_some_and(|pod| pod.should_move))?;
    // A drain is about to move members anyway, and needs the budget.
    let is_calm = survey.everyone().all(|member| member.is_healthy() && !member.is_cordoned())
        && survey.world.groups.iter().all(|group| !group.unseen);
    (is_calm && survey.is_proved()).then(|| survey.make_pods(Action::Restart, [member.id], Reason::SharedNode))
}

fn hindrance(survey: &Survey, member: &Member) -> Option<Hindrance> {
    // An elected primary is the furthest member, so while it serves no other volume holds anything that is needed.
    let source = survey.primary().filter(|primary| primary.is_healthy() && primary.volume != Volume::Doomed);
    match member.volume {
        // No one member can say that the others have every record.
        _ if survey.group.peers.is_some() => Some(Hindrance::TurnedOff),
        _ if source.is_none() => Some(Hindrance::NoSource),
        _ if !member.counted => Some(Hindrance::UnknownData),
        Volume::Missing(hindrance) => Some(hindrance),
        _ => None,
    }
}

/// It works, but a restart takes a new pod, which could not start until its node is uncordoned.
pub(super) fn is_pinned(member: &Member) -> bool {
    member.volume == Volume::Cordoned
        && (member.is_healthy() || member.is(Health::Recovering))
        && !member.restarts_in_place()
}

/// A member whose restart has to wait for its node.
pub(super) fn held_back<'a>(survey: &Survey<'a>) -> Option<&'a Member> {
    let must_restart = |member: &Member| matches!(survey.need(member), Some(Need::Restart(_)));
    survey.everyone().find(|member| is_pinned(member) && !survey.is_leaving(member) && must_restart(member))
}

pub(super) fn lacks_node(member: &Member) -> bool {
    member.is_stranded() || member.volume == Volume::Cordoned && member.is_unplaced()
}

/// What a member that is down for the sake of its node waits for.
pub(super) fn awaited(survey: &Survey) -> Option<Wait> {
    let mut stranded = survey.stayers().filter(|member| member.is_stranded());
    if let Some(wait) = stranded.find_map(|member| Some(Wait::Rebuild(member.id, hindrance(survey, member)?))) {
        return Some(wait);
    }
    let down = survey.stayers().find(|member| member.volume == Volume::Cordoned && member.is_unplaced())?;
    let next = survey.others(down.id).find(|other| other.is_cordoned() && other.is_healthy());
    Some(next.map_or(Wait::Node(down.id), |next| Wait::Drain { down: down.id, next: next.id }))
}
