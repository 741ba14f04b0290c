//! The engine of `MongoDB` and `MongoDBUser`, of `mongodb.com/v1`: a standalone, a replica set or a sharded cluster.

pub mod api;
mod commands;
mod engine;
mod model;
mod project;
mod status;
mod users;
mod validate;

pub use self::users::check_user;
