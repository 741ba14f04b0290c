//! A database is created, scaled out, rolled, scaled in and deleted, by an operator behind the proxy.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::mongodb::PASSWORD;
use holdfast_testkit::simulated::{Simulation, Specimen};
use holdfast_testkit::{Lab, wait_for};
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, Patch};
use serde_json::{Value, json};

use super::proxy::{Fault, Proxy, Rule, Tally};
use super::state::State;
use crate::harness::{Operator, grant, launch};

const NAME: &str = "db";
const STAGES: [&str; 5] = ["create", "scale out", "rollout", "scale in", "delete"];
/// A settled status may be followed by housekeeping, such as a label on a retired claim.
const STILL: Duration = Duration::from_millis(400);
const LEFTOVERS: &str = "persistentvolumeclaims,secrets";

pub struct Scene {
    proxy: Proxy,
    simulation: Simulation,
    operator: Arc<Mutex<Operator>>,
    pub specimen: Specimen,
    pub lab: Lab,
}

/// Each list has an entry for each stage.
#[derive(Default)]
pub struct Life {
    states: Vec<State>,
    pub writes: Vec<usize>,
    pub faults: Vec<usize>,
}

/// An operator for one API, whose databases have this plural.
pub async fn launch_behind_proxy(lab: &Lab, api: &str, plural: String) -> (Arc<Mutex<Operator>>, Proxy) {
    let namespace = &*lab.namespace;
    grant(lab, &format!("namespaces={{{namespace}}}"), &["rbac", "mongodb", "aerospike"]).await;
    let arguments = ["--namespace", namespace, "--namespaces", namespace, "--apis", api];
    let operator = Arc::new(Mutex::new(launch(lab, &arguments).await));
    let (victim, kubeconfig) = (Arc::downgrade(&operator), operator.lock().unwrap().kubeconfig.clone());
    let kill = move || victim.upgrade().into_iter().for_each(|operator| operator.lock().unwrap().restart());
    let proxy = Proxy::intercept(&kubeconfig, plural, kill).await;
    operator.lock().unwrap().restart();
    (operator, proxy)
}

impl Scene {
    pub async fn new(namespace: &str, specimen: Specimen) -> Self {
        let lab = Lab::shared(namespace).await;
        lab.put_secret("root-password", json!({"password": PASSWORD})).await;
        let (operator, proxy) = launch_behind_proxy(&lab, specimen.api(), specimen.resource().plural).await;
        Self { proxy, simulation: Simulation::start(&lab.client, &[namespace.into()]), operator, specimen, lab }
    }

    pub async fn live(&self, rule: Rule) -> Life {
        let (mut life, specimen) = (Life::default(), self.specimen);
        let edits = [specimen.sized(5), specimen.with_memory("256Mi"), specimen.sized(3)];
        for (stage, name) in STAGES.iter().enumerate() {
            self.proxy.begin(rule);
            life.states.push(match stage.checked_sub(1).map(|edit| edits.get(edit)) {
                None => self.create().await,
                Some(Some(spec)) => self.edit(spec).await,
                Some(None) => self.delete().await,
            });
            let replaced = life.states[stage].replaced_since(&life.states[0]);
            assert!(replaced.is_empty(), "with {rule:?}, '{name}' replaced {replaced:?}");
            let tally = self.proxy.begin(Rule::Calm);
            assert_eq!(tally.sets_created, usize::from(stage == 0), "with {rule:?}, StatefulSets made in '{name}'");
            life.writes.push(tally.writes);
            life.faults.push(tally.faults);
        }
        self.sweep().await;
        self.assert_no_panic();
        life
    }

