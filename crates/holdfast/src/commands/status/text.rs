//! The text form of a status.

use holdfast_protocol::postgres::{Blocker, SlotStatus};
use holdfast_protocol::standby::SourceLag;

use super::view::{MemberStatus, Status};
use crate::backups::BackupSummary;
use crate::output::{size, table};

/// True conditions that need no line: they are the healthy state, or are shown as the step.
const UNREMARKABLE: [&str; 8] = [
    "BackedUp",
    "ProvisioningStarted",
    "ReplicaReady",
    "AcceptingConnection",
    "Ready",
    "Provisioned",
    "Reconciling",
    "Stalled",
];

pub fn render(status: &Status) -> String {
    let mut sections = vec![heading(status)];
    if status.has_peers && !status.members.is_empty() {
        let header = ["MEMBER", "ROLE", "READY", "RECORDS", "FULLNESS", "MIGRATING", "NODE", "NOTE"];
        sections.push(table(header, status.members.iter().map(peer_row)));
    } else if !status.members.is_empty() {
        let header = ["MEMBER", "ROLE", "READY", "LAG", "VOLUME", "NODE", "NOTE"];
        sections.push(table(header, status.members.iter().map(row)));
    }
    let uses: Vec<_> = status.members.iter().filter_map(use_row).collect();
    if !uses.is_empty() {
        sections.push(table(["VOLUME OF", "DATA", "WAL", "HELD BY SLOTS"], uses));
    }
    if !status.slots.is_empty() {
        let header = ["SLOT", "DATABASE", "STATE", "LAG", "KEEPS", "HEADROOM", "COPIES"];
        sections.push(table(header, status.slots.iter().map(slot_row)));
    }
    if !status.failovers.is_empty() {
        let rows = status.failovers.iter().map(|it| [&it.time, &it.cause, &it.from, &it.to].map(String::clone));
        sections.push(table(["PRIMARY CHANGED", "CAUSE", "FROM", "TO"], rows));
    }
    if !status.errors.is_empty() {
        sections.push(status.errors.iter().map(|error| format!("Error: {error}")).collect::<Vec<_>>().join("\n"));
    }
    sections.join("\n\n")
}

fn heading(status: &Status) -> String {
    let Status { kind, namespace, name, .. } = status;
    let or_unknown = |phase: &Option<String>| phase.clone().unwrap_or_else(|| "Unknown".into());
    let parts: Vec<_> = status.parts.iter().map(|part| format!("{} {}", part.name, or_unknown(&part.phase))).collect();
    let mut lines = vec![
        format!("{kind} {namespace}/{name}"),
        format!("Phase:    {}", if parts.is_empty() { or_unknown(&status.phase) } else { parts.join(", ") }),
        format!("Version:  {}", status.version.as_deref().unwrap_or("-")),
    ];
    lines.extend(status.has_primary.then(|| format!("Primary:  {}", status.primary.as_deref().unwrap_or("none"))));
    lines.extend(status.source.as_ref().map(source_line));
    lines.extend(status.final_position.as_ref().map(|position| format!("Final position: {position}")));
    lines.extend(status.synchronous_standbys.filter(|_| status.source.is_none()).map(|count| match count {
        0 => "Replication: asynchronous".to_owned(),
        1 => "Replication: synchronous, commits wait for 1 standby".to_owned(),
        _ => format!("Replication: synchronous, commits wait for {count} standbys"),
    }));
    lines.extend(status.survives_loss_of.as_ref().map(|clusters| match clusters.join(" or ") {
        none if none.is_empty() => "Survives: the loss of no cluster".to_owned(),
        clusters => format!("Survives: the loss of {clusters}"),
    }));
    lines.extend(status.backups.as_ref().map(|backups| format!("Backups:  {}", backups.window())));
    lines.extend((!status.poolers.is_empty()).then(|| format!("Poolers:  {}", status.poolers.join(", "))));
    lines.push(match &status.step {
        Some(step) if step.stalled => format!("Stalled:  {}: {}", step.reason, step.message),
        Some(step) => format!("Step:     {}: {}", step.reason, step.message),
        None => "Step:     none".into(),
    });
    let is_news = |message: &&String| status.step.as_ref().is_none_or(|step| step.message != **message);
    let waits = status.parts.iter().filter_map(|part| Some((part.name, part.message.as_ref().filter(is_news)?)));
    lines.extend(waits.map(|(part, message)| format!("Notice:   {part}: {message}")));
    let notices =
        status.conditions.iter().filter(|it| it.status == "True" && !UNREMARKABLE.contains(&it.type_.as_str()));
    lines.extend(notices.map(|notice| format!("Notice:   {}: {}", notice.type_, notice.message)));
    lines.extend(status.backups.as_ref().and_then(BackupSummary::notice));
    lines.extend(blocker_line(&status.members));
    lines.join("\n")
}

