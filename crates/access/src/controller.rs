//! Reads what one server's plan needs, and writes what follows from it.

mod objects;
mod stored;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use holdfast_protocol::access::Declaration;
use holdfast_protocol::layout::BUNDLE_KEY;
use holdfast_protocol::postgres::Config;
use holdfast_protocol::{Bundle, Sensitive};
use holdfast_reconciler::secrets::value_of;
use holdfast_runtime::{
    Applier, Cache, DATABASE_LABEL, Deadline, Key, Metrics, Next, Result, Runtime, SecretReader, Secrets,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, ResourceExt};

use self::stored::Stored;
use crate::api::{API, Kind};
use crate::connection;
use crate::item::{FINALIZER, Item};
use crate::plan::{self, Id, Inputs, Plan, State, id_of, refused};

/// How many objects are written at once.
const CONCURRENCY: usize = 16;
/// Nothing tells when an admission policy, or somebody else's Secret, is out of the way.
const WHILE_REJECTED: Duration = Duration::from_secs(30);
const LONGEST_PASSWORD: usize = 1024;

struct Controller {
    runtime: Runtime,
    /// By the Postgres that they name, in the order of [`Kind::ALL`].
    items: [Cache<DynamicObject, Item>; 2],
    secrets: Secrets,
    connections: Applier,
}

/// Runs until the future is dropped. An empty list of namespaces means all of them.
pub async fn run(client: Client, namespaces: &[String], metrics: Metrics) {
    let runtime = Runtime::new(API, client, namespaces, metrics, None);
    let controller = Arc::new(Controller {
        items: Kind::ALL
            .map(|kind| runtime.watch_referrers(&kind.resource(), move |object| Some(Item::read(kind, object)))),
        secrets: Secrets::new(&runtime),
        connections: Applier::new(&runtime, ApiResource::erase::<Secret>(&()), false),
        runtime: runtime.clone(),
    });
    let reconcile = |server: Key| {
        let controller = controller.clone();
        Box::pin(async move { controller.reconcile(&server).await }) as futures::future::BoxFuture<'static, _>
    };
    runtime.run(reconcile).await;
}

impl Controller {
    async fn reconcile(&self, server: &Key) -> Result<Next> {
        let mut items: Vec<Arc<Item>> = self.items.iter().flat_map(|cache| cache.owned_by(server)).collect();
        items.sort_by(|one, other| (&one.created, one.kind).cmp(&(&other.created, other.kind)));
        let secrets = self.secrets.reader(server);
        let stored = Stored::read(&secrets, server).await?;
        let bundle = secrets.get(&format!("{}-bundle", server.name())).await?;
        let bundle = bundle.and_then(|it| serde_json::from_slice::<Bundle<Config>>(value_of(&it, BUNDLE_KEY)?).ok());
        let is_dropping = items.iter().any(|item| item.is_deleted && item.asks_to_drop);
        let Plan { declaration, mut verdicts, mut next } = plan::plan(&Inputs {
            server,
            now: Timestamp::now(),
            items: &Vec::from_iter(items.iter().map(Arc::as_ref)),
            declaration: &stored.declaration,
            outcome: &stored.outcome,
            settings: stored.obstacle.clone().map_or_else(|| settings(server, bundle.as_ref()), Err),
            passwords: &passwords(&secrets, &items, bundle.as_ref()).await?,
            connections: &self.connections(server, &items, &stored.declaration).await?,
            vanished: &self.vanished(server, &items, &stored.declaration).await,
            is_server_gone: is_dropping && self.is_gone(server, &postgres(), server.name()).await?,
        });

        // A finalizer comes before its entry, and goes after it.
        let mut held = Vec::new();
        for (item, verdict) in items.iter().zip(&verdicts) {
            let is_due = verdict.has_finalizer && !item.is_deleted && !item.has_finalizer(FINALIZER);
            held.push(
                async move { if is_due { self.set_finalizer(server, item, true).await } else { Ok(item.clone()) } },
            );
        }
        let held: Vec<_> = stream::iter(held).buffered(CONCURRENCY).collect().await;
        for ((item, verdict), written) in items.iter_mut().zip(&mut verdicts).zip(held) {
            match written {
                Ok(written) => *item = written,
                Err(error) if error.is_lasting() => {
                    verdict.state = refused("FinalizerRejected", error);
                    next = next.or(Next::After(WHILE_REJECTED));
                }
                Err(error) => return Err(error),
            }
        }
        stored.write(&self.runtime, &secrets, declaration, bundle.is_some(), !items.is_empty()).await?;
        let concluded: Vec<_> =
            items.iter().zip(verdicts).map(|(item, verdict)| self.conclude(server, item, verdict)).collect();
        let results: Vec<_> = stream::iter(concluded).buffer_unordered(CONCURRENCY).collect().await;
        for result in results {
            next = next.or(result?);
        }
        Ok(next)
    }

