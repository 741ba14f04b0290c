//! One line for each of many databases, from their objects alone.

use anyhow::Result;
use holdfast_reconciler::backups::is_failing;
use holdfast_reconciler::status::condition::*;
use holdfast_runtime::shorten;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Serialize;

use crate::cluster::Clusters;
use crate::database::Database;
use crate::engine::Engine;
use crate::find::Selection;
use crate::output::table;

const LONGEST_NOTE: usize = 120;

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Down,
    Stalled,
    Impaired,
    Unseen,
    Warning,
    Changing,
    Paused,
    Ready,
    Halted,
}

/// It sorts worst first, and then by name. Its JSON form is a public interface.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub state: State,
    pub namespace: String,
    pub name: String,
    pub kind: String,
    pub ready_members: usize,
    pub members: usize,
    pub primary: Option<String>,
    pub reason: Option<String>,
    pub message: Option<String>,
}

/// The selected databases, worst first. Only one page of whole objects is in memory at a time.
pub async fn list(selection: &Selection, clusters: &Clusters) -> Result<Vec<Entry>> {
    let mut entries = selection.map(clusters, |database| Entry::of(&database)).await?;
    entries.sort();
    Ok(entries)
}

impl Entry {
    pub fn of(database: &Database) -> Self {
        Self::new(database.engine, &database.object, &database.conditions())
    }

    fn new(engine: Engine, object: &DynamicObject, conditions: &[Condition]) -> Self {
        let status = &object.data["status"];
        let (state, cause) = state_of(object, conditions);
        let members = || status["members"].as_array().into_iter().flatten();
        Self {
            state,
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            kind: engine.resource().kind,
            ready_members: members().filter(|member| member["ready"] == true).count(),
            members: members().count(),
            primary: status["primary"].as_str().map(String::from),
            reason: cause.map(|cause| cause.reason.clone()),
            message: cause.map(|cause| cause.message.clone()),
        }
    }

    fn row(&self) -> [String; 7] {
        let note = self.reason.iter().chain(&self.message).filter(|it| !it.is_empty()).cloned().collect::<Vec<_>>();
        [
            self.namespace.clone(),
            self.name.clone(),
            self.kind.clone(),
            format!("{:?}", self.state),
            format!("{}/{}", self.ready_members, self.members),
            self.primary.clone().unwrap_or_else(|| "-".into()),
            shorten(&note.join(": "), LONGEST_NOTE),
        ]
    }
}

/// The state, and the condition that says most about it.
fn state_of<'a>(object: &DynamicObject, conditions: &'a [Condition]) -> (State, Option<&'a Condition>) {
    let find = |kind: &str, truth: &str| conditions.iter().find(|it| it.type_ == kind && it.status == truth);
    let holds = |kind| find(kind, "True");
    let fails = |kind| find(kind, "False");
    let is_stopping = object.metadata.deletion_timestamp.is_some() || object.data["spec"]["halted"] == true;
    let should_serve = holds(PROVISIONED).is_some() && holds(HALTED).is_none() && !is_stopping;
    let is_seen = object.data["status"]["observedGeneration"].as_i64() == object.metadata.generation;
    let step = holds(STALLED).or(holds(RECONCILING));
    let lacking = |kind| fails(kind).filter(|_| should_serve).map(|lack| step.or(Some(lack)));
    let failing_backups = fails(BACKED_UP).filter(|condition| is_failing(condition));
    // A state applies if it has an entry, which in turn may have no condition.
    let states = [
        (State::Down, lacking(ACCEPTING_CONNECTION)),
        (State::Stalled, holds(STALLED).map(Some)),
        (State::Impaired, lacking(READY)),
        (State::Unseen, (!is_seen).then_some(None)),
        (State::Warning, holds(VOLUME_NEARLY_FULL).or(failing_backups).or(holds(DEGRADED)).map(Some)),
        (State::Halted, holds(HALTED).map(|_| None)),
        (State::Changing, holds(RECONCILING).map(Some)),
        (State::Paused, holds(PAUSED).map(|_| None)),
        (State::Ready, holds(READY).map(|_| None)),
    ];
    states.into_iter().find_map(|(state, cause)| Some((state, cause?))).unwrap_or((State::Changing, fails(READY)))
}

