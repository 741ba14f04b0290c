//! From a validated manifest to the objects that it stands for. Nothing here does I/O.

mod app_binding;
mod bundle;
pub(crate) mod certificates;
mod clients;
mod data_checks;
mod database;
mod final_position;
mod import;
mod pod;
mod revision;
pub(crate) mod services;
mod source;
mod standby;
#[cfg(test)]
mod tests;
pub(crate) mod upgrade;

use std::collections::BTreeMap;

use holdfast_protocol::postgres::{Config, ENGINE};
use holdfast_protocol::upgrade::Upgrade;
use holdfast_protocol::{Capability, Sensitive};
use holdfast_reconciler::secrets::{CredentialSource, value_of};
use holdfast_reconciler::{
    Children, GroupId, Identity, Images, Issue, Reason, Revision, RolloutAnnotations, SetSpec, Target, Topology,
};
use holdfast_runtime::object::{Kind, Object};
use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL, Key, digest};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub(crate) use self::app_binding::publish_app_binding;
pub(crate) use self::certificates::certificate_requests;
pub(crate) use self::clients::ATTACHMENTS;
pub use self::clients::CONSENT_ANNOTATION;
pub(crate) use self::data_checks::SIZE_FIELD;
pub use self::database::Facts;
pub(crate) use self::database::{children, database};
pub use self::revision::RESTART_SETTINGS;
use crate::api::{Postgres, PostgresKind};
use crate::validate::{CONFIG_KEY, Database, Finding, HBA_KEY, Storage, UserConf};

const DATA_VOLUME: &str = "data";

/// The labels by which KubeDB selects the pods of one of its kinds.
pub fn kubedb_labels<K: Kind>(name: &str) -> BTreeMap<String, String> {
    text_map([
        ("app.kubernetes.io/name", &format!("{}.{}", K::PLURAL, K::GROUP)),
        ("app.kubernetes.io/instance", name),
        ("app.kubernetes.io/managed-by", K::GROUP),
    ])
}

pub(crate) fn kubedb_selector(name: &str) -> BTreeMap<String, String> {
    kubedb_labels::<PostgresKind>(name)
}

/// Selects the pods and claims that Holdfast made for this database.
pub fn selector(name: &str) -> BTreeMap<String, String> {
    identity(&Postgres::new("", name, Default::default())).selector
}

/// What a new database's pods would be made from.
pub fn pod_template(postgres: &Postgres, database: &Database, images: &Images) -> PodTemplateSpec {
    pod::template(&identity(postgres), database, images, false)
}

pub(crate) fn identity(postgres: &Postgres) -> Identity {
    let mut identity = identity_of(postgres, ENGINE, "database");
    identity.labels.insert("postgreses.kubedb.com/database.cluster".into(), identity.name().into());
    Identity { volumes: &[DATA_VOLUME], ..identity }
}

/// For any of KubeDB's kinds. It has one StatefulSet, and no claims.
pub fn identity_of<K: Kind>(object: &Object<K>, engine: &str, component: &str) -> Identity {
    let key = Key::of(&object.metadata);
    let mut selector = kubedb_labels::<K>(key.name());
    selector.extend(text_map([(ENGINE_LABEL, engine), (DATABASE_LABEL, key.name())]));
    let mut labels = text_map([("app.kubernetes.io/component", component)]);
    labels.extend(selector.clone());
    Identity {
        stem: key.name().into(),
        sets: vec![key.name().into()],
        key,
        owner: Some(object.as_owner()),
        selector,
        labels,
        inherited: Identity::inheritable(&object.metadata),
        volumes: &[],
    }
}

/// What an accepted manifest asks of the members.
pub(crate) struct Accepted {
    pub target: Target,
    pub config: Config,
    /// What is not acted on, beyond what validation can tell.
    pub ignored: Vec<Finding>,
    pub upgrade: Option<Upgrade>,
}

impl Accepted {
    /// Until the upgrade, the pods keep the image that runs the data, and carry the manifest's beside it.
    pub fn for_upgrade(mut self, upgrade: Upgrade) -> Self {
        pod::carry(&mut self.target.template, &upgrade);
        self.target.revision.pod = digest(&(&self.target.revision.pod, &upgrade.from_image));
        Self { upgrade: Some(upgrade), ..self }
    }
}

