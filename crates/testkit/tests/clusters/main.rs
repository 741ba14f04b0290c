//! An Application Database in three Kubernetes clusters, each with an API server of its own. The operator runs in the
//! first. The application runs only where a test loads its stand-in.

mod aerospike;
mod deletion;
mod drains;
mod layout;
mod lists;
mod ops_manager;
mod outages;
mod standby;
