//! The task that registers a database in a project, and makes its backup job equal to the manifest. It writes only what
//! differs.

use std::time::Duration;

use holdfast_mongodb::replica_set::escape;
use holdfast_protocol::Sensitive;
use holdfast_reconciler::{Issue, Reason, Task};
use holdfast_runtime::digest;
use http::Method;
use serde_json::{Value, json};

use super::client::{Client, Error};
use super::task;
use crate::project::backup::{Backup, BackupState, Mode, STARTED};
use crate::project::{Access, Processes, Registration, Synced, automation};

const TIMEOUT: Duration = Duration::from_secs(60);
const KMIP_CLIENTS: &str = "/mongodb-ops-manager/kmip/client";

/// Its result is a [`Synced`].
#[derive(serde::Serialize)]
pub struct ProjectSync {
    pub access: Access,
    pub processes: Processes,
    pub backup: Option<Backup>,
    pub known: Registration,
}

struct Session<'a> {
    sync: &'a ProjectSync,
    client: Client,
    synced: Synced,
    /// What is being done, for a message.
    step: &'static str,
}

impl ProjectSync {
    pub fn into_task(self) -> Task {
        Task { name: "project-sync", inputs: digest(&self), cluster: None, run: Box::new(|_| Box::pin(self.run())) }
    }

    async fn run(self) -> holdfast_reconciler::TaskResult {
        let client = Client::new(&self.access.endpoint, Some(self.access.key.clone()), TIMEOUT);
        let synced = Synced { registration: self.known.clone(), ..Synced::default() };
        let mut session = Session { sync: &self, client, synced, step: "find the project" };
        if let Err(error) = session.all().await {
            // MongoDB's agent has a key of its own, and would run on although nobody can see the automation any more.
            session.synced.registration.is_unmanaged &= !matches!(error.status(), Some(401 | 403));
            let reason =
                if error.status().is_some() { Reason::OpsManagerRefused } else { Reason::OpsManagerUnreachable };
            session.synced.issue = Some(Issue::waiting(reason, format!("cannot {}: {error}", session.step)));
        }
        let Synced { issue, backup, .. } = &session.synced;
        let is_moving = self.backup.iter().zip(backup).any(|(wanted, job)| wanted.mode.next(&job.status).is_some());
        let should_retry = is_moving || issue.as_ref().is_some_and(|issue| issue.temporary);
        task::result(session.synced, should_retry)
    }
}

/// It goes into paths and into the agent's configuration, so nothing else will do.
fn token(value: &Value) -> Result<String, Error> {
    let is_plain =
        |text: &&str| (1..=256).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    value.as_str().filter(is_plain).map(String::from).ok_or(Error::UnexpectedAnswer)
}

