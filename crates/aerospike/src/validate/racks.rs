//! `spec.rackConfig`, and each rack's own view of the manifest.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::{MAX_STATEFUL_SET_CHARS, is_dns_label};

use super::disruption::{NO_COUNT, least_copies};
use super::{Image, PodTemplate, Rack, Shape, batch, namespaces, network, pod, storage};
use crate::api::MAX_SIZE;
use crate::api::spec::{ClusterSpec, RackSpec, StorageSpec};
use crate::conf::{self, NEEDS_ENTERPRISE, Section};
use crate::names::RackKey;
use crate::node_id;

const FIELD: &str = "spec.rackConfig";
const MAX_ID: i32 = 1_000_000;
/// Each rack's configuration is in the one Secret that the agents read.
const MAX_RACKS: usize = 32;
const MAX_CONF_BYTES: usize = 256 * 1024;
/// The server's own limit.
const MAX_NAMESPACES: usize = 32;

pub fn racks(
    name: &str,
    spec: &ClusterSpec,
    image: &Image,
    size: u32,
    pod: &PodTemplate,
    findings: &mut Findings,
) -> Option<Vec<Rack>> {
    let implicit = [RackSpec::default()];
    let given = if spec.rack_config.racks.is_empty() { &implicit[..] } else { &spec.rack_config.racks };
    if given.len() > MAX_RACKS {
        findings.refuse(format!("{FIELD}.racks"), format!("has {} racks; use up to {MAX_RACKS}", given.len()));
        return None;
    }
    let before = findings.errors.len();
    let shared = conf::convert("spec.aerospikeConfig", &spec.aerospike_config.0, findings);
    if findings.errors.len() > before {
        return None;
    }
    let (count, mut ids, mut racks) = (given.len() as u32, BTreeSet::new(), Vec::new());
    let (mut bytes, mut discarding) = (0, Vec::new());
    for (index, rack) in given.iter().enumerate() {
        let field = format!("{FIELD}.racks[{index}]");
        check_identity(&field, name, rack, count, &mut ids, findings);
        let own: Option<StorageSpec> =
            rack.storage.clone().and_then(|own| findings.decode(&format!("{field}.storage"), own.into()));
        // Aerospike's operator stores an empty one for a rack that has none.
        let own = own.filter(|own| !own.volumes.is_empty());
        let at = if own.is_some() { format!("{field}.storage") } else { "spec.storage".into() };
        let storage = own.as_ref().unwrap_or(&spec.storage);
        let mut conf = overridden(&field, rack, spec, findings).unwrap_or_else(|| shared.clone());
        let stored_ids = conf.children.iter_mut().flat_map(|section| section.remove("rack-id"));
        for line in stored_ids.filter(|line| line.value != "0") {
            findings.ignore(line.field, "spec.rackConfig decides this");
        }
        let namespaces = conf.all("namespace").count();
        if namespaces > MAX_NAMESPACES {
            let message = format!("has {namespaces} entries, and a server takes {MAX_NAMESPACES}; use sets instead");
            findings.refuse(format!("{}.namespaces", conf.field), message);
            return None;
        }
        if image.is_community() {
            conf::check_community(&conf, findings);
        }
        network::check_channels(&mut conf, findings);
        network::complete(&mut conf, name, spec, findings);
        let is_aware = |it: &&mut Section| {
            it.key == "namespace" && spec.rack_config.namespaces.iter().any(|name| name == it.name())
        };
        conf.children.iter_mut().filter(is_aware).for_each(|namespace| namespace.add("rack-id", rack.id));
        bytes += conf.to_string().len();
        if bytes > MAX_CONF_BYTES {
            findings.refuse(
                "spec.aerospikeConfig",
                format!("comes to more than {MAX_CONF_BYTES} bytes over all racks; shorten it"),
            );
            return None;
        }
        let rack = Rack {
            key: RackKey { id: rack.id.unsigned_abs(), revision: rack.revision.clone() },
            size: size / count + u32::from((index as u32) < size % count),
            placement: placement(&field, rack, findings),
            off_roster: rack.force_block_from_roster,
            pod: pod::for_rack(&format!("{field}.podSpec"), &rack.pod_spec, &pod.spec, findings),
            volumes: storage::volumes(&at, storage, &pod.spec, findings)?,
            local_classes: storage.local_storage_classes.clone(),
            discards_local_volumes: storage.delete_local_storage_on_restart,
            conf,
            shape: Shape::default(),
        };
        namespaces::check(&rack, spec, size, findings);
        discarding.extend(rack.discards_local_volumes.then_some(at));
        racks.push(rack);
    }
    if let Some((at, (_, name))) = discarding.first().zip(least_copies(&racks).filter(|(copies, _)| *copies < 2)) {
        let message = format!(
            "a restart would delete the only copy of records in namespace {name}; remove this, or use at least 2 nodes \
             and a replication-factor of 2"
        );
        findings.refuse(format!("{at}.deleteLocalStorageOnRestart"), message);
    }
    check_awareness(spec, image, &racks, findings);
    check_rosters(spec, &racks, findings);
    Some(racks)
}

