//! The task that makes Ops Manager's daemons and stores equal to the manifest. It writes only what differs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use holdfast_mongodb::replica_set::escape;
use holdfast_reconciler::{Identity, Issue, Reason, Task, TaskClients};
use holdfast_runtime::{Deadline, digest};
use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::{Client, Endpoint, Error};
use super::task::{self, request_failed};
use crate::api_key::ApiKey;
use crate::json_record::JsonRecord;
use crate::model::HEAD_DIRECTORY;
use crate::stores::{Collection, Step, Store, StoreRecord, same};

/// Ops Manager tries a store out before it answers.
const TIMEOUT: Duration = Duration::from_secs(120);
const DAEMONS: &str = "/admin/backup/daemon/configs";
const FILE_SYSTEMS: &str = "/admin/backup/snapshot/fileSystemConfigs";
const DAEMON_DUTIES: [&str; 5] = [
    "assignmentEnabled",
    "backupJobsEnabled",
    "resourceUsageEnabled",
    "garbageCollectionEnabled",
    "restoreQueryableJobsEnabled",
];

#[derive(Default, Serialize)]
pub struct BackupConfig {
    /// Without backup the stores stay as they are, for they hold the snapshots.
    pub is_enabled: bool,
    pub daemons: Vec<Daemon>,
    /// Pods that exist, and StatefulSets in unreachable or dropped clusters. A daemon that still runs is not unregistered.
    pub running_pods: Vec<String>,
    pub unseen_sets: Vec<String>,
    /// By id. One that cannot be described now is absent, and left as it is.
    pub stores: BTreeMap<Collection, BTreeMap<String, Option<Store>>>,
    pub file_systems: Vec<String>,
}

#[derive(Serialize)]
pub struct Daemon {
    pub host: String,
    pub labels: Vec<String>,
}

/// Its result is a `Vec<Issue>`: all that holds backup up.
pub struct BackupSync {
    pub identity: Identity,
    pub endpoint: Endpoint,
    pub key: ApiKey,
    /// Keeps the record's digests from betraying passwords.
    pub salt: String,
    pub config: BackupConfig,
}

/// What we have set up through Ops Manager's API.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Registered {
    stores: BTreeMap<Collection, BTreeMap<String, StoreRecord>>,
    /// By host name.
    daemons: BTreeSet<String>,
}

struct Session<'a> {
    sync: &'a BackupSync,
    client: Client,
    config_maps: Api<ConfigMap>,
    registered: JsonRecord<Registered>,
    issues: Vec<Issue>,
}

impl BackupSync {
    /// `uid` is the resource's.
    pub fn into_task(self, uid: &str) -> Task {
        let inputs = digest(&(uid, &self.endpoint, &self.key, &self.config));
        let run = move |clients: TaskClients| async move {
            let config_maps = Api::namespaced(clients.own, self.identity.key.namespace());
            let issues = self.run(config_maps).await.unwrap_or_else(|issue| vec![issue]);
            let may_pass = |issue: &Issue| {
                issue.temporary && !matches!(issue.reason, Reason::NoBackupStores | Reason::StoreMissing)
            };
            let should_retry = issues.iter().any(may_pass);
            task::result(issues, should_retry)
        };
        Task { name: "backup-sync", inputs, cluster: None, run: Box::new(|clients| Box::pin(run(clients))) }
    }

    async fn run(&self, config_maps: Api<ConfigMap>) -> Result<Vec<Issue>, Issue> {
        let name = self.identity.suffixed("stores");
        let found = config_maps.get_opt(&name).deadline().await.map_err(request_failed)?;
        let registered = JsonRecord::read(&self.identity, &name, found.as_ref())?;
        let client = Client::new(&self.endpoint, Some(self.key.clone()), TIMEOUT);
        let mut session = Session { sync: self, client, config_maps, registered, issues: Vec::new() };
        let synced = session.all().await;
        session.save().await?;
        synced.map(|()| session.issues)
    }
}