/// The oldest on any member.
fn blocker_line(members: &[MemberStatus]) -> Option<String> {
    let blockers = members.iter().filter_map(|member| Some((&member.name, member.survey.as_ref()?.blocker.as_ref()?)));
    let (member, Blocker { pid, user, database, state, seconds, blocked }) =
        blockers.max_by_key(|(_, it)| it.seconds)?;
    let who = if *pid == 0 { "a transaction".into() } else { format!("pid {pid}") };
    let sessions = if *blocked == 1 { "1 session waits".into() } else { format!("{blocked} sessions wait") };
    Some(format!("Blocker:  {sessions} for {who} on {member} ({user:?} in {database:?}, {state}, {seconds} s old)"))
}

/// The three parts add up to the volume's use.
fn use_row(member: &MemberStatus) -> Option<[String; 4]> {
    let (survey, used) = member.survey.as_ref().zip(member.volume_used_bytes)?;
    let (data, wal) = (used.saturating_sub(survey.wal_bytes), survey.wal_bytes.saturating_sub(survey.slot_bytes));
    Some([member.name.clone(), size(data), size(wal), size(survey.slot_bytes)])
}

fn source_line(source: &SourceLag) -> String {
    let state = if source.is_following { "following" } else { "not following" };
    let lag = match (source.bytes.map(size), source.seconds) {
        (Some(bytes), Some(seconds)) => format!("{bytes} behind when last heard, and current as of {seconds} s ago"),
        (Some(bytes), None) => format!("{bytes} behind when last heard"),
        (None, _) => "lag unknown".into(),
    };
    format!("Source:   {} (read-only standby cluster): {state}, {lag}", source.name)
}

fn row(member: &MemberStatus) -> [String; 7] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let is_stale = !member.live && ["primary", "standby", "arbiter", "peer", "pooler"].contains(&member.role);
    let volume = member.volume_used_bytes.zip(member.volume_bytes);
    let mut notes: Vec<String> = member.waiting.iter().cloned().collect();
    notes.extend(member.problem.iter().chain(&member.activity).map(|it| format!("{}: {}", it.reason, it.message)));
    if !member.pending_restart.is_empty() {
        notes.push(format!("needs a restart for {}", member.pending_restart.join(", ")));
    }
    let discarded = member.discarded_bytes.filter(|bytes| *bytes > 0);
    notes.extend(discarded.map(|bytes| format!("discarded {} of WAL when it rejoined", size(bytes))));
    [
        member.name.clone(),
        format!("{}{}", member.role, if is_stale { "?" } else { "" }),
        if member.ready { "yes" } else { "no" }.into(),
        or_dash(member.lag_bytes.map(size).or(member.lag_seconds.map(|seconds| format!("{seconds} s")))),
        or_dash(volume.map(|(used, total)| format!("{:.0}% of {}", 100.0 * used as f64 / total as f64, size(total)))),
        member.cluster.iter().map(|cluster| format!("{cluster}/")).chain([or_dash(member.node.clone())]).collect(),
        notes.join("; "),
    ]
}

fn peer_row(member: &MemberStatus) -> [String; 8] {
    let [name, role, ready, _, _, node, note] = row(member);
    let count = |count: Option<u64>| count.map_or("-".into(), |count| count.to_string());
    let fullness = fullness(member).unwrap_or_else(|| "-".into());
    [name, role, ready, count(member.records), fullness, count(member.migrating_partitions), node, note]
}

