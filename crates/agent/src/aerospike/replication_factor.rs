//! Changes a namespace's replication factor on every node at once.
//!
//! Nodes compare factors whenever the membership changes, and form no cluster if they differ. So the coordinator sets
//! all of them while all are up, and a server starts on the factor that the running ones have.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_protocol::Problem;

use super::dial::Dialer;
use super::nodes::Nodes;
use super::wire::Pairs;
use crate::clock;

pub const FACTOR: &str = "replication-factor";
/// A principal that is busy with another change ignores the request.
const RECLUSTER_EVERY: Duration = Duration::from_secs(3);

/// One node's state of one namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Replication {
    factor: u64,
    /// Partitions are laid out for this factor, which takes a recluster.
    is_in_effect: bool,
}

impl Replication {
    /// From the reply to `namespace/`. Absent on a node that lacks the namespace.
    fn read(reply: &str) -> Option<Self> {
        let pairs = Pairs::new(reply);
        let (factor, nodes) = (pairs.number(FACTOR)?, pairs.number("ns_cluster_size")?);
        let holders = nodes.saturating_sub(pairs.number("nodes_quiesced").unwrap_or(0));
        let effective = pairs.number("effective_replication_factor")?;
        Some(Self { factor, is_in_effect: (factor.min(holders)..=factor).contains(&effective) })
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Step {
    Done,
    Wait,
    Set,
    Recluster,
}

/// `is_complete` says that every member is up and the cluster is stable. A node that is still loading its data has
/// the old factor, and could not join after a change.
fn next_step(wanted: u64, nodes: &[Replication], is_complete: bool) -> Step {
    let changed = nodes.iter().filter(|node| node.factor == wanted).count();
    match (changed == nodes.len(), is_complete) {
        (true, _) if nodes.iter().all(|node| node.is_in_effect) => Step::Done,
        (true, true) => Step::Recluster,
        (false, true) => Step::Set,
        // Half a change is worse than either whole.
        (false, false) if changed > 0 => Step::Set,
        (_, false) => Step::Wait,
    }
}

fn obstacle(namespace: &str, wanted: u32) -> Problem {
    let message = format!("the {FACTOR} of namespace {namespace} changes to {wanted} once every node is up");
    Problem::new("ChangingReplicationFactor", message)
}

/// What keeps this node from being stable, by its own `figures`.
pub fn pending(wanted: &BTreeMap<String, u32>, figures: &BTreeMap<String, String>) -> Option<Problem> {
    wanted.iter().find_map(|(namespace, wanted)| {
        let own = Replication::read(figures.get(namespace)?)?;
        (next_step((*wanted).into(), &[own], false) != Step::Done).then(|| obstacle(namespace, *wanted))
    })
}

/// The coordinator's part.
#[derive(Default)]
pub struct FactorChange {
    recluster_due: Duration,
}

impl FactorChange {
    /// Takes one step for each namespace. Returns what keeps the cluster from being stable.
    pub async fn advance(&mut self, dialer: &Dialer, nodes: &mut Nodes, is_complete: bool) -> Option<Problem> {
        let mut steps = Vec::new();
        for (namespace, &wanted) in &dialer.mounted.bundle.replication_factors {
            steps.push((
                namespace,
                wanted,
                next_step(wanted.into(), &ask(dialer, nodes, namespace).await, is_complete),
            ));
        }
        let is_due = |due: Step| steps.iter().filter(move |(.., step)| *step == due);
        for (namespace, wanted, _) in is_due(Step::Set) {
            // Servers before 7.2 know only `id`.
            let command =
                format!("set-config:context=namespace;namespace={namespace};id={namespace};{FACTOR}={wanted}");
            let replies = nodes.ask_all(dialer, &command).await;
            tracing::info!("{command}: {}", replies.join(", "));
        }
        // Only once every factor has been read back, as a recluster with mixed ones would not end.
        let is_uniform = is_due(Step::Set).next().is_none();
        if is_uniform && is_due(Step::Recluster).next().is_some() && clock::now() >= self.recluster_due {
            nodes.recluster(dialer).await;
            self.recluster_due = clock::now() + RECLUSTER_EVERY;
        }
        steps.iter().find(|(.., step)| *step != Step::Done).map(|(namespace, wanted, _)| obstacle(namespace, *wanted))
    }
}

async fn ask(dialer: &Dialer, nodes: &mut Nodes, namespace: &str) -> Vec<Replication> {
    let replies = nodes.ask_all(dialer, &format!("namespace/{namespace}")).await;
    replies.iter().filter_map(|reply| Replication::read(reply)).collect()
}

/// The file with the factors on which a server can join the running nodes.
pub async fn for_start(dialer: &Dialer, nodes: &mut Nodes, mut text: String) -> String {
    for (namespace, &wanted) in &dialer.mounted.bundle.replication_factors {
        text = with_factor(&text, namespace, starting_factor(wanted.into(), &ask(dialer, nodes, namespace).await));
    }
    text
}

fn starting_factor(wanted: u64, running: &[Replication]) -> u64 {
    let has_begun = running.iter().any(|node| node.factor == wanted);
    running.first().filter(|_| !has_begun).map_or(wanted, |node| node.factor)
}

fn with_factor(text: &str, namespace: &str, factor: u64) -> String {
    let (header, mut is_inside, mut changed) = (format!("namespace {namespace} {{"), false, String::new());
    for line in text.lines() {
        is_inside = line == header || is_inside && line != "}";
        if !is_inside || line.split_whitespace().next() != Some(FACTOR) {
            changed.extend([line, "\n"]);
        }
        if line == header {
            changed += &format!("    {FACTOR} {factor}\n");
        }
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::super::conf::Section;
    use super::*;

    /// Each is a node's factor and its effective one, in a cluster of three.
    fn nodes(factors: &[(u64, u64)]) -> Vec<Replication> {
        let reply =
            |(set, effective)| format!("{FACTOR}={set};effective_replication_factor={effective};ns_cluster_size=3");
        factors.iter().map(|pair| Replication::read(&reply(*pair)).unwrap()).collect()
    }

    #[test]
    fn a_change_starts_only_with_every_node_up_and_is_then_finished() {
        for (case, wanted, factors, is_complete, want) in [
            ("at rest", 3, &[(3, 3), (3, 3)], true, Step::Done),
            ("more copies than nodes", 4, &[(4, 3), (4, 3)], true, Step::Done),
            ("due", 3, &[(2, 2), (2, 2)], true, Step::Set),
            ("a node is down", 3, &[(2, 2), (2, 2)], false, Step::Wait),
            ("cut short", 3, &[(3, 2), (2, 2)], false, Step::Set),
            ("raised", 3, &[(3, 2), (3, 2)], true, Step::Recluster),
            ("lowered", 1, &[(1, 2), (1, 2)], true, Step::Recluster),
            ("the membership is changing anyway", 3, &[(3, 2), (3, 2)], false, Step::Wait),
        ] {
            assert_eq!(next_step(wanted, &nodes(factors), is_complete), want, "{case}");
        }
    }

    #[test]
    fn a_server_starts_on_the_factor_of_the_running_nodes() {
        let running = [&[][..], &[(2, 2), (2, 2)], &[(2, 2), (3, 2)]];
        assert_eq!(running.map(|factors| starting_factor(3, &nodes(factors))), [3, 2, 3]);

        let text = "namespace a {\n    replication-factor 1\n}\nnamespace b {\n    replication-factor 1\n}\nnamespace c {\n}\n";
        let conf = Section::parse(&with_factor(&with_factor(text, "a", 3), "c", 4));
        assert_eq!(Vec::from_iter(conf.all("namespace").filter_map(|it| it.get(FACTOR))), ["3", "1", "4"]);
    }

    #[test]
    fn a_fuzzed_reply_is_pending_unless_it_has_the_factor() {
        let sample = "replication-factor=2;effective_replication_factor=2;ns_cluster_size=3;nodes_quiesced=1";
        holdfast_test_support::fuzz_text(&[sample], |reply| {
            let Some(own) = Replication::read(reply) else { return false };
            let pending = pending(&[("a".into(), 2)].into(), &[("a".into(), reply.into())].into());
            assert!(own.factor == 2 || pending.is_some());
            true
        });
    }
}
