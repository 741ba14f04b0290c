use std::cell::Cell;
use std::ops::Deref;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Server;
use super::client::{CLIENT, python};
use crate::resource::ensure_observed;
use crate::{Incarnation, Lab, Member, Resource, member, run, wait_for};

/// A stall may outlast its cause by a reconcile or two. One that lasts longer will not end by itself.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Three nodes with the namespace `test` in memory alone, where any unsafe stop loses records. `spec` is a merge patch.
pub fn manifest(name: &str, image: &str, spec: Value) -> Value {
    let mut base = json!({
        "size": 3,
        "image": image,
        "podSpec": {"multiPodPerHost": true},
        "aerospikeNetworkPolicy": {"access": "pod", "alternateAccess": "pod", "tlsAccess": "pod", "tlsAlternateAccess": "pod"},
        "validationPolicy": {"skipWorkDirValidate": true},
        "aerospikeConfig": {
            "service": {"proto-fd-max": 1024, "service-threads": 2, "batch-index-threads": 1, "migrate-threads": 4},
            "network": {"service": {"port": 3000}, "fabric": {"port": 3001}, "heartbeat": {"port": 3002}},
            "namespaces": [{"name": "test", "storage-engine": {"type": "memory", "data-size": "512M"}}],
        },
    });
    json_patch::merge(&mut base, &spec);
    json!({"apiVersion": "asdb.aerospike.com/v1", "kind": "AerospikeCluster", "metadata": {"name": name}, "spec": base})
}

/// A handle on a cluster in a test's namespace.
pub struct Cluster<'a>(Resource<'a>);

impl<'a> Deref for Cluster<'a> {
    type Target = Resource<'a>;

    fn deref(&self) -> &Resource<'a> {
        &self.0
    }
}

impl<'a> Cluster<'a> {
    /// Applies [`manifest`], and waits until it is complete.
    pub async fn create(lab: &'a Lab, server: Server, name: &str, spec: Value) -> Self {
        lab.apply(&manifest(name, &server.current(lab).await.image, spec).to_string()).await;
        let cluster = Self::named(lab, name);
        cluster.wait_completed().await;
        cluster
    }

    pub fn named(lab: &'a Lab, name: &str) -> Self {
        Self(Resource::new(lab, "asdb.aerospike.com/v1", "AerospikeCluster", "aerospikeclusters", name))
    }

    /// Lays a JSON merge patch over the spec, and waits until that is complete.
    pub async fn change(&self, patch: Value) {
        println!("{} {} changes: {patch}", jiff::Timestamp::now().strftime("%T%.3f"), self.name);
        self.edit(patch).await;
        self.wait_completed().await;
    }

    /// Waits until the operator has nothing left to do for the latest spec. Gives up early if it stays stalled.
    pub async fn wait_completed(&self) {
        let stalled_since = Cell::new(None);
        wait_for(&format!("{} to be complete", self.name), async || {
            let object = self.get().await?;
            ensure_observed(&object)?;
            let status = &object["status"];
            stalled_since.set((status["phase"] == "Error").then(|| stalled_since.get().unwrap_or_else(Instant::now)));
            let stuck = stalled_since.get().is_some_and(|since| since.elapsed() > STALL_TIMEOUT);
            assert!(!stuck, "{} is stalled: {status}", self.name);
            ensure!(status["phase"] == "Completed", "the status is {status}");
            let members = self.members().await?;
            ensure!(members.len() == object["spec"]["size"], "there are {} pods", members.len());
            ensure!(members.iter().all(|member| member.ready), "a pod is unready");
            Ok(())
        })
        .await;
    }

    /// In the order of their names.
    pub async fn members(&self) -> Result<Vec<Member>> {
        Ok(member::list(&self.lab.api(), &format!("app=aerospike-cluster,aerospike.com/cr={}", self.name)).await?)
    }

    pub async fn incarnations(&self) -> Vec<Incarnation> {
        self.incarnations_of(self.members().await.expect("the pods"), "^asd ").await
    }

    /// The servers' versions, in their own words. A server that does not answer has none.
    pub async fn builds(&self) -> Result<Vec<String>> {
        Ok(self.members().await?.into_iter().filter_map(|member| Some(member.report.node?.build)).collect())
    }

    /// Each node's answer to an info command.
    pub async fn ask(&self, command: &str) -> Vec<String> {
        self.ask_through(&self.hosts().await, command).await
    }

    /// The same, from a client that knows only these `HOST[:PORT]`.
    pub async fn ask_through(&self, seeds: &str, command: &str) -> Vec<String> {
        let answers = run(&[&python(), "-c", CLIENT, "ask", seeds], command).await.success();
        assert_eq!(answers.lines().count(), self.members().await.expect("the pods").len(), "{answers}");
        answers.lines().map(String::from).collect()
    }

    /// The pods' addresses, with commas between them.
    pub async fn hosts(&self) -> String {
        let members = self.members().await.expect("the pods");
        members.into_iter().map(|member| member.ip).filter(|ip| !ip.is_empty()).collect::<Vec<_>>().join(",")
    }
}
