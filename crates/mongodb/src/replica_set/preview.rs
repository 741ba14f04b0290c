//! What a manifest would come to, by the controller's own rules and with no write.

use std::collections::BTreeMap;

use holdfast_members::secrets::{BundleSecret, Proposed, bundle_name, value_of};
use holdfast_members::{Children, Cluster, Images, Marks, Part, Refusal};
use holdfast_runtime::{Deadline, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::ObjectMeta;
use kube::{Api, Client};

use super::bundle::Stored;
use super::place::{Place, in_play};
use super::{checks, credentials, features, keys, scram, tls};
use crate::model::ReplicaSet;

pub struct Preview {
    pub parts: Vec<Part>,
    /// Changes that the steps do not show.
    pub notes: Vec<String>,
}

/// The Secrets whose content decides how the set runs.
pub fn secrets(wanted: &ReplicaSet) -> Vec<String> {
    let passwords = wanted.users.iter().flat_map(|user| &user.login).map(|login| login.password.name.clone());
    let tls = wanted
        .tls
        .iter()
        .flat_map(|tls| [Some(tls.secret.clone()), tls.authority_in_secret.then(|| tls.authority.name.clone())]);
    passwords.chain(tls.flatten()).chain([keys::secret_name(&wanted.name)]).collect()
}

/// `proposed` are about to be applied too. A member cluster that `clusters` lacks counts as silent.
pub async fn preview(
    client: &Client,
    resource: &ObjectMeta,
    wanted: &ReplicaSet,
    proposed: &[Secret],
    clusters: &BTreeMap<String, Client>,
) -> Result<Result<Preview, Refusal>> {
    let whole = wanted.flavour.identity(resource, None);
    let secrets = Proposed { client, namespace: whole.key.namespace(), secrets: proposed };
    let found = secrets.live(&bundle_name(&whole)).await?;
    let previous = BundleSecret::<Stored>::new(&whole, found.as_ref())?.bundle.unwrap_or_default();
    let named = wanted.placements.iter().filter_map(|placement| placement.cluster.as_deref());
    let indexes = match checks::topology(wanted, &previous).and_then(|()| previous.indexes().with(named)) {
        Ok(indexes) => indexes,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let mut places = Vec::new();
    for set in wanted.flavour.sets(whole.key.name(), &indexes) {
        let identity = wanted.flavour.identity_of(&whole, &set);
        let Some(there) = set.cluster.as_ref().map_or(Some(client), |name| clusters.get(name)) else {
            places.push(Place::silent(set, identity, &previous.bundle));
            continue;
        };
        let children = Children::read(there, whole.key.namespace(), &set.name, &identity.selector).await?;
        let cluster = if set.cluster.is_some() { Cluster::Member(there.clone()) } else { Cluster::Own };
        places.push(Place { children: identity.members_of(&set.name, children), set, identity, cluster, site: None });
    }
    let founded = previous.is_founded(resource.uid.as_deref().unwrap_or_default(), &places);
    if let Err(refusal) = checks::check(wanted, &places, &previous, founded) {
        return Ok(Err(refusal));
    }

    let mut notes = Vec::new();
    for verdict in secrets_effects(&secrets, wanted, &places, &previous).await? {
        match verdict {
            Ok(note) => notes.extend(note),
            Err(refusal) if refusal.temporary => notes.push(refusal.message),
            Err(refusal) => return Ok(Err(refusal)),
        }
    }
    let goal = features::goal(wanted, &features::held(&places));
    notes.extend(goal.map(|goal| format!("after the steps, featureCompatibilityVersion becomes {goal}")));
    notes.extend(features::lag(wanted, &features::held(&places)).map(|lag| lag.message));
    let regranted = previous
        .bundle
        .users
        .iter()
        .filter(|user| wanted.users.iter().any(|it| it.name == user.name && it.roles != user.roles));
    notes.extend(regranted.map(|user| format!("the roles of {} change at once, with no restart", user.name.name)));
    let gone = previous.bundle.users.iter().filter(|user| wanted.users.iter().all(|it| it.name != user.name));
    notes.extend(gone.map(|user| format!("the user {} is dropped at once", user.name.name)));
    let (_, parts) = in_play(&places, Some(wanted), &Marks::from(resource), &Images::default());
    Ok(Ok(Preview { parts, notes }))
}

async fn secrets_effects(
    secrets: &Proposed<'_>,
    wanted: &ReplicaSet,
    places: &[Place],
    Stored { bundle, .. }: &Stored,
) -> Result<Vec<Result<Option<String>, Refusal>>> {
    let mut effects = Vec::new();
    if let Some(secret) = secrets.get(&keys::secret_name(&wanted.name)).await? {
        let note = "the keyfile changes, which restarts every member twice, standbys first";
        effects
            .push(keys::parse(&secret).map(|key| bundle.keys.last().filter(|last| **last != key).map(|_| note.into())));
    }
    if let Some(given) = &wanted.tls {
        let (name, key) = (&given.authority.name, &given.authority.key);
        let authority = if given.authority_in_secret {
            secrets.get(name).await?.and_then(|secret| value_of(&secret, key).map(Vec::from))
        } else {
            let found = Api::<ConfigMap>::namespaced(secrets.client.clone(), secrets.namespace)
                .get_opt(name)
                .deadline()
                .await?;
            found.and_then(|found| found.data?.remove(key)).map(String::into_bytes)
        };
        let secret = secrets.get(&given.secret).await?;
        let read =
            tls::members_files(wanted, given, places, bundle, secret.as_ref(), authority.as_deref(), Timestamp::now());
        let note = "every member loads a new certificate at once, with no restart";
        effects.push(read.map(|new| bundle.tls.as_ref().filter(|served| **served != new.files).map(|_| note.into())));
    }
    for (name, login) in wanted.users.iter().filter_map(|user| Some((&user.name, user.login.as_ref()?))) {
        let in_use = bundle.users.iter().find(|user| user.name == *name).map(|user| &user.credentials);
        let secret = secrets.get(&login.password.name).await?;
        if secret.is_some() || in_use.is_none() && !login.generated {
            effects.push(credentials::password(&login.password, secret.as_ref()).map(|password| {
                let changed =
                    in_use.filter(|in_use| scram::derive(&name.name, &password, in_use).as_ref() != Some(in_use));
                changed.map(|_| format!("the password of {} changes at once, with no restart", name.name))
            }));
        } else if !login.generated {
            effects.push(Ok(Some(format!(
                "Secret {} does not exist, so {} keeps its password",
                login.password.name, name.name
            ))));
        }
    }
    Ok(effects)
}
