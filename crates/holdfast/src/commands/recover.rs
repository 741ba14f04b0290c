//! `recover NAME --accept-data-loss`

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use holdfast_protocol::{Action, Role};

use crate::cluster::Clusters;
use crate::find;
use crate::flags::parse_duration;
use crate::member::{self, Member};
use crate::membership::Membership;
use crate::output::say;
use crate::request;

const WARNING: &str = "\
The members that do not answer must stay down, or cut off from all clients, until they can reach the survivors again. \
If they run where you cannot see them, they may still have a primary, and the replica set would then have two. \
Those that rejoin roll back whatever only they hold.";
const START_AFRESH: &str =
    "bring one back, or if every member has lost its data, start an empty replica set with `kubectl holdfast promote`";

#[derive(clap::Args)]
pub struct Args {
    /// The database, as NAME or KIND/NAME
    name: String,
    /// Recover. Without this flag, only show what may be lost
    #[arg(long)]
    accept_data_loss: bool,
    /// In a sharded cluster: the shard or the config servers, by their StatefulSet's name
    #[arg(long, value_name = "SET")]
    part: Option<String>,
    /// How long to wait
    #[arg(long, default_value = "3m", value_parser = parse_duration)]
    timeout: Duration,
}

pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    let database = find::preferring(clusters, &args.name, |engine| engine.is_replica_set()).await?;
    database.ensure_has_primary()?;
    ensure!(
        database.engine.is_replica_set(),
        "{database} is not a replica set; when its failover is blocked, use `kubectl holdfast promote`"
    );
    let membership = Membership::read_live(&database, |_| true).await?.part(args.part.as_deref(), None)?;
    let Recovery { newest, survivors } =
        Recovery::new(&membership).map_err(|error| membership.with_cluster_errors(error))?;
    let names: Vec<&str> = survivors.iter().map(|member| member.name.as_str()).collect();
    say(format!("Recovering {database} would leave the vote to {}.", names.join(", ")));
    say(format!("{} has the newest oplog of these. What may be lost:", newest.name));
    losses(&membership, &survivors).iter().for_each(|loss| say(format!("  - {loss}")));
    membership.cluster_errors().for_each(|error| say(format!("Note: {error}")));
    say(WARNING);
    ensure!(args.accept_data_loss, "nothing was changed; to go ahead, add --accept-data-loss");
    let action = Action::Recover { survivors: survivors.iter().map(|member| member.number).collect() };
    let message = request::send(&database, newest, action, args.timeout).await?;
    say(if message.is_empty() { "Recovered".into() } else { format!("Recovered: {message}") });
    Ok(())
}

struct Recovery<'a> {
    newest: &'a Member,
    survivors: Vec<&'a Member>,
}

impl<'a> Recovery<'a> {
    fn new(membership: &'a Membership) -> Result<Self> {
        let answering = || membership.members.iter().filter(|member| member.live.is_some());
        if let Some(primary) = answering().find(|member| member.report.role == Role::Primary) {
            bail!("{} is serving as the primary, so no majority is lost", primary.name);
        }
        if let Some((follower, leader)) = answering().find_map(|member| Some((member, member.report.leader?))) {
            bail!("{} still follows the primary {}, so no majority is lost", follower.name, membership.name_of(leader));
        }
        let survivors: Vec<&Member> =
            answering().filter(|member| member.position().is_some() || member.report.role == Role::Arbiter).collect();
        let with_data = survivors.iter().filter(|member| member.report.role != Role::Arbiter);
        let newest =
            *with_data.max_by_key(|member| (member.position(), Reverse(member.number))).with_context(|| {
                let remedy = member::unasked(&membership.members).unwrap_or(START_AFRESH.into());
                format!("no member that answers holds any data; {remedy}")
            })?;
        ensure!(
            survivors.len() < membership.members.len() + membership.absent().len() + membership.unseen.len(),
            "every member answers, so none is lost; `kubectl holdfast status` shows why there is no primary"
        );
        Ok(Self { newest, survivors })
    }
}

fn losses(membership: &Membership, survivors: &[&Member]) -> Vec<String> {
    let heard = survivors.iter().filter_map(|member| member.live.as_ref()?.seconds_since_primary).min();
    let when = heard.map(|seconds| format!(", last heard {seconds} s ago,")).unwrap_or_default();
    let mut losses =
        vec![format!("writes that the primary{when} had sent to no survivor, even if acknowledged at majority")];
    let cause = |name: &str| {
        let error =
            membership.members.iter().find(|member| member.name == name).and_then(|member| member.error.as_ref());
        error.map(|error| format!(" ({error})")).unwrap_or_default()
    };
    let unresponsive = membership.unresponsive().into_iter();
    losses.extend(
        unresponsive.map(|name| format!("any writes that only {name} holds; it does not answer{}", cause(&name))),
    );
    let is_left_out = |member: &&Member| member.live.is_some() && survivors.iter().all(|it| it.number != member.number);
    let left_out = membership.members.iter().filter(is_left_out);
    losses
        .extend(left_out.map(|member| format!("any writes that only {} holds; its server shows no data", member.name)));
    losses
}

#[cfg(test)]
mod tests {
    use super::*;

    fn standby(number: u32, position: u64) -> Member {
        Member::example(number, Role::Standby, Some(position))
    }

    #[test]
    fn the_newest_survivor_is_asked_and_only_when_the_primary_is_gone() {
        let mut follower = standby(0, 5);
        follower.report.leader = Some(1001);
        let mut later_term = standby(1, 2);
        later_term.live.as_mut().unwrap().timeline = Some(2);
        let arbiter = Member::example(1, Role::Arbiter, None);
        let empty = Member::example(0, Role::Down, None);
        for (members, want) in [
            ([standby(0, 5), standby(1, 9)], "pg-1 of 2"),
            ([standby(0, 5), later_term], "pg-1 of 2"),
            ([standby(0, 5), standby(1, 9).unresponsive()], "pg-0 of 1"),
            ([standby(0, 5), arbiter.clone()], "pg-0 of 2"),
            ([empty.clone(), standby(1, 9)], "pg-1 of 1"),
            ([empty, arbiter], "no member that answers holds any data"),
            (
                [standby(0, 5), standby(1, 9)].map(Member::unresponsive),
                "no member that answers holds any data; these may",
            ),
            ([follower, standby(1, 9)], "pg-0 still follows the primary far-1"),
            ([Member::example(0, Role::Primary, Some(9)), standby(1, 9)], "pg-0 is serving"),
        ] {
            let membership = Membership::example(&members, 2).with_lost_cluster();
            let describe = |it: Recovery<'_>| format!("{} of {}", it.newest.name, it.survivors.len());
            let got = Recovery::new(&membership).map_or_else(|error| error.to_string(), describe);
            assert!(got.starts_with(want), "{got:?} is not {want:?}");
        }
        assert!(Recovery::new(&Membership::example(&[standby(0, 5), standby(1, 9)], 2)).is_err());
    }

    #[test]
    fn the_preview_names_every_member_that_is_left_out() {
        let members = [standby(0, 5), standby(1, 9).unresponsive(), Member::example(2, Role::Down, None)];
        let membership = Membership::example(&members, 4).with_lost_cluster();
        let losses = losses(&membership, &[&members[0]]);
        let names: Vec<_> = losses[1..].iter().filter_map(|loss| loss.split(' ').nth(4)).collect();
        assert_eq!(names, ["pg-1", "pg-3", "far-0", "far-1", "pg-2"]);
    }
}
