//! `MongoDB` and `MongoDBUser` on real nodes, sharded and not, with the official driver as their client.

mod life;
mod security;
mod unsharded;
