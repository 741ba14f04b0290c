//! The kinds of Aerospike's operator that Holdfast does not serve.

use holdfast_reconciler::commands::{Unserved, group_and_kind};
use serde_json::Value;

pub fn recognize(object: &Value) -> Option<Unserved> {
    let effect = match group_and_kind(object)? {
        ("asdb.aerospike.com", "AerospikeBackupService") => "the backup service is not deployed or updated",
        ("asdb.aerospike.com", "AerospikeBackup") => "its backups are not scheduled",
        ("asdb.aerospike.com", "AerospikeRestore") => "nothing is restored",
        _ => return None,
    };
    Some(Unserved::companion(effect, "run Aerospike's own backup service or tools, as Holdfast has no backups for it"))
}
