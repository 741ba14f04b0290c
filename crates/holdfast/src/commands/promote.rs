//! `promote NAME --accept-data-loss`

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use holdfast_protocol::{Action, Role};

use crate::cluster::Clusters;
use crate::find;
use crate::flags::parse_duration;
use crate::member::{self, Member};
use crate::membership::Membership;
use crate::output::{say, size};
use crate::request;

#[derive(clap::Args)]
pub struct Args {
    /// The database, as NAME or KIND/NAME
    name: String,
    /// The next primary, by pod name or number [default: the most up-to-date member that answers]
    #[arg(long, value_name = "MEMBER")]
    to: Option<String>,
    /// Promote it. Without this flag, only show what would be lost
    #[arg(long)]
    accept_data_loss: bool,
    /// In a sharded cluster: the shard or the config servers, by their StatefulSet's name
    #[arg(long, value_name = "SET")]
    part: Option<String>,
    /// How long to wait
    #[arg(long, default_value = "2m", value_parser = parse_duration)]
    timeout: Duration,
}

pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    let database = find::one(clusters, &args.name).await?;
    database.ensure_has_primary()?;
    let membership =
        Membership::read_live(&database, |_| true).await?.part(args.part.as_deref(), args.to.as_deref())?;
    let chosen = match database.engine.is_replica_set() {
        true => bootstrap_member(&membership, args.to.as_deref(), &args.name)?,
        false => choose(&membership.members, args.to.as_deref())?,
    };
    say(format!("Promoting {} in {database} would lose:", chosen.name));
    for loss in losses(chosen, &membership.members, &membership.absent()) {
        say(format!("  - {loss}"));
    }
    say(
        "The other members discard whatever only they hold when they rejoin. To keep it, snapshot their volumes first.",
    );
    ensure!(args.accept_data_loss, "nothing was changed; to go ahead, add --to {} --accept-data-loss", chosen.name);
    request::send(&database, chosen, Action::Promote, args.timeout).await?;
    say(format!("{} is the primary", chosen.name));
    Ok(())
}

/// A replica set elects by itself, so only a bootstrap with no data can be forced.
fn bootstrap_member<'a>(membership: &'a Membership, wanted: Option<&str>, database: &str) -> Result<&'a Member> {
    const ONLY: &str = "promote only starts an empty replica set once every member has lost its data";
    let remedy = format!("if a majority is lost, run `kubectl holdfast recover {database}`");
    if let Some(member) = membership.members.iter().find(|member| member.position().is_some()) {
        bail!("{} holds data, and {ONLY}; {remedy}", member.name);
    }
    if let Some(name) = membership.unresponsive().first() {
        return Err(
            membership.with_cluster_errors(anyhow!("{name} does not answer and may hold data, and {ONLY}; {remedy}"))
        );
    }
    let can_lead = |member: &&Member| !member.report.passive && member.report.role != Role::Arbiter;
    let chosen =
        wanted.map(|name| membership.named(name)).transpose()?.or_else(|| membership.members.iter().find(can_lead));
    chosen.filter(can_lead).context("that takes a member that can be the primary; name one with --to")
}

fn choose<'a>(members: &'a [Member], wanted: Option<&str>) -> Result<&'a Member> {
    if let Some(primary) = members.iter().find(|member| member.live.is_some() && member.report.role == Role::Primary) {
        bail!("{} is serving as the primary; `switchover` changes the primary and loses nothing", primary.name);
    }
    let Some(wanted) = wanted else {
        let with_data = members.iter().filter(|member| member.position().is_some());
        return with_data.max_by_key(|member| (member.position(), Reverse(member.number))).with_context(|| {
            let start_afresh = || "bring one back, or start an empty database with --to MEMBER".into();
            format!("no member that answers holds any data; {}", member::unasked(members).unwrap_or_else(start_afresh))
        });
    };
    let chosen = member::named(members, wanted)?;
    match &chosen.error {
        Some(error) => bail!("{} does not answer ({error}), so the loss cannot be shown; choose another", chosen.name),
        None => Ok(chosen),
    }
}

