use std::collections::BTreeMap;

use holdfast_protocol::backup::Backups;
use holdfast_protocol::import::Import;
use holdfast_protocol::postgres::Config;
use holdfast_protocol::standby::Standby;
use holdfast_protocol::{Bundle, TlsFiles, VERSION};
use holdfast_reconciler::secrets::{Credentials, random_text};
use holdfast_reconciler::{Children, Identity, Observed, lease_name};

use super::{Accepted, peer_service};
use crate::validate::{Database, Storage};

/// What goes into the next bundle. Where a part is refused or missing, the previous bundle's stays.
pub struct BundleParts<'a> {
    pub previous: Option<&'a Bundle<Config>>,
    pub accepted: Option<(&'a Database, &'a Accepted)>,
    pub credentials: &'a Credentials,
    pub tls: Option<TlsFiles>,
    pub lease_uid: String,
    pub backups: Option<Backups>,
    pub standby: Option<Standby>,
    pub halting_since: Option<i64>,
    pub import: Option<Import>,
}

impl BundleParts<'_> {
    /// Its digest is left blank.
    pub fn assemble(self, identity: &Identity, children: &Children, observed: &Observed) -> Bundle<Config> {
        let Self { previous, accepted, credentials, tls, lease_uid, backups, standby, halting_since, import } = self;
        let mut configs: BTreeMap<_, _> = previous.map(|previous| previous.configs.clone()).unwrap_or_default();
        // A server that refused its assigned configuration still runs the one that it reports.
        let loaded =
            |revision: &str| children.pods.iter().flat_map(|pod| &pod.report).any(|report| report.config == revision);
        configs.retain(|revision, _| observed.configs_in_use.contains(revision) || loaded(revision));
        configs.extend(accepted.map(|(_, wanted)| (wanted.target.revision.config.clone(), wanted.config.clone())));
        let (replicas, volume_bytes, ephemeral) = match (accepted, previous) {
            (Some((database, _)), _) => match database.storage {
                Storage::Durable { bytes, .. } => {
                    (observed.sizes[0].wanted, smallest_volume(children).unwrap_or(bytes), false)
                }
                Storage::Ephemeral { bytes } => (observed.sizes[0].wanted, bytes.unwrap_or_default(), true),
            },
            (None, Some(previous)) => (previous.replicas, previous.volume_bytes, previous.ephemeral),
            (None, None) => (observed.sizes[0].wanted, 0, false),
        };
        let (offers_tls, adaptive_sync) = match accepted {
            Some((database, _)) => (database.tls.is_some(), !database.asynchronous),
            None => previous.map_or((false, false), |previous| (previous.tls.is_some(), previous.adaptive_sync)),
        };
        let needs_tls = offers_tls || configs.values().any(|config| config.tls);
        Bundle {
            version: VERSION,
            digest: String::new(),
            database: identity.name().into(),
            peer_service: peer_service(identity),
            replicas,
            lease: lease_name(identity),
            lease_uid,
            peer_key: previous.map_or_else(|| random_text(43), |previous| previous.peer_key.clone()),
            username: credentials.username.clone(),
            password: credentials.password.clone(),
            tls: tls.or_else(|| previous?.tls.clone()).filter(|_| needs_tls),
            volume_bytes,
            ephemeral,
            adaptive_sync,
            backups,
            tuning: accepted.map_or_else(|| previous?.tuning, |(database, _)| database.configuration.tuning),
            standby,
            halting_since,
            import,
            election: accepted.map_or_else(|| previous?.election, |(database, _)| database.election),
            poolers: previous.and_then(|previous| previous.poolers.clone()),
            access: previous.and_then(|previous| previous.access.clone()),
            upgrade: previous.and_then(|previous| previous.upgrade.clone()),
            configs,
        }
    }
}

/// What the volumes really have, which may be more than was asked for, or less while they grow.
fn smallest_volume(children: &Children) -> Option<u64> {
    let in_use = children.claims.iter().filter(|claim| !claim.retired && !claim.deleting);
    in_use.map(|claim| claim.capacity_bytes).filter(|bytes| *bytes > 0).min()
}
