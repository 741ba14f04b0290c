//! A database in an Ops Manager project, for monitoring and backup only.
//!
//! MongoDB's agent would manage any process that the project's automation lists, so its configuration is withheld until
//! the automation is seen to list none of the database's.

mod agent_image;
pub mod automation;
pub mod backup;

use std::collections::BTreeSet;

use holdfast_mongodb::model::Monitor;
use holdfast_protocol::Sensitive;
use holdfast_protocol::mongodb::{MONITOR_CONFIG, PROJECT_DIR};
use holdfast_reconciler::secrets::{data, value_of};
use holdfast_reconciler::{Attempt, Desired, Identity, Inputs, Issue, Reason, Record};
use holdfast_runtime::Error;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};

use self::backup::{Backup, BackupState};
use crate::api_key::ApiKey;
use crate::rest::{Endpoint, ProjectSync};

const STATE_KEY: &str = "state.json";
const CA_KEY: &str = "mms-ca.crt";

/// Which project, and how to reach it.
#[derive(Clone, Debug, Serialize)]
pub struct Access {
    pub(crate) endpoint: Endpoint,
    pub(crate) key: ApiKey,
    pub(crate) name: String,
    /// Empty for one of the project's name.
    pub(crate) organization: String,
}

/// The database, as Ops Manager is to know it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Processes {
    /// Each `host:port`. The first stands for the whole, so a cluster's routers come first.
    pub hosts: Vec<String>,
    /// The host names of the pods that run MongoDB's agent.
    pub agents: BTreeSet<String>,
    pub login: Option<Login>,
    pub tls: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Login {
    pub username: String,
    pub password: Sensitive,
    /// By mongod's name.
    pub mechanism: String,
}

/// What has been set up in Ops Manager. It is kept in the project's Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Registration {
    pub url: String,
    pub project_id: String,
    pub(crate) agent_key: Sensitive,
    /// Ops Manager's.
    pub(crate) version: String,
    /// The project's automation was last seen to list none of the processes.
    pub(crate) is_unmanaged: bool,
    /// Only these are ever unregistered.
    pub(crate) hosts: BTreeSet<String>,
    /// Digests of the secrets that Ops Manager was last given, and does not show again.
    pub(crate) login: String,
    pub(crate) backup_secrets: String,
}

/// The result of one conversation with Ops Manager.
#[derive(Clone, Debug, Default)]
pub struct Synced {
    pub registration: Registration,
    pub backup: Option<BackupState>,
    pub issue: Option<Issue>,
}

impl Access {
    /// From a project's ConfigMap and the Secret of an API key. `field` names the ConfigMap.
    pub fn read(inputs: &Inputs, field: &str, config_map: &str, credentials: &str) -> Attempt<Self> {
        let text = |name: &str, key: &str| -> Attempt<Option<String>> {
            let Some(found) = inputs.config_map(name)? else {
                let message = format!("{field}: ConfigMap {name} does not exist; create it, or remove the project");
                return Err(Issue::waiting(Reason::ConfigMapMissing, message).into());
            };
            let value = found.data.as_ref().and_then(|data| data.get(key));
            Ok(value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty()))
        };
        let is_url = |url: &String| {
            let parsed = url.parse::<http::Uri>().ok();
            parsed.is_some_and(|url| url.host().is_some() && matches!(url.scheme_str(), Some("http" | "https")))
        };
        let Some(url) = text(config_map, "baseUrl")?.filter(is_url) else {
            let message =
                format!("{field}: ConfigMap {config_map} needs the key baseUrl, such as http://om-svc.mongodb:8080");
            return Err(Issue::new(Reason::InvalidConfigMap, message).into());
        };
        let cas = text(config_map, "sslMMSCAConfigMap")?.map(|name| text(&name, CA_KEY)).transpose()?.flatten();
        let Some(key) = inputs.secret(credentials)?.and_then(ApiKey::read) else {
            let message =
                format!("spec.credentials: there is no Secret {credentials} with publicKey and privateKey; create it");
            return Err(Issue::waiting(Reason::SecretMissing, message).into());
        };
        Ok(Self {
            endpoint: Endpoint {
                url: url.trim_end_matches('/').into(),
                trusts_system: cas.is_none(),
                cas: cas.unwrap_or_default(),
            },
            key,
            name: text(config_map, "projectName")?.unwrap_or_else(|| inputs.identity.key.name().into()),
            organization: text(config_map, "orgId")?.unwrap_or_default(),
        })
    }
}

