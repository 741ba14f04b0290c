//! What stands between a database that another operator has run and Holdfast. It only reads: the user takes the steps.

mod assessment;
mod found;
mod plan;
#[cfg(test)]
mod tests;

use holdfast_runtime::Result;
use holdfast_runtime::object::Object;
use k8s_openapi::api::core::v1::Pod;

pub use self::assessment::{Assessment, Item, Topic};
use self::found::Found;
use self::plan::Wanted;
use crate::catalog::Catalog;
use crate::clusters::{Clients, Unavailable};
use crate::commands::{Commands, SetInputs};
use crate::database::{Database, Typed};
use crate::engine::{Engine, Request, validate_in};
use crate::inputs::{Attempt, Inputs, Need};
use crate::issue::Issue;
use crate::preview::Live;
use crate::source::{self, Abort, resolve};

/// Annotation on the claims that were handed over: the operator that wrote their data.
pub const TAKEN_OVER_FROM: &str = "holdfast.dev/taken-over-from";

/// The operator whose kind an engine serves.
#[derive(Clone, Copy, Debug)]
pub struct Original {
    /// For messages.
    pub name: &'static str,
    /// The names of its admission webhooks end in this.
    pub domain: &'static str,
    /// The group, version and kind of what it runs pods under, besides StatefulSets.
    pub workloads: &'static [[&'static str; 3]],
}

/// What only an engine knows about a takeover.
pub struct Takeover<E: Engine> {
    pub original: Original,
    /// It is called only for a valid manifest.
    pub inherit: fn(Request<'_, E>, &Running) -> Attempt<Inheritance>,
}

/// The members as the original runs them.
#[derive(Default)]
pub struct Running {
    pub pods: Vec<Pod>,
    /// The server's image now and under Holdfast, if they differ in more than their registry and folder.
    pub image_change: Option<(String, String)>,
}

#[derive(Default)]
pub struct Inheritance {
    /// Those that the original generated, and that Holdfast is to treat as its own. They need not exist.
    pub secrets: Vec<String>,
    pub assessment: Assessment,
}

/// From live reads, in the cluster that holds the database object.
pub async fn assess<E: Commands>(clients: &Clients, object: &Object<E>, catalog: &Catalog) -> Result<Assessment> {
    let Some(takeover) = E::TAKEOVER else { return Ok(Assessment::default()) };
    let mut database = Typed::new(object.clone(), catalog, &|_| {});
    let model = validate_in(object, catalog).0.ok();
    let inherit = |inputs: &Inputs, running: &Running| match &model {
        Some(model) => (takeover.inherit)(Request { object, model: Some(model), inputs }, running),
        None => Ok(Inheritance::default()),
    };
    let wanted = Wanted {
        sets: E::sets(object, &SetInputs::default()).unwrap_or_default(),
        member_clusters: E::member_clusters(&object.spec.to_value()),
        finalizers: object
            .metadata
            .finalizers
            .iter()
            .flatten()
            .map(|it| (it.clone(), E::is_foreign_finalizer(it)))
            .collect(),
        ..Wanted::default()
    };
    let live = Live { clients, engine: E::TRAITS.name, proposed: &[] };
    match read_and_plan(&live, &mut database, takeover.original, wanted, &inherit).await {
        Ok(Ok(assessment)) => Ok(assessment),
        Ok(Err(issue)) => Ok(Assessment::blocked(Topic::Refused, issue.message)),
        Err(Abort::Failed(error)) => Err(error),
        Err(Abort::Connecting) => unreachable!("a command's clients are connected"),
    }
}

async fn read_and_plan(
    live: &Live<'_>,
    database: &mut dyn Database,
    original: Original,
    mut wanted: Wanted,
    inherit: &dyn Fn(&Inputs, &Running) -> Attempt<Inheritance>,
) -> Result<Result<Assessment, Issue>, Abort> {
    let inputs = &mut database.inputs(Default::default());
    (inputs.live, inputs.paused) = (true, false);
    // A command cannot know it, and an empty one would make a read of the operator's own Secrets malformed.
    inputs.operator_namespace = live.clients.own.default_namespace().into();
    let mut found = match resolve(live, inputs, |inputs| Found::read(database, original, inputs)).await? {
        Ok(found) => found,
        Err(issue) => return Ok(Err(issue)),
    };
    if let Some(verdict) = plan::without_rendering(&found, &wanted, original) {
        return Ok(Ok(verdict));
    }
    // The engine judges the manifest against the claims, as it will once they have its labels.
    let state = Ok::<_, Unavailable>(found.as_handed_over());
    inputs.provide(Need::Cluster { name: None, live: true }, state);
    let issues = database.issues();
    wanted.add(source::render(live, inputs, database, issues).await?);

    let running = plan::running(&found, &wanted);
    resolve(live, inputs, |inputs| {
        let Inheritance { secrets, assessment } = inherit(inputs, &running)?;
        found.read_named(database, &wanted.dependents, &secrets, inputs)?;
        Ok(plan::assess(&inputs.identity, &found, &wanted, &running, original, assessment))
    })
    .await
}