fn check_identity(
    field: &str,
    name: &str,
    rack: &RackSpec,
    count: u32,
    ids: &mut BTreeSet<i32>,
    findings: &mut Findings,
) {
    let id = rack.id;
    if !(i32::from(count > 1)..=MAX_ID).contains(&id) {
        findings.refuse(format!("{field}.id"), format!("{id} is out of range; use 1 to {MAX_ID}"));
    } else if !ids.insert(id) {
        findings.refuse(format!("{field}.id"), format!("{id} is already in use; give each rack its own"));
    } else if id > 0 && format!("{name}-{id}").len() > MAX_STATEFUL_SET_CHARS {
        let message =
            format!("makes the StatefulSet's name longer than {MAX_STATEFUL_SET_CHARS} characters; use fewer digits");
        findings.refuse(format!("{field}.id"), message);
    }
    let (field, revision) = (format!("{field}.revision"), &rack.revision);
    if revision.is_empty() {
        return;
    }
    if !is_dns_label(revision) {
        findings.refuse(
            field,
            format!("{revision:?} cannot be in a pod's name; use lower-case letters, digits and inner dashes"),
        );
    } else if format!("{name}-{id}-{revision}").len() > MAX_STATEFUL_SET_CHARS {
        findings.refuse(
            field,
            format!("makes the StatefulSet's name longer than {MAX_STATEFUL_SET_CHARS} characters; shorten it"),
        );
    }
}

fn overridden(field: &str, rack: &RackSpec, spec: &ClusterSpec, findings: &mut Findings) -> Option<Section> {
    let (field, overrides) = (format!("{field}.aerospikeConfig"), &rack.aerospike_config.0);
    for key in ["network", "security"].into_iter().filter(|key| overrides.contains_key(*key)) {
        findings.refuse(format!("{field}.{key}"), "must be the same on every node; move it to spec.aerospikeConfig");
    }
    let mut merged = spec.aerospike_config.0.clone();
    conf::merge(&mut merged, overrides);
    (!overrides.is_empty()).then(|| conf::convert(&field, &merged, findings))
}

fn placement(field: &str, rack: &RackSpec, findings: &mut Findings) -> BTreeMap<String, String> {
    let labels = [
        ("topology.kubernetes.io/zone", &rack.zone),
        ("topology.kubernetes.io/region", &rack.region),
        ("aerospike.com/rack-label", &rack.rack_label),
        ("kubernetes.io/hostname", &rack.node_name),
    ];
    let set = labels.into_iter().filter(|(_, value)| !value.is_empty());
    let labels = set.map(|(key, value)| (key.to_owned(), value.clone())).collect();
    findings.labels(field, &labels);
    labels
}

