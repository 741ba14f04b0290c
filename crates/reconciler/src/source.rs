//! Where [`Inputs`] come from: the loop that answers an engine's needs, and the reads that need no cache.

use futures::future::BoxFuture;
use holdfast_runtime::{Deadline, Error, Key, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ListParams;
use kube::core::{DynamicObject, ObjectMeta};
use kube::{Api, Client};

use crate::database::Database;
use crate::desired::Desired;
use crate::inputs::{Attempt, Inputs, Interrupt, Need};
use crate::issue::{Issue, Issues};
use crate::object_ref::ObjectRef;
use crate::volumes::locate::read_volume;

/// Why a reconcile ends with no status.
pub(crate) enum Abort {
    Failed(Error),
    /// The link to a member cluster is being made, and wakes the database within seconds.
    Connecting,
}

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) trait Source: Sync {
    /// Puts the answer, or the failure to get one, in `inputs`.
    fn fetch<'a>(&'a self, need: Need, inputs: &'a mut Inputs) -> BoxFuture<'a, Result<(), Abort>>;
}

/// Calls `function` until it has all that it needs.
pub(crate) async fn resolve<T>(
    source: &dyn Source,
    inputs: &mut Inputs,
    mut function: impl FnMut(&Inputs) -> Attempt<T>,
) -> Result<Result<T, Issue>, Abort> {
    loop {
        let need = match function(inputs) {
            Ok(value) => return Ok(Ok(value)),
            Err(Interrupt::Issue(issue)) => return Ok(Err(issue)),
            Err(Interrupt::Needs(need)) => need,
        };
        source.fetch(*need, inputs).await?;
    }
}

/// Renders the database. Whatever stops that withholds the manifest, and no more than it must.
pub(crate) async fn render(
    source: &dyn Source,
    inputs: &mut Inputs,
    database: &mut dyn Database,
    mut issues: Issues,
) -> Result<Desired, Abort> {
    loop {
        let rendered = resolve(source, inputs, |inputs| {
            let mut desired = Desired { issues: issues.clone(), ..Desired::default() };
            database.render(inputs, &mut desired).map(|()| desired)
        });
        let issue = match rendered.await? {
            Ok(desired) => return Ok(desired),
            Err(issue) => issue,
        };
        let had_model = issues.refusal.is_none();
        issues.refuse(issue);
        if !had_model {
            return Ok(Desired { issues, ..Desired::default() });
        }
    }
}

/// Answers one of the needs that are a plain request.
pub(crate) async fn read(client: &Client, need: &Need, inputs: &mut Inputs) -> Result<()> {
    let selector = |selection: &ObjectRef| ListParams::default().labels(selection.key.name());
    let key = need.clone();
    match need {
        Need::Secret(at) => inputs.provide(key, typed::<Secret>(client, at).get_opt(at.name()).deadline().await?),
        Need::ConfigMap(at) => inputs.provide(key, typed::<ConfigMap>(client, at).get_opt(at.name()).deadline().await?),
        Need::Object(object) => {
            inputs.provide(key, or_absent(api(client, object).get(object.key.name()).deadline().await.map(Some))?)
        }
        Need::Metadata(object) => {
            let found = api(client, object).get_metadata(object.key.name()).deadline().await;
            inputs.provide(key, or_absent(found.map(|found| Some(found.metadata)))?);
        }
        Need::List(selection) => {
            let listed = api(client, selection).list(&selector(selection)).deadline().await;
            inputs.provide(key, or_absent(listed.map(|listed| listed.items))?);
        }
        Need::MetadataList(selection) => {
            let listed = api(client, selection).list_metadata(&selector(selection)).deadline().await;
            let listed = listed.map(|listed| listed.into_iter().map(|object| object.metadata).collect());
            inputs.provide(key, or_absent::<Vec<ObjectMeta>>(listed)?);
        }
        Need::Volume(name) => inputs.provide(key, read_volume(client, name).await?),
        _ => unreachable!("each source answers {need:?} itself"),
    }
    Ok(())
}

/// An object or a kind that does not exist.
fn or_absent<T: Default>(result: Result<T>) -> Result<T> {
    result.or_else(|error| if error.is_not_found() { Ok(T::default()) } else { Err(error) })
}

pub(crate) fn api(client: &Client, object: &ObjectRef) -> Api<DynamicObject> {
    match object.key.namespace() {
        "" => Api::all_with(client.clone(), &object.resource),
        namespace => Api::namespaced_with(client.clone(), namespace, &object.resource),
    }
}

pub(crate) fn typed<K>(client: &Client, key: &Key) -> Api<K>
where
    K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
{
    Api::namespaced(client.clone(), key.namespace())
}
