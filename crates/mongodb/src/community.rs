//! `MongoDBCommunity`: a replica set of its own.

pub mod api;
mod engine;
mod validate;

pub use self::validate::validate;
pub(crate) mod takeover;
