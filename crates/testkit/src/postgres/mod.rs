//! Postgres databases under test.

pub mod application;
pub mod clients;
mod connect;
mod database;
mod recording;
mod sql;
mod standby;

pub use connect::connect_tcp;
pub use database::{Database, manifest};
pub use recording::{CREATE_TABLE, Recording, SERVICE_CLIENT, Via};
pub use sql::query;
pub use standby::{bind, following};

pub use crate::Member;