impl Session<'_> {
    async fn all(&mut self) -> Result<(), Issue> {
        let wanted = &self.sync.config;
        self.daemons().await?;
        if !wanted.is_enabled {
            return Ok(());
        }
        let (mut oplogs, mut snapshots) = (0, 0);
        for collection in Collection::ALL {
            *(if collection.holds_oplog() { &mut oplogs } else { &mut snapshots }) += self.stores(collection).await?;
        }
        let file_systems = self.list(FILE_SYSTEMS).await?;
        for id in wanted.file_systems.iter().filter(|id| !file_systems.contains_key(*id)) {
            let message = format!("spec.backup.fileSystemStores: Ops Manager has no store {id}; make it there");
            self.issues.push(Issue::waiting(Reason::StoreMissing, message));
        }
        let lacks = match (oplogs, snapshots + file_systems.len()) {
            (0, _) => "an oplog store; add one to spec.backup.opLogStores or s3OpLogStores",
            (_, 0) => "a snapshot store; add one to spec.backup.blockStores or s3Stores",
            _ => return Ok(()),
        };
        self.issues.push(Issue::waiting(Reason::NoBackupStores, format!("backup needs {lacks}")));
        Ok(())
    }

    async fn daemons(&mut self) -> Result<(), Issue> {
        let wanted = &self.sync.config;
        self.registered.value.daemons.extend(wanted.daemons.iter().map(|daemon| daemon.host.clone()));
        self.save().await?;
        for Daemon { host, labels } in &wanted.daemons {
            match self.configure(host, labels).await {
                Err(error) if error.is_not_found() => {
                    let message = format!("waiting for the daemon {host} to announce itself to Ops Manager");
                    self.issues.push(Issue::waiting(Reason::WaitingForDaemon, message));
                }
                result => drop(self.succeeded(&format!("the daemon {host} cannot be configured"), result)?),
            }
        }
        for host in self.registered.value.daemons.clone() {
            let pod = host.split('.').next().unwrap_or_default();
            let set = pod.rsplit_once('-').map_or(pod, |(set, _)| set);
            let stays = wanted.daemons.iter().any(|daemon| daemon.host == host)
                || wanted.running_pods.iter().any(|running| running == pod)
                || wanted.unseen_sets.iter().any(|unseen| unseen == set);
            if !stays {
                let deleted = self.client.delete(&daemon_path(&host)).await;
                if self.succeeded(&format!("the daemon {host} cannot be unregistered"), deleted)? {
                    self.registered.value.daemons.remove(&host);
                }
            }
        }
        Ok(())
    }

    /// Which duties a configured daemon has is left to Ops Manager's users.
    async fn configure(&mut self, host: &str, labels: &[String]) -> Result<(), Error> {
        let (path, mut config) = match self.client.get(&daemon_path(host)).await {
            Ok(Value::Object(found)) => (daemon_path(host), found),
            Ok(_) => return Err(Error::UnexpectedAnswer),
            Err(error) if error.is_not_found() => (format!("{DAEMONS}/{}", escape(host)), Default::default()),
            Err(error) => return Err(error),
        };
        if config.get("configured") != Some(&Value::Bool(true)) {
            config.extend(DAEMON_DUTIES.into_iter().chain(["configured"]).map(|name| (name.into(), true.into())));
        } else if same(config.get("labels").unwrap_or(&Value::Null), &json!(labels)) {
            return Ok(());
        }
        config.remove("links");
        config.insert("machine".into(), json!({"machine": host, "headRootDirectory": HEAD_DIRECTORY}));
        config.insert("labels".into(), json!(labels));
        self.client.call(Method::PUT, &path, Some(&config.into())).await.map(drop)
    }

    /// Returns how many stores the collection then has, whoever made them.
    async fn stores(&mut self, collection: Collection) -> Result<usize, Issue> {
        let (sync, field, none) = (self.sync, collection.field(), BTreeMap::new());
        let wanted = sync.config.stores.get(&collection).unwrap_or(&none);
        let path = |id: &str| format!("{}/{}", collection.path(), escape(id));
        let mut listed = self.list(collection.path()).await?;
        for (id, store) in wanted.iter().filter_map(|(id, store)| Some((id, store.as_ref()?))) {
            let (found, records) = (listed.get(id), self.registered.value.stores.entry(collection).or_default());
            let store = store.inheriting(found, records.get(id));
            let (method, target) = match store.step(found, records.get(id), &sync.salt) {
                Step::Unchanged => continue,
                Step::Taken => {
                    let remedy = "rename this one, or delete that one in Ops Manager";
                    let message = format!("{field}: somebody else made a store {id}, which points elsewhere; {remedy}");
                    self.issues.push(Issue::new(Reason::StoreTaken, message));
                    continue;
                }
                Step::Create => {
                    records.insert(id.clone(), store.claim());
                    self.save().await?;
                    (Method::POST, collection.path().into())
                }
                Step::Update => (Method::PUT, path(id)),
            };
            let written = self.client.call(method, &target, Some(&store.body(found))).await.map(drop);
            if found.is_none() && written.as_ref().is_err_and(|error| matches!(error.status(), Some(400..500))) {
                // Nothing was made, so a store that turns up under this id is somebody else's.
                self.registered.value.stores.entry(collection).or_default().remove(id);
            }
            if self.succeeded(&format!("{field}: the store {id} cannot be written"), written)? {
                tracing::info!(object = %sync.identity.key, field, id, "wrote a store");
                listed = self.list(collection.path()).await?;
                let records = self.registered.value.stores.entry(collection).or_default();
                let made = records.get(id).is_some_and(|record| record.made);
                records.extend(listed.get(id).map(|found| (id.clone(), store.record(made, found, &sync.salt))));
            }
        }
        for (id, record) in self.registered.value.stores.get(&collection).cloned().unwrap_or_default() {
            if wanted.contains_key(&id) {
                continue;
            }
            if record.made && listed.get(&id).is_some_and(|found| record.is_of(found)) {
                let deleted = self.client.delete(&path(&id)).await;
                if !self.succeeded(&format!("{field}: the store {id} was taken out, and cannot be deleted"), deleted)? {
                    continue;
                }
                tracing::info!(object = %sync.identity.key, field, id, "deleted a store");
                listed.remove(&id);
            }
            self.registered.value.stores.entry(collection).or_default().remove(&id);
        }
        Ok(listed.len())
    }

    async fn list(&mut self, path: &str) -> Result<BTreeMap<String, Value>, Issue> {
        let listed = self.client.list(path).await.map_err(|error| failure("the stores cannot be listed", &error))?;
        Ok(listed.into_iter().filter_map(|store| Some((store["id"].as_str()?.to_owned(), store))).collect())
    }

    /// An error status concerns one thing only, and no answer ends the task.
    fn succeeded(&mut self, what: &str, result: Result<(), Error>) -> Result<bool, Issue> {
        match result {
            Ok(()) => return Ok(true),
            Err(error) if error.status().is_some() => self.issues.push(failure(what, &error)),
            Err(error) => return Err(failure(what, &error)),
        }
        Ok(false)
    }

    async fn save(&mut self) -> Result<(), Issue> {
        if let Some(unsaved) = self.registered.unsaved() {
            self.registered.saved(holdfast_runtime::put(&self.config_maps, &unsaved).await.map_err(request_failed)?);
        }
        Ok(())
    }
}

fn daemon_path(host: &str) -> String {
    format!("{DAEMONS}/{}/{}", escape(host), escape(HEAD_DIRECTORY))
}

fn failure(what: &str, error: &Error) -> Issue {
    match error.status() {
        Some(400..500) => Issue::new(Reason::OpsManagerRefused, format!("{what}: {error}; its log says why")),
        _ => Issue::waiting(Reason::OpsManagerUnreachable, format!("{what}: {error}")),
    }
}
