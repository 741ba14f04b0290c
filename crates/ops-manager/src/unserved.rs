//! The kinds of MongoDB's operator that Holdfast does not serve.

use holdfast_reconciler::commands::{Unserved, group_and_kind};
use serde_json::Value;

pub fn recognize(object: &Value) -> Option<Unserved> {
    Some(match group_and_kind(object)? {
        ("mongodb.com", "MongoDBMultiCluster") => Unserved::Database,
        ("mongodb.com", "ClusterMongoDBRole") => {
            Unserved::companion("the role is not created", "list it under spec.security.roles of its database")
        }
        ("mongodb.com", "MongoDBSearch") => Unserved::companion(
            "no search server runs, so $search and $vectorSearch queries fail",
            "leave a database that needs them with MongoDB's operator",
        ),
        _ => return None,
    })
}
