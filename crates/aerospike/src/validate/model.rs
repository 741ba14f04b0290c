//! A manifest that has passed validation.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use holdfast_protocol::aerospike::{DEFAULT_WORK_DIR, InitMethod, placeholder};
use k8s_openapi::api::core::v1::{self as core, Container, PersistentVolumeClaimSpec, PodSpec, VolumeMount};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

use super::{Clients, Edition, Image, hundredths};
use crate::api::spec::{AddressKind, ClusterSpec, Metadata, NetworkPolicy, SecretCerts};
use crate::conf::{Lookup, Section};
use crate::names::{RackKey, number_after};

#[derive(Clone, Debug)]
pub struct Cluster {
    pub name: String,
    pub spec: ClusterSpec,
    pub image: Image,
    pub size: u32,
    /// How many nodes drains may take together.
    pub max_unavailable: u32,
    /// Never empty.
    pub racks: Vec<Rack>,
    pub ports: Ports,
    pub pod: PodTemplate,
    pub clients: Clients,
}

#[derive(Clone, Debug, Serialize)]
pub struct PodTemplate {
    /// It holds the user's containers only.
    pub spec: PodSpec,
    pub server: Container,
    pub installer: Container,
}

#[derive(Clone, Debug)]
pub struct Rack {
    pub key: RackKey,
    pub size: u32,
    /// The labels that its Kubernetes nodes must have.
    pub placement: BTreeMap<String, String>,
    pub off_roster: bool,
    /// The cluster's, with this rack's scheduling.
    pub pod: PodSpec,
    pub volumes: Vec<Volume>,
    pub local_classes: Vec<String>,
    /// Its claims of those classes go with each pod that the rollout replaces.
    pub discards_local_volumes: bool,
    /// The whole file, with the agent's placeholders.
    pub conf: Section,
    pub shape: Shape,
}

/// What later edits of a rack are checked against. Its StatefulSet records this in an annotation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Shape {
    pub edition: Edition,
    pub multi_pod_per_host: bool,
    pub security: bool,
    pub ports: Ports,
    /// By channel.
    pub tls_names: BTreeMap<String, String>,
    /// The secondary networks over which nodes send each other records.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub fabric_networks: BTreeSet<String>,
    pub placement: BTreeMap<String, String>,
    /// A digest of each claim but for its size.
    pub claims: BTreeMap<String, String>,
    /// The volumes whose claims go with their nodes.
    pub cascade: BTreeSet<String>,
    pub namespaces: BTreeMap<String, NamespaceShape>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NamespaceShape {
    pub copies: u32,
    pub strong: bool,
    pub stores: BTreeSet<String>,
}

impl Shape {
    /// Some namespace has one copy of each record, in memory.
    pub fn is_fragile(&self) -> bool {
        self.namespaces.values().any(|namespace| namespace.copies < 2 && namespace.stores.is_empty())
    }

    /// The ordinal of the claim's pod, if the claim is of this StatefulSet and has `cascadeDelete`.
    pub fn cascading_claim(&self, set: &str, claim: &str) -> Option<u32> {
        self.cascade.iter().find_map(|volume| number_after(&format!("{volume}-{set}"), claim))
    }

    pub fn to_annotation(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub name: String,
    pub field: String,
    pub source: Source,
    /// By container name. A device has a path, and no options.
    pub mounts: BTreeMap<String, VolumeMount>,
}

#[derive(Clone, Debug)]
pub enum Source {
    Claim(Box<Claim>),
    Pod(Box<core::Volume>),
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub spec: PersistentVolumeClaimSpec,
    pub metadata: Metadata,
    pub bytes: u64,
    pub block: bool,
    pub init: InitMethod,
    /// Absent for the default.
    pub wipe: Option<InitMethod>,
    pub cascade_delete: bool,
}

impl Volume {
    pub fn claim(&self) -> Option<&Claim> {
        match &self.source {
            Source::Claim(claim) => Some(claim),
            Source::Pod(_) => None,
        }
    }

    pub fn is_block(&self) -> bool {
        self.claim().is_some_and(|claim| claim.block)
    }

    pub fn server_path(&self) -> Option<&str> {
        self.mounts.get(super::SERVER_CONTAINER).map(|mount| mount.mount_path.as_str())
    }

    pub fn is_writable(&self) -> bool {
        let read_only = self.mounts.get(super::SERVER_CONTAINER).is_some_and(|mount| mount.read_only == Some(true));
        !read_only && !matches!(&self.source, Source::Pod(source) if source.empty_dir.is_none())
    }
}

impl Rack {
    /// The file system on which the server finds this path.
    pub fn volume_at(&self, path: &str) -> Option<&Volume> {
        let path = Path::new(path);
        let plain = path.is_absolute() && path.components().all(|part| part != std::path::Component::ParentDir);
        let holds =
            |volume: &&Volume| !volume.is_block() && volume.server_path().is_some_and(|at| path.starts_with(at));
        self.volumes.iter().filter(holds).max_by_key(|volume| volume.server_path().map(str::len)).filter(|_| plain)
    }

