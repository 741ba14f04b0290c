//! An Application Database in three Kubernetes clusters, each with an API server of its own. The operator runs in the
//! first. The application itself does not run here.

mod layout;
mod lists;
mod outages;
