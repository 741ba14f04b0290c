//! One database object with its engine, behind a trait object, so that the reconciler is compiled once for all engines.

use std::sync::Arc;

use holdfast_runtime::Result;
use holdfast_runtime::findings::{Finding, Invalid};
use holdfast_runtime::object::Object;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;
use serde_json::Value;

use crate::annotations::RolloutAnnotations;
use crate::catalog::Catalog;
use crate::deletion::{Deletion, FINALIZER};
use crate::desired::Desired;
use crate::engine::{Engine, Request, Traits, validate_in};
use crate::inputs::{Attempt, Inputs, SecretRef};
use crate::issue::Issues;
use crate::member_set::MemberSet;
use crate::object_ref::ObjectRef;
use crate::settings::Images;
use crate::status::{Outcome, Summary};

/// The methods are [`Engine`]'s, unless they say otherwise.
pub(crate) trait Database: Send + Sync {
    fn traits(&self) -> Traits;
    fn metadata(&self) -> &ObjectMeta;
    fn as_owner(&self) -> OwnerReference;
    /// With nothing read yet.
    fn inputs(&self, images: Arc<Images>) -> Inputs;
    /// What validation found.
    fn issues(&self) -> Issues;
    /// Of the stored status.
    fn summary(&self) -> Option<&Summary>;
    fn secrets(&self) -> Vec<SecretRef>;
    fn foreign_finalizer(&self) -> Option<&str>;
    fn is_foreign_child(&self, child: &ObjectMeta) -> bool;
    fn claimed_names(&self, inputs: &Inputs) -> Attempt<Vec<ObjectRef>>;
    fn member_sets(&self, inputs: &Inputs) -> Attempt<Vec<MemberSet>>;
    /// Withholds the model if `desired` is refused already, and keeps the facts.
    fn render(&mut self, inputs: &Inputs, desired: &mut Desired) -> Attempt<()>;
    fn describe_changes(&self, inputs: &Inputs) -> Attempt<Vec<String>>;
    fn deletion(&self, inputs: &Inputs) -> Attempt<Deletion>;
    fn status(&self, outcome: &Outcome) -> Result<NextStatus>;
    /// Takes in the API server's answer to a write of the object.
    fn written(&mut self, object: Value) -> Result<()>;

    fn has_finalizer(&self, finalizer: &str) -> bool {
        self.metadata().finalizers.iter().flatten().any(|found| found == finalizer)
    }

    fn is_deleted(&self) -> bool {
        self.metadata().deletion_timestamp.is_some()
    }

    /// It is being deleted, and nothing of ours holds that up any more.
    fn is_released(&self) -> bool {
        self.is_deleted() && !self.has_finalizer(FINALIZER)
    }
}

pub(crate) struct NextStatus {
    /// Absent if it equals the stored one.
    pub changed: Option<Value>,
    pub summary: Summary,
    pub phase: &'static str,
}

pub(crate) struct Typed<'a, E: Engine> {
    object: Object<E>,
    model: Result<E::Model, Invalid>,
    ignored: Vec<Finding>,
    facts: E::Facts,
    on_write: &'a (dyn Fn(&Object<E>) + Sync),
}

impl<'a, E: Engine> Typed<'a, E> {
    pub fn new(object: Object<E>, catalog: &Catalog, on_write: &'a (dyn Fn(&Object<E>) + Sync)) -> Self {
        let (model, findings) = validate_in(&object, catalog);
        Self { object, model, ignored: findings.ignored, facts: Default::default(), on_write }
    }

    fn request<'r>(&'r self, inputs: &'r Inputs) -> Request<'r, E> {
        Request { object: &self.object, model: self.model.as_ref().ok(), inputs }
    }
}

impl<E: Engine> Database for Typed<'_, E> {
    fn traits(&self) -> Traits {
        E::TRAITS
    }

    fn metadata(&self) -> &ObjectMeta {
        &self.object.metadata
    }

    fn as_owner(&self) -> OwnerReference {
        self.object.as_owner()
    }

    fn inputs(&self, images: Arc<Images>) -> Inputs {
        let mut inputs = Inputs::new(E::identity(&self.object), images, Timestamp::now());
        inputs.paused = RolloutAnnotations::from(self.metadata()).paused || E::is_paused_by_spec(&self.object);
        inputs.has_finalizer = self.has_finalizer(FINALIZER);
        inputs
    }

    fn issues(&self) -> Issues {
        let refusal = self.model.as_ref().err().map(|invalid| invalid.clone().into());
        Issues { refusal, ignored: self.ignored.clone(), ..Issues::default() }
    }

    fn summary(&self) -> Option<&Summary> {
        self.object.status.as_ref().map(E::summary)
    }

    fn secrets(&self) -> Vec<SecretRef> {
        self.model.as_ref().map(|model| E::secrets(&self.object, model)).unwrap_or_default()
    }

    fn foreign_finalizer(&self) -> Option<&str> {
        self.metadata().finalizers.iter().flatten().map(String::as_str).find(|found| E::is_foreign_finalizer(found))
    }

    fn is_foreign_child(&self, child: &ObjectMeta) -> bool {
        E::is_foreign_child(self.metadata().name.as_deref().unwrap_or_default(), child)
    }

    fn claimed_names(&self, inputs: &Inputs) -> Attempt<Vec<ObjectRef>> {
        E::claimed_names(self.request(inputs))
    }

    fn member_sets(&self, inputs: &Inputs) -> Attempt<Vec<MemberSet>> {
        E::member_sets(self.request(inputs))
    }

    fn render(&mut self, inputs: &Inputs, desired: &mut Desired) -> Attempt<()> {
        self.facts = Default::default();
        if let Ok(model) = &mut self.model {
            E::complete(&self.object, model, inputs)?;
        }
        let request = self.request(inputs);
        self.facts = E::render(Request { model: request.model.filter(|_| !desired.is_refused()), ..request }, desired)?;
        desired.complete(inputs)
    }

    fn describe_changes(&self, inputs: &Inputs) -> Attempt<Vec<String>> {
        E::describe_changes(self.request(inputs), &self.facts)
    }

    fn deletion(&self, inputs: &Inputs) -> Attempt<Deletion> {
        E::deletion(self.request(inputs))
    }

    fn status(&self, outcome: &Outcome) -> Result<NextStatus> {
        let status = E::status(&self.object, self.model.as_ref().ok(), &self.facts, outcome);
        let changed = (self.object.status.as_ref() != Some(&status)).then(|| serde_json::to_value(&status));
        let summary = E::summary(&status).clone();
        Ok(NextStatus { changed: changed.transpose()?, phase: E::phase(&status), summary })
    }

    fn written(&mut self, object: Value) -> Result<()> {
        self.object = serde_json::from_value(object)?;
        // A released object may be gone, and must not come back into the cache.
        if !self.is_released() {
            (self.on_write)(&self.object);
        }
        Ok(())
    }
}
