//! One replica set, or the routers, from wherever the manifest describes them.

use holdfast_mongodb::model::{MAX_MEMBERS, Part, Placement, ReplicaSet, ResourceKind, Workload};
use holdfast_mongodb::spec::{MemberConfig, PodSpec, StatefulSetOverride};
use holdfast_mongodb::validate::workload::{self, Layer, Shape};
use holdfast_mongodb::validate::{self, config, members, pod_spec};
use holdfast_protocol::mongodb::{Config, JOURNAL_DIR, LOG_DIR};
use holdfast_runtime::crd::Embedded;
use holdfast_runtime::findings::Findings;
use serde_json::json;

use super::security;
use crate::api::MongoDbSpec;

/// A value, and where it stands.
#[derive(Clone)]
pub struct Given<T> {
    pub field: String,
    pub value: T,
}

impl<T> Given<T> {
    pub fn new(field: impl Into<String>, value: T) -> Self {
        Self { field: field.into(), value }
    }
}

#[derive(Clone)]
pub struct PartSpec<'a> {
    pub kind: ResourceKind,
    pub members: Given<Option<i32>>,
    /// Its field is the section that holds it, and so is `config`'s.
    pub member_config: Given<&'a [MemberConfig]>,
    pub config: Given<Option<&'a Embedded>>,
    /// Each is laid over those before it. Never empty.
    pub pod_specs: Vec<Given<&'a PodSpec>>,
    /// Laid over the resource's.
    pub stateful_set: Option<Given<&'a StatefulSetOverride>>,
}

pub fn count(Given { field, value }: &Given<Option<i32>>, most: u32, findings: &mut Findings) -> Option<u32> {
    let count = value.and_then(|count| u32::try_from(count).ok()).filter(|count| (1..=most).contains(count));
    if count.is_none() {
        let cause = value.map_or("is required".into(), |count| format!("cannot be {count}"));
        findings.refuse(field, format!("{cause}; use 1 to {most}"));
    }
    count
}

impl PartSpec<'_> {
    pub fn read(
        &self,
        name: &str,
        spec: &MongoDbSpec,
        shared: &ReplicaSet,
        findings: &mut Findings,
    ) -> Option<ReplicaSet> {
        let kind = self.kind;
        let mut set = ReplicaSet { kind, name: kind.stem(name), ..shared.clone() };
        if let Some(tls) = &mut set.tls {
            tls.secret = format!("{}{}-cert", security::certificate_prefix(&spec.security), set.name);
            findings.object_name("spec.security.certsSecretPrefix", &tls.secret);
        }
        let own = config::read(kind, &self.config.field, self.config.value, set.tls.as_mut(), findings);
        set.config = Config { mechanisms: shared.config.mechanisms.clone(), open: shared.config.open, ..own };
        set.prometheus = validate::prometheus("spec", spec.prometheus.as_ref(), &mut set.config, findings);
        let workload = self.workload(spec, &set.config, findings);
        let members = count(&self.members, MAX_MEMBERS, findings)?;
        let Given { field, value } = &self.member_config;
        let options = members::options(field, value, members, findings);
        set.placements = vec![Placement { members, options, workload, ..Placement::default() }];
        members::check_votes(&format!("{field}.memberConfig"), &set.placements, 0, findings);
        config::check_edition(kind, &self.config.field, &set.config, &set.version, &set.placements, findings);
        Some(set)
    }

    fn workload(&self, spec: &MongoDbSpec, config: &Config, findings: &mut Findings) -> Workload {
        let is_routers = self.kind.is_routers();
        let is_ephemeral = spec.persistent == Some(false) && !is_routers;
        let mut claims_from = &self.pod_specs[0];
        for given @ Given { field, value } in &self.pod_specs {
            pod_spec::report_retired(field, value, findings);
            if is_routers || is_ephemeral {
                let why = if is_routers { "a router holds no data" } else { "spec.persistent is false" };
                findings.ignore_if_set(format!("{field}.persistence"), &value.persistence, why);
            } else if value.persistence.is_some() {
                claims_from = given;
            }
        }
        let size = if self.kind == ResourceKind::Deployment(Part::ConfigServers) { "5G" } else { "16G" };
        let claims = match () {
            () if is_routers => Vec::new(),
            () if is_ephemeral => pod_spec::claims("spec", &PodSpec::default(), size, findings),
            () => pod_spec::claims(&claims_from.field, claims_from.value, size, findings),
        };

        // A pod's volume takes the place of the claim that has its name.
        let scratch =
            Embedded([("spec".into(), json!({"volumes": [{"name": "data", "emptyDir": {}}]}))].into_iter().collect());
        let mut shared = spec.stateful_set.clone();
        if is_routers {
            shared.spec.0.remove("volumeClaimTemplates");
        }
        let fields: Vec<_> = self.pod_specs.iter().map(|given| format!("{}.podTemplate", given.field)).collect();
        let templates = fields.iter().zip(&self.pod_specs);
        let mut layers = Vec::from_iter(is_ephemeral.then_some(Layer::Template("spec.persistent", &scratch)));
        layers.extend(
            templates.filter_map(|(field, given)| Some(Layer::Template(field, given.value.pod_template.as_ref()?))),
        );
        layers.push(Layer::StatefulSet("spec.statefulSet", &shared));
        layers.extend(self.stateful_set.iter().map(|given| Layer::StatefulSet(&given.field, given.value)));
        let directories = [config.data_dir.as_str(), JOURNAL_DIR, LOG_DIR];
        let shape = Shape {
            container: self.kind.container(),
            absorbed: workload::MONGOD_HELPERS,
            claims,
            directories: &directories[if is_routers { 2 } else { 0 }..],
            selector: workload::OPS_MANAGER_SELECTOR,
        };
        workload::read(&layers, &shape, findings)
    }
}