impl Session<'_> {
    async fn all(&mut self) -> Result<(), Error> {
        let group = format!("/groups/{}", self.project().await?);
        if self.sync.processes.hosts.is_empty() {
            return Ok(());
        }
        self.step = "read the project's automation";
        let config = self.client.get(&format!("{group}/automationConfig")).await?;
        if !config["processes"].is_array() {
            return Err(Error::UnexpectedAnswer);
        }
        let managed = automation::managed(&config, &self.sync.processes);
        self.synced.registration.is_unmanaged = managed.is_none();
        if let Some(host) = managed {
            let message = format!(
                "MongoDB's agent is not started, as the project's automation manages {host}; in Ops Manager, remove the \
                 deployment from automation, and keep monitoring it"
            );
            self.synced.issue = Some(Issue::new(Reason::ManagedByAutomation, message));
            return Ok(());
        }
        self.step = "turn the agents' monitoring and backup on";
        let backs_up = self.sync.backup.as_ref().is_some_and(|backup| backup.mode == Mode::Enabled);
        let wanted = automation::with_agents(&config, &self.sync.processes, &self.sync.known.hosts, backs_up);
        if wanted != config {
            self.client.call(Method::PUT, &format!("{group}/automationConfig"), Some(&wanted)).await?;
        }
        let cluster = self.hosts(&group).await?;
        match (&self.sync.backup, cluster) {
            (Some(backup), Some(cluster)) => self.backup(&group, &cluster, backup).await?,
            (Some(_), None) => {
                let message = "waiting for MongoDB's agent to report the database to Ops Manager";
                self.synced.issue = Some(Issue::waiting(Reason::WaitingForOpsManager, message));
            }
            (None, _) => {}
        }
        Ok(())
    }

    /// Finds or makes it and an agent's key, and returns its id.
    async fn project(&mut self) -> Result<String, Error> {
        let Access { endpoint, name, organization, .. } = &self.sync.access;
        let found = match organization.as_str() {
            "" => self.client.get(&format!("/groups/byName/{}", escape(name))).await,
            id => (self.client.get(&format!("/orgs/{}/groups?name={}", escape(id), escape(name))).await).map(|list| {
                list["results"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .find(|it| it["name"] == **name)
                    .cloned()
                    .unwrap_or_default()
            }),
        };
        let project = match found {
            Err(error) if !error.is_not_found() => return Err(error),
            Ok(project) if !project.is_null() => project,
            _ => {
                self.step = "make the project";
                let mut project = json!({"name": name});
                if !organization.is_empty() {
                    project["orgId"] = organization.as_str().into();
                }
                self.client.call(Method::POST, "/groups", Some(&project)).await?
            }
        };
        let (id, registration) = (token(&project["id"])?, &mut self.synced.registration);
        if registration.project_id != id {
            *registration = Registration { project_id: id.clone(), ..Registration::default() };
        }
        (registration.url, registration.version) =
            (endpoint.url.clone(), self.client.version.clone().unwrap_or_default());
        if registration.agent_key.expose().is_empty() {
            self.step = "make a key for MongoDB's agent";
            let path = format!("/groups/{id}/agentapikeys");
            let made = self.client.call(Method::POST, &path, Some(&json!({"desc": "Holdfast"}))).await?;
            registration.agent_key = Sensitive::new(token(&made["key"])?);
        }
        Ok(id)
    }

    /// How MongoDB's agent is to connect, as hosts and backup jobs take it.
    fn connection(&self) -> Value {
        let Processes { login, tls, .. } = &self.sync.processes;
        match login {
            Some(login) => json!({
                "authMechanismName": login.mechanism.replace('-', "_"), "sslEnabled": tls,
                "username": login.username, "password": login.password,
            }),
            None => json!({"authMechanismName": "NONE", "sslEnabled": tls}),
        }
    }

    /// The agent's key keeps it from betraying a password.
    fn fingerprint(&self, secrets: &impl serde::Serialize) -> String {
        digest(&(&self.synced.registration.agent_key, secrets))
    }

    /// Returns the id of the cluster that Ops Manager has made of them, once it has.
    async fn hosts(&mut self, group: &str) -> Result<Option<String>, Error> {
        self.step = "register the database's hosts";
        let (wanted, path) = (&self.sync.processes.hosts, format!("{group}/hosts"));
        let listed = self.client.list(&path).await?;
        let find = |host: &str| {
            listed.iter().find(|it| format!("{}:{}", it["hostname"].as_str().unwrap_or_default(), it["port"]) == host)
        };
        let connection = self.connection();
        let login = self.fingerprint(&connection);
        self.synced.registration.hosts.extend(wanted.iter().cloned());
        for host in wanted {
            match (find(host), host.rsplit_once(':')) {
                (Some(found), _) if login != self.synced.registration.login => {
                    self.client
                        .call(Method::PATCH, &format!("{path}/{}", token(&found["id"])?), Some(&connection))
                        .await?;
                }
                (None, Some((name, port))) => {
                    let mut new = connection.clone();
                    (new["hostname"], new["port"]) = (name.into(), port.parse::<u16>().ok().into());
                    self.client.call(Method::POST, &path, Some(&new)).await?;
                }
                _ => {}
            }
        }
        for found in self.sync.known.hosts.iter().filter(|host| !wanted.contains(host)).filter_map(|host| find(host)) {
            self.client.delete(&format!("{path}/{}", token(&found["id"])?)).await?;
        }
        (self.synced.registration.hosts, self.synced.registration.login) = (wanted.iter().cloned().collect(), login);
        Ok(wanted.first().and_then(|host| token(&find(host)?["clusterId"]).ok()))
    }

    async fn backup(&mut self, group: &str, cluster: &str, wanted: &Backup) -> Result<(), Error> {
        let secrets = self.fingerprint(&(&wanted.kmip, self.connection()));
        let are_new = secrets != self.synced.registration.backup_secrets;
        // Before the job starts, or its first snapshot would not be encrypted.
        self.placement(group, wanted, are_new).await?;
        self.step = "change the backup job";
        let path = format!("{group}/backupConfigs/{cluster}");
        let mut status = token(&self.client.get(&path).await?["statusName"])?;
        if let Some(next) = wanted.mode.next(&status).or((are_new && status == STARTED).then_some(STARTED)) {
            let mut job = self.connection();
            (job["statusName"], job["storageEngineName"]) = (next.into(), "WIRED_TIGER".into());
            job["syncSource"] = "PRIMARY".into();
            status = token(&self.client.call(Method::PATCH, &path, Some(&job)).await?["statusName"])?;
        }
        self.synced.registration.backup_secrets = secrets;
        let is_started = status == STARTED;
        self.synced.backup = Some(BackupState { status, has_snapshot: false });
        if !is_started {
            return Ok(());
        }
        self.step = "change the snapshots' schedule";
        let path = format!("{path}/snapshotSchedule");
        let schedule = self.client.get(&path).await?;
        if wanted.schedule.iter().any(|(key, value)| schedule[key] != *value) {
            self.client.call(Method::PATCH, &path, Some(&wanted.schedule.clone().into())).await?;
        }
        self.step = "list the snapshots";
        let snapshots = self.client.get(&format!("{group}/clusters/{cluster}/snapshots")).await?;
        let has_snapshot = snapshots["results"].as_array().into_iter().flatten().any(|it| it["complete"] == true);
        self.synced.backup.iter_mut().for_each(|job| job.has_snapshot = has_snapshot);
        Ok(())
    }

    /// The project's labels and KMIP client. They take a global key, so a manifest that has neither asks nothing.
    async fn placement(&mut self, group: &str, wanted: &Backup, has_new_secrets: bool) -> Result<(), Error> {
        if wanted.labels.is_empty() && wanted.kmip.is_none() {
            return Ok(());
        }
        self.step = "set the project's backup labels and KMIP certificate";
        let path = format!("/admin/backup{group}");
        let found = self.client.get(&path).await?;
        let mut settings = found.as_object().cloned().ok_or(Error::UnexpectedAnswer)?;
        settings.insert("labelFilter".into(), json!(wanted.labels));
        settings.extend(
            wanted
                .kmip
                .iter()
                .map(|kmip| ("kmipClientCertPath".into(), format!("{KMIP_CLIENTS}/{}/tls.crt", kmip.secret).into())),
        );
        if has_new_secrets || found.as_object() != Some(&settings) {
            let password = wanted.kmip.iter().flat_map(|kmip| &kmip.password);
            settings.extend(password.map(|password| ("kmipClientCertPassword".into(), json!(password))));
            self.client.call(Method::PUT, &path, Some(&settings.into())).await?;
        }
        Ok(())
    }
}