    async fn connections(
        &self,
        server: &Key,
        items: &[Arc<Item>],
        declaration: &Declaration,
    ) -> Result<BTreeMap<String, Option<Sensitive>>> {
        let mut connections: BTreeMap<_, _> =
            self.connections.names(server).into_iter().map(|name| (name, None)).collect();
        let declared: BTreeSet<Id> = declaration.entries.values().map(id_of).collect();
        for item in items.iter().filter(|item| !declared.contains(&(item.name.clone(), item.kind))) {
            let name = connection::secret_name(&item.name);
            let Some(password) = connections.get_mut(&name) else { continue };
            let secret =
                Api::<Secret>::namespaced(self.runtime.client(), server.namespace()).get_opt(&name).deadline().await?;
            let secret = secret.filter(|secret| secret.owner_references().iter().any(|owner| owner.uid == item.uid));
            *password = secret.as_ref().and_then(password_in);
        }
        Ok(connections)
    }

    /// A cache is also empty while its kind may not be listed.
    async fn vanished(&self, server: &Key, items: &[Arc<Item>], declaration: &Declaration) -> BTreeSet<Id> {
        let mut missing: BTreeSet<Id> =
            declaration.entries.values().filter(|it| it.removal.is_none()).map(id_of).collect();
        items.iter().for_each(|item| _ = missing.remove(&(item.name.clone(), item.kind)));
        let mut vanished = BTreeSet::new();
        for (name, kind) in missing {
            match self.is_gone(server, &kind.resource(), &name).await {
                Ok(is_gone) => vanished.extend(is_gone.then_some((name, kind))),
                Err(_) => break,
            }
        }
        vanished
    }

    async fn is_gone(&self, server: &Key, resource: &ApiResource, name: &str) -> Result<bool> {
        Ok(self.api(server, resource).get_metadata_opt(name).deadline().await?.is_none())
    }

    fn api(&self, server: &Key, resource: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.runtime.client(), server.namespace(), resource)
    }
}

fn postgres() -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("kubedb.com", "v1", "Postgres"), "postgreses")
}

fn settings<'a>(
    server: &Key,
    bundle: Option<&'a Bundle<Config>>,
) -> Result<&'a holdfast_protocol::access::Settings, State> {
    let name = server.name();
    let Some(bundle) = bundle else {
        let message =
            format!("spec.postgres: Holdfast runs no Postgres {name} in this namespace; create it, or see its status");
        return Err(State::Waiting("PostgresMissing", message));
    };
    if bundle.standby.as_ref().is_some_and(|standby| !standby.promote) {
        let message =
            format!("spec.postgres: {name} is a standby cluster, and has its source's roles until it is promoted");
        return Err(State::Waiting("StandbyCluster", message));
    }
    bundle
        .access
        .as_ref()
        .ok_or_else(|| State::Pending(format!("waiting for {name}; if this lasts, see kubectl holdfast status {name}")))
}

async fn passwords(
    secrets: &SecretReader<'_>,
    items: &[Arc<Item>],
    bundle: Option<&Bundle<Config>>,
) -> Result<BTreeMap<(String, String), Result<Sensitive, State>>> {
    let mut passwords = BTreeMap::new();
    let wanted = items.iter().filter_map(|item| item.wanted.as_ref().ok());
    for (name, role) in wanted.filter_map(|wanted| Some((wanted.password_secret.as_ref()?, &wanted.role))) {
        let invalid =
            |cause: &str| Err(refused("InvalidSecret", format!("spec.passwordSecret: Secret {name} {cause}")));
        let secret = secrets.get(name).await?;
        let username = secret.as_ref().and_then(|secret| value_of(secret, "username"));
        let password = match secret
            .as_ref()
            .map(|secret| (secret.labels().contains_key(DATABASE_LABEL), password_in(secret)))
        {
            None => Err(State::Waiting(
                "SecretMissing",
                format!("spec.passwordSecret: Secret {name} does not exist; create it"),
            )),
            Some((_, None)) => {
                invalid(&format!("needs the key `password`, with 1 to {LONGEST_PASSWORD} bytes of UTF-8 text"))
            }
            // It would be copied to where this object's readers can see it.
            Some((is_ours, Some(password))) if is_ours || bundle.is_some_and(|bundle| bundle.password == password) => {
                invalid("is Holdfast's own, or has the superuser's password; name another")
            }
            Some(_) if username.is_some_and(|username| username != role.as_bytes()) => {
                invalid(&format!("has a `username` other than {role}; name this role's own Secret"))
            }
            Some((_, Some(password))) => Ok(password),
        };
        passwords.insert((name.clone(), role.clone()), password);
    }
    Ok(passwords)
}

fn password_in(secret: &Secret) -> Option<Sensitive> {
    let text = str::from_utf8(value_of(secret, "password")?).ok()?;
    ((1..=LONGEST_PASSWORD).contains(&text.len()) && !text.contains('\0')).then(|| Sensitive::new(text))
}
