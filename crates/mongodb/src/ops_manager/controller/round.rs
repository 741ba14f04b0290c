//! One talk with Ops Manager that makes its daemons and stores equal to the manifest. It writes only what differs.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_members::{Identity, Refusal};
use holdfast_runtime::{Deadline, posting};
use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Attempt, POLL, SOON};
use crate::ops_manager::client::{ApiKey, Client, Endpoint, Error};
use crate::ops_manager::history::{Holdings, Note};
use crate::ops_manager::model::HEAD_DIRECTORY;
use crate::ops_manager::stores::{Collection, Step, Store, same};
use crate::replica_set::escape;

/// Ops Manager tries a store out before it answers.
const PATIENCE: Duration = Duration::from_secs(120);
const DAEMONS: &str = "/admin/backup/daemon/configs";
const FILE_SYSTEMS: &str = "/admin/backup/snapshot/fileSystemConfigs";
const DAEMON_DUTIES: [&str; 5] = [
    "assignmentEnabled",
    "backupJobsEnabled",
    "resourceUsageEnabled",
    "garbageCollectionEnabled",
    "restoreQueryableJobsEnabled",
];
/// Backup cannot run, but the manifest asks for nothing more.
pub const NO_STORES: &str = "NoBackupStores";
/// How the message for that begins.
pub const NEEDS: &str = "backup needs";
const STORE_MISSING: &str = "StoreMissing";

/// All that holds backup up.
pub type Verdict = Vec<Refusal>;

#[derive(Default, Serialize)]
pub struct Plan {
    /// Without backup the stores stay as they are, for they hold the snapshots.
    pub is_enabled: bool,
    pub daemons: Vec<Daemon>,
    /// Pods that exist, and StatefulSets in silent or dropped clusters. A daemon that still runs is not unregistered.
    pub running: Vec<String>,
    pub unseen: Vec<String>,
    /// By id. One that cannot be described now is absent, and left as it is.
    pub stores: BTreeMap<Collection, BTreeMap<String, Option<Store>>>,
    pub file_systems: Vec<String>,
}

#[derive(Serialize)]
pub struct Daemon {
    pub host: String,
    pub labels: Vec<String>,
}

pub struct Round {
    pub identity: Identity,
    pub config_maps: Api<ConfigMap>,
    pub endpoint: Endpoint,
    pub key: ApiKey,
    /// Keeps the record's digests from betraying passwords.
    pub salt: String,
    pub plan: Plan,
}

struct Talk<'a> {
    round: &'a Round,
    client: Client,
    holdings: Note<Holdings>,
    verdict: Verdict,
}

impl Round {
    /// Also says how long the verdict holds.
    pub async fn run(self) -> (Verdict, Duration) {
        let verdict = self.talk().await.unwrap_or_else(|stop| vec![stop.into()]);
        let needs_person =
            |refusal: &Refusal| !refusal.temporary || [NO_STORES, STORE_MISSING].contains(&refusal.reason);
        let is_passing = !verdict.iter().all(needs_person);
        (verdict, if is_passing { SOON } else { POLL })
    }

    async fn talk(&self) -> Attempt<Verdict> {
        let found = self.config_maps.get_opt(&Note::<Holdings>::name(&self.identity)).deadline().await?;
        let holdings = Note::read(&self.identity, found.as_ref())?;
        let client = Client::new(&self.endpoint, Some(self.key.clone()), PATIENCE);
        let mut talk = Talk { round: self, client, holdings, verdict: Vec::new() };
        let talked = talk.all().await;
        talk.save().await?;
        talked.map(|()| talk.verdict)
    }
}

