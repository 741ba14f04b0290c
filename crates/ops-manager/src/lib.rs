//! The engine of `MongoDBOpsManager`: an Application Database, then the application, then its Backup Daemons and stores.
//!
//! Only `rest`, the client of Ops Manager's own API, does I/O.

mod address;
pub mod api;
mod api_key;
mod application;
pub mod application_database;
mod blank;
mod changes;
mod commands;
mod context;
mod daemons;
mod engine;
mod facts;
mod files;
mod history;
mod isolation;
mod json_record;
mod keys;
mod model;
mod monitoring;
pub mod project;
mod references;
mod removal;
mod render;
mod report;
mod rest;
pub mod status;
mod store_references;
mod stores;
mod takeover;
mod unserved;
mod validate;
mod versions;
mod workload;

pub use self::api::{ACCESS_LIST, API, MongoDbOpsManager, OpsManager, definitions};
