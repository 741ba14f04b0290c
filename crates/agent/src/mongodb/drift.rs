//! Keeps the settings in force equal to those that the server was started with, which an administrator can change.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use holdfast_protocol::Problem;
use mongodb::bson::{Bson, Document, doc};
use serde_json::Value;

use super::job::RecurringJob;
use super::session::{Failure, Session, documents, integer};
use super::view::State;
use crate::child;

/// The options that are parameters under another name.
const ALIASES: [(&str, &str); 6] = [
    ("systemLog.verbosity", "logLevel"),
    ("systemLog.component", "logComponentVerbosity"),
    ("systemLog.quiet", "quiet"),
    ("storage.syncPeriodSecs", "syncdelay"),
    ("storage.journal.commitIntervalMs", "journalCommitInterval"),
    ("security.redactClientLogData", "redactClientLogData"),
];
const PROFILING: [(&str, &str); 2] =
    [("operationProfiling.slowOpThresholdMs", "slowms"), ("operationProfiling.slowOpSampleRate", "sampleRate")];
const CACHE: &str = "storage.wiredTiger.engineConfig.cacheSizeGB";
const RETENTION: &str = "storage.oplogMinRetentionHours";
const OPLOG_SIZE: &str = "replication.oplogSizeMB";
const DEADLINE: Duration = Duration::from_secs(10);

/// A setting that can change while the server runs, by where the server shows it.
#[derive(Clone, Debug, PartialEq)]
enum Setting {
    Parameter(String),
    Profiling(&'static str),
    Cache,
    Retention,
}

/// For one run of the server.
pub struct Drift {
    started: Arc<Started>,
    job: RecurringJob<bool>,
}

struct Started {
    /// Each with its name in the configuration, and its first value as the server spells it.
    settings: Vec<(String, Setting, OnceLock<Bson>)>,
    oplog_megabytes: Option<i64>,
}

impl Drift {
    /// `configuration` is the content of the server's file. What that leaves unset is the user's to change.
    pub fn new(configuration: &Value) -> Self {
        let given = |name: &str| name.split('.').try_fold(configuration, |section, key| section.get(key));
        let parameters = configuration["setParameter"].as_object().into_iter().flat_map(|section| section.keys());
        let parameters = parameters.map(|name| (format!("setParameter.{name}"), Setting::Parameter(name.clone())));
        let options = (ALIASES.iter().map(|&(name, parameter)| (name, Setting::Parameter(parameter.into()))))
            .chain(PROFILING.map(|(name, field)| (name, Setting::Profiling(field))))
            .chain([(CACHE, Setting::Cache), (RETENTION, Setting::Retention)])
            .filter(|(name, _)| given(name).is_some())
            .map(|(name, setting)| (name.to_owned(), setting));
        let settings = parameters.chain(options).map(|(name, setting)| (name, setting, OnceLock::new())).collect();
        let oplog_megabytes = given(OPLOG_SIZE).and_then(|size| size.as_i64().or_else(|| size.as_str()?.parse().ok()));
        Self { started: Arc::new(Started { settings, oplog_megabytes }), job: RecurringJob::default() }
    }

    pub fn ensure(&mut self, session: &Session, state: State) {
        let has_oplog = matches!(state, State::Primary | State::Secondary);
        self.job.ensure(has_oplog, || {
            let (session, started) = (session.clone(), self.started.clone());
            async move { started.repair(&session, has_oplog).await }
        });
    }

    /// The differences that could not be repaired.
    pub fn warning(&self) -> Option<Problem> {
        child::summary(self.job.refusals.clone()).map(|message| Problem::new("SettingNotInForce", message))
    }
}

impl Started {
    async fn repair(&self, session: &Session, has_oplog: bool) -> Result<Vec<String>, Failure> {
        let mut differences = Vec::new();
        for (name, setting, first) in self.settings.iter().filter(|it| has_oplog || it.1 != Setting::Retention) {
            let Some(now) = setting.read(session).await? else { continue };
            let first = first.get_or_init(|| now.clone());
            if now == *first {
                continue;
            }
            match session.ask(setting.command(first)).await {
                Ok(_) => tracing::warn!("{name} was changed on the server, and has been put back"),
                Err(Failure::Refused { message, .. }) => differences.push(format!(
                    "{name} was changed on the server, and cannot be put back ({message}); restart this member"
                )),
                Err(failure) => return Err(failure),
            }
        }
        if let Some(wanted) = self.oplog_megabytes.filter(|_| has_oplog) {
            differences.extend(resize_oplog(session, wanted).await?);
        }
        Ok(differences)
    }
}

impl Setting {
    /// Absent if this server does not show it.
    async fn read(&self, session: &Session) -> Result<Option<Bson>, Failure> {
        let (command, path) = match self {
            Self::Parameter(name) => (doc! { "getParameter": 1, name: 1 }, vec![name.as_str()]),
            Self::Profiling(field) => (doc! { "profile": -1 }, vec![*field]),
            Self::Cache => (doc! { "serverStatus": 1 }, vec!["wiredTiger", "cache", "maximum bytes configured"]),
            Self::Retention => (doc! { "serverStatus": 1 }, vec!["oplogTruncation", "oplogMinRetentionHours"]),
        };
        let reply = match session.ask(command).await {
            Err(Failure::Refused { .. }) => return Ok(None),
            reply => Bson::Document(reply?),
        };
        let value = path.iter().try_fold(&reply, |section, key| section.as_document()?.get(key)).cloned();
        // A retention of zero is left out.
        Ok(value.or((*self == Self::Retention).then_some(Bson::Double(0.0))))
    }

    fn command(&self, value: &Bson) -> Document {
        match self {
            Self::Parameter(name) => doc! { "setParameter": 1, name: value },
            Self::Profiling(field) => doc! { "profile": -1, *field: value },
            Self::Cache => doc! { "setParameter": 1, "wiredTigerEngineRuntimeConfig": format!("cache_size={value}") },
            Self::Retention => doc! { "replSetResizeOplog": 1, "minRetentionHours": value },
        }
    }
}

/// A server reads this option only when it first makes its oplog. Shrinking that discards history, so it takes a person.
async fn resize_oplog(session: &Session, wanted: i64) -> Result<Option<String>, Failure> {
    let listed =
        session.run("local", doc! { "listCollections": 1, "filter": { "name": "oplog.rs" } }, DEADLINE).await?;
    let oplog = listed.get_document("cursor").ok().and_then(|cursor| documents(cursor, "firstBatch").next());
    let size = oplog.and_then(|oplog| integer(oplog.get_document("options").ok()?, "size")).map(|bytes| bytes >> 20);
    let Some(size) = size.filter(|size| *size != wanted) else { return Ok(None) };
    let difference = format!("{OPLOG_SIZE} is {wanted}, and the oplog has {size} MB");
    if size > wanted {
        return Ok(Some(format!(
            "{difference}; ask for that much, or shrink it on this member with replSetResizeOplog"
        )));
    }
    match session.ask(doc! { "replSetResizeOplog": 1, "size": wanted as f64 }).await {
        Err(Failure::Refused { message, .. }) => Ok(Some(format!("{difference}, and cannot grow: {message}"))),
        grown => grown.inspect(|_| tracing::info!("{difference}; it has been grown")).map(|_| None),
    }
}
