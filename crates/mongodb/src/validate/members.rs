//! Votes, priorities and stopped members.

use std::collections::BTreeSet;

use holdfast_runtime::findings::Findings;

use super::fits;
use crate::model::{MAX_VOTERS, MemberOptions, Placement};
use crate::spec::{AutomationConfig, MemberConfig};

const MAX_PRIORITY: f64 = 1000.0;
/// For each member. Fifty of these leave the agents' Secret room for the rest.
const MAX_TAGS_KIB: usize = 2;

/// Reads `field.memberConfig`, for as many entries as there are members.
pub fn options(field: &str, given: &[MemberConfig], members: u32, findings: &mut Findings) -> Vec<MemberOptions> {
    let at = |index: usize| format!("{field}.memberConfig[{index}]");
    let (used, spare) = given.split_at(given.len().min(members as usize));
    if !spare.is_empty() {
        findings.ignore(at(used.len()), format!("only the first {members} entries have a member that holds data"));
    }
    used.iter().enumerate().map(|(index, given)| member(&at(index), given, findings)).collect()
}

fn member(field: &str, given: &MemberConfig, findings: &mut Findings) -> MemberOptions {
    let votes = given.votes.map(|votes| votes != 0);
    if let Some(votes) = given.votes.filter(|votes| !(0..=1).contains(votes)) {
        findings.refuse(format!("{field}.votes"), format!("a member cannot have {votes} votes; use 1 or 0"));
    }
    let priority = given.priority.as_deref().filter(|text| !text.is_empty()).and_then(|text| {
        let priority = text.parse::<f64>().ok().filter(|priority| (0.0..=MAX_PRIORITY).contains(priority));
        if priority.is_none() {
            let message = format!("{text:?} is no priority; use a number from 0 to {MAX_PRIORITY}, such as \"1.5\"");
            findings.refuse(format!("{field}.priority"), message);
        }
        priority
    });
    let stands = priority.is_some_and(|priority| priority > 0.0);
    if stands && votes == Some(false) {
        let message = "a member without a vote cannot be elected; set priority to \"0\", or votes to 1";
        findings.refuse(format!("{field}.priority"), message);
    }
    fits(&format!("{field}.tags"), &given.tags, MAX_TAGS_KIB, findings);
    if given.tags.iter().any(|(key, value)| key.is_empty() || key.contains('\0') || value.contains('\0')) {
        findings.refuse(format!("{field}.tags"), "a tag has no name, or holds a NUL character; correct or remove it");
    }
    MemberOptions {
        votes: votes.or(stands.then_some(true)),
        priority: priority.or((votes == Some(false)).then_some(0.0)),
        tags: given.tags.clone(),
        ..MemberOptions::default()
    }
}

/// The whole set must keep to seven voters, and be able to elect one of them.
pub fn check_votes(field: &str, placements: &[Placement], arbiters: u32, findings: &mut Findings) {
    let unstated = MemberOptions::default();
    let members: Vec<&MemberOptions> = placements
        .iter()
        .flat_map(|placement| {
            placement.options.iter().chain(std::iter::repeat(&unstated)).take(placement.members as usize)
        })
        .collect();
    let voters = members.iter().filter(|member| member.votes == Some(true)).count() + arbiters as usize;
    let can_vote = |member: &MemberOptions| member.votes.unwrap_or(voters < MAX_VOTERS as usize);
    if voters > MAX_VOTERS as usize {
        let cause =
            format!("{voters} members are given a vote or a priority, arbiters included, and {MAX_VOTERS} may vote");
        findings.refuse(field, format!("{cause}; set votes to 0 and priority to \"0\" on the others"));
    } else if !members.iter().any(|member| can_vote(member) && member.priority != Some(0.0)) {
        findings.refuse(field, "no member can become the primary; give one a vote and a priority above 0");
    }
}

/// The pods whose servers stay stopped.
pub fn disabled(
    field: &str,
    given: Option<&AutomationConfig>,
    is_member: impl Fn(&str) -> bool,
    findings: &mut Findings,
) -> BTreeSet<String> {
    let mut disabled = BTreeSet::new();
    let Some(given) = given else { return disabled };
    let at = |key: &str| format!("{field}.automationConfig.{key}");
    let why = "the replica set is named after the resource, and has the server's default settings";
    findings.ignore_if_set(at("replicaSet"), &given.replica_set, why);
    let mut seen = BTreeSet::new();
    for (index, process) in given.processes.iter().enumerate() {
        let (field, name) = (at(&format!("processes[{index}]")), &process.name);
        findings.ignore_if_set(format!("{field}.logRotate"), &process.log_rotate, "no log file is rotated");
        if !seen.insert(name) {
            findings.refuse(format!("{field}.name"), format!("{name:?} appears twice; merge the entries"));
        } else if !is_member(name) {
            findings.ignore(field, format!("no member's pod is named {name:?}"));
        } else if process.disabled {
            disabled.insert(name.clone());
        }
    }
    disabled
}

/// Whether `pod` is one of a StatefulSet's.
pub fn is_pod_of(pod: &str, stateful_set: &str, replicas: u32) -> bool {
    (0..replicas).any(|ordinal| pod == format!("{stateful_set}-{ordinal}"))
}
