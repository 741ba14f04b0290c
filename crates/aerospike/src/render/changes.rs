//! The edits that a running cluster could not survive.

use holdfast_protocol::aerospike::Bundle;
use holdfast_reconciler::{Children, Issue, Reason};

use crate::names::{number_after, set_name};
use crate::node_id;
use crate::racks::{RackState, Racks, running_configs, unreplicated};
use crate::validate::{Cluster, Edition, MAX_COMMUNITY_SIZE, Rack, Shape};

/// A rack that has never worked has nothing to protect, and its manifest must stay correctable.
pub fn check_change(cluster: &Cluster, bundle: Option<&Bundle>, racks: &Racks) -> Result<(), Issue> {
    // The manifest may have dropped the namespace, or have raised its factor only now.
    let running = running_configs(bundle, racks).flatten().find_map(|conf| unreplicated(&conf));
    let single_copy = running.as_deref().or(cluster.unreplicated().map(|namespace| namespace.0.name()));
    let uses_hosts = cluster.uses_hosts();
    for (key, state) in racks {
        let rack = cluster.rack(key);
        check_leavers(&set_name(&cluster.name, key), rack.map_or(0, |rack| rack.size), single_copy, state)?;
        let Some(old) = state.proved_shape() else { continue };
        // The set's record changes as soon as one node has proved an edit, so each node's configuration counts too.
        let pods = state.children.pods.iter();
        let mut configs = pods.filter_map(|pod| bundle?.configs.get(&pod.report.as_ref()?.config));
        let obstacle = (cluster.racks.iter().find_map(|new| incompatibility(old, &new.shape, uses_hosts)))
            .or_else(|| immutable_change(old, &rack?.shape, key.id))
            .or_else(|| configs.find_map(|config| reassigned_store(&rack?.shape, config.stores())));
        if let Some(obstacle) = obstacle {
            return Err(Issue::new(Reason::ChangeRefused, format!("{obstacle}; put it back")));
        }
        rack.map_or(Ok(()), |rack| check_sizes(rack, &state.children))?;
    }
    check_replacements(cluster, racks)?;
    super::replication_factor::check(cluster, bundle, racks)
}

/// A rack's new nodes join before the old ones leave.
fn check_replacements(cluster: &Cluster, racks: &Racks) -> Result<(), Issue> {
    let refuse = |why: String| Err(Issue::new(Reason::ChangeRefused, format!("spec.rackConfig.racks: {why}")));
    for rack in &cluster.racks {
        let (id, most) = (rack.key.id, node_id::OF_REVISIONS.len());
        if racks.keys().filter(|key| key.id == id && !key.revision.is_empty()).count() > most {
            return refuse(format!("rack {id} has {most} revisions already; return to one until the others have gone"));
        }
    }
    let present: u32 = racks.values().map(RackState::replicas).sum();
    let peak =
        racks.iter().map(|(key, state)| state.replicas().max(cluster.rack(key).map_or(0, |rack| rack.size))).sum();
    if cluster.image.is_community() && MAX_COMMUNITY_SIZE.max(present) < peak {
        return refuse(format!(
            "new nodes join before old ones leave, which makes {peak}, and Community Edition allows \
             {MAX_COMMUNITY_SIZE}; replace fewer racks at a time, or lower spec.size first"
        ));
    }
    Ok(())
}

/// Why nodes of the new shape could not be in one cluster with the old ones.
fn incompatibility(old: &Shape, new: &Shape, uses_hosts: bool) -> Option<String> {
    const NETWORK: &str = "spec.aerospikeConfig.network";
    if old.multi_pod_per_host != new.multi_pod_per_host && uses_hosts {
        let why = "as clients would lose their addresses, unless all of spec.aerospikeNetworkPolicy is `pod`";
        return Some(format!("spec.podSpec.multiPodPerHost: cannot change, {why}"));
    }
    if old.edition != new.edition && [old.edition, new.edition].contains(&Edition::Federal) {
        return Some("spec.image: Federal Edition cannot be in one cluster with another edition".into());
    }
    if old.security && !new.security {
        return Some("spec.aerospikeConfig.security: cannot be turned off once it is on".into());
    }
    if new.edition == Edition::Federal && new.security && !old.ports.0.contains_key("tls-service") {
        let how = "the agents log in by certificate, so add the service's tls-port in an earlier edit";
        return Some(format!("spec.aerospikeConfig.security: cannot be turned on yet: {how}"));
    }
    if old.fabric_networks != new.fabric_networks {
        return Some(
            "spec.aerospikeNetworkPolicy: the fabric's networks cannot change, as old nodes may not reach new ones"
                .into(),
        );
    }
    for channel in ["service", "heartbeat", "fabric"] {
        let pair = |name: String| old.ports.0.get(&name).zip(new.ports.0.get(&name));
        let shared: Vec<_> = [channel.into(), format!("tls-{channel}")].into_iter().filter_map(pair).collect();
        if shared.is_empty() || shared.iter().any(|(old, new)| old != new) {
            let how =
                "old and new nodes must share a port, so add a tls-port in one edit and remove the port in the next";
            return Some(format!("{NETWORK}.{channel}: a port's number cannot change, and {how}"));
        }
        if old.tls_names.get(channel).zip(new.tls_names.get(channel)).is_some_and(|(old, new)| old != new) {
            return Some(format!("{NETWORK}.{channel}.tls-name: cannot change, as old nodes would refuse new ones"));
        }
    }
    old.namespaces.iter().find_map(|(name, old)| {
        let new = new.namespaces.get(name)?;
        let (key, why) = match () {
            () if old.strong != new.strong => ("strong-consistency", ""),
            () if old.strong && old.copies != new.copies => ("replication-factor", " under strong consistency"),
            () => return None,
        };
        Some(format!("spec.aerospikeConfig.namespaces: the {key} of {name} cannot change{why}"))
    })
}

