//! A database of three members with volumes, for each engine, and the same edits to each.

use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use crate::{aerospike, mongodb, postgres, true_condition};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Specimen {
    Postgres,
    MongoDb,
    Aerospike,
}

impl Specimen {
    pub const ALL: [Self; 3] = [Self::Postgres, Self::MongoDb, Self::Aerospike];

    /// As `--apis` takes it.
    pub fn api(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::MongoDb => "mongodb",
            Self::Aerospike => "aerospike",
        }
    }

    pub fn resource(self) -> ApiResource {
        let (group, kind, plural) = match self {
            Self::Postgres => ("kubedb.com", "Postgres", "postgreses"),
            Self::MongoDb => ("mongodbcommunity.mongodb.com", "MongoDBCommunity", "mongodbcommunity"),
            Self::Aerospike => ("asdb.aerospike.com", "AerospikeCluster", "aerospikeclusters"),
        };
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", kind), plural)
    }

    /// MongoDB's needs the Secret `root-password`.
    pub fn manifest(self, name: &str) -> Value {
        match self {
            Self::Postgres => postgres::manifest(name, json!({"deletionPolicy": "WipeOut"})),
            Self::MongoDb => mongodb::community(name, json!({})),
            Self::Aerospike => {
                let source = json!({"persistentVolume": {"size": "1Gi"}});
                let volume = json!({"name": "data", "aerospike": {"path": "/opt/aerospike"}, "source": source});
                let storage = json!({"filesystemVolumePolicy": {"cascadeDelete": true}, "volumes": [volume]});
                aerospike::manifest(name, "aerospike/aerospike-server:8.1.2.0", json!({"storage": storage}))
            }
        }
    }

    /// A patch for the spec.
    pub fn sized(self, members: u32) -> Value {
        match self {
            Self::Postgres => json!({"replicas": members}),
            Self::MongoDb => json!({"members": members}),
            Self::Aerospike => json!({"size": members}),
        }
    }

    /// A patch for the spec that replaces every pod.
    pub fn with_memory(self, memory: &str) -> Value {
        let resources = json!({"requests": {"memory": memory}});
        match self {
            Self::Postgres => {
                json!({"podTemplate": {"spec": {"containers": [{"name": "postgres", "resources": resources}]}}})
            }
            Self::MongoDb => mongodb::pods_with(json!({"containers": [{"name": "mongod", "resources": resources}]})),
            Self::Aerospike => json!({"podSpec": {"aerospikeContainer": {"resources": resources}}}),
        }
    }

    /// Whether a database's status says that it is ready and has nothing left to do.
    pub fn is_settled(object: &Value) -> bool {
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        object["status"]["observedGeneration"] == object["metadata"]["generation"]
            && true_condition(object, "Ready").is_some()
            && conditions.any(|condition| condition["reason"] == "UpToDate")
    }
}