/// Of whatever is nearest to the limit at which writes stop.
fn fullness(member: &MemberStatus) -> Option<String> {
    let fills = member.namespaces.iter().flat_map(|(namespace, usage)| {
        usage.fills.iter().map(move |(resource, fill)| (namespace, resource, fill.used, fill.limit))
    });
    let percents = fills.filter_map(|(namespace, resource, used, limit)| {
        Some((used.saturating_mul(100).checked_div(limit)?, limit, namespace, resource))
    });
    percents
        .max()
        .map(|(percent, limit, namespace, resource)| format!("{percent}% of {} ({namespace} {resource})", size(limit)))
}

fn slot_row(slot: &SlotStatus) -> [String; 7] {
    let state = match () {
        () if slot.invalidated => "invalidated",
        () if slot.active => "active",
        () => "idle",
    };
    [
        slot.name.clone(),
        slot.database.clone(),
        state.into(),
        slot.lag_bytes.map(size).unwrap_or_default(),
        size(slot.retained_bytes),
        slot.headroom_bytes.map(|bytes| size(bytes.try_into().unwrap_or(0))).unwrap_or_default(),
        slot.copies.join(","),
    ]
    .map(|cell| if cell.is_empty() { "-".into() } else { cell })
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::{Handover, Problem, Role};
    use serde_json::{Value, json};

    use super::*;
    use crate::engine;
    use crate::member::Member;
    use crate::membership::Membership;

    fn status(observed_generation: i64, conditions: Value, members: &[Member], replicas: u32) -> Status {
        let object = json!({
            "apiVersion": "kubedb.com/v1",
            "kind": "Postgres",
            "metadata": {"namespace": "shop", "name": "pg", "generation": 2},
            "spec": {"version": "17.4"},
            "status": {"phase": "Critical", "observedGeneration": observed_generation},
        });
        Status::new(
            engine::named("pg").unwrap(),
            &serde_json::from_value(object).unwrap(),
            serde_json::from_value(conditions).unwrap(),
            &Membership::example(members, replicas),
        )
    }

    fn condition(kind: &str, status: &str) -> Value {
        json!({"type": kind, "status": status, "reason": "Why", "message": "words", "lastTransitionTime": "2026-01-01T00:00:00Z"})
    }

    #[test]
    fn a_database_just_after_a_failover() {
        let mut members = [
            Member::example(0, Role::Primary, None).unresponsive(),
            Member::example(1, Role::Primary, Some(9000)),
            Member::example(2, Role::Standby, Some(10)),
            Member::example(3, Role::Standby, Some(8000)),
        ];
        let handover =
            Handover { time: "2026-01-01T03:00:00Z".into(), epoch: 2, from: 0, to: 1, cause: "Failover".into() };
        members[2].report.handovers.push(handover.clone());
        members[3].report.activity = Some(Problem::new("CatchingUp", "replaying\nthe log"));
        let primary = &mut members[1];
        (primary.report.epoch, primary.report.acks, primary.node) = (2, 1, Some("node-b".into()));
        primary.report.handovers.push(handover);
        let live = primary.live.as_mut().unwrap();
        live.lag_bytes.insert("pg-2".into(), 2048);
        (live.volume_used_bytes, live.volume_bytes) = (1 << 28, 1 << 30);
        let conditions = json!([
            condition("Provisioned", "True"),
            condition("Reconciling", "True"),
            condition("AgentsOutdated", "True")
        ]);
        let status = status(2, conditions, &members, 5);
        let want = "\
Postgres shop/pg
Phase:    Critical
Version:  17.4
Primary:  pg-1
Replication: synchronous, commits wait for 1 standby
Step:     Why: words
Notice:   AgentsOutdated: words

MEMBER   ROLE      READY   LAG       VOLUME           NODE     NOTE
pg-0     deposed   no      -         -                -
pg-1     primary   yes     -         25% of 1.0 GiB   node-b
pg-2     standby   yes     2.0 KiB   -                -
pg-3     standby   yes     1000 B    -                -        CatchingUp: replaying the log
pg-4     absent    no      -         -                -

PRIMARY CHANGED        CAUSE      FROM   TO
2026-01-01T03:00:00Z   Failover   pg-0   pg-1

Error: pg-0 did not answer: no answer within 4 s";
        assert_eq!(render(&status), want);
        let json = serde_json::to_value(&status).unwrap();
        assert_eq!((&json["primary"], &json["members"][2]["lagBytes"]), (&json!("pg-1"), &json!(2048)));
    }

    #[test]
    fn a_replica_set_whose_primary_is_in_a_cluster_that_cannot_be_read() {
        let object = json!({"metadata": {"namespace": "shop", "name": "om"}, "spec": {"version": "8.0.5"}, "status": {
            "applicationDatabase": {"phase": "Running", "survivesLossOf": ["west"]},
            "opsManager": {"phase": "Pending", "message": "starting"},
        }});
        let mut member = Member { cluster: Some("west".into()), ..Member::example(0, Role::Standby, Some(7)) };
        let live = member.live.as_mut().unwrap();
        (live.report.leader, live.lag_seconds) = (Some(1001), Some(2));
        let membership = Membership::example(&[member], 1).with_lost_cluster();
        let status = Status::new(
            engine::named("om").unwrap(),
            &serde_json::from_value(object).unwrap(),
            Vec::new(),
            &membership,
        );
        let want = "\
MongoDBOpsManager shop/om
Phase:    applicationDatabase Running, opsManager Pending, backup Unknown
Version:  8.0.5
Primary:  far-1
Survives: the loss of west
Step:     none
Notice:   opsManager: starting

MEMBER   ROLE      READY   LAG   VOLUME   NODE     NOTE
pg-0     standby   yes     2 s   -        west/-
far-0    unseen    no      -     -        -
far-1    unseen    no      -     -        -

Error: the cluster east cannot be read: no answer within 4 s";
        assert_eq!(render(&status), want);
    }

    #[test]
    fn peers_show_their_records_their_fullest_resource_and_their_migrations() {
        let fills =
            json!({"data": {"used": 1 << 20, "limit": 100 << 20}, "indexes": {"used": 1 << 20, "limit": 4 << 20}});
        let node = json!({"migrating": 500, "namespaces": {"test": {"fills": fills}, "odd": {"fills": {"data": {}}}}});
        let mut members = [0, 1].map(|number| Member::example(number, Role::Standby, None));
        for (member, counts) in members.iter_mut().zip([json!({"records": 1200, "migrating": 17}), json!(null)]) {
            member.live = serde_json::from_value(json!({"node": node, "counts": counts})).unwrap();
        }
        let object = serde_json::from_value(json!({"metadata": {"name": "pg"}})).unwrap();
        let status =
            Status::new(engine::named("aerospike").unwrap(), &object, Vec::new(), &Membership::example(&members, 3));
        let want = "\
MEMBER   ROLE     READY   RECORDS   FULLNESS                        MIGRATING   NODE   NOTE
pg-0     peer     yes     1200      25% of 4.0 MiB (test indexes)   17          -
pg-1     peer     yes     -         25% of 4.0 MiB (test indexes)   500         -
pg-2     absent   no      -         -                               -           -";
        assert_eq!(render(&status).split("\n\n").nth(1), Some(want));
    }

    #[test]
    fn a_standby_cluster_says_how_far_behind_it_is() {
        let mut leader = Member::example(0, Role::Primary, Some(9000));
        let source = SourceLag { name: "east".into(), is_following: false, bytes: Some(2048), seconds: Some(40) };
        leader.live.as_mut().unwrap().source = Some(source);
        let text = render(&status(2, json!([]), &[leader], 1));
        let want =
            "east (read-only standby cluster): not following, 2.0 KiB behind when last heard, and current as of 40 s";
        assert!(text.contains(want) && !text.contains("Replication:"), "{text}");
    }

    #[test]
    fn the_step_is_the_most_pressing_one() {
        for (observed, conditions, want) in [
            (2, json!([condition("Reconciling", "False")]), "Step:     none"),
            (2, json!([condition("Reconciling", "True"), condition("Stalled", "True")]), "Stalled:  Why: words"),
            (1, json!([condition("Stalled", "True")]), "Step:     WaitingForOperator"),
        ] {
            let text = render(&status(observed, conditions, &[], 0));
            assert!(text.contains(want), "{text}");
        }
    }

    #[test]
    fn a_role_that_no_agent_confirms_is_marked() {
        let text = render(&status(2, json!([]), &[Member::example(0, Role::Primary, None).unresponsive()], 1));
        assert!(text.contains("primary?"), "{text}");
    }
}
