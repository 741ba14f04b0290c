//! The work that is done once for the cluster, by its coordinator. Every member checks the rosters.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use holdfast_protocol::Problem;
use holdfast_protocol::aerospike::{Access, Node, reason};
use tokio::task::JoinSet;

use super::access;
use super::dial::Dialer;
use super::nodes::Nodes;
use super::roster::{self, Verdict};
use super::wire::is_error;
use crate::clock;

const RETRY: Duration = Duration::from_secs(5);
/// How often users and roles are compared again, for changes made by hand.
const RECHECK: Duration = Duration::from_secs(30);
/// Failures are usual for a moment while nodes come and go.
const FAILURES_TOLERATED: u32 = 5;

/// Users and roles, and the key of the cluster that has them: one that has formed anew may have lost them.
type Goal = (Access, String);

#[derive(Default)]
pub struct Coordinator {
    /// Hashing passwords is slow, and readiness must not wait for it.
    applying: JoinSet<(Goal, Result<Vec<String>>)>,
    applied: Option<Goal>,
    access_due: Duration,
    recheck_due: Duration,
    access_failures: u32,
    access_problem: Option<Problem>,
    /// The cluster key under which a roster was last set, and when.
    roster_set: (String, Duration),
    roster_problem: Option<Problem>,
}

impl Coordinator {
    pub fn problem(&self) -> Option<Problem> {
        self.roster_problem.clone().or_else(|| self.access_problem.clone())
    }

    /// Says whether this member has nothing left to do about the bundle's users and roles.
    pub fn ensure_access(&mut self, dialer: &Dialer, address: IpAddr, node: &Node) -> bool {
        // While a rollout turns security on, there are no users until it reaches this server.
        let is_secured = dialer.conf.all("security").next().is_some();
        let Some(access) = dialer.mounted.bundle.access.as_ref().filter(|_| node.coordinator && is_secured) else {
            self.applying = JoinSet::new();
            (self.applied, self.access_problem) = (None, None);
            return true;
        };
        if let Some(Ok((goal, outcome))) = self.applying.try_join_next() {
            self.access_failures = if outcome.is_ok() { 0 } else { self.access_failures + 1 };
            (self.applied, self.recheck_due) = (None, clock::now() + RECHECK);
            match outcome {
                Ok(refused) if refused.is_empty() => (self.applied, self.access_problem) = (Some(goal), None),
                Ok(refused) => self.access_problem = Some(refusal(&refused.join("; "))),
                Err(error) => {
                    let message = format!("cannot set users and roles: {error:#}");
                    tracing::warn!("{message}");
                    if self.access_failures > FAILURES_TOLERATED {
                        self.access_problem = Some(Problem::new(reason::CHANGE_REFUSED, message));
                    }
                }
            }
            self.access_due = if self.applied.is_some() { Duration::ZERO } else { clock::now() + RETRY };
        }
        let applied = self.applied.as_ref().filter(|(applied, _)| applied == access);
        let is_current = applied.is_some_and(|(_, key)| *key == node.key) && clock::now() < self.recheck_due;
        if !is_current && self.applying.is_empty() && clock::now() >= self.access_due {
            let (dialer, goal) = (dialer.clone(), (access.clone(), node.key.clone()));
            self.applying.spawn(async move {
                let outcome = access::apply(&dialer, address, &goal.0).await;
                (goal, outcome)
            });
        }
        applied.is_some()
    }

    /// For a cluster that is otherwise stable. Returns what still keeps it from being so.
    pub async fn ensure_rosters(&mut self, dialer: &Dialer, nodes: &mut Nodes, node: &Node) -> Result<Option<Problem>> {
        let is_due = node.coordinator && (self.roster_set.0 != node.key || clock::since(self.roster_set.1) > RETRY);
        let (mut obstacle, mut problem, mut changed) = (None, None, false);
        for name in dialer.conf.consistent_namespaces().map(|namespace| &namespace.name) {
            let commands = [&*format!("roster:namespace={name}"), &format!("namespace/{name}")];
            let [lists, statistics] = nodes.own().info(dialer, commands).await?;
            let why = match roster::evaluate(&dialer.mounted.bundle.members, &lists, &statistics) {
                Verdict::Right => continue,
                Verdict::Set(list) if is_due => {
                    self.roster_set = (node.key.clone(), clock::now());
                    let command = format!("roster-set:namespace={name};nodes={list}");
                    let [reply] = nodes.own().info(dialer, [&command]).await?;
                    tracing::info!("{command}: {reply}");
                    changed |= !is_error(&reply);
                    problem = problem.or(is_error(&reply).then(|| refusal(&format!("the roster of {name}: {reply}"))));
                    "its roster is changing".into()
                }
                Verdict::Set(_) => {
                    problem = problem.or(self.roster_problem.clone().filter(|it| it.reason == reason::CHANGE_REFUSED));
                    "its roster is changing".into()
                }
                Verdict::Blocked(why) => why,
                Verdict::Dead(count) => {
                    let message = format!(
                        "namespace {name} has {count} dead partitions, which may have lost writes; to accept that, \
                         send revive:namespace={name} and then recluster: to every node"
                    );
                    problem = Some(Problem::new(reason::DEAD_PARTITIONS, message));
                    "it has dead partitions".into()
                }
            };
            obstacle = Some(Problem::new("WaitingForRoster", format!("namespace {name}: {why}")));
        }
        self.roster_problem = problem;
        if changed {
            nodes.recluster(dialer).await;
        }
        Ok(obstacle)
    }
}

fn refusal(what: &str) -> Problem {
    Problem::new(reason::CHANGE_REFUSED, format!("the server refused {what:.600}"))
}
