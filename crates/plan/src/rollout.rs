//! The rollout planner: from what is wanted and what runs, the one step to take next, and why.
//!
//! A set's pod template holds its last good revision, so a pod that dies for any reason returns on that. A new
//! revision first goes to one member, the canary, and is accepted into the template once that member is healthy on it.
//!
//! Stateless pods have a canary too, but their template is always the target: the canary may have migrated a database
//! that they share, and no pod may start on an older version after that.

mod context;
mod forecast;
mod nodes;
mod peers;
mod scale;
mod step;
mod template;
#[cfg(test)]
mod tests;
mod update;
mod window;
mod world;

use context::Context;
pub use forecast::{Forecast, forecast};
pub use scale::wanted_count;
pub use step::{Action, Cause, Next, Step, Wait};
pub use world::{
    Batches, Claim, Config, GroupId, Health, Hold, Member, MemberId, MemberSet, Pod, RebuildBlocker, Revision,
    StatefulSet, Topology, Volume, World,
};

/// In order of urgency. A rule runs only when those above it have nothing to say about any set.
const RULES: &[fn(&Context) -> Option<Next>] = &[
    template::end_trial,
    template::create,
    // Growth disturbs nobody, and is what heals a full volume.
    scale::grow,
    paused,
    update::leave_cordoned_node,
    refused,
    awaiting_turn,
    scale::shrink_stateless,
    template::accept,
    template::publish,
    template::replace_set,
    scale::discard_claims,
    nodes::rebuild,
    update::roll_back_extras,
    scale::out,
    update::standbys,
    update::primary,
    scale::shrink,
    peers::shrink,
    broken,
    unfinished,
    update::await_frozen,
    // Last, because it restarts a member that nothing is wrong with.
    nodes::move_apart,
];

/// The next step. The same world always gives the same answer, and a step is safe to plan again if it was lost.
pub fn next(world: &World) -> Next {
    let contexts = || world.sets.iter().filter(|it| !it.unreachable && !it.frozen).map(|set| Context::new(world, set));
    let unreachable = || world.sets.iter().find(|set| set.unreachable).map(|set| Next::Wait(Wait::Cluster(set.id)));
    let mut deferred = None;
    let mut answers =
        RULES.iter().flat_map(|rule| contexts().filter_map(move |context| rule(&context).zip(Some(context))));
    let answer = answers.find_map(|(answer, context)| match &answer {
        Next::Take(step) if let Some(member) = window::deferred(&context, step) => {
            deferred.get_or_insert(member);
            None
        }
        _ => Some(answer),
    });
    match (answer.or_else(unreachable), deferred) {
        // These two wait for the restarts that were put off.
        (None | Some(Next::Wait(Wait::Release(_) | Wait::Successor)), Some(member)) => Next::Wait(Wait::Window(member)),
        (answer, _) => answer.unwrap_or(Next::Settled),
    }
}

fn paused(context: &Context) -> Option<Next> {
    (context.world.hold == Some(Hold::Paused)).then_some(Next::Wait(Wait::Held(Hold::Paused)))
}

fn refused(context: &Context) -> Option<Next> {
    (context.world.hold == Some(Hold::Refused)).then_some(Next::Wait(Wait::Held(Hold::Refused)))
}

/// A lost volume is still replaced: the member comes back on the last good revision.
fn awaiting_turn(context: &Context) -> Option<Next> {
    (context.world.hold == Some(Hold::Turn)).then(|| {
        let repair = scale::discard_claims(context).or_else(|| nodes::rebuild(context));
        repair.or_else(|| broken(context)).unwrap_or(Next::Wait(Wait::Held(Hold::Turn)))
    })
}

/// No step is possible, and waiting may not help. This comes before any other set's ordinary wait.
fn broken(context: &Context) -> Option<Next> {
    breakdown(context, |member| !member.is_ignored()).map(Next::Wait)
}

fn breakdown(context: &Context, counts: fn(&Member) -> bool) -> Option<Wait> {
    let broken = |member: &Member| counts(member) && (member.is_broken() || member.config() == Config::Refused);
    (first_of(context, &|member| broken(member) && !nodes::lacks_node(member)).map(Wait::Broken))
        .or_else(|| nodes::awaited(context).filter(|_| context.members().any(|it| counts(it) && nodes::lacks_node(it))))
        .or_else(|| first_of(context, &broken).map(Wait::Broken))
}

/// A canary, if one passes the test.
fn first_of(context: &Context, test: &dyn Fn(&Member) -> bool) -> Option<MemberId> {
    let found = || context.members().filter(|member| test(member));
    found().find(|member| context.on_trial(member)).or_else(|| found().next()).map(|member| member.id)
}

/// No step is possible: names what is awaited, worst first.
fn unfinished(context: &Context) -> Option<Next> {
    let first = |test: &dyn Fn(&Member) -> bool| first_of(context, &|member| !member.is_ignored() && test(member));
    let creation_overdue = context.stateful_set().aged;
    let wait = (first(&|member| member.pod.is_none() && creation_overdue).map(Wait::NotCreated))
        .or_else(|| context.world.switching_over.then_some(Wait::Switchover))
        .or_else(|| first(&|member| !member.is_healthy() && !member.is(Health::Recovering)).map(Wait::Member))
        .or_else(|| context.lacks_primary().then_some(Wait::Primary))
        .or_else(|| first(&|member| !member.is_healthy()).map(Wait::Member))
        .or_else(|| first(&|member| member.config() == Config::Loading).map(Wait::Reload))
        .or_else(|| nodes::held_back(context).map(|member| Wait::Uncordon(member.id)))
        .or_else(|| breakdown(context, Member::is_ignored))
        .or_else(|| first(&|member| context.is_leaving(member)).map(Wait::Release))
        .or_else(|| first(&|member| member.claim == Claim::Growing).map(Wait::Growth));
    wait.map(Next::Wait)
}