/// `config_secret` is the Secret that the spec's configuration names, if it exists.
pub(crate) fn accept(
    identity: &Identity,
    database: &Database,
    config_secret: Option<&Secret>,
    children: &Children,
    images: &Images,
) -> Result<Accepted, Issue> {
    data_checks::check_data(database, children)?;
    let UserConf { text, hba_rules, mut ignored } = user_conf(database, config_secret)?;
    ignored.extend(certificates::unhonoured(database.tls.as_ref()));
    let pod_revision = revision::of_pod(database, &text);
    let config = Config {
        user_conf: Sensitive::new(text),
        warm_standby: database.warm_standby,
        client_auth: database.client_auth,
        tls: database.requires_tls(),
        synchronous: database.synchronous.clone(),
        force_failover_after_seconds: database.force_failover_after_seconds,
        hba_rules,
    };
    let initialized = children.data_formats().next().is_some();
    let target = Target {
        replicas: database.replicas,
        revision: Revision { pod: pod_revision, config: revision::of_config(&config) },
        template: pod::template(identity, database, images, initialized),
        claims: claim(identity, &database.storage).into_iter().collect(),
        peer_service: peer_service(identity),
        labels: identity.labels_with(&database.pod.controller.labels),
        annotations: database.pod.controller.annotations.clone(),
        owner: identity.owner.clone(),
    };
    Ok(Accepted { target, config, ignored, upgrade: None })
}

pub(crate) fn set_spec(postgres: &Postgres, identity: &Identity, images: &Images, target: Option<Target>) -> SetSpec {
    SetSpec {
        namespace: identity.key.namespace().into(),
        part: None,
        upkeep: Default::default(),
        database: identity.name().into(),
        group: GroupId::default(),
        first_number: 0,
        name: identity.name().into(),
        selector: identity.selector.clone(),
        agent_image: images.agent.clone(),
        annotations: RolloutAnnotations::from(&postgres.metadata),
        target,
        topology: Topology::Primary,
    }
}

/// What the first release's agents do without.
pub(crate) fn features(database: &Database) -> Vec<(Capability, &'static str)> {
    let has_standbys = database.replicas > 1;
    let is_adaptive = database.synchronous.is_none() && !database.asynchronous;
    let features = [
        (has_standbys && is_adaptive, Capability::AdaptiveSync, "commits that a failover cannot lose"),
        (database.standby.source.is_some(), Capability::StandbyCluster, "following spec.remoteReplica"),
        (has_standbys, Capability::SlotFailover, "logical slots that follow the primary"),
        (database.tls.is_some() && !database.requires_tls(), Capability::OptionalTls, "TLS"),
        (has_standbys, Capability::ElectionTiming, "a quicker failover, and spec.leaderElection"),
        (database.configuration.tuning.is_some(), Capability::Tuning, "spec.configuration.tuning"),
    ];
    features.into_iter().filter_map(|(is_wanted, capability, words)| is_wanted.then_some((capability, words))).collect()
}

pub(crate) fn credential_source(database: &Database) -> CredentialSource<'_> {
    CredentialSource {
        field: "spec.authSecret",
        secret_name: &database.auth_secret.name,
        may_generate: !database.auth_secret.externally_managed,
        default_username: "postgres",
    }
}

fn user_conf(database: &Database, secret: Option<&Secret>) -> Result<UserConf, Issue> {
    const FIELD: &str = "spec.configuration.secretName";
    const KEYS: [&str; 2] = [CONFIG_KEY, HBA_KEY];
    let [content, hba] = KEYS.map(|key| value_of(secret?, key));
    match (&database.configuration.secret_name, secret) {
        (Some(name), None) => {
            let message = format!("{FIELD}: Secret {name} does not exist; create it with the key {CONFIG_KEY}");
            return Err(Issue::waiting(Reason::SecretMissing, message));
        }
        (Some(name), Some(_)) if content.or(hba).is_none() => {
            let message =
                format!("{FIELD}: Secret {name} has no key {CONFIG_KEY} or {HBA_KEY}; put the settings there");
            return Err(Issue::new(Reason::InvalidSecret, message));
        }
        _ => {}
    }
    let mut settings =
        database.configuration.user_conf(content, hba).map_err(|invalid| Issue::new(Reason::InvalidSecret, invalid))?;
    let keys = secret.iter().flat_map(|secret| secret.data.iter().flatten()).map(|(key, _)| key);
    let unread = keys.filter(|key| !KEYS.contains(&key.as_str()));
    let why = format!("only {CONFIG_KEY} and {HBA_KEY} are read");
    settings.ignored.extend(unread.map(|key| Finding::new(format!("{FIELD}[{key}]"), &*why)));
    Ok(settings)
}

fn claim(identity: &Identity, storage: &Storage) -> Option<PersistentVolumeClaim> {
    let Storage::Durable { claim, .. } = storage else { return None };
    let metadata = ObjectMeta { namespace: None, ..identity.kept(DATA_VOLUME) };
    Some(PersistentVolumeClaim { metadata, spec: Some((**claim).clone()), status: None })
}

fn peer_service(identity: &Identity) -> String {
    identity.suffixed("pods")
}

fn standby_service(identity: &Identity) -> String {
    identity.suffixed("standby")
}

fn text_map<const N: usize>(entries: [(&str, &str); N]) -> BTreeMap<String, String> {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
