//! The MongoDB engine: `MongoDBCommunity`, and the replica set that Ops Manager's Application Database shares with it.

pub mod commands;
pub mod community;
pub mod footprint;
pub mod indexes;
pub mod layout;
pub mod model;
pub mod replica_set;
pub mod spec;
pub mod validate;
pub mod version;