/// `entries` are sorted.
pub fn render(entries: &[Entry]) -> String {
    let header = ["NAMESPACE", "NAME", "KIND", "STATE", "READY", "PRIMARY", "NOTE"];
    let groups = entries.chunk_by(|one, next| one.state == next.state);
    let counts: Vec<_> = groups.map(|group| format!("{} {:?}", group.len(), group[0].state)).collect();
    format!("{}\n\n{} in all: {}", table(header, entries.iter().map(Entry::row)), entries.len(), counts.join(", "))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const AT_REST: &str = "Provisioned AcceptingConnection Ready !Reconciling !Stalled";
    const DOWN: &str = "Provisioned !AcceptingConnection !Ready";

    /// A condition that is false has a `!` before its type.
    fn entry(name: &str, conditions: &str, metadata: Value) -> Entry {
        let condition = |word: &str| {
            let (kind, truth) = word.strip_prefix('!').map_or((word, "True"), |kind| (kind, "False"));
            let time = "2026-01-01T00:00:00Z";
            json!({"type": kind, "status": truth, "reason": kind, "message": "words", "lastTransitionTime": time})
        };
        let conditions: Vec<Condition> =
            serde_json::from_value(conditions.split(' ').map(condition).collect()).unwrap();
        let members = json!([{"ready": true}, {"ready": false}]);
        let mut object = json!({"metadata": metadata, "status": {"observedGeneration": 1, "members": members}});
        (object["metadata"]["namespace"], object["metadata"]["name"]) = ("shop".into(), name.into());
        Entry::new(crate::engine::named("pg").unwrap(), &serde_json::from_value(object).unwrap(), &conditions)
    }

    #[test]
    fn the_state_is_the_worst_that_applies() {
        let seen = json!({"generation": 1});
        let edited = json!({"generation": 2});
        let deleted = json!({"generation": 1, "deletionTimestamp": "2026-01-01T00:00:00Z"});
        for (conditions, metadata, state, reason) in [
            (format!("{DOWN} Stalled"), &seen, State::Down, Some("Stalled")),
            (format!("{DOWN} Paused"), &edited, State::Down, Some("AcceptingConnection")),
            (format!("{DOWN} Halted"), &seen, State::Halted, None),
            (format!("{DOWN} Reconciling"), &deleted, State::Changing, Some("Reconciling")),
            ("!AcceptingConnection !Ready Reconciling".into(), &seen, State::Changing, Some("Reconciling")),
            ("!AcceptingConnection !Ready Stalled".into(), &seen, State::Stalled, Some("Stalled")),
            ("Provisioned AcceptingConnection !Ready Reconciling".into(), &seen, State::Impaired, Some("Reconciling")),
            (AT_REST.into(), &edited, State::Unseen, None),
            (format!("{AT_REST} Degraded Paused"), &seen, State::Warning, Some("Degraded")),
            (format!("{AT_REST} !BackedUp"), &seen, State::Warning, Some("BackedUp")),
            (format!("{AT_REST} Paused"), &seen, State::Paused, None),
            (format!("{AT_REST} FieldsIgnored AgentsOutdated"), &seen, State::Ready, None),
        ] {
            let entry = entry("pg", &conditions, metadata.clone());
            assert_eq!((entry.state, entry.reason.as_deref()), (state, reason), "{conditions}");
        }
    }

    #[test]
    fn the_table_starts_with_the_worst() {
        let entries = [("b", AT_REST), ("c", DOWN), ("a", AT_REST)];
        let mut entries = entries.map(|(name, conditions)| entry(name, conditions, json!({"generation": 1})));
        entries.sort();
        let want = "\
NAMESPACE   NAME   KIND       STATE   READY   PRIMARY   NOTE
shop        c      Postgres   Down    1/2     -         AcceptingConnection: words
shop        a      Postgres   Ready   1/2     -
shop        b      Postgres   Ready   1/2     -

3 in all: 1 Down, 2 Ready";
        assert_eq!(render(&entries), want);
    }
}
