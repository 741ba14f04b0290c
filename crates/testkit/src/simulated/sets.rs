//! A stand-in for the StatefulSet controller and the scheduler, with a third of their writes. It only ever adds pods.

use holdfast_runtime::{Cache, ENGINE_LABEL, Key, Next, Result, Runtime, Watched, owner_of};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::Patch;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

/// Pods are spread over the nodes `node-0` to `node-{NODES - 1}`.
pub const NODES: u32 = 300;

pub async fn run(runtime: Runtime) {
    let changed = runtime.watch(ENGINE_LABEL, |set: &StatefulSet| {
        let is_new = set.status.as_ref()?.observed_generation < set.metadata.generation;
        Some((owner_of(&set.metadata).filter(|_| is_new)?, set.clone()))
    });
    runtime.run(|database| sync(runtime.client(), changed.clone(), database)).await;
}

async fn sync(client: Client, changed: Cache<StatefulSet, StatefulSet>, database: Key) -> Result<Next> {
    for set in changed.owned_by(&database) {
        let replicas = set.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or_default();
        for ordinal in set.status.as_ref().map_or(0, |status| status.replicas)..replicas {
            add_member(&client, &set, ordinal).await?;
        }
        let status = json!({"status": {"observedGeneration": set.metadata.generation, "replicas": replicas}});
        let sets = Api::<StatefulSet>::namespaced(client.clone(), database.namespace());
        changed.record(&sets.patch_status(&set.name_any(), &Default::default(), &Patch::Merge(status)).await?);
    }
    Ok(Next::Rest)
}

async fn add_member(client: &Client, set: &StatefulSet, ordinal: i32) -> Result<()> {
    let (spec, name) = (set.spec.as_ref().expect("a spec"), format!("{}-{ordinal}", set.name_any()));
    let (namespace, mut pod) = (set.namespace().unwrap_or_default(), json!(spec.template));
    for template in spec.volume_claim_templates.iter().flatten() {
        let (mut claim, claim_name) = (json!(template), format!("{}-{name}", template.name_any()));
        let metadata = json!({"name": claim_name, "labels": spec.selector.match_labels});
        json_patch::merge(&mut claim, &json!({"metadata": metadata, "spec": {"volumeName": claim_name}}));
        create::<PersistentVolumeClaim>(client, &namespace, claim).await?;
        let volume = json!({"name": template.name_any(), "persistentVolumeClaim": {"claimName": claim_name}});
        pod["spec"]["volumes"].as_array_mut().expect("every pod has volumes").push(volume);
    }
    let spread = u32::from_str_radix(&set.uid().unwrap_or_default()[..6], 16).unwrap_or_default();
    let node = format!("node-{}", (spread + ordinal.unsigned_abs()) % NODES);
    let metadata = json!({"name": name, "ownerReferences": [set.controller_owner_ref(&())]});
    json_patch::merge(&mut pod, &json!({"metadata": metadata, "spec": {"nodeName": node}}));
    create::<Pod>(client, &namespace, pod).await
}

async fn create<K>(client: &Client, namespace: &str, object: Value) -> Result<()>
where
    K: Watched + serde::Serialize + Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    let api = Api::<K>::namespaced(client.clone(), namespace);
    match api.create(&Default::default(), &serde_json::from_value(object)?).await {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        created => Ok(created.map(drop)?),
    }
}
