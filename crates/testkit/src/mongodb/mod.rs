//! MongoDB under test: a `MongoDBCommunity`, a `MongoDB`, or the Application Database of a `MongoDBOpsManager`.

mod client;
mod deployment;
mod ledger;
mod manifest;
mod ops_manager;
mod recording;
mod replica_set;

pub use client::run_command;
pub use deployment::{Deployment, database_user, deployment};
pub use ledger::{Entries, Ledger};
pub use manifest::{
    PASSWORD, VERSION, application_database, community, pods_with, put_administrator, spread, user, volume_of,
};
pub use mongodb::bson::doc;
pub use ops_manager::{FIRST_RELEASE, OpsManager, SECOND_RELEASE};
pub use recording::Recording;
pub use replica_set::ReplicaSet;
