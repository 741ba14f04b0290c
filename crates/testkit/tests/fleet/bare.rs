//! The least that makes the same fleet: one create for each object, one write of each status, and no read.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use holdfast_testkit::simulated::Specimen;
use holdfast_testkit::{client_from, run};
use k8s_openapi::ByteString;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::cluster::{CONCURRENCY, Cluster, Database};

/// In an order in which they can be made. The simulation adds pods and claims, as it does for the operator.
const KINDS: &str =
    "secrets,serviceaccounts,roles,rolebindings,leases,poddisruptionbudgets,services,statefulsets,appbindings";

/// What the operator made of one database of each engine.
pub struct Patterns(BTreeMap<Specimen, Pattern>);

struct Pattern {
    of: Database,
    uid: String,
    manifest: String,
    status: Value,
    objects: Vec<(ApiResource, String)>,
}

async fn list(database: Database, kinds: &str, selector: &str) -> Vec<Value> {
    let listed = run(&["kubectl", "get", kinds, "-n", &database.namespace(), selector, "-ojson"], "").await.success();
    serde_json::from_value(serde_json::from_str::<Value>(&listed).unwrap()["items"].take()).unwrap()
}

/// Without what the API server adds.
fn as_made(mut object: Value) -> String {
    let added = json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "managedFields": null});
    json_patch::merge(&mut object, &json!({"metadata": added, "status": null}));
    if object["kind"] == "Service" && object["spec"]["clusterIP"] != "None" {
        json_patch::merge(&mut object, &json!({"spec": {"clusterIP": null, "clusterIPs": null}}));
    }
    let data = object.as_object_mut().and_then(|fields| fields.remove("data"));
    // So that the names in a bundle can be replaced.
    if let Ok(data) = serde_json::from_value::<BTreeMap<String, ByteString>>(data.unwrap_or_default()) {
        object["stringData"] = data.into_iter().map(|(key, it)| (key, String::from_utf8(it.0).unwrap())).collect();
    }
    object.to_string()
}

impl Patterns {
    pub async fn sample(cluster: &Cluster<'_>) -> Self {
        let mut patterns = BTreeMap::new();
        for specimen in Specimen::ALL {
            let of = cluster.databases().find(|database| database.specimen() == specimen).expect("each engine");
            let live = of.api(&cluster.lab.client).get(&of.name()).await.unwrap();
            let mut objects = list(of, KINDS, &format!("--selector=holdfast.dev/database={}", of.name())).await;
            let regarding = format!("--field-selector=regarding.name={}", of.name());
            objects.extend(list(of, "events.events.k8s.io", &regarding).await);
            let objects = objects.into_iter().map(|object| {
                let types = serde_json::from_value::<DynamicObject>(object.clone()).unwrap().types.unwrap();
                (ApiResource::from_gvk(&GroupVersionKind::try_from(types).unwrap()), as_made(object))
            });
            let (uid, status) = (live.uid().unwrap(), live.data["status"].clone());
            let pattern = Pattern { of, uid, manifest: as_made(json!(live)), status, objects: objects.collect() };
            patterns.insert(specimen, pattern);
        }
        Self(patterns)
    }

    pub async fn make_all(&self, cluster: &Cluster<'_>) {
        let client = client_from(&cluster.kubeconfig).await;
        let make = |database: Database| self.0[&database.specimen()].make(&client, database);
        stream::iter(cluster.databases()).for_each_concurrent(Specimen::ALL.len() * CONCURRENCY, make).await;
    }
}

impl Pattern {
    async fn make(&self, client: &Client, database: Database) {
        let (name, namespace, api) = (database.name(), database.namespace(), database.api(client));
        let renamed = |text: &str| text.replace(&self.of.name(), &name).replace(&self.of.namespace(), &namespace);
        let manifest = serde_json::from_str(&renamed(&self.manifest)).unwrap();
        let uid = api.create(&Default::default(), &manifest).await.unwrap().uid().unwrap();
        for (resource, text) in &self.objects {
            let object = serde_json::from_str(&renamed(text).replace(&self.uid, &uid)).unwrap();
            let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, resource);
            api.create(&Default::default(), &object).await.unwrap();
        }
        api.patch_status(&name, &Default::default(), &Patch::Merge(json!({"status": self.status}))).await.unwrap();
    }
}
