//! Rules for members that share a node, and for those whose volume is tied to one that is cordoned or gone.

use super::context::{Context, Need};
use super::step::{Action, Cause, Next, Wait};
use super::world::{Health, Member, RebuildBlocker, Volume};

/// Gives up a volume that went with its node. The member's next pod gets a new one, and copies the data.
pub(super) fn rebuild(context: &Context) -> Option<Next> {
    let lost = context.staying().find(|member| member.is_stranded() && blocker(context, member).is_none())?;
    // During a trial its next pod would get the unproved revision.
    context.stateful_set().trial.is_none().then(|| context.make_pods(Action::Rebuild, [lost.id], Cause::NodeGone))
}

pub(super) fn move_apart(context: &Context) -> Option<Next> {
    let member = context.staying().find(|it| !it.is_primary() && it.live().is_some_and(|pod| pod.should_move))?;
    // A drain is about to move members anyway, and needs the budget.
    let is_calm = context.all_members().all(|member| member.is_healthy() && !member.is_cordoned())
        && context.world.sets.iter().all(|set| !set.unreachable);
    (is_calm && context.is_proved()).then(|| context.make_pods(Action::Restart, [member.id], Cause::SharedNode))
}

fn blocker(context: &Context, member: &Member) -> Option<RebuildBlocker> {
    // An elected primary is the furthest member, so while it serves no other volume holds anything that is needed.
    let source = context.primary().filter(|primary| primary.is_healthy() && primary.volume != Volume::Doomed);
    match member.volume {
        // No one member can say that the others have every record.
        _ if context.set.has_peers() => Some(RebuildBlocker::TurnedOff),
        _ if source.is_none() => Some(RebuildBlocker::NoSource),
        _ if !member.counted => Some(RebuildBlocker::UnknownData),
        Volume::Missing(blocker) => Some(blocker),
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
pub(super) fn held_back<'a>(context: &Context<'a>) -> Option<&'a Member> {
    let must_restart = |member: &Member| matches!(context.need(member), Some(Need::Restart(_)));
    context.all_members().find(|member| is_pinned(member) && !context.is_leaving(member) && must_restart(member))
}

pub(super) fn lacks_node(member: &Member) -> bool {
    member.is_stranded() || member.volume == Volume::Cordoned && member.is_unplaced()
}

/// What a member that is down for the sake of its node waits for.
pub(super) fn awaited(context: &Context) -> Option<Wait> {
    let mut stranded = context.staying().filter(|member| member.is_stranded());
    if let Some(wait) = stranded.find_map(|member| Some(Wait::Rebuild(member.id, blocker(context, member)?))) {
        return Some(wait);
    }
    let down = context.staying().find(|member| member.volume == Volume::Cordoned && member.is_unplaced())?;
    let next = context.others(down.id).find(|other| other.is_cordoned() && other.is_healthy());
    Some(next.map_or(Wait::Node(down.id), |next| Wait::Drain { down: down.id, next: next.id }))
}
