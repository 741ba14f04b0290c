//! Lets `cold-start-empty` erase a namespace only when the other nodes are known to have all its records.
//!
//! The server erases at every cold start, so a power cut would empty the whole cluster. The proof has two halves: the
//! cluster was stable when this node stopped, and no other node has restarted since.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use holdfast_protocol::Problem;
use holdfast_protocol::aerospike::{Config, reason};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::conf::Section;
use super::stability::NodeState;
use super::wire::Pairs;
use crate::files;

pub const SETTING: &str = "cold-start-empty";
const RECORD: &str = ".holdfast-last-stop";
/// Uptimes are in whole seconds, so one below this cannot tell a server from its successor.
const LEAST_UPTIME: u64 = 5;
const HEADER_BYTES: u64 = 4096;

/// A stable cluster, as a node saw it just before its server stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StableStop {
    at: Timestamp,
    /// Of the other nodes, in seconds, by pod.
    uptimes: BTreeMap<String, u64>,
    /// The namespaces with a second copy of each record.
    replicated: BTreeSet<String>,
}

/// Why a namespace keeps what is on its volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    UnstableStop,
    OnlyCopy,
    /// This one may pass in a moment.
    Silent(String),
    Restarted(String),
}

impl StableStop {
    /// `at` is from before the nodes were asked. `figures` are this node's, by namespace.
    pub fn new(
        at: Timestamp,
        pod: &str,
        seen: &BTreeMap<String, NodeState>,
        figures: &BTreeMap<String, String>,
    ) -> Self {
        let others = seen.iter().filter(|(other, _)| *other != pod);
        let is_replicated = |reply: &str| Pairs::new(reply).number("effective_replication_factor") >= Some(2);
        Self {
            at,
            uptimes: others.map(|(other, node_state)| (other.clone(), node_state.uptime)).collect(),
            replicated: figures
                .iter()
                .filter(|(_, reply)| is_replicated(reply))
                .map(|(name, _)| name.clone())
                .collect(),
        }
    }

    /// How long to wait until every node is old enough for a restart to show.
    pub fn time_until_valid(&self) -> Duration {
        Duration::from_secs(self.uptimes.values().min().map_or(0, |least| LEAST_UPTIME.saturating_sub(*least)))
    }

    pub fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(path).ok()?).ok()
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::store(path, &serde_json::to_string(self)?)
    }
}

/// On a volume if there is one for files, so that it outlives the pod.
pub fn record_path(config: &Config, tools: &Path) -> PathBuf {
    config.volumes.iter().find(|volume| !volume.block).map_or(tools, |volume| Path::new(&volume.path)).join(RECORD)
}

/// A server that serves may come to hold writes that no other has, so the record must not outlast its start.
pub fn forget(path: &Path) -> Result<()> {
    if !path.exists() {
        return Ok(());
    }
    files::remove(path)?;
    files::sync_parent(path)
}

/// The namespaces in which the server would erase something.
pub fn at_stake<'a>(conf: &'a Section, config: &Config) -> Vec<&'a str> {
    let stores = config.stores();
    let is_used = |name: &str| stores.iter().any(|(path, namespace)| *namespace == name && !is_blank(path));
    let emptied = conf.all("namespace").filter(|it| it.at(&["storage-engine"]).get(SETTING).is_some_and(is_on));
    emptied.map(|namespace| &*namespace.name).filter(|name| is_used(name)).collect()
}

fn is_on(value: &str) -> bool {
    !["false", "no"].iter().any(|off| value.eq_ignore_ascii_case(off))
}

fn is_blank(path: &str) -> bool {
    let mut header = Vec::new();
    match File::open(path).and_then(|file| file.take(HEADER_BYTES).read_to_end(&mut header)) {
        Ok(_) => header.iter().all(|byte| *byte == 0),
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
    }
}

