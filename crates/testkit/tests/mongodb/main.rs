//! MongoDB replica sets on real nodes, with the official driver as their client.
//!
//! Starting a replica set is the costly part, so each test takes one through several changes.

mod application_database;
mod checks;
mod keyfile;
#[path = "../features/mirror.rs"]
mod mirror;
mod nodes;
mod ops_manager;
mod pods;
mod scaling;
mod takeover;
mod tls;
mod users;
mod verbs;
mod versions;
mod volumes;
