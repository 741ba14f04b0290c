mod changes;
mod disruption;
mod interfaces;
mod isolation;
mod nonsense;
mod objects;
mod refusals;
mod replication_factor;
mod revisions;
mod scaling;

use holdfast_protocol::aerospike::Bundle;
use holdfast_reconciler::{Children, Images, Inputs, MemberSet, validate};
use holdfast_runtime::findings::Invalid;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::api::{AerospikeCluster, ClusterKind};
use crate::names::identity;
use crate::racks::Racks;
use crate::render;
use crate::render::sets::SetBuilder;
use crate::validate::Cluster;

/// Each edit is a path into the spec, with `/` between its steps, and the value to put there.
fn object(edits: &[(&str, Value)]) -> AerospikeCluster {
    let claim = |mode: &str| json!({"persistentVolume": {"size": "1Gi", "storageClass": "ssd", "volumeMode": mode}});
    let mut spec = json!({
        "size": 3,
        "image": "aerospike/aerospike-server-enterprise:8.1.2.0",
        "storage": {"volumes": [
            {"name": "work", "aerospike": {"path": "/opt/aerospike"}, "source": claim("Filesystem")},
            {"name": "disk", "aerospike": {"path": "/dev/a"}, "source": claim("Block"), "initMethod": "dd"},
        ]},
        "aerospikeConfig": {
            "network": {"service": {"port": 3000}, "fabric": {"port": 3001}, "heartbeat": {"port": 3002}},
            "namespaces": [{"name": "test", "storage-engine": {"type": "device", "devices": ["/dev/a"]}}],
        },
    });
    for (path, value) in edits {
        let place = path.split('/').fold(&mut spec, |at, step| match (step.parse::<usize>(), at) {
            (Ok(index), Value::Array(items)) => {
                items.resize(items.len().max(index + 1), Value::Null);
                &mut items[index]
            }
            (_, at) => &mut at[step],
        });
        *place = value.clone();
    }
    AerospikeCluster::new("demo", "c", spec)
}

fn validated(object: &AerospikeCluster) -> Result<Cluster, Invalid> {
    validate::<ClusterKind>(object).0
}

fn inputs(object: &AerospikeCluster) -> Inputs {
    Inputs::new(identity(object, None::<u32>), Default::default(), Timestamp::UNIX_EPOCH)
}

fn cluster(edits: &[(&str, Value)]) -> Cluster {
    validated(&object(edits)).unwrap_or_else(|invalid| panic!("{invalid}"))
}

fn sets(edits: &[(&str, Value)], bundle: Option<&Bundle>, mut racks: Racks) -> Vec<MemberSet> {
    let (object, cluster) = (object(edits), cluster(edits));
    for rack in &cluster.racks {
        racks.entry(rack.key.clone()).or_default();
    }
    let identity = identity(&object, racks.keys().cloned());
    let (images, replication_factors) =
        (&Images::default(), &render::replication_factor::wanted(Some(&cluster), bundle, &racks));
    SetBuilder { object: &object, identity: &identity, cluster: Some(&cluster), bundle, images, replication_factors }
        .build(&racks)
}

fn two_racks() -> (&'static str, Value) {
    ("rackConfig", json!({"namespaces": ["test"], "racks": [{"id": 1, "zone": "a"}, {"id": 2}]}))
}

fn secured() -> [(&'static str, Value); 2] {
    let admin = json!({"name": "admin", "secretName": "admin", "roles": ["sys-admin", "user-admin"]});
    [("aerospikeConfig/security", json!({})), ("aerospikeAccessControl", json!({"users": [admin]}))]
}
