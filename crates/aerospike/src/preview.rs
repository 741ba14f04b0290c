//! What a manifest would come to, by the controller's own rules and with no write.

use std::sync::Arc;

use holdfast_members::secrets::{BundleSecret, bundle_name};
use holdfast_members::{Children, FINALIZER, Images, Part, Refusal, observe, selector_text};
use holdfast_protocol::aerospike::Bundle;
use holdfast_runtime::{Deadline, Key, Result};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::api::AerospikeCluster;
use crate::controller::{blocked, foreign, rack_ids, validated};
use crate::render::bundle::{self, Found};
use crate::render::{self, Racks, Wanted, shape};
use crate::validate::Cluster;
use crate::{scale_in, status};

#[derive(Clone)]
pub struct Preview {
    pub parts: Vec<Part>,
    pub notes: Vec<String>,
}

/// `secrets` are about to be applied too, so they win over the live ones.
pub async fn preview(
    client: &Client,
    object: &AerospikeCluster,
    secrets: &[Secret],
) -> Result<Result<Preview, Refusal>> {
    let cluster = match validated(object) {
        Ok(cluster) => cluster,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let racks = read_racks(client, object, Some(&cluster)).await?;
    let identity = render::identity(object, racks.keys().copied());
    let first_time = !object.finalizers().iter().any(|finalizer| finalizer == FINALIZER);
    if let Some(refusal) = foreign::obstacle(client, object, &identity, first_time).await? {
        return Ok(Err(refusal));
    }
    let (live, mut found) = (Api::<Secret>::namespaced(client.clone(), identity.key.namespace()), Found::new());
    for name in bundle::secret_names(&cluster).into_keys() {
        let here = |secret: &Secret| secret.namespace().is_none_or(|given| given == identity.key.namespace());
        let secret = match secrets.iter().rfind(|secret| secret.name_any() == name && here(secret)) {
            Some(proposed) => Some(proposed.clone()),
            None => live.get_opt(name).deadline().await?,
        };
        found.extend(secret.map(|secret| (name.to_owned(), Arc::new(secret))));
    }
    let stored = live.get_opt(&bundle_name(&identity)).deadline().await?;
    let bundle = BundleSecret::<Bundle>::new(&identity, stored.as_ref())?.bundle;
    let movable = blocked::stranded(client, &cluster, &racks).await?;
    if let Err(refusal) =
        shape::check_change(&cluster, bundle.as_ref(), &racks).and(movable).and(bundle::credentials(&cluster, &found))
    {
        return Ok(Err(refusal));
    }
    let images = Images::default();
    let wanted =
        Wanted { object, identity: &identity, cluster: Some(&cluster), bundle: bundle.as_ref(), images: &images };
    let parts = wanted.parts(&racks);
    let observed = observe(&parts, Timestamp::now());
    if let Some(refusal) = scale_in::plan(Some(&cluster), bundle.as_ref(), &parts, &observed).refusal {
        return Ok(Err(refusal));
    }
    let mut notes = cluster.cautions();
    notes.extend(status::unguarded_cold_start(&cluster, &observed).map(|warning| warning.message));
    notes.extend(cluster.ignored.iter().map(|finding| format!("not acted on: {finding}")));
    Ok(Ok(Preview { parts, notes }))
}

/// The racks as they are, with no target.
pub async fn parts(client: &Client, object: &AerospikeCluster) -> Result<Vec<Part>> {
    let racks = read_racks(client, object, validated(object).ok().as_ref()).await?;
    let identity = render::identity(object, racks.keys().copied());
    Ok(Wanted { object, identity: &identity, cluster: None, bundle: None, images: &Images::default() }.parts(&racks))
}

async fn read_racks(client: &Client, object: &AerospikeCluster, cluster: Option<&Cluster>) -> Result<Racks> {
    let key = Key::of(&object.metadata);
    let (namespace, name) = (key.namespace(), key.name());
    let ours = ListParams::default().labels(&selector_text(&render::selector(name)));
    let sets = Api::<StatefulSet>::namespaced(client.clone(), namespace).list_metadata(&ours).deadline().await?;
    let mut racks = Racks::new();
    for id in rack_ids(name, cluster, sets.items.iter().filter_map(|set| set.metadata.name.as_deref())) {
        let (set, selector) = (render::set_name(name, id), render::rack_selector(name, id));
        racks.insert(id, Children::read(client, namespace, &set, &selector).await?);
    }
    Ok(racks)
}
