//! A `MongoDB` as a valid manifest and its users describe it.

use holdfast_mongodb::model::ReplicaSet;
use holdfast_mongodb::sharded_cluster::ShardedCluster;

use crate::project::ProjectSpec;
use crate::users::UserObject;

#[derive(Clone, Debug)]
pub struct Deployment {
    pub form: Form,
    pub project: Option<ProjectSpec>,
    /// The `MongoDBUser` objects that name it.
    pub users: Vec<UserObject>,
}

#[derive(Clone, Debug)]
pub enum Form {
    ReplicaSet(Box<ReplicaSet>),
    Sharded(Box<ShardedCluster>),
}

impl Deployment {
    /// The replica set that holds the users.
    pub fn lead(&self) -> &ReplicaSet {
        match &self.form {
            Form::ReplicaSet(set) => set,
            Form::Sharded(cluster) => &cluster.config_servers,
        }
    }

    /// The lead comes first.
    pub fn templates_mut(&mut self) -> Vec<&mut ReplicaSet> {
        match &mut self.form {
            Form::ReplicaSet(set) => vec![set],
            Form::Sharded(cluster) => {
                let ShardedCluster { config_servers, routers, shard, overrides, .. } = &mut **cluster;
                [config_servers, routers, shard].into_iter().chain(overrides.values_mut()).collect()
            }
        }
    }

    pub fn parts(&self, name: &str) -> Vec<ReplicaSet> {
        match &self.form {
            Form::ReplicaSet(set) => vec![(**set).clone()],
            Form::Sharded(cluster) => cluster.parts(name),
        }
    }

    pub fn replica_set(&self) -> Option<&ReplicaSet> {
        if let Form::ReplicaSet(set) = &self.form { Some(set) } else { None }
    }

    pub fn sharded(&self) -> Option<&ShardedCluster> {
        if let Form::Sharded(cluster) = &self.form { Some(cluster) } else { None }
    }
}