impl Talk<'_> {
    async fn all(&mut self) -> Attempt<()> {
        let plan = &self.round.plan;
        self.daemons().await?;
        if !plan.is_enabled {
            return Ok(());
        }
        let (mut oplogs, mut snapshots) = (0, 0);
        for collection in Collection::ALL {
            *(if collection.holds_oplog() { &mut oplogs } else { &mut snapshots }) += self.stores(collection).await?;
        }
        let file_systems = self.list(FILE_SYSTEMS).await?;
        for id in plan.file_systems.iter().filter(|id| !file_systems.contains_key(*id)) {
            let message = format!("spec.backup.fileSystemStores: Ops Manager has no store {id}; make it there");
            self.verdict.push(Refusal::waiting(STORE_MISSING, message));
        }
        let lacks = match (oplogs, snapshots + file_systems.len()) {
            (0, _) => "an oplog store; add one to spec.backup.opLogStores or s3OpLogStores",
            (_, 0) => "a snapshot store; add one to spec.backup.blockStores or s3Stores",
            _ => return Ok(()),
        };
        self.verdict.push(Refusal::waiting(NO_STORES, format!("{NEEDS} {lacks}")));
        Ok(())
    }

    async fn daemons(&mut self) -> Attempt<()> {
        let plan = &self.round.plan;
        self.holdings.value.daemons.extend(plan.daemons.iter().map(|daemon| daemon.host.clone()));
        self.save().await?;
        for Daemon { host, labels } in &plan.daemons {
            match self.configure(host, labels).await {
                Err(error) if error.is_not_found() => {
                    let message = format!("waiting for the daemon {host} to announce itself to Ops Manager");
                    self.verdict.push(Refusal::waiting("WaitingForDaemon", message));
                }
                result => drop(self.judge(&format!("the daemon {host} cannot be configured"), result)?),
            }
        }
        for host in self.holdings.value.daemons.clone() {
            let pod = host.split('.').next().unwrap_or_default();
            let set = pod.rsplit_once('-').map_or(pod, |(set, _)| set);
            let stays = plan.daemons.iter().any(|daemon| daemon.host == host)
                || plan.running.iter().any(|running| running == pod)
                || plan.unseen.iter().any(|unseen| unseen == set);
            if !stays {
                let deleted = self.client.delete(&daemon_path(&host)).await;
                if self.judge(&format!("the daemon {host} cannot be unregistered"), deleted)? {
                    self.holdings.value.daemons.remove(&host);
                }
            }
        }
        Ok(())
    }

    /// Which duties a configured daemon has is left to Ops Manager's users.
    async fn configure(&mut self, host: &str, labels: &[String]) -> Result<(), Error> {
        let (path, mut config) = match self.client.get(&daemon_path(host)).await {
            Ok(Value::Object(found)) => (daemon_path(host), found),
            Ok(_) => return Err(Error::Strange),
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
    async fn stores(&mut self, collection: Collection) -> Attempt<usize> {
        let (round, field, none) = (self.round, collection.field(), BTreeMap::new());
        let wanted = round.plan.stores.get(&collection).unwrap_or(&none);
        let path = |id: &str| format!("{}/{}", collection.path(), escape(id));
        let mut listed = self.list(collection.path()).await?;
        for (id, store) in wanted.iter().filter_map(|(id, store)| Some((id, store.as_ref()?))) {
            let (found, records) = (listed.get(id), self.holdings.value.stores.entry(collection).or_default());
            let (method, target) = match store.step(found, records.get(id), &round.salt) {
                Step::Keep => continue,
                Step::Taken => {
                    let remedy = "rename this one, or delete that one in Ops Manager";
                    let message = format!("{field}: somebody else made a store {id}, which points elsewhere; {remedy}");
                    self.verdict.push(Refusal::new("StoreTaken", message));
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
                self.holdings.value.stores.entry(collection).or_default().remove(id);
            }
            if self.judge(&format!("{field}: the store {id} cannot be written"), written)? {
                tracing::info!(object = %round.identity.key, field, id, "wrote a store");
                listed = self.list(collection.path()).await?;
                let records = self.holdings.value.stores.entry(collection).or_default();
                let made = records.get(id).is_some_and(|record| record.made);
                records.extend(listed.get(id).map(|found| (id.clone(), store.record(made, found, &round.salt))));
            }
        }
        for (id, record) in self.holdings.value.stores.get(&collection).cloned().unwrap_or_default() {
            if wanted.contains_key(&id) {
                continue;
            }
            if record.made && listed.get(&id).is_some_and(|found| record.is_of(found)) {
                let deleted = self.client.delete(&path(&id)).await;
                if !self.judge(&format!("{field}: the store {id} was taken out, and cannot be deleted"), deleted)? {
                    continue;
                }
                tracing::info!(object = %round.identity.key, field, id, "deleted a store");
                listed.remove(&id);
            }
            self.holdings.value.stores.entry(collection).or_default().remove(&id);
        }
        Ok(listed.len())
    }

    async fn list(&mut self, path: &str) -> Attempt<BTreeMap<String, Value>> {
        let listed = self.client.list(path).await.map_err(|error| failure("the stores cannot be listed", &error))?;
        Ok(listed.into_iter().filter_map(|store| Some((store["id"].as_str()?.to_owned(), store))).collect())
    }

    /// Returns whether the call succeeded. A refusal concerns one thing only, and silence ends the talk.
    fn judge(&mut self, what: &str, result: Result<(), Error>) -> Attempt<bool> {
        match result {
            Ok(()) => return Ok(true),
            Err(error) if error.status().is_some() => self.verdict.push(failure(what, &error)),
            Err(error) => return Err(failure(what, &error).into()),
        }
        Ok(false)
    }

    async fn save(&mut self) -> Attempt<()> {
        let (Some(unsaved), api) = (self.holdings.unsaved(), &self.round.config_maps) else { return Ok(()) };
        self.holdings.saved(match unsaved.metadata.resource_version {
            Some(_) => api.replace(&unsaved.name_any(), &posting(), &unsaved).deadline().await?,
            None => api.create(&posting(), &unsaved).deadline().await?,
        });
        Ok(())
    }
}

fn daemon_path(host: &str) -> String {
    format!("{DAEMONS}/{}/{}", escape(host), escape(HEAD_DIRECTORY))
}

fn failure(what: &str, error: &Error) -> Refusal {
    match error.status() {
        Some(400..500) => Refusal::new("OpsManagerRefused", format!("{what}: {error}; its log says why")),
        _ => Refusal::waiting("OpsManagerUnreachable", format!("{what}: {error}")),
    }
}