/// Several nodes of a rack may be down together only if another rack has a copy of everything.
fn check_awareness(spec: &ClusterSpec, image: &Image, racks: &[Rack], findings: &mut Findings) {
    let config = &spec.rack_config;
    let namespaces = || racks.iter().flat_map(Rack::namespaces);
    if image.is_community() && !config.namespaces.is_empty() {
        findings.refuse(format!("{FIELD}.namespaces"), format!("spreading copies over racks {NEEDS_ENTERPRISE}"));
    }
    for (index, name) in
        config.namespaces.iter().enumerate().filter(|(_, name)| namespaces().all(|it| it.0.name() != *name))
    {
        findings.refuse(
            format!("{FIELD}.namespaces[{index}]"),
            format!("there is no namespace {name:?}; correct the name"),
        );
    }
    for namespace in namespaces() {
        let name = namespace.0.name();
        let differs = |other: super::Namespace| {
            (other.copies(), other.is_strong()) != (namespace.copies(), namespace.is_strong())
        };
        if let Some(other) = namespaces().find(|other| other.0.name() == name).filter(|first| differs(*first)) {
            let message =
                format!("differs from {} in replication-factor or strong-consistency; make them equal", other.0.field);
            findings.refuse(&namespace.0.field, message);
        }
    }
    for (key, given) in [
        ("rollingUpdateBatchSize", &config.rolling_update_batch_size),
        ("scaleDownBatchSize", &config.scale_down_batch_size),
    ] {
        let field = format!("{FIELD}.{key}");
        let Some(most) = batch(given.as_ref(), MAX_SIZE) else {
            findings.refuse(field, NO_COUNT);
            continue;
        };
        let obstacle = namespaces().find_map(|namespace| {
            let name = namespace.0.name();
            let homes = racks.iter().filter(|rack| rack.size > 0 && rack.namespaces().any(|it| it.0.name() == name));
            let why = match () {
                _ if namespace.0.get("rack-id").is_none() => "is not in spec.rackConfig.namespaces",
                _ if homes.count() < 2 => "is in only one rack",
                _ if namespace.copies() < 2 => "has a replication-factor of 1",
                _ if namespace.is_strong() && key == "scaleDownBatchSize" => "has strong consistency",
                _ => return None,
            };
            Some(format!("a batch could take every copy of a record, as namespace {name} {why}; remove the batch size"))
        });
        if let Some(message) = obstacle.filter(|_| most > 1) {
            findings.refuse(field, message);
        }
    }
}

fn check_rosters(spec: &ClusterSpec, racks: &[Rack], findings: &mut Findings) {
    const LIST: &str = "spec.rosterNodeBlockList";
    for (index, id) in
        spec.roster_node_block_list.iter().enumerate().filter(|(_, id)| u64::from_str_radix(id, 16).is_err())
    {
        findings.refuse(
            format!("{LIST}[{index}]"),
            format!("{id:?} is no node id; write it like 1a0, for rack 1 and pod 0"),
        );
    }
    let strong = racks.iter().flat_map(Rack::namespaces).filter(|it| it.is_strong());
    let strong: BTreeMap<_, _> = strong.map(|namespace| (namespace.0.name(), namespace.copies())).collect();
    if strong.is_empty() {
        findings.ignore_if_set(LIST, &spec.roster_node_block_list, "no namespace has strong consistency");
        for (index, rack) in racks.iter().enumerate() {
            let field = format!("{FIELD}.racks[{index}].forceBlockFromRoster");
            findings.ignore_if_set(field, &rack.off_roster, "no namespace has strong consistency");
        }
    }
    // A size that is too low for any choice of racks has been refused already.
    let size: u32 = racks.iter().map(|rack| rack.size).sum();
    for (name, copies) in strong.into_iter().filter(|(_, copies)| *copies <= size) {
        let homes = racks.iter().filter(|rack| rack.namespaces().any(|it| it.0.name() == name));
        let nodes = homes.flat_map(|rack| (0..rack.size).map(move |ordinal| (rack, ordinal)));
        // The ids of a rack with a revision depend on the cluster's past. The agents shrink no roster too far either.
        let is_off = |rack: &Rack, ordinal| {
            let id = node_id::format(rack.key.id, node_id::PLAIN, ordinal);
            rack.off_roster || rack.key.revision.is_empty() && is_blocked(spec, &id)
        };
        let listed = nodes.clone().filter(|(rack, ordinal)| !is_off(rack, *ordinal)).count();
        if listed < copies as usize {
            let (field, remedy) =
                if listed < nodes.count() { (LIST, "block fewer") } else { ("spec.size", "use more") };
            findings.refuse(field, format!("leaves {listed} nodes for the {copies} copies of {name}; {remedy}"));
        }
    }
}

pub fn is_blocked(spec: &ClusterSpec, node_id: &str) -> bool {
    let number = |id: &str| u64::from_str_radix(id, 16).ok();
    spec.roster_node_block_list.iter().any(|blocked| number(blocked) == number(node_id))
}
