//! `PostgresDatabase` and `PostgresRole`: an application's database, its roles and their Secrets, from manifests.
//!
//! The controller plans all the objects of one server at a time, because they share its names. It never connects to the
//! server: it declares what is wanted in one Secret, and the primary's agent answers there.

pub mod api;
mod connection;
mod controller;
mod item;
mod plan;
mod validate;

pub use controller::run;
pub use validate::check;
