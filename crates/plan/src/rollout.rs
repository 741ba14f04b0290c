//! The rollout planner: from what is wanted and what runs, the one step to take next, and why.
//!
//! A group's pod template holds its last good revision, so a pod that dies for any reason returns on that. A new
//! revision first goes to one member, the canary, and is accepted into the template once that member is healthy on it.

mod forecast;
mod nodes;
mod peers;
mod roll;
mod scale;
mod step;
mod survey;
mod template;
#[cfg(test)]
mod tests;
mod world;

pub use forecast::{Forecast, forecast};
pub use scale::electorate;
pub use step::{Action, Next, Reason, Step, Wait};
use survey::Survey;
pub use world::{
    Batches, Claim, Config, Group, GroupId, Health, Hindrance, Hold, Member, MemberId, Pod, Revision, Set, Volume,
    World,
};

/// In order of urgency. A rule runs only when those above it have nothing to say about any group.
const RULES: &[fn(&Survey) -> Option<Next>] = &[
    template::end_trial,
    template::create,
    paused,
    // Growth comes before anything that needs healthy members, because it is what heals a full volume.
    scale::grow,
    roll::leave_cordoned_node,
    refused,
    template::accept,
    template::publish,
    template::replace_set,
    scale::discard_claims,
    nodes::rebuild,
    roll::roll_back_extras,
    scale::out,
    roll::standbys,
    roll::primary,
    scale::shrink,
    peers::shrink,
    broken,
    unfinished,
    // Last, because it restarts a member that nothing is wrong with.
    nodes::move_apart,
];

/// The next step. The same world always gives the same answer, and a step is safe to plan again if it was lost.
pub fn next(world: &World) -> Next {
    let surveys = || world.groups.iter().filter(|group| !group.unseen).map(|group| Survey::new(world, group));
    let unseen = || world.groups.iter().find(|group| group.unseen).map(|group| Next::Wait(Wait::Cluster(group.id)));
    RULES.iter().find_map(|rule| surveys().find_map(|survey| rule(&survey))).or_else(unseen).unwrap_or(Next::Settled)
}

fn paused(survey: &Survey) -> Option<Next> {
    (survey.world.hold == Some(Hold::Paused)).then_some(Next::Wait(Wait::Held(Hold::Paused)))
}

fn refused(survey: &Survey) -> Option<Next> {
    (survey.world.hold == Some(Hold::Refused)).then_some(Next::Wait(Wait::Held(Hold::Refused)))
}

/// No step is possible, and waiting may not help. This comes before any other group's ordinary wait.
fn broken(survey: &Survey) -> Option<Next> {
    let broken = |member: &Member| member.is_broken() || member.config() == Config::Refused;
    let wait = (first_of(survey, &|member| broken(member) && !nodes::lacks_node(member)).map(Wait::Broken))
        .or_else(|| nodes::awaited(survey))
        .or_else(|| first_of(survey, &broken).map(Wait::Broken));
    wait.map(Next::Wait)
}

/// A canary, if one passes the test.
fn first_of(survey: &Survey, test: &dyn Fn(&Member) -> bool) -> Option<MemberId> {
    let found = || survey.members().filter(|member| test(member));
    found().find(|member| survey.on_trial(member)).or_else(|| found().next()).map(|member| member.id)
}

/// No step is possible: names what is awaited, worst first.
fn unfinished(survey: &Survey) -> Option<Next> {
    let first = |test: &dyn Fn(&Member) -> bool| first_of(survey, test);
    let creation_overdue = survey.set().aged;
    let wait = (first(&|member| member.pod.is_none() && creation_overdue).map(Wait::NotCreated))
        .or_else(|| survey.world.handing_over.then_some(Wait::Handover))
        .or_else(|| first(&|member| !member.is_healthy() && !member.is(Health::Recovering)).map(Wait::Member))
        .or_else(|| survey.lacks_primary().then_some(Wait::Primary))
        .or_else(|| first(&|member| !member.is_healthy()).map(Wait::Member))
        .or_else(|| first(&|member| member.config() == Config::Loading).map(Wait::Reload))
        .or_else(|| nodes::held_back(survey).map(|member| Wait::Uncordon(member.id)))
        .or_else(|| first(&|member| survey.is_leaving(member)).map(Wait::Release))
        .or_else(|| first(&|member| member.claim == Claim::Growing).map(Wait::Growth));
    wait.map(Next::Wait)
}