/// `absent` names the members that have no pod.
fn losses(chosen: &Member, members: &[Member], absent: &[String]) -> Vec<String> {
    let Some((timeline, position)) = chosen.position() else {
        return vec![format!("EVERYTHING: {} holds no data, and would start an empty database", chosen.name)];
    };
    let answers = || members.iter().filter_map(|member| member.live.as_ref());
    let mut losses = Vec::new();
    if let Some(reached) =
        answers().filter_map(|live| live.primary_position).max().filter(|reached| *reached > position)
    {
        losses.push(format!(
            "at least {} of WAL that the last primary is known to have written",
            size(reached - position)
        ));
    }
    losses.push(match answers().filter_map(|live| live.seconds_since_primary).min() {
        Some(seconds) => {
            format!("any commits that the last primary had not sent when it was last heard, {seconds} s ago")
        }
        None => "any commits that the last primary had not sent".into(),
    });
    for other in members {
        match other.position() {
            Some((theirs, _)) if theirs > timeline => {
                losses.push(format!("all that {} holds on its later timeline {theirs}", other.name));
            }
            Some((theirs, further)) if theirs == timeline && further > position => {
                losses.push(format!(
                    "{} of WAL that {} holds; promoting it loses less",
                    size(further - position),
                    other.name
                ));
            }
            _ => {}
        }
    }
    let unresponsive = members.iter().filter(|member| member.live.is_none()).map(|member| &member.name);
    losses.extend(
        unresponsive.chain(absent).map(|name| format!("any commits that only {name} holds; it does not answer")),
    );
    losses
}

#[cfg(test)]
mod tests {
    use super::*;

    fn standby(ordinal: u32, position: u64) -> Member {
        Member::example(ordinal, Role::Standby, Some(position))
    }

    fn lost_primary() -> Member {
        Member::example(0, Role::Primary, None).unresponsive()
    }

    #[test]
    fn the_most_up_to_date_member_is_chosen_and_an_empty_one_only_by_name() {
        let empty = || Member::example(1, Role::Down, None);
        let mut later = standby(2, 5);
        later.live.as_mut().unwrap().timeline = Some(2);
        for (members, wanted, want) in [
            (vec![lost_primary(), standby(1, 10), standby(2, 20)], None, "pg-2"),
            (vec![lost_primary(), standby(1, 10), later], None, "pg-2"),
            (vec![lost_primary(), standby(1, 10), standby(2, 20)], Some("1"), "pg-1"),
            (vec![lost_primary(), empty()], None, "no member that answers holds any data"),
            (vec![lost_primary(), empty()], Some("pg-1"), "pg-1"),
            (vec![lost_primary(), standby(1, 10)], Some("pg-0"), "pg-0 does not answer"),
            (vec![lost_primary(), standby(1, 10)], Some("pg-7"), "there is no member \"pg-7\""),
            (vec![Member::example(0, Role::Primary, Some(9)), standby(1, 9)], None, "pg-0 is serving as the primary"),
        ] {
            let got = choose(&members, wanted).map_or_else(|error| error.to_string(), |member| member.name.clone());
            assert!(got.starts_with(want), "{got:?} is not {want:?}");
        }
    }

    #[test]
    fn an_empty_database_is_suggested_only_when_every_running_member_has_answered() {
        let empty = || Member::example(1, Role::Down, None);
        let blocked = choose(&[lost_primary(), standby(1, 10).unresponsive()], None).unwrap_err().to_string();
        assert!(blocked.contains("pg-1 (no answer within 4 s)") && blocked.contains("port-forward"), "{blocked}");
        for (members, want) in [(vec![lost_primary(), empty()], false), (vec![empty()], true)] {
            assert_eq!(choose(&members, None).unwrap_err().to_string().contains("an empty database"), want);
        }
    }

    #[test]
    fn a_replica_set_is_bootstrapped_again_only_when_no_member_can_have_data() {
        let empty = |number| Member::example(number, Role::Down, None);
        for (membership, want) in [
            (Membership::example(&[Member::example(0, Role::Arbiter, None), empty(1)], 2), "pg-1"),
            (Membership::example(&[empty(0), standby(1, 5)], 2), "pg-1 holds data"),
            (Membership::example(&[empty(0), empty(1).unresponsive()], 2), "pg-1 does not answer"),
            (Membership::example(&[empty(0)], 2), "pg-1 does not answer"),
            (Membership::example(&[empty(0)], 1).with_lost_cluster(), "far-0 does not answer"),
        ] {
            let got = bootstrap_member(&membership, None, "pg")
                .map_or_else(|error| error.to_string(), |member| member.name.clone());
            assert!(got == want || (got.starts_with(want) && got.contains("holdfast recover pg")), "{got:?}");
        }
    }

    #[test]
    fn the_preview_names_every_loss_known_and_unknown() {
        let mut members = [lost_primary(), standby(1, 1024), standby(2, 2048)];
        let live = members[2].live.as_mut().unwrap();
        (live.primary_position, live.seconds_since_primary) = (Some(4096), Some(40));
        assert_eq!(
            losses(&members[1], &members, &["pg-3".into()]),
            [
                "at least 3.0 KiB of WAL that the last primary is known to have written",
                "any commits that the last primary had not sent when it was last heard, 40 s ago",
                "1.0 KiB of WAL that pg-2 holds; promoting it loses less",
                "any commits that only pg-0 holds; it does not answer",
                "any commits that only pg-3 holds; it does not answer",
            ]
        );
        assert!(losses(&Member::example(1, Role::Down, None), &members, &[])[0].starts_with("EVERYTHING"));
    }
}