    pub fn work_dir(&self) -> &str {
        self.conf.child("service").and_then(|service| service.get("work-directory")).unwrap_or(DEFAULT_WORK_DIR)
    }

    /// The work directory, with its users, rosters and truncations, outlives the pod.
    pub fn keeps_metadata(&self) -> bool {
        self.volume_at(self.work_dir()).is_some_and(|volume| volume.claim().is_some())
    }

    /// The secondary networks that a channel such as `fabric` uses, each after the key of its line.
    pub fn networks(&self, channel: &str) -> Vec<(&str, &str)> {
        let lines =
            self.conf.child("network").and_then(|network| network.child(channel)).into_iter().flat_map(|it| &it.lines);
        lines.filter_map(|line| Some((line.key.as_str(), placeholder::network_name(&line.value)?))).collect()
    }

    pub fn uses_secondary_networks(&self) -> bool {
        !self.networks("service").is_empty() || !self.networks("fabric").is_empty()
    }

    pub fn namespaces(&self) -> impl Iterator<Item = Namespace<'_>> {
        Namespace::all(&self.conf)
    }
}

#[derive(Clone, Copy)]
pub struct Namespace<'a>(pub &'a Section);

impl<'a> Namespace<'a> {
    pub fn all(conf: &'a Section) -> impl Iterator<Item = Self> {
        conf.all("namespace").map(Self)
    }

    pub fn copies(self) -> u32 {
        self.0.get("replication-factor").and_then(|factor| factor.parse().ok()).unwrap_or(2)
    }

    pub fn is_strong(self) -> bool {
        self.0.is_on("strong-consistency")
    }

    /// Absent where the manifest does not say.
    pub fn starts_empty(self) -> Option<bool> {
        let engine = self.0.child("storage-engine")?;
        engine.get("cold-start-empty").map(|_| engine.is_on("cold-start-empty"))
    }

    /// Its devices and files, shadows included, with the lines that name them.
    pub fn stores(self) -> impl Iterator<Item = (&'a str, &'a crate::conf::Line)> {
        let lines = self.0.child("storage-engine").into_iter().flat_map(|engine| &engine.lines);
        let stores = lines.filter(|line| line.key == "device" || line.key == "file");
        stores.flat_map(|line| line.value.split(' ').map(move |path| (path, line)))
    }
}

/// By the container port's name, such as `service` or `tls-fabric`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ports(pub BTreeMap<String, u16>);

impl Ports {
    pub const CHANNELS: [&str; 5] = ["service", "heartbeat", "fabric", "admin", "info"];

    pub fn of(conf: &Section) -> Self {
        let channels = conf.child("network").into_iter().flat_map(|network| &network.children);
        let channels = channels.filter(|channel| Self::CHANNELS.contains(&channel.key.as_str()));
        let ports = channels.flat_map(|channel| {
            ["", "tls-"].into_iter().filter_map(|tls| {
                Some((format!("{tls}{}", channel.key), channel.get(&format!("{tls}port"))?.parse().ok()?))
            })
        });
        Self(ports.collect())
    }

    /// The ports that clients use.
    pub fn for_clients(&self) -> impl Iterator<Item = (&str, u16)> {
        let ports = self.0.iter().map(|(name, port)| (name.as_str(), *port));
        ports.filter(|(name, _)| !name.ends_with("heartbeat") && !name.ends_with("fabric"))
    }

    pub fn service(&self) -> Option<u16> {
        self.0.get("tls-service").or(self.0.get("service")).copied()
    }
}

/// One of the addresses that a node advertises.
#[derive(Clone, Copy, Debug)]
pub struct Advertised<'a> {
    /// How its keys start in `aerospike.conf`.
    pub prefix: &'static str,
    /// The name of the port behind it.
    pub port: &'static str,
    pub kind: AddressKind,
    /// For a `customInterface`.
    pub networks: &'a [String],
}

impl<'a> Advertised<'a> {
    pub fn all(policy: &'a NetworkPolicy) -> [Self; 4] {
        use AddressKind::{HostExternal, HostInternal};
        [
            ("access", "service", policy.access.unwrap_or(HostInternal), &policy.custom_access_network_names),
            (
                "alternate-access",
                "service",
                policy.alternate_access.unwrap_or(HostExternal),
                &policy.custom_alternate_access_network_names,
            ),
            (
                "tls-access",
                "tls-service",
                policy.tls_access.unwrap_or(HostInternal),
                &policy.custom_tls_access_network_names,
            ),
            (
                "tls-alternate-access",
                "tls-service",
                policy.tls_alternate_access.unwrap_or(HostExternal),
                &policy.custom_tls_alternate_access_network_names,
            ),
        ]
        .map(|(prefix, port, kind, networks)| Self { prefix, port, kind, networks })
    }

