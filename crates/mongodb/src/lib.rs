//! The MongoDB engine: `MongoDBCommunity`, and the replica sets and sharded clusters that the other kinds share with it.

pub mod commands;
pub mod community;
pub mod footprint;
pub mod indexes;
pub mod layout;
pub mod model;
pub mod replica_set;
pub mod sharded_cluster;
pub mod spec;
pub mod validate;
pub mod version;
