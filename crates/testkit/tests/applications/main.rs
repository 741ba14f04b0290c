//! Poolers, and databases and roles from manifests, with real clients.

mod access;
mod failovers;
mod maintenance;
mod pooler;
mod rules;

use holdfast_testkit::postgres::application::Stack;
