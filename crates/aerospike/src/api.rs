//! The `AerospikeCluster` resource of `asdb.aerospike.com/v1`.

mod access;
pub mod spec;
mod storage;

use holdfast_protocol::aerospike::ENGINE;
use holdfast_runtime::crd::{Definition, object_schema, schema_of, service_name_schema};
use holdfast_runtime::object::{Kind, Object};
use kube::core::ApiResource;
use serde_json::{Value, json};

use crate::status::ClusterStatus;
use crate::validate::{MAX_NAME_CHARS, MAX_SIZE};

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
