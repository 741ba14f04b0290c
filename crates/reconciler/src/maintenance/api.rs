//! `MaintenancePolicy` of `holdfast.dev/v1alpha1`.

use holdfast_runtime::crd::{Definition, schema_of, schema_without_status, sections};
use holdfast_runtime::object::{Kind, Object};
use holdfast_runtime::window::MaintenanceWindow;
use kube::core::ApiResource;
use serde_json::{Value, json};

/// In the label of the CRD.
pub const API: &str = "maintenance";

pub type MaintenancePolicy = Object<PolicyKind>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicyKind;

impl Kind for PolicyKind {
    const GROUP: &str = "holdfast.dev";
    const VERSION: &str = "v1alpha1";
    const KIND: &str = "MaintenancePolicy";
    const PLURAL: &str = "maintenancepolicies";
    type Status = ();
}

sections! {
    pub struct PolicySpec {
        /// When restarts, switchovers and major upgrades may happen. With none, they may at any time.
        #[schemars(length(max = 100))]
        pub windows: Vec<MaintenanceWindow>,
        /// Grows the data volumes once one of them is 85% full.
        pub volumes: Option<VolumesSpec>,
    }

    pub struct VolumesSpec {
        /// How much they grow each time: a size such as `10Gi`, or a percentage. The default is `20%`.
        #[schemars(length(max = 32))]
        pub step: Option<String>,
        /// The size beyond which they do not grow, such as `500Gi`.
        #[schemars(length(max = 32))]
        pub limit: String,
    }
}

pub fn definition() -> Value {
    let mut spec = schema_of::<PolicySpec>();
    spec["properties"]["volumes"]["required"] = json!(["limit"]);
    let description = "When databases may be disturbed, and how their volumes grow. A database in the same namespace names \
                       it in the annotation `holdfast.dev/maintenance-policy`.";
    let definition = Definition {
        api: API,
        resource: ApiResource::erase::<MaintenancePolicy>(&()),
        namespaced: true,
        short_names: &["hfmp"],
        categories: &[],
        columns: &[["Step", "string", ".spec.volumes.step"], ["Limit", "string", ".spec.volumes.limit"]],
        schema: schema_without_status(description, spec),
    };
    definition.to_value()
}
