//! Stand-ins for the kubelets, the agents and a volume provisioner, for a control plane with no nodes.
//!
//! They read the operator's real bundles and annotations, and answer with real reports. No server runs.

mod agents;
mod sets;
mod specimen;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use holdfast_protocol::layout::{BUNDLE_KEY, REPORT_ANNOTATION};
use holdfast_runtime::{Cache, ENGINE_LABEL, Key, Metrics, Next, Result, Runtime, lock, owner_of};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use kube::api::Patch;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::task::JoinSet;

pub use self::agents::Ailment;
use self::agents::{Member, MemberState};
pub use self::sets::NODES;
pub use self::specimen::Specimen;

/// Runs until it is dropped.
pub struct Simulation {
    kubelets: Arc<Kubelets>,
    tasks: JoinSet<()>,
}

struct Kubelets {
    runtime: Runtime,
    pods: Cache<Pod, Member>,
    bundles: Cache<Secret, Vec<u8>>,
    unbound: Cache<PersistentVolumeClaim, String>,
    ailments: Mutex<HashMap<Key, Ailment>>,
    /// The uids that each pod's name has had.
    lives: Mutex<BTreeMap<String, BTreeSet<String>>>,
}

fn runtime(client: &Client, namespaces: &[String]) -> Runtime {
    Runtime::new("simulation", client.clone(), namespaces, Metrics::register(&mut Default::default()), None)
}

impl Simulation {
    /// No namespaces means all of them.
    pub fn start(client: &Client, namespaces: &[String]) -> Self {
        let runtime = runtime(client, namespaces);
        let kubelets = Arc::new(Kubelets {
            pods: runtime.watch(ENGINE_LABEL, |pod: &Pod| Some((owner_of(&pod.metadata)?, Member::from(pod)))),
            bundles: runtime.watch(ENGINE_LABEL, |secret: &Secret| {
                Some((owner_of(&secret.metadata)?, secret.data.as_ref()?.get(BUNDLE_KEY)?.0.clone()))
            }),
            unbound: runtime.watch(ENGINE_LABEL, |claim: &PersistentVolumeClaim| {
                let is_unbound = claim.spec.as_ref()?.volume_name.is_none();
                Some((owner_of(&claim.metadata).filter(|_| is_unbound)?, claim.name_any()))
            }),
            runtime: runtime.clone(),
            ailments: Mutex::default(),
            lives: Mutex::default(),
        });
        let (mut tasks, running) = (JoinSet::new(), kubelets.clone());
        tasks.spawn(async move { runtime.run(|database| running.clone().sync(database)).await });
        Self { kubelets, tasks }
    }

    /// For a cluster with no controller manager: it also makes the pods and claims of each new StatefulSet.
    pub fn with_sets(mut self) -> Self {
        self.tasks.spawn(sets::run(runtime(&self.kubelets.runtime.client(), &[])));
        self
    }

    /// The database's last member never becomes ready again.
    pub fn afflict(&self, namespace: &str, database: &str, ailment: Ailment) {
        let key = Key::new(namespace, database);
        lock(&self.kubelets.ailments).insert(key.clone(), ailment);
        self.kubelets.runtime.wake(&key);
    }

    /// How many pods of each name have been started since the last call.
    pub fn take_starts(&self) -> BTreeMap<String, usize> {
        let lives = std::mem::take(&mut *lock(&self.kubelets.lives));
        lives.into_iter().map(|(name, uids)| (name, uids.len())).collect()
    }
}

impl Kubelets {
    async fn sync(self: Arc<Self>, database: Key) -> Result<Next> {
        let (client, namespace) = (self.runtime.client(), database.namespace());
        for claim in self.unbound.owned_by(&database) {
            let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), namespace);
            let patch = Patch::Merge(json!({"spec": {"volumeName": *claim}}));
            self.unbound.record(&claims.patch(&claim, &Default::default(), &patch).await?);
        }
        let Some(bundle) = self.bundles.owned_by(&database).pop() else { return Ok(Next::Rest) };
        let members: Vec<_> = self.pods.owned_by(&database).into_iter().filter(|member| !member.is_ending).collect();
        let ailment = lock(&self.ailments).get(&database).copied();
        for (member, state) in agents::states(&bundle, &members, ailment)? {
            if member.report.is_none() {
                lock(&self.lives).entry(member.name.clone()).or_default().insert(member.uid.clone());
            }
            if member.report.as_ref() != Some(&state.report) || member.is_ready != state.is_ready {
                self.publish(&Api::namespaced(client.clone(), namespace), member, &state).await?;
            }
        }
        Ok(Next::Rest)
    }

    /// One write does for the agent's report and the kubelet's status.
    async fn publish(&self, pods: &Api<Pod>, member: &Member, state: &MemberState) -> Result<()> {
        let container = json!({
            "name": member.container, "image": "", "imageID": "", "restartCount": 0,
            "ready": state.is_ready, "state": {"running": {}},
        });
        let ready = json!({
            "type": "Ready", "status": if state.is_ready { "True" } else { "False" },
            "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now()),
        });
        let patch = json!({
            "metadata": {
                "uid": member.uid, "labels": BTreeMap::from_iter(state.label),
                "annotations": {REPORT_ANNOTATION: serde_json::to_string(&state.report)?},
            },
            "status": {
                "phase": "Running", "podIP": "10.0.0.1", "hostIP": "10.1.0.1",
                "conditions": [ready], "containerStatuses": [container],
            },
        });
        self.pods.record(&pods.patch_status(&member.name, &Default::default(), &Patch::Merge(patch)).await?);
        Ok(())
    }
}
