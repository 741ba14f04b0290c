//! An API server with nothing in it and no controller manager, and the fleet that it is to hold.

use std::path::PathBuf;
use std::time::Instant;

use futures::{StreamExt, stream};
use holdfast_testkit::bench::audit::STUCK;
use holdfast_testkit::mongodb::PASSWORD;
use holdfast_testkit::simulated::{NODES, Simulation, Specimen};
use holdfast_testkit::{Lab, run, wait_for};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, Secret};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client};
use serde_json::{Value, from_value, json};

use crate::spent::Spent;
use crate::traffic::{Stage, Traffic};

/// As many as each of the operator's controllers has reconciles in flight.
pub const CONCURRENCY: usize = 16;
pub const TENANTS: &str = "tenant-";
const PER_NAMESPACE: u32 = 100;

pub struct Cluster<'a> {
    pub lab: &'a Lab,
    pub size: u32,
    /// The operator's and the bare loop's.
    pub kubeconfig: PathBuf,
    pub simulation: Simulation,
    pub traffic: Traffic,
}

/// Of making the fleet.
pub struct Cost {
    /// Until the last write.
    pub seconds: f64,
    pub requests: usize,
}

/// One of the fleet, by its number.
#[derive(Clone, Copy)]
pub struct Database(pub u32);

impl Database {
    pub fn name(self) -> String {
        format!("db{:06}", self.0)
    }

    pub fn namespace(self) -> String {
        format!("{TENANTS}{:04}", self.0 / PER_NAMESPACE)
    }

    pub fn specimen(self) -> Specimen {
        match self.0 % 10 {
            0..6 => Specimen::Postgres,
            6..9 => Specimen::MongoDb,
            _ => Specimen::Aerospike,
        }
    }

    pub fn api(self, client: &Client) -> Api<DynamicObject> {
        Api::namespaced_with(client.clone(), &self.namespace(), &self.specimen().resource())
    }
}

impl<'a> Cluster<'a> {
    pub async fn empty(lab: &'a Lab, size: u32) -> Self {
        assert!(size >= PER_NAMESPACE, "OBJECTS: give {PER_NAMESPACE} or more");
        lab.control(&["api", "wipe"]).await.success();
        let definitions = run(&[&Lab::holdfast_binary(), "crds"], "").await.success();
        run(&["kubectl", "create", "-f", "-"], &definitions).await.success();
        lab.kubectl(&["create", "namespace", &lab.namespace]).await.success();
        lab.kubectl(&["create", "serviceaccount", "default"]).await.success();
        let account = format!("--serviceaccount={}:default", lab.namespace);
        lab.kubectl(&["create", "clusterrolebinding", "fleet", "--clusterrole=cluster-admin", &account])
            .await
            .success();
        for number in 0..NODES {
            let node = from_value(json!({"metadata": {"name": format!("node-{number}")}})).unwrap();
            Api::<Node>::all(lab.client.clone()).create(&Default::default(), &node).await.unwrap();
        }
        for name in (0..size).step_by(PER_NAMESPACE as usize).map(|first| Database(first).namespace()) {
            let namespace = from_value(json!({"metadata": {"name": name}})).unwrap();
            Api::<Namespace>::all(lab.client.clone()).create(&Default::default(), &namespace).await.unwrap();
            let secret = json!({"metadata": {"name": "root-password"}, "stringData": {"password": PASSWORD}});
            let secrets = Api::<Secret>::namespaced(lab.client.clone(), &name);
            secrets.create(&Default::default(), &from_value(secret).unwrap()).await.unwrap();
        }
        for specimen in Specimen::ALL {
            let api = Api::<DynamicObject>::all_with(lab.client.clone(), &specimen.resource());
            wait_for(specimen.api(), async || Ok(api.list(&Default::default()).await?)).await;
        }
        let (kubeconfig, simulation) = (lab.kubeconfig_of("default").await, Simulation::start(&lab.client, &[]));
        Self { lab, size, kubeconfig, simulation: simulation.with_sets(), traffic: Traffic::from_now(&lab.namespace) }
    }

    pub fn databases(&self) -> impl Iterator<Item = Database> + use<> {
        (0..self.size).map(Database)
    }

    /// Creates the manifests, and waits for the last write that follows from them.
    pub async fn populate(&mut self) -> Cost {
        self.traffic.until_quiet().await;
        let create = async |database: Database| {
            let manifest = from_value(database.specimen().manifest(&database.name())).unwrap();
            database.api(&self.lab.client).create(&Default::default(), &manifest).await.unwrap();
        };
        let (before, start) = (Spent::so_far(), Instant::now());
        stream::iter(self.databases()).for_each_concurrent(CONCURRENCY, create).await;
        let made = self.until_settled(self.size).await;
        let seconds = (made.last - start).as_secs_f64();
        println!("Holdfast: {seconds:.1} s, {made}\n  {}", Spent::so_far().since(&before));
        // The bare loop creates the manifests too, under the account whose requests are counted.
        Cost { seconds, requests: made.requests() + self.size as usize }
    }

    /// A large fleet can go through many reconciles in a row that write nothing.
    pub async fn until_settled(&mut self, databases: u32) -> Stage {
        let mut stage = self.traffic.until_quiet().await;
        loop {
            let settled = self.settled().await;
            if settled == databases as usize {
                return stage;
            }
            assert!(stage.last.elapsed() < STUCK, "{settled} are settled, not {databases}, after {stage}");
            stage = self.traffic.until_quiet_again(stage).await;
        }
    }

    async fn settled(&self) -> usize {
        let mut settled = 0;
        for specimen in Specimen::ALL {
            settled += self.count(&specimen.resource(), Specimen::is_settled).await;
        }
        settled
    }

    pub async fn ready_pods(&self) -> usize {
        self.count(&ApiResource::erase::<Pod>(&()), |pod| pod["status"]["containerStatuses"][0]["ready"] == true).await
    }

    async fn count(&self, resource: &ApiResource, counts: fn(&Value) -> bool) -> usize {
        let api = Api::<DynamicObject>::all_with(self.lab.client.clone(), resource);
        let (mut page, mut count) = (ListParams::default().limit(500), 0);
        loop {
            let listed = api.list(&page).await.unwrap();
            count += listed.iter().filter(|object| counts(&json!(object))).count();
            match listed.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => page = page.continue_token(&token),
                None => return count,
            }
        }
    }
}
