//! `MongoDBCommunity`: a replica set of its own.

pub mod api;
mod controller;
mod validate;

pub use self::controller::run;
pub use self::validate::validate;
