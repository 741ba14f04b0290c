//! Everything that an engine may know beside its object.
//!
//! Nothing here does I/O. An accessor whose answer has not been read yet fails with [`Interrupt::Needs`]: the engine
//! passes that on with `?`, and is called again once the reconciler has read it.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use holdfast_runtime::Key;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolume, Secret};
use kube::Resource;
use kube::core::{DynamicObject, ObjectMeta, Selector};
use serde::de::DeserializeOwned;

use crate::attachment::{Attached, Attachment};
use crate::backups::BackupInputs;
use crate::clusters::Unavailable;
use crate::dependents::DependentKind;
use crate::identity::Identity;
use crate::issue::Issue;
use crate::maintenance::Maintenance;
use crate::object_ref::{ClusterName, ObjectRef};
use crate::observe::{ClaimView, ClusterState};
use crate::reason::Reason;
use crate::settings::Images;
use crate::volumes::location::NodeAffinity;

pub type Attempt<T> = Result<T, Interrupt>;

/// Why a pure function stopped short.
#[derive(Debug)]
pub enum Interrupt {
    Needs(Box<Need>),
    /// Also for a read that failed, and for a Secret or ConfigMap whose write failed in this reconcile.
    Issue(Issue),
}

impl From<Issue> for Interrupt {
    fn from(issue: Issue) -> Self {
        Self::Issue(issue)
    }
}

