//! The `PDBPolicy` kind. Doc comments here become the CRD's descriptions.
//!
//! It has no field that PDB Operator's CRD lacks, so the controller works the same under either.

use std::collections::BTreeMap;

use holdfast_runtime::crd::{Definition, object_schema, schema_of};
use holdfast_runtime::window::MaintenanceWindow;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{ApiResource, GroupVersionKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The API's name in `run --apis`.
pub const API: &str = "budgets";
/// On each policy, until its budgets are gone.
pub const FINALIZER: &str = "holdfast.dev/budgets";
pub(crate) const ONE_LIMIT: &str = "has both minAvailable and maxUnavailable; keep one";
pub(crate) const AN_AMOUNT: &str = "write a number of pods, or a percentage up to 100%";

pub fn resource() -> ApiResource {
    let kind = GroupVersionKind::gvk("availability.pdboperator.io", "v1alpha1", "PDBPolicy");
    ApiResource::from_gvk_with_plural(&kind, "pdbpolicies")
}

/// Which workloads get which budget.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// How many pods must stay available: 20%, 50%, 75% or 90%, or for `custom` what `customPDBConfig` says.
    pub availability_class: Class,
    /// The workloads to cover. Every criterion that is given must hold.
    pub workload_selector: WorkloadSelector,
    /// Of the policies that select a workload, the highest wins. Default: 0.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub priority: i32,
    /// A workload's own class counts never (`strict`), from `minimumClass` up (`flexible`), or always (`advisory`).
    /// Default: `advisory`.
    #[serde(default)]
    pub enforcement: Enforcement,
    /// Under `flexible`, the lowest class that a workload may choose. Default: `availabilityClass`.
    pub minimum_class: Option<Class>,
    /// Under `advisory`, whether a workload may choose its class. Default: true.
    pub allow_override: Option<bool>,
    /// Under `advisory`, an annotation that a workload needs in order to choose its class.
    #[serde(default)]
    pub override_requires_annotation: String,
    /// Under `advisory`, whether it needs the annotation `pdboperator.io/override-reason` for that.
    #[serde(default)]
    pub override_requires_reason: bool,
    /// The figure of the class `custom`, and for any class the rule for unhealthy pods.
    #[serde(default, rename = "customPDBConfig")]
    pub custom: Custom,
    /// Whether a workload needs two replicas to get a budget. Default: true.
    pub enforce_min_replicas: Option<bool>,
    /// The times at which the budgets are removed.
    #[serde(default)]
    pub maintenance_windows: Vec<MaintenanceWindow>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    NonCritical,
    #[default]
    Standard,
    HighAvailability,
    MissionCritical,
    Custom,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Enforcement {
    Strict,
    Flexible,
    #[default]
    Advisory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Function {
    Core,
    Management,
    Security,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum UnhealthyPods {
    IfHealthyBudget,
    AlwaysAllow,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadSelector {
    /// Any one of these. Empty means all that the policy may reach: its own, or all if its own is trusted.
    pub namespaces: Vec<String>,
    /// Any one of these, compared with the annotation `pdboperator.io/workload-name`, or else the object's name.
    pub workload_names: Vec<String>,
    /// Any one of these, compared with the annotation `pdboperator.io/workload-function`, or else `core`.
    pub workload_functions: Vec<Function>,
    /// Labels of the workload itself, not of its pods.
    pub match_labels: BTreeMap<String, String>,
    /// Requirements on those labels.
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// `NotIn` also holds where the label is missing.
    #[schemars(extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist"]))]
    pub operator: String,
    /// For `In` and `NotIn`.
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Custom {
    /// A number of pods or a percentage. With neither this nor `maxUnavailable`, it is 50%.
    pub min_available: Option<IntOrString>,
    /// A number of pods or a percentage, in place of `minAvailable`.
    pub max_unavailable: Option<IntOrString>,
    /// `IfHealthyBudget` protects pods that are not ready too, which can block a drain. Default: `AlwaysAllow`.
    pub unhealthy_pod_eviction_policy: Option<UnhealthyPods>,
}

/// What the controller last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// The first 2,000 workloads that it selects, won or not: `NAMESPACE/NAME` for a Deployment, else
    /// `NAMESPACE/KIND/NAME`.
    pub applied_to_workloads: Vec<String>,
    /// The first 2,000 budgets of the workloads that it wins, as `NAMESPACE/NAME`.
    pub pdbs_managed: Vec<String>,
    /// When this status last changed.
    pub last_applied_time: Option<Time>,
    /// `Ready` and `Validated`, and others while they hold.
    pub conditions: Vec<Condition>,
}

impl Class {
    const ALL: [Self; 5] =
        [Self::NonCritical, Self::Standard, Self::HighAvailability, Self::MissionCritical, Self::Custom];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|class| class.name() == name)
    }

    pub fn name(self) -> &'static str {
        ["non-critical", "standard", "high-availability", "mission-critical", "custom"][self as usize]
    }

    pub(crate) fn percent(self, function: Function) -> u32 {
        match (self, function) {
            (Self::NonCritical, Function::Security) => 50,
            (Self::NonCritical, _) => 20,
            (Self::Standard, Function::Security) | (Self::HighAvailability, _) => 75,
            (Self::Standard | Self::Custom, _) => 50,
            (Self::MissionCritical, _) => 90,
        }
    }
}

impl Enforcement {
    pub fn name(self) -> &'static str {
        ["strict", "flexible", "advisory"][self as usize]
    }
}

impl Function {
    pub(crate) const ALL: [Self; 3] = [Self::Core, Self::Management, Self::Security];

    pub fn name(self) -> &'static str {
        ["core", "management", "security"][self as usize]
    }
}

impl UnhealthyPods {
    pub fn name(self) -> &'static str {
        ["IfHealthyBudget", "AlwaysAllow"][self as usize]
    }
}

pub fn definitions() -> Vec<Value> {
    let mut spec = schema_of::<Spec>();
    let custom = &mut spec["properties"]["customPDBConfig"];
    custom["x-kubernetes-validations"] =
        json!([{"rule": "!has(self.minAvailable) || !has(self.maxUnavailable)", "message": ONE_LIMIT}]);
    for limit in ["minAvailable", "maxUnavailable"] {
        let rule = "type(self) == int ? self >= 0 : self.matches('^([0-9]{1,9}|[0-9]{1,2}%|100%)$')";
        custom["properties"][limit]["maxLength"] = 9.into();
        custom["properties"][limit]["x-kubernetes-validations"] = json!([{"rule": rule, "message": AN_AMOUNT}]);
    }
    let definition = Definition {
        api: API,
        resource: resource(),
        namespaced: true,
        short_names: &["pdbp"],
        categories: &["pdb-operator"],
        columns: &[
            ["Availability Class", "string", ".spec.availabilityClass"],
            ["Enforcement", "string", ".spec.enforcement"],
            ["Priority", "integer", ".spec.priority"],
            ["Workloads", "string", r#".status.conditions[?(@.type=="Ready")].message"#],
        ],
        schema: object_schema::<Status>("Gives each workload that it selects a PodDisruptionBudget.", spec),
    };
    vec![definition.to_value()]
}