/// The project's Secret, which the pods of MongoDB's agent mount.
pub struct Project {
    secret: Secret,
    pub registration: Registration,
}

impl Project {
    pub fn read(inputs: &Inputs, identity: &Identity) -> Attempt<Self> {
        let name = Self::secret_name(identity);
        let secret = inputs.secret(&name)?.cloned();
        if secret.as_ref().is_some_and(|secret| !identity.made(&secret.metadata)) {
            return Err(Issue::from(&Error::NotOurs { kind: "Secret".into(), name }).into());
        }
        let secret = secret.unwrap_or_else(|| Secret { metadata: identity.owned(&name), ..Secret::default() });
        let registration = value_of(&secret, STATE_KEY).and_then(|state| serde_json::from_slice(state).ok());
        Ok(Self { registration: registration.unwrap_or_default(), secret })
    }

    fn secret_name(identity: &Identity) -> String {
        identity.suffixed("project")
    }

    /// `version` is Ops Manager's, or empty if it has never answered.
    pub fn monitor(inputs: &Inputs, identity: &Identity, version: &str, is_asked: bool) -> Monitor {
        Monitor { image: agent_image::choose(&inputs.images, version), secret: Self::secret_name(identity), is_asked }
    }

    pub fn version(&self) -> &str {
        &self.registration.version
    }

    /// Asks for a conversation with Ops Manager, and stores what the last one set up. Absent until there has been one.
    pub fn render<'a>(
        &self,
        inputs: &'a Inputs,
        access: Access,
        processes: Processes,
        backup: Option<Backup>,
        desired: &mut Desired,
    ) -> Attempt<Option<&'a Synced>> {
        let cas = access.endpoint.cas.clone();
        let task = ProjectSync { access, processes, backup, known: self.registration.clone() }.into_task();
        let synced = inputs.task_result::<Synced>(task.name, &task.inputs)?;
        let secret = synced.map(|synced| self.with(&synced.registration, &cas)).filter(|secret| *secret != self.secret);
        match secret {
            // The next conversation is to start from what is stored.
            Some(secret) => {
                desired.records.push(Record::Secret(secret));
                desired.requeue_after(std::time::Duration::ZERO);
            }
            None => desired.tasks.push(task),
        }
        Ok(synced)
    }

    fn with(&self, registration: &Registration, cas: &str) -> Secret {
        let state = serde_json::to_string(registration).expect("a registration is plain data");
        let mut data = data([(STATE_KEY, &state)]).unwrap_or_default();
        if let Some(config) = registration.agent_config(!cas.is_empty()) {
            data.insert(MONITOR_CONFIG.into(), ByteString(config.into()));
            data.extend((!cas.is_empty()).then(|| (CA_KEY.into(), ByteString(cas.into()))));
        }
        Secret { data: Some(data), ..self.secret.clone() }
    }
}

impl Registration {
    /// Absent unless MongoDB's agent may run. No value has a line break: the client takes none that does.
    fn agent_config(&self, has_ca: bool) -> Option<String> {
        let Self { url, project_id, agent_key, .. } = self;
        let ca = if has_ca { format!("httpsCAFile={PROJECT_DIR}/{CA_KEY}\n") } else { String::new() };
        let config = format!("mmsBaseUrl={url}\nmmsGroupId={project_id}\nmmsApiKey={}\n{ca}", agent_key.expose());
        (self.is_unmanaged && !agent_key.expose().is_empty()).then_some(config)
    }
}
