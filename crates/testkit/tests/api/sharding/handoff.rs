//! Safe hand-off between kube-rs controllers that use the `shard` crate.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use futures::StreamExt;
use holdfast_shard::{Shard, Term, names};
use holdfast_testkit::wait_for;
use k8s_openapi::api::coordination::v1::Lease;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use kube::{Api, Client, Config, ResourceExt};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::fleet::Fleet;
use crate::harness::wait_names;

const NAME: &str = "safe";
const OBJECTS: usize = 12;
const WORK: Duration = Duration::from_millis(300);

#[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize)]
#[kube(group = "shard-handoff.example.com", version = "v1", kind = "Widget", namespaced, schema = "disabled")]
pub struct WidgetSpec {}

#[derive(Default)]
struct Journal {
    /// For each object, the last reconcile's shard and epoch, and whether it is still running.
    last: BTreeMap<String, (usize, (u64, u32), bool)>,
    faults: Vec<String>,
}

type Shared = Arc<Mutex<Journal>>;

/// Lasts as long as a reconcile does, also one that is cancelled.
struct Visit(Shared, String);

impl Visit {
    fn new(journal: Shared, term: &Term, widget: &Widget) -> Self {
        let (name, now) = (widget.name_any(), (term.index(), term.epoch(widget), true));
        let before = journal.lock().unwrap().last.insert(name.clone(), now);
        if before.is_some_and(|(shard, epoch, running)| running || epoch > now.1 || epoch == now.1 && shard != now.0) {
            journal.lock().unwrap().faults.push(format!("{name}: {now:?} after {before:?}"));
        }
        Self(journal, name)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.0.lock().unwrap().last.get_mut(&self.1).unwrap().2 = false;
    }
}

/// It is nearly always at work on each object, which it also reaches by requeues and through a secondary watch.
async fn start(fleet: &Fleet, pod: usize, journal: &Shared) -> (JoinHandle<()>, oneshot::Sender<()>) {
    let mut config = Config::infer().await.unwrap();
    config.default_namespace.clone_from(&fleet.lab.namespace);
    let (client, journal, (stop, stopped)) = (Client::try_from(config).unwrap(), journal.clone(), oneshot::channel());
    let shard = Shard::new(client.clone(), NAME, &format!("{NAME}-{pod}"));
    let control = move |term: Term| {
        let namespace = client.default_namespace().to_owned();
        let all = move |_| Vec::from_iter((0..OBJECTS).map(|n| ObjectRef::new(&format!("w{n}")).within(&namespace)));
        let reconcile = async |widget: Arc<Widget>, context: Arc<(Term, Shared)>| {
            let work = async {
                let _visit = Visit::new(context.1.clone(), &context.0, &widget);
                tokio::time::sleep(WORK).await;
            };
            context.0.guard(&*widget, work).await.map(|_| Action::requeue(Duration::from_millis(10)))
        };
        Controller::new(Api::default_namespaced(client.clone()), watcher::Config::default().labels(&term.selector()))
            .watches(Api::<Lease>::default_namespaced(client.clone()), Default::default(), all)
            .run(reconcile, |_, _, _| Action::requeue(WORK), Arc::new((term, journal.clone())))
            .for_each(|_| async {})
    };
    (tokio::spawn(shard.run(async { drop(stopped.await) }, control)), stop)
}

async fn settle(fleet: &Fleet, shards: &[usize], journal: &Shared) {
    wait_for(&format!("the shards {shards:?} to work on their objects"), async || {
        let owners = fleet.spread(NAME, shards).await?;
        let journal = journal.lock().unwrap();
        assert_eq!(journal.faults, [""; 0]);
        let is_at_work = |(name, owner): (&String, &String)| {
            journal.last.get(name).is_some_and(|last| last.2 && last.0.to_string() == *owner)
        };
        ensure!(owners.iter().all(is_at_work), "{:?}", journal.last);
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn an_object_moves_only_when_its_owner_has_let_go_or_lost_its_lease() {
    let (fleet, journal) = (Fleet::start("shard-handoff").await, Shared::default());
    fleet.create_widgets(OBJECTS).await;
    fleet.configure("StatefulSet", NAME, 1, json!({"safeHandoff": {"leaseSeconds": 5, "graceSeconds": 1}})).await;
    let _first = start(&fleet, 0, &journal).await;
    settle(&fleet, &[0], &journal).await;

    fleet.scale("StatefulSet", NAME, 3).await;
    let (second, third) = (start(&fleet, 1, &journal).await, start(&fleet, 2, &journal).await);
    settle(&fleet, &[0, 1, 2], &journal).await;

    second.0.abort();
    settle(&fleet, &[0, 2], &journal).await;
    let _second = start(&fleet, 1, &journal).await;
    fleet.scale("StatefulSet", NAME, 2).await;
    third.1.send(()).unwrap();
    third.0.await.unwrap();
    let lease = fleet.lab.api::<Lease>().get(&names::lease(NAME, 2)).await.unwrap();
    assert!(!lease.spec.unwrap().holder_identity.unwrap_or_default().starts_with(NAME), "it was not released");
    settle(&fleet, &[0, 1], &journal).await;

    fleet.lab.kubectl(&["delete", "shardconfiguration", NAME]).await.success();
    wait_names(&fleet.lab, "leases", &[]).await;
    assert!(fleet.owners(NAME).await.unwrap().values().all(String::is_empty));
}
