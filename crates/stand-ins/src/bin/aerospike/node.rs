//! One server's configuration and state.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::conf::Section;
use crate::{cluster, datacenter, metadata, namespace, settings};

pub struct Node {
    pub conf: Section,
    pub enterprise: bool,
    /// As Enterprise Edition, but no password logs in.
    pub federal: bool,
    pub build: String,
    pub state: Mutex<State>,
}

pub struct State {
    pub settings: settings::Settings,
    pub cluster: cluster::Cluster,
    pub metadata: metadata::Metadata,
    pub namespaces: BTreeMap<String, namespace::Namespace>,
    pub datacenters: BTreeMap<String, datacenter::Datacenter>,
}

impl Node {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_secured(&self) -> bool {
        self.conf.all("security").next().is_some()
    }
}
