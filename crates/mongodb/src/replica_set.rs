//! Runs a replica set, whichever kind of resource describes it.

mod bundle;
mod checks;
mod connection;
mod converge;
mod credentials;
mod drains;
mod features;
mod keys;
mod place;
mod pod;
mod preview;
mod roster;
mod scram;
mod services;
mod standing;
mod surroundings;
mod survival;
#[cfg(test)]
pub(crate) mod tests;
mod tls;

use holdfast_members::Settings;
use holdfast_members::sites::{Site, Sites};
use holdfast_protocol::Sensitive;
use holdfast_protocol::backup::Backups;
use holdfast_runtime::Runtime;

pub(crate) use self::connection::Exporter;
pub use self::connection::escape;
pub use self::pod::pod_templates;
pub use self::preview::{Preview, preview, secrets};
pub use self::standing::{FAILED, PENDING, RUNNING, phase};
use crate::model::{Flavour, Series};

/// The name of the container that holds the agent and the server.
pub const CONTAINER: &str = "mongod";

/// The caches of one kind's replica sets, in every cluster.
pub struct Keeper {
    pub(crate) flavour: Flavour,
    pub sites: Sites,
    pub settings: Settings,
}

impl Keeper {
    pub fn new(runtime: &Runtime, flavour: Flavour, settings: Settings) -> Self {
        let site = Site::new(runtime);
        let site = if flavour == Flavour::ApplicationDatabase { site.with_appliers() } else { site };
        Self { flavour, sites: Sites::new(site), settings }
    }
}

/// How a replica set stands after a reconcile.
#[derive(Clone, Debug, Default)]
pub struct Kept {
    /// [`RUNNING`], [`PENDING`] or [`FAILED`], with the reason for the last two.
    pub phase: &'static str,
    pub message: String,
    /// A healthy primary serves, whatever else is under way.
    pub serving: bool,
    /// The set has existed, so its volumes may hold data.
    pub founded: bool,
    /// `host:port` of each wanted member that holds data.
    pub hosts: Vec<String>,
    /// Present once every member takes TLS: the authorities that their certificates come from, as PEM.
    pub authority: Option<String>,
    /// The first user's.
    pub password: Option<Sensitive>,
    pub feature_version: Option<Series>,
    /// How many data-bearing members each cluster has. The resource's own has no name.
    pub members: Vec<(Option<String>, u32)>,
    pub arbiters: u32,
    /// The clusters whose loss would leave a primary.
    pub survives_loss_of: Vec<String>,
    /// What the agents were told.
    pub backups: Option<Backups>,
    /// As in a member's report.
    pub restored: Option<String>,
}
