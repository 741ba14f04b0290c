//! What the reconciler asks of a database engine: pure functions, with no I/O.

use holdfast_runtime::findings::{Findings, Invalid};
use holdfast_runtime::object::{Kind, Object};
use kube::core::ObjectMeta;

use crate::attachment::Attachment;
use crate::catalog::Catalog;
use crate::deletion::Deletion;
use crate::desired::Desired;
use crate::identity::Identity;
use crate::inputs::{Attempt, Inputs, SecretRef};
use crate::member_set::MemberSet;
use crate::object_ref::ObjectRef;
use crate::status::{Outcome, Summary};

/// A function that takes [`Inputs`] may be called several times in one reconcile: again after each read that it asks
/// for, and again after a write of its own has failed.
pub trait Engine: Kind {
    /// A valid manifest.
    type Model: Send + Sync;
    /// What [`render`](Self::render) found out, for the status and the preview.
    type Facts: Default + Send + Sync;

    const TRAITS: Traits;

    /// The kind of the [`Catalog`]'s entries that its manifests may name.
    const CATALOG: Option<&'static str> = None;

    /// The kinds that [`Inputs::attached`] may be asked for.
    const ATTACHMENTS: &[Attachment] = &[];

    /// Absent only after recording an error.
    fn validate(object: &Object<Self>, findings: &mut Findings) -> Option<Self::Model>;

    /// The same, for an engine that has a catalog.
    fn validate_in(object: &Object<Self>, _catalog: &Catalog, findings: &mut Findings) -> Option<Self::Model> {
        Self::validate(object, findings)
    }

    /// Fills in the defaults that validation cannot know, as they depend on the cluster. It comes before each `render`.
    fn complete(_object: &Object<Self>, _model: &mut Self::Model, _inputs: &Inputs) -> Attempt<()> {
        Ok(())
    }

    /// It needs no valid spec.
    fn identity(object: &Object<Self>) -> Identity;

    /// The Secrets in the database's namespace that `render` will read, besides the bundle's. They are read up front.
    fn secrets(object: &Object<Self>, model: &Self::Model) -> Vec<SecretRef>;

    /// Another operator's finalizer.
    fn is_foreign_finalizer(_finalizer: &str) -> bool {
        false
    }

    /// Whether an object has the labels that another operator gives the children of this database.
    fn is_foreign_child(_database: &str, _child: &ObjectMeta) -> bool {
        false
    }

    /// The names that must be free, or ours, before anything is made under them. Each costs a read.
    fn claimed_names(request: Request<'_, Self>) -> Attempt<Vec<ObjectRef>>;

    /// The members' StatefulSets as they are, with no target. Never empty.
    fn member_sets(request: Request<'_, Self>) -> Attempt<Vec<MemberSet>>;

    /// Adds what should exist to `desired`, which comes with the issues that are known already.
    ///
    /// It may draw random keys: a result is acted on only once its records are stored.
    ///
    /// If it ends with an issue, that becomes the refusal, and it is called again with no model: it should then look
    /// after what runs, and give its sets no target.
    fn render(request: Request<'_, Self>, desired: &mut Desired) -> Attempt<Self::Facts>;

    /// The changes that reach a database with no step, in words. Only the preview asks, after `render`.
    fn describe_changes(request: Request<'_, Self>, facts: &Self::Facts) -> Attempt<Vec<String>>;

    /// For a database that is being deleted and has our finalizer. Its inputs are live.
    fn deletion(request: Request<'_, Self>) -> Attempt<Deletion>;

    /// `facts` are the default where `render` did not get to its end.
    fn status(
        object: &Object<Self>,
        model: Option<&Self::Model>,
        facts: &Self::Facts,
        outcome: &Outcome,
    ) -> Self::Status;

    fn summary(status: &Self::Status) -> &Summary;

    /// For the metrics.
    fn phase(status: &Self::Status) -> &'static str;

    /// Pauses rollouts, as the annotation does.
    fn is_paused_by_spec(_object: &Object<Self>) -> bool {
        false
    }
}

/// What an engine's function works on.
pub struct Request<'a, E: Engine> {
    pub object: &'a Object<E>,
    /// Absent if the manifest is invalid or refused.
    pub model: Option<&'a E::Model>,
    pub inputs: &'a Inputs,
}

impl<E: Engine> Clone for Request<'_, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E: Engine> Copy for Request<'_, E> {}

/// What is fixed about an engine. It decides which watches its controller starts.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    /// Its name in `run --apis`, and in the engine label of its children.
    pub name: &'static str,
    /// Where the manifest gives the size of a member's volume.
    pub size_field: &'static str,
    pub backups: BackupSupport,
    pub reads_config_maps: bool,
    /// Its pods may run in member clusters. It may then have Secrets and ConfigMaps among its dependents.
    pub multi_cluster: bool,
    /// It has NetworkPolicies among its dependents, and reads other people's.
    pub network_policies: bool,
    /// It has AppBindings among its dependents.
    pub app_bindings: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackupSupport {
    None,
    Data,
    /// Its base backups also hold secrets, and so must be encrypted.
    DataAndSecrets,
}

/// The model with the fields that are not acted on, or all that is wrong with the manifest.
pub fn validate<E: Engine>(object: &Object<E>) -> (Result<E::Model, Invalid>, Findings) {
    validate_in(object, &Catalog::default())
}

/// The same, for a manifest that may name an entry of this catalog.
pub fn validate_in<E: Engine>(object: &Object<E>, catalog: &Catalog) -> (Result<E::Model, Invalid>, Findings) {
    let mut findings = Findings::default();
    let model = E::validate_in(object, catalog, &mut findings).filter(|_| findings.errors.is_empty());
    (model.ok_or_else(|| Invalid(findings.errors.clone())), findings)
}
