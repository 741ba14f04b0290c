//! What a manifest would come to: the reconciler's own rendering, from live reads and with no write.

use std::sync::Arc;

use futures::future::BoxFuture;
use holdfast_runtime::object::Object;
use holdfast_runtime::{Deadline, Key, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::core::{DynamicObject, Selector};
use kube::{Api, ResourceExt};

use crate::catalog::Catalog;
use crate::clusters::{Clients, Unavailable};
use crate::database::{Database, Typed};
use crate::engine::Engine;
use crate::inputs::{Inputs, Need, TaskValue};
use crate::issue::Issue;
use crate::maintenance::{self, api::MaintenancePolicy};
use crate::member_set::MemberSet;
use crate::observe::ClusterState;
use crate::ownership::{self, Ownership};
use crate::reason::Reason;
use crate::source::{self, Abort, Source, resolve};
use crate::status::Activity;

pub struct Preview {
    /// The sets of each replication group, for [`dry_run`](crate::dry_run).
    pub groups: Vec<Vec<MemberSet>>,
    /// Changes that the steps do not show.
    pub notes: Vec<String>,
    pub halted: bool,
}

/// `proposed` are about to be applied too, so they win over the live Secrets.
pub async fn preview<E: Engine>(
    clients: &Clients,
    object: &Object<E>,
    catalog: &Catalog,
    proposed: &[Secret],
) -> Result<Result<Preview, Issue>> {
    let mut database = Typed::new(object.clone(), catalog, &|_| {});
    match (Live { clients, engine: E::TRAITS.name, proposed }).preview(&mut database).await {
        Ok(preview) => Ok(preview),
        Err(Abort::Failed(error)) => Err(error),
        Err(Abort::Connecting) => unreachable!("a preview's clients are connected"),
    }
}

pub(crate) struct Live<'a> {
    pub clients: &'a Clients,
    pub engine: &'static str,
    pub proposed: &'a [Secret],
}

impl Live<'_> {
    async fn preview(&self, database: &mut dyn Database) -> Result<Result<Preview, Issue>, Abort> {
        let inputs = &mut database.inputs(Default::default());
        (inputs.dry_run, inputs.live) = (true, true);
        inputs.operator_namespace = self.clients.own.default_namespace().into();
        match resolve(self, inputs, |inputs| ownership::check(database, inputs)).await? {
            Ok(Ownership::Ours) => {}
            Ok(Ownership::NameTaken(issue) | Ownership::Foreign(issue)) | Err(issue) => return Ok(Err(issue)),
        }
        let mut issues = database.issues();
        if let Some(invalid) = issues.refusal {
            return Ok(Err(invalid));
        }
        // A paused database shows what it would do once it is resumed.
        inputs.paused = false;
        let configure = |inputs: &Inputs| maintenance::configure(database.metadata(), inputs, &mut issues);
        inputs.maintenance = resolve(self, inputs, configure).await?.unwrap_or_default();
        let desired = source::render(self, inputs, database, issues).await?;
        if let Some(refusal) = desired.issues.refusal {
            return Ok(Err(refusal));
        }
        let changes = match resolve(self, inputs, |inputs| database.describe_changes(inputs)).await? {
            Ok(changes) => changes,
            Err(issue) => return Ok(Err(issue)),
        };
        let ignored = desired.issues.ignored.iter().map(|finding| format!("not acted on: {finding}"));
        Ok(Ok(Preview {
            notes: desired.notes.into_iter().chain(changes).chain(ignored).collect(),
            halted: matches!(desired.activity, Activity::Halted | Activity::Stopping { .. }),
            groups: desired.groups.into_iter().map(|group| group.sets).collect(),
        }))
    }

    fn proposed(&self, key: &Key) -> Option<&Secret> {
        let is_here = |secret: &Secret| secret.namespace().is_none_or(|given| given == key.namespace());
        self.proposed.iter().rfind(|secret| secret.name_any() == key.name() && is_here(secret))
    }

    fn client(&self, cluster: Option<&str>) -> Result<&kube::Client, Unavailable> {
        let Some(name) = cluster else { return Ok(&self.clients.own) };
        let client = self.clients.members.get(name).ok_or(Unavailable::Unknown)?;
        client.as_ref().map_err(|cause| Unavailable::Unreachable(cause.clone()))
    }

    async fn answer(&self, need: Need, inputs: &mut Inputs) -> Result<()> {
        match &need {
            Need::Secret(key) if self.proposed(key).is_some() => {
                inputs.provide(need.clone(), self.proposed(key).cloned())
            }
            Need::Cluster { name, .. } => {
                let state = match self.client(name.as_deref()) {
                    Ok(client) => Ok(ClusterState::read(client, self.engine, &inputs.identity.key).await?),
                    Err(why) => Err(why),
                };
                let state = state.map(|state| ClusterState { name: name.clone(), is_own: name.is_none(), ..state });
                inputs.provide(need, state);
            }
            Need::IsInstalled(kind) => {
                match self.clients.own.list_api_group_resources(&kind.resource().api_version).deadline().await {
                    Err(error) if error.is_not_found() => inputs.provide(need, false),
                    listed => inputs.provide(need, listed.map(|_| true)?),
                }
            }
            Need::Attached(kind) => {
                let database = &inputs.identity.key;
                let api = Api::<DynamicObject>::namespaced_with(
                    self.clients.own.clone(),
                    database.namespace(),
                    &kind.resource(),
                );
                let listed = match api.list(&Default::default()).deadline().await {
                    // No step depends on them, and the kind may be missing or closed to this user.
                    Err(error) if error.is_not_found() || error.is_lasting() => Vec::new(),
                    listed => listed?.items,
                };
                let attached = listed.iter().filter_map(|it| kind.read(it)).filter(|(named, _)| named == database);
                let attached: Vec<_> = attached.map(|(_, attached)| attached).collect();
                inputs.provide(need, attached);
            }
            Need::MaintenancePolicy(name) => {
                let policies: Api<MaintenancePolicy> = source::typed(&self.clients.own, &inputs.identity.key);
                let policy = match policies.get_opt(name).deadline().await {
                    // Somebody who may not read it still gets a plan.
                    Err(error) if error.is_lasting() || error.is_not_found() => None,
                    found => found?,
                };
                inputs.provide(need, policy.map(|policy| Arc::new(policy.spec)));
            }
            // No step depends on these.
            Need::ForeignNetworkPolicies => inputs.provide(need, Vec::<Selector>::new()),
            Need::Lease => inputs.provide(need, String::new()),
            Need::Task { .. } => inputs.provide(need, None::<TaskValue>),
            _ => match self.client(need.cluster()) {
                Ok(client) => source::read(client, &need, inputs).await?,
                Err(why) => inputs.fail(need, Issue::waiting(Reason::ClusterUnreachable, why.cause())),
            },
        }
        Ok(())
    }
}

impl Source for Live<'_> {
    fn fetch<'a>(&'a self, need: Need, inputs: &'a mut Inputs) -> BoxFuture<'a, Result<(), Abort>> {
        Box::pin(async move { Ok(self.answer(need, inputs).await?) })
    }
}