    /// The successor comes as soon as the API server allows it, in the middle of a rollout and after one.
    pub async fn recreate(&self, rule: Rule, calm: &Life) {
        self.proxy.begin(rule);
        self.create().await;
        for edit in [self.specimen.with_memory("512Mi"), json!({})] {
            self.patch(&edit).await;
            self.api().delete(NAME, &Default::default()).await.unwrap();
            self.simulation.take_starts();
            let manifest = serde_json::from_value(self.specimen.manifest(NAME)).unwrap();
            while let Err(error) = self.api().create(&Default::default(), &manifest).await {
                assert!(matches!(&error, kube::Error::Api(status) if status.code == 409), "{error}");
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            // The predecessor's rollout may have got as far as a new pod.
            let state = self.at_rest(Specimen::is_settled).await.without_starts();
            let differences = state.differences(&calm.states[0].clone().without_starts());
            assert!(differences.is_empty(), "after {edit}, with {rule:?}: {differences:#?}");
        }
        self.proxy.begin(Rule::Calm);
        self.delete().await;
        self.sweep().await;
        self.assert_no_panic();
    }

    /// Creates it undisturbed, and returns the tally of its deletion.
    pub async fn create_and_delete(&self, rule: Rule, how: &DeleteParams) -> Tally {
        self.create().await;
        self.proxy.begin(rule);
        self.api().delete(NAME, how).await.unwrap();
        self.at_rest(Value::is_null).await;
        self.sweep().await;
        self.assert_no_panic();
        self.proxy.begin(Rule::Calm)
    }

    pub fn dealt(&self) -> BTreeMap<Fault, usize> {
        self.proxy.dealt()
    }

    pub async fn create(&self) -> State {
        let manifest = serde_json::from_value(self.specimen.manifest(NAME)).unwrap();
        self.api().create(&Default::default(), &manifest).await.unwrap();
        self.at_rest(Specimen::is_settled).await
    }

    async fn edit(&self, spec: &Value) -> State {
        self.patch(spec).await;
        self.at_rest(Specimen::is_settled).await
    }

    async fn patch(&self, spec: &Value) {
        self.api().patch(NAME, &Default::default(), &Patch::Merge(json!({"spec": spec}))).await.unwrap();
    }

    async fn delete(&self) -> State {
        self.api().delete(NAME, &Default::default()).await.unwrap();
        // A simulated pod goes at once, and Kubernetes may replace it before it hears that the StatefulSet has gone.
        self.at_rest(Value::is_null).await.without_starts()
    }

    /// The state once the object passes this test, the operator has nothing in hand, and nothing moves.
    pub async fn at_rest(&self, is_done: fn(&Value) -> bool) -> State {
        let read = async || State::read(&self.lab, self.specimen.resource()).await;
        let state = wait_for("the database to come to rest", async || {
            let object = json!(self.api().get_opt(NAME).await?);
            ensure!(is_done(&object), "{}", object["status"]);
            let before = read().await?;
            tokio::time::sleep(STILL).await;
            ensure!(self.proxy.is_clear(), "the operator has yet to get over a fault");
            let after = read().await?;
            let changes = after.differences(&before);
            ensure!(changes.is_empty(), "it is still changing: {changes:?}");
            ensure!(is_done(&json!(self.api().get_opt(NAME).await?)));
            Ok(after)
        });
        state.await.with_starts(self.simulation.take_starts())
    }

    /// Removes what a deletion rightly keeps, so that the next life starts from nothing.
    async fn sweep(&self) {
        self.lab.kubectl(&["delete", LEFTOVERS, "--selector=holdfast.dev/database"]).await.success();
    }

    fn assert_no_panic(&self) {
        assert!(!self.operator.lock().unwrap().log().contains("panicked"));
    }

    fn api(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.lab.client.clone(), &self.lab.namespace, &self.specimen.resource())
    }
}

impl Life {
    #[track_caller]
    pub fn assert_same(&self, calm: &Self, how: &str) {
        for ((state, calm), stage) in self.states.iter().zip(&calm.states).zip(STAGES) {
            let differences = state.differences(calm);
            assert!(differences.is_empty(), "{how}, '{stage}' ends otherwise than undisturbed: {differences:#?}");
        }
    }
}
