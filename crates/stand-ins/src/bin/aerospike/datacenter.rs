//! XDR's destinations, each with its queue of writes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use crate::arguments::Arguments;
use crate::conf::Section;

#[derive(Clone, Default, PartialEq)]
pub struct Destination {
    /// `host:port[:tls-name]`
    pub addresses: BTreeSet<String>,
    pub settings: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Datacenter {
    pub destination: Destination,
    pub namespaces: BTreeSet<String>,
    pub queue: VecDeque<(Instant, Vec<u8>)>,
    pub shipped: u64,
}

impl Datacenter {
    pub fn statistics(&self) -> String {
        let lag = self.queue.front().map_or(0, |(at, _)| at.elapsed().as_secs());
        format!("lag={lag};in_queue={};in_progress=0;success={};abandoned=0", self.queue.len(), self.shipped)
    }

    pub fn describe(&self) -> String {
        let joined = |names: &BTreeSet<String>| Vec::from_iter(names.iter().cloned()).join(",");
        let settings: String = self.destination.settings.iter().map(|(key, value)| format!("{key}={value};")).collect();
        let (addresses, namespaces) = (joined(&self.destination.addresses), joined(&self.namespaces));
        format!("{settings}node-address-port={addresses};namespaces={namespaces}")
    }
}

pub fn from_conf(conf: &Section) -> BTreeMap<String, Datacenter> {
    let datacenter = |dc: &Section| Datacenter {
        destination: Destination {
            addresses: dc.each("node-address-port").map(|words| words.join(":")).collect(),
            settings: (dc.entries.iter().filter(|entry| entry.key != "node-address-port"))
                .map(|entry| (entry.key.clone(), entry.words[0].clone()))
                .collect(),
        },
        namespaces: dc.all("namespace").map(|namespace| namespace.name.clone()).collect(),
        ..Datacenter::default()
    };
    conf.at(&["xdr"]).all("dc").map(|dc| (dc.name.clone(), datacenter(dc))).collect()
}

/// Says whether the change was taken.
pub fn set(datacenters: &mut BTreeMap<String, Datacenter>, arguments: &Arguments) -> bool {
    let Some(name) = arguments.get("dc") else { return true };
    let action = arguments.get("action");
    let Some(datacenter) = datacenters.get_mut(name) else {
        return action == Some("create") && datacenters.insert(name.into(), Datacenter::default()).is_none();
    };
    match (action, arguments.get("node-address-port"), arguments.get("namespace")) {
        (Some("delete"), ..) => datacenters.remove(name).is_some(),
        (Some("add"), Some(address), _) => datacenter.destination.addresses.insert(address.into()),
        (Some("remove"), Some(address), _) => datacenter.destination.addresses.remove(address),
        (Some("add"), _, Some(namespace)) => datacenter.namespaces.insert(namespace.into()),
        (Some("remove"), _, Some(namespace)) => datacenter.namespaces.remove(namespace),
        (None, _, Some(namespace)) => datacenter.namespaces.contains(namespace),
        (None, _, None) => {
            datacenter.destination.settings.extend(arguments.setting().map(|(key, value)| (key.into(), value.into())));
            true
        }
        _ => false,
    }
}