/// `None` if the namespace may start empty. `seen` are the other nodes, and `now` is from after they were asked.
pub fn doubt(
    stop: Option<&StableStop>,
    namespace: &str,
    seen: &BTreeMap<String, NodeState>,
    now: Timestamp,
) -> Option<Doubt> {
    let Some(stop) = stop.filter(|stop| stop.at <= now && stop.time_until_valid().is_zero()) else {
        return Some(Doubt::UnstableStop);
    };
    if stop.uptimes.is_empty() || !stop.replicated.contains(namespace) {
        return Some(Doubt::OnlyCopy);
    }
    let elapsed = now.duration_since(stop.at).as_secs_f64();
    // The same server has gained the elapsed time, and a new one has no more than that. Halfway allows for clock skew.
    let is_new =
        |pod: &String, then: u64| seen.get(pod).is_some_and(|it| (it.uptime as f64) < elapsed + then as f64 / 2.0);
    let restarted = stop.uptimes.iter().find(|(pod, then)| is_new(pod, **then));
    let silent = || stop.uptimes.keys().find(|pod| !seen.contains_key(*pod));
    restarted.map(|(pod, _)| Doubt::Restarted(pod.clone())).or_else(|| silent().cloned().map(Doubt::Silent))
}

impl Doubt {
    pub fn warning(&self, namespace: &str) -> Problem {
        let why = match self {
            Self::UnstableStop => "there is no record that the cluster was stable when it stopped".into(),
            Self::OnlyCopy => "no other node has a copy".into(),
            Self::Silent(pod) => format!("{pod} did not answer"),
            Self::Restarted(pod) => format!("{pod} had restarted too"),
        };
        let message = format!(
            "namespace {namespace} kept its records in spite of {SETTING}, as {why}; records that were deleted may be \
             back, so delete them again. This lasts until the node's next restart"
        );
        Problem::new(reason::COLD_START_KEPT, message)
    }
}

/// The file without the setting in these namespaces.
pub fn keeping(text: &str, namespaces: &[&str]) -> String {
    let (mut kept, mut is_inside) = (String::new(), false);
    for line in text.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["namespace", name, "{"] => is_inside = namespaces.contains(&name),
            // The line stays, so that the server's errors count as before.
            [SETTING, ..] if is_inside => kept.push('#'),
            _ => {}
        }
        kept.extend([line, "\n"]);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nodes(uptimes: &[(&str, u64)]) -> BTreeMap<String, NodeState> {
        uptimes.iter().map(|&(pod, uptime)| (pod.into(), NodeState { uptime, ..NodeState::default() })).collect()
    }

    fn second(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_namespace_starts_empty_only_if_every_other_node_has_run_since_a_stable_stop() {
        let figures =
            [("two", 2), ("one", 1)].map(|(name, n)| (name.into(), format!("effective_replication_factor={n}")));
        let stop = |uptime| {
            StableStop::new(second(1000), "a", &nodes(&[("a", 1), ("b", 600), ("c", uptime)]), &figures.clone().into())
        };
        let (restarted, silent) = (Doubt::Restarted("c".into()), Doubt::Silent("c".into()));
        for (case, stop, namespace, seen, now, want) in [
            ("a rollout", Some(stop(6)), "two", &[("b", 630), ("c", 35)][..], 1030, None),
            ("a power cut", None, "two", &[("b", 630), ("c", 36)], 1030, Some(Doubt::UnstableStop)),
            ("one copy", Some(stop(6)), "one", &[("b", 630), ("c", 36)], 1030, Some(Doubt::OnlyCopy)),
            ("another is down", Some(stop(6)), "two", &[("b", 630)], 1030, Some(silent)),
            (
                "another came back at once",
                Some(stop(6)),
                "two",
                &[("b", 630), ("c", 31)],
                1030,
                Some(restarted.clone()),
            ),
            ("one is down, and one is back", Some(stop(6)), "two", &[("c", 2)], 1030, Some(restarted)),
            ("too young to tell", Some(stop(2)), "two", &[("b", 630), ("c", 32)], 1030, Some(Doubt::UnstableStop)),
            ("the clock went back", Some(stop(6)), "two", &[("b", 630), ("c", 9)], 900, Some(Doubt::UnstableStop)),
        ] {
            assert_eq!(doubt(stop.as_ref(), namespace, &nodes(seen), second(now)), want, "{case}");
        }
    }

    #[test]
    fn the_setting_goes_from_the_named_namespaces_alone() {
        let section = |name| format!("namespace {name} {{\n storage-engine device {{\n  {SETTING} true\n }}\n}}\n");
        let conf = Section::parse(&keeping(&(section("a") + &section("b")), &["a"]));
        let settings: Vec<_> = conf.all("namespace").map(|it| it.at(&["storage-engine"]).get(SETTING)).collect();
        assert_eq!(settings, [None, Some("true")]);
    }
}