    /// Clients reach it through the pod's Kubernetes node.
    pub fn is_on_host(&self) -> bool {
        !matches!(self.kind, AddressKind::Pod | AddressKind::CustomInterface)
    }

    /// Absent if the agent knows the address by itself.
    pub fn address_lookup(&self) -> Option<Lookup> {
        let label = || format!("configured-{}-address", self.prefix.trim_start_matches("tls-"));
        match self.kind {
            AddressKind::HostExternal => Some(Lookup::ExternalIp),
            AddressKind::ConfiguredIp => Some(Lookup::NodeLabel(label())),
            _ => None,
        }
    }
}

impl Cluster {
    pub fn advertised(&self) -> impl Iterator<Item = Advertised<'_>> {
        Advertised::all(&self.spec.aerospike_network_policy).into_iter().filter(|it| self.ports.0.contains_key(it.port))
    }

    /// Clients reach some port through the pod's Kubernetes node.
    pub fn uses_hosts(&self) -> bool {
        self.advertised().any(|advertised| advertised.is_on_host())
    }

    /// Its clients may come from outside the pod network, or seem to.
    pub fn is_published(&self) -> bool {
        self.uses_hosts() || self.spec.pod_spec.host_network || self.spec.seeds_finder_services.load_balancer.is_some()
    }

    pub fn has_pod_services(&self) -> bool {
        self.spec.pod_spec.multi_pod_per_host && self.uses_hosts()
    }

    /// A namespace that keeps one copy of each record.
    pub fn unreplicated(&self) -> Option<Namespace<'_>> {
        self.racks.iter().flat_map(Rack::namespaces).find(|namespace| namespace.copies() < 2)
    }

    /// A namespace that loses records when a node restarts, as it keeps them once and in memory.
    pub fn fragile(&self) -> Option<&str> {
        let mut namespaces = self.racks.iter().flat_map(Rack::namespaces);
        namespaces.find(|it| it.copies().min(self.size) < 2 && it.stores().next().is_none()).map(|it| it.0.name())
    }

    pub fn rack(&self, key: &RackKey) -> Option<&Rack> {
        self.racks.iter().find(|rack| rack.key == *key)
    }

    /// Each Secret that must exist, with a field that names it.
    pub fn secrets(&self) -> BTreeMap<&str, &str> {
        let mut names = BTreeMap::new();
        for volume in self.racks.iter().flat_map(|rack| &rack.volumes) {
            let Source::Pod(source) = &volume.source else { continue };
            let required = source.secret.as_ref().filter(|secret| secret.optional != Some(true));
            names.extend(
                required.and_then(|secret| secret.secret_name.as_deref()).map(|name| (name, volume.field.as_str())),
            );
        }
        let users = self.spec.aerospike_access_control.iter().flat_map(|access| &access.users);
        names.extend(users.map(|user| (user.secret_name.as_str(), "spec.aerospikeAccessControl.users")));
        if let Some(source) = self.client_certificates() {
            let cas = source.ca_certs_source.iter().map(|it| &it.secret_name);
            names.extend(cas.chain([&source.secret_name]).map(|name| (name.as_str(), "spec.operatorClientCert")));
        }
        names.remove("");
        names
    }

    pub fn client_certificates(&self) -> Option<&SecretCerts> {
        self.spec.operator_client_cert.as_ref()?.secret_cert_source.as_ref()
    }

    /// What a user should know before applying the manifest.
    pub fn cautions(&self) -> Vec<String> {
        let mut cautions: Vec<_> = self.image.caution().into_iter().collect();
        for namespace in self.racks[0].namespaces().filter(|it| it.copies().min(self.size) < 2) {
            let cost =
                if namespace.stores().next().is_none() { "loses its records" } else { "hides its records meanwhile" };
            cautions.push(format!(
                "namespace {} has one copy of each record, so a node's restart {cost}",
                namespace.0.name()
            ));
        }
        let revives = |it: &Namespace| it.stores().next().is_some() && it.starts_empty().is_none();
        for namespace in self.racks[0].namespaces().filter(|it| self.image.is_community() && revives(it)) {
            cautions.push(format!(
                "a restart brings back records that were deleted from namespace {}, unless its storage-engine is a \
                 device with cold-start-empty: true",
                namespace.0.name()
            ));
        }
        let has_metadata =
            |rack: &Rack| rack.conf.child("security").is_some() || rack.namespaces().any(Namespace::is_strong);
        if self.racks.iter().any(|rack| has_metadata(rack) && !rack.keeps_metadata()) {
            cautions.push("the work directory goes with its pod, so users and rosters are lost if all pods go".into());
        }
        cautions
    }
}

/// A number, or a percentage of a rack that is rounded down. `None` if it is neither.
pub fn batch(given: Option<&IntOrString>, rack_size: u32) -> Option<u32> {
    given.map_or(Some(1), |given| Some((hundredths(given, rack_size)? / 100).max(1)))
}
