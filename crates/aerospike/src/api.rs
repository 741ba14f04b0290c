//! The `AerospikeCluster` resource of `asdb.aerospike.com/v1`, and of `v1beta1`, whose spec is a subset.

mod access;
pub mod spec;
pub mod status;
mod storage;

use holdfast_protocol::aerospike::ENGINE;
use holdfast_runtime::crd::{Definition, also_serve, object_schema, schema_of, service_name_schema};
use holdfast_runtime::object::{Kind, Object};
use holdfast_runtime::syntax::MAX_STATEFUL_SET_CHARS;
use kube::core::ApiResource;
use serde_json::{Value, json};

use self::status::ClusterStatus;

/// It leaves room for the rack id 0.
pub const MAX_NAME_CHARS: usize = MAX_STATEFUL_SET_CHARS - 2;
pub const MAX_SIZE: u32 = 256;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterKind;

impl Kind for ClusterKind {
    const GROUP: &'static str = "asdb.aerospike.com";
    const VERSION: &'static str = "v1";
    const KIND: &'static str = "AerospikeCluster";
    const PLURAL: &'static str = "aerospikeclusters";
    type Status = ClusterStatus;
}

pub type AerospikeCluster = Object<ClusterKind>;

/// Read from the raw spec, so that it holds for an invalid manifest too.
pub(crate) fn is_paused(object: &AerospikeCluster) -> bool {
    object.spec.to_value()["paused"] == true
}

pub fn definitions() -> Vec<Value> {
    let definition = Definition {
        api: ENGINE,
        resource: ApiResource::erase::<AerospikeCluster>(&()),
        namespaced: true,
        short_names: &[],
        categories: &[],
        columns: &[
            ["Size", "integer", ".spec.size"],
            ["Image", "string", ".spec.image"],
            ["MultiPodPerHost", "boolean", ".spec.podSpec.multiPodPerHost"],
            ["HostNetwork", "boolean", ".spec.podSpec.hostNetwork"],
            ["Phase", "string", ".status.phase"],
        ],
        schema: schema(),
    };
    let mut crd = definition.to_value();
    crd["spec"]["versions"][0]["subresources"]["scale"] = json!({
        "specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size", "labelSelectorPath": ".status.selector",
    });
    also_serve(&mut crd, "v1beta1");
    vec![crd]
}

fn schema() -> Value {
    let mut spec = schema_of::<spec::ClusterSpec>();
    spec["required"] = json!(["size", "image", "aerospikeConfig"]);
    spec["properties"]["size"]["minimum"] = 1.into();
    spec["properties"]["size"]["maximum"] = MAX_SIZE.into();
    spec["properties"]["operations"]["maxItems"] = 1.into();
    let description = "An Aerospike cluster: equal nodes, in one or more racks, that share out the records.";
    let mut schema = object_schema::<ClusterStatus>(description, spec);
    schema["properties"]["metadata"]["properties"]["name"] = service_name_schema(MAX_NAME_CHARS);
    schema
}
