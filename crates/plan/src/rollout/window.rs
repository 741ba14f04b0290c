//! Which steps wait for a maintenance window: those that disturb a member which nothing is wrong with.

use super::context::{Context, Need};
use super::step::{Action, Cause, Step};
use super::world::{Member, MemberId};

/// The member for whose sake this step has to wait.
pub(super) fn deferred(context: &Context, step: &Step) -> Option<MemberId> {
    let disturbs =
        matches!(step.action, Action::Stage | Action::Restart | Action::RestartServer(_) | Action::Switchover { .. });
    if !context.world.outside_window || !disturbs || step.cause == Cause::NodeCordoned {
        return None;
    }
    let mut members = context.members().filter(|member| step.members.contains(&member.id));
    members.find(|member| can_wait(context, member)).map(|member| member.id)
}

fn can_wait(context: &Context, member: &Member) -> bool {
    let set = context.stateful_set();
    let is_edit =
        matches!(context.need(member), Some(Need::Restart(Cause::RevisionChanged | Cause::SettingNeedsRestart)));
    let goes_back = match context.is_proved() {
        true => set.reverted || !member.is_healthy() || was_canary(context, member),
        false => set.earlier.as_ref() == Some(&context.set.target) && !set.reverted,
    };
    // A template that is staged for it must not stay so until the next window.
    let is_staged = set.trial == Some(member.id.ordinal);
    !(member.is_broken() || is_staged || is_edit && goes_back)
}

/// It runs a revision that was never accepted. The primary goes last, so it would not be ahead in a rollout.
fn was_canary(context: &Context, member: &Member) -> bool {
    let is_behind = context.stateful_set().earlier.as_ref().is_some_and(|earlier| member.runs(earlier));
    let target = &context.set.target;
    !is_behind && !member.runs(target) && context.primary().is_some_and(|primary| primary.runs(target))
}