/// Separates an issue, which the caller deals with, from a need, which it passes on.
pub fn catch<T>(attempt: Attempt<T>) -> Attempt<Result<T, Issue>> {
    match attempt {
        Err(Interrupt::Issue(issue)) => Ok(Err(issue)),
        other => other.map(Ok),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretRef {
    pub name: String,
    /// The engine creates it if it is absent. A new database's is then not read first, as the create would fail.
    pub generated: bool,
}

impl SecretRef {
    pub fn given(name: impl Into<String>) -> Self {
        Self { name: name.into(), generated: false }
    }

    pub fn generated(name: impl Into<String>) -> Self {
        Self { name: name.into(), generated: true }
    }
}

/// Something to read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    /// Those in the database's namespace are watched, and wake it.
    Secret(Key),
    ConfigMap(Key),
    Cluster {
        name: ClusterName,
        live: bool,
    },
    Object(ObjectRef),
    Metadata(ObjectRef),
    /// The key's name is a label selector.
    List(ObjectRef),
    MetadataList(ObjectRef),
    Volume(String),
    IsInstalled(DependentKind),
    Attached(Attachment),
    ForeignNetworkPolicies,
    BackupPolicy(String),
    MaintenancePolicy(String),
    Lease,
    Task {
        name: &'static str,
        inputs: String,
    },
}

impl Need {
    /// The cluster that a plain request goes to.
    pub(crate) fn cluster(&self) -> Option<&str> {
        match self {
            Self::Object(at) | Self::Metadata(at) | Self::List(at) | Self::MetadataList(at) => at.cluster.as_deref(),
            _ => None,
        }
    }
}

pub(crate) type TaskValue = Arc<dyn Any + Send + Sync>;
type Answer = Result<Arc<dyn Any + Send + Sync>, Issue>;

#[derive(Clone)]
pub struct Inputs {
    pub identity: Identity,
    pub now: Timestamp,
    pub images: Arc<Images>,
    /// Where the operator itself runs.
    pub operator_namespace: String,
    /// By the annotation or by the spec.
    pub paused: bool,
    pub has_finalizer: bool,
    /// For the preview. Nothing that is rendered will be written.
    pub dry_run: bool,
    pub backups: BackupInputs,
    pub maintenance: Maintenance,
    /// Every cluster is read live.
    pub(crate) live: bool,
    answers: HashMap<Need, Answer>,
}

impl Inputs {
    /// With nothing read yet.
    pub fn new(identity: Identity, images: Arc<Images>, now: Timestamp) -> Self {
        Self {
            identity,
            now,
            images,
            operator_namespace: String::new(),
            paused: false,
            has_finalizer: false,
            dry_run: false,
            backups: BackupInputs::default(),
            maintenance: Maintenance::default(),
            live: false,
            answers: HashMap::new(),
        }
    }

    /// In the database's namespace.
    pub fn secret(&self, name: &str) -> Attempt<Option<&Secret>> {
        self.secret_at(self.identity.key.sibling(name))
    }

    /// One in another namespace is not watched.
    pub fn secret_at(&self, key: Key) -> Attempt<Option<&Secret>> {
        self.answer::<Option<Secret>>(Need::Secret(key)).map(Option::as_ref)
    }

    pub fn config_map(&self, name: &str) -> Attempt<Option<&ConfigMap>> {
        self.answer::<Option<ConfigMap>>(Need::ConfigMap(self.identity.key.sibling(name))).map(Option::as_ref)
    }

    /// The database's children in the cluster that holds it, from the caches.
    pub fn own_cluster(&self) -> Attempt<&ClusterState> {
        let state = self.cluster(None)?;
        Ok(state.map_err(|why| Issue::waiting(Reason::ClusterUnreachable, why.cause()))?)
    }

    /// The same in any cluster. While a cluster is being connected, the reconcile ends here and writes no status.
    pub fn cluster(&self, name: Option<&str>) -> Attempt<Result<&ClusterState, &Unavailable>> {
        self.cluster_state(name, self.live)
    }

    /// From live reads, for when absence must be proved.
    pub fn live_cluster(&self, name: Option<&str>) -> Attempt<Result<&ClusterState, &Unavailable>> {
        self.cluster_state(name, true)
    }

    fn cluster_state(&self, name: Option<&str>, live: bool) -> Attempt<Result<&ClusterState, &Unavailable>> {
        let need = Need::Cluster { name: name.map(String::from), live };
        self.answer::<Result<ClusterState, Unavailable>>(need).map(Result::as_ref)
    }

    /// A live read, which no watch follows. Absent too if the kind is not installed.
    pub fn object(&self, object: ObjectRef) -> Attempt<Option<&DynamicObject>> {
        self.answer::<Option<DynamicObject>>(Need::Object(object)).map(Option::as_ref)
    }

    /// The same, typed.
    pub fn get<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        cluster: Option<&str>,
        key: Key,
    ) -> Attempt<Option<K>> {
        let found = self.object(ObjectRef::new::<K>(key).in_cluster(cluster))?;
        let parsed = found.map(|found| found.clone().try_parse()).transpose();
        Ok(parsed.map_err(|error| Issue::waiting(Reason::RequestFailed, error))?)
    }

    pub fn metadata(&self, object: ObjectRef) -> Attempt<Option<&ObjectMeta>> {
        self.answer::<Option<ObjectMeta>>(Need::Metadata(object)).map(Option::as_ref)
    }

    /// A live list. The key's name is a label selector, which may be empty. So is the list, if the kind is not installed.
    pub fn list(&self, selection: ObjectRef) -> Attempt<&[DynamicObject]> {
        self.answer::<Vec<DynamicObject>>(Need::List(selection)).map(Vec::as_slice)
    }

    pub fn list_metadata(&self, selection: ObjectRef) -> Attempt<&[ObjectMeta]> {
        self.answer::<Vec<ObjectMeta>>(Need::MetadataList(selection)).map(Vec::as_slice)
    }

    /// The one node from which a claim's volume can be reached, if there is only one. It costs a live read.
    ///
    /// Without the right to read volumes nothing is known of them, and so nothing is destroyed.
    pub fn node_of_volume(&self, claim: &ClaimView) -> Attempt<Option<String>> {
        let Some(name) = claim.volume.as_ref().filter(|_| !claim.deleting) else { return Ok(None) };
        let volume = self.answer::<Option<PersistentVolume>>(Need::Volume(name.clone()))?;
        Ok(volume.as_ref().and_then(|volume| NodeAffinity::of(volume, &claim.uid)).map(|affinity| affinity.node))
    }

    /// For an optional kind. The database wakes when one that is missing comes.
    pub fn is_installed(&self, kind: DependentKind) -> Attempt<bool> {
        self.answer(Need::IsInstalled(kind)).copied()
    }

    /// The objects of this kind that name the database, in order of name. A change to them wakes it.
    pub fn attached(&self, kind: Attachment) -> Attempt<&[Attached]> {
        self.answer::<Vec<Attached>>(Need::Attached(kind)).map(Vec::as_slice)
    }

    /// The pod selectors of other people's ingress policies in the database's namespace.
    pub fn foreign_network_policies(&self) -> Attempt<&[Selector]> {
        self.answer::<Vec<Selector>>(Need::ForeignNetworkPolicies).map(Vec::as_slice)
    }

    /// The uid of the agents' election Lease, which is made if it is absent.
    pub fn lease_uid(&self) -> Attempt<&str> {
        self.answer::<String>(Need::Lease).map(String::as_str)
    }

    /// The last result of the [task](crate::Task) of this name, if that had these inputs.
    pub fn task_result<T: Any>(&self, name: &'static str, inputs: &str) -> Attempt<Option<&T>> {
        let result = self.answer::<Option<TaskValue>>(Need::Task { name, inputs: inputs.into() })?;
        Ok(result.as_ref().and_then(|result| result.downcast_ref()))
    }

    pub(crate) fn answer<T: Any>(&self, need: Need) -> Attempt<&T> {
        match self.answers.get(&need) {
            Some(Ok(answer)) => Ok(answer.downcast_ref().expect("each need has answers of one type")),
            Some(Err(issue)) => Err(issue.clone().into()),
            None => Err(Interrupt::Needs(Box::new(need))),
        }
    }

    /// `answer` has the type that the need's accessor reads.
    pub fn provide(&mut self, need: Need, answer: impl Any + Send + Sync) {
        self.answers.insert(need, Ok(Arc::new(answer)));
    }

    pub(crate) fn fail(&mut self, need: Need, issue: Issue) {
        self.answers.insert(need, Err(issue));
    }

    pub(crate) fn has_failed(&self, need: &Need) -> bool {
        self.answers.get(need).is_some_and(Result::is_err)
    }

    pub(crate) fn has(&self, need: &Need) -> bool {
        self.answers.contains_key(need)
    }

    pub(crate) fn forget(&mut self, need: &Need) {
        self.answers.remove(need);
    }
}