/// Why a rack could not take the new shape.
fn immutable_change(old: &Shape, new: &Shape, id: u32) -> Option<String> {
    const REPLACE: &str = "to replace its nodes, also give the rack a new revision or id";
    if old.placement != new.placement {
        return Some(format!(
            "spec.rackConfig.racks: rack {id} cannot move to another zone, region or node; {REPLACE}"
        ));
    }
    if let Some(name) = old.claims.keys().chain(new.claims.keys()).find(|it| old.claims.get(*it) != new.claims.get(*it))
    {
        return Some(format!(
            "spec.storage: the persistent volume {name} of rack {id} can grow, but not come, go or change; {REPLACE}"
        ));
    }
    let stores = old.namespaces.iter().flat_map(|(name, it)| it.stores.iter().map(move |path| (&**path, &**name)));
    reassigned_store(new, stores)
}

/// Why these paths, each with the namespace that uses it now, cannot be given out as the new shape has them.
fn reassigned_store<'a>(new: &Shape, used: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<String> {
    used.into_iter().find_map(|(path, name)| {
        let (other, _) = new.namespaces.iter().find(|(other, it)| *other != name && it.stores.contains(path))?;
        Some(format!(
            "spec.aerospikeConfig.namespaces: {path} holds the records of {name}, so {other} cannot use it; to \
                 have it wiped for {other}, let a rollout take it out of {name} first"
        ))
    })
}

/// The server makes up for a node that has gone from its other copies, and there must be some.
fn check_leavers(set: &str, size: u32, single_copy: Option<&str>, state: &RackState) -> Result<(), Issue> {
    let children = &state.children;
    let has_run = |name: &String| {
        let mut reports = children.pods.iter().filter(|pod| pod.name == *name).flat_map(|pod| &pod.report);
        reports.any(|report| report.epoch > 0) || children.claims_of(name).any(|claim| claim.data_format.is_some())
    };
    let leaver = (size..state.replicas()).map(|ordinal| format!("{set}-{ordinal}")).find(has_run);
    let Some((namespace, pod)) = single_copy.zip(leaver) else { return Ok(()) };
    let message = format!(
        "spec.size: {pod} would take the only copy of its records in namespace {namespace} with it; put the node back"
    );
    Err(Issue::new(Reason::ScaleInRefused, message))
}

/// A size that the claims never reached can be taken back.
fn check_sizes(rack: &Rack, children: &Children) -> Result<(), Issue> {
    for (volume, claim) in rack.volumes.iter().filter_map(|volume| Some((volume, volume.claim()?))) {
        let set = children.set.as_ref().map_or("", |set| &set.name);
        let made =
            children.claims.iter().filter(|it| number_after(&format!("{}-{set}", volume.name), &it.name).is_some());
        let smallest = made.filter(|it| it.bound && !it.retired).min_by_key(|it| it.requested_bytes);
        let accepted = children.accepted_bytes(&volume.name).unwrap_or_default();
        if let Some(smallest) = smallest.filter(|it| claim.bytes < it.requested_bytes.min(accepted)) {
            let (field, size) = (&volume.field, &smallest.requested);
            let message =
                format!("{field}.source.persistentVolume.size: volumes cannot shrink; set it to {size} or more");
            return Err(Issue::new(Reason::VolumeShrinkRefused, message));
        }
    }
    Ok(())
}
