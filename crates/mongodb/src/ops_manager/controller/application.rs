//! The application: where it runs, and in which order its clusters change.

use std::sync::Arc;

use holdfast_members::Refusal;
use holdfast_members::sites::{Absence, Site};
use holdfast_runtime::{Result, digest};
use semver::Version;

use super::crew::Crew;
use super::{Attempt, POLL, Pass};
use crate::indexes::Indexes;
use crate::ops_manager::history::{Access, parsed};
use crate::ops_manager::model::{Installation, Placement, Role};
use crate::ops_manager::render::files::Files;
use crate::ops_manager::render::{Group, Inputs};
use crate::replica_set::{Kept, RUNNING};

/// A placement, and how its cluster is reached.
pub struct Place<'a> {
    pub placement: &'a Placement,
    pub index: Option<u32>,
    pub site: Result<Arc<Site>, Refusal>,
}

/// What both roles' StatefulSets are made from.
pub struct Scene<'a> {
    pub installation: &'a Installation,
    pub places: &'a [Place<'a>],
    pub version: &'a Version,
    pub files: &'a Files,
}

pub fn waiting_for_database() -> Refusal {
    Refusal::waiting("WaitingForDatabase", "waiting for the Application Database to be Running")
}

impl<'a> Pass<'a> {
    pub(super) async fn keep_application(&mut self, wanted: &Installation, kept: &Kept, is_blank: bool) -> Attempt<()> {
        self.parts.application.warnings.extend(wanted.warnings.iter().cloned());
        if !self.turn.outcome.started {
            return Err(waiting_for_database().into());
        }
        // Before the database holds anything, so that a missing key always means a lost one.
        let is_unused = self.reclaim(kept, is_blank).await?;
        let gen_key = self.gen_key(is_unused).await?;
        let is_running = kept.phase == RUNNING;
        if !is_running && !self.is_deployed() {
            return Err(waiting_for_database().into());
        }
        let gathered = self.gather(wanted, kept, gen_key).await?;
        let places = self.places(wanted).await?;

        // An upgrade waits for the database, whose own may be what the new version needs.
        let offered = parsed(&self.history.value.offered).filter(|_| !is_running || self.turn.outcome.paused);
        let version = offered.filter(|offered| *offered < wanted.version).unwrap_or(wanted.version.clone());
        let is_first_start = !self.is_deployed();
        let history = &mut self.history.value;
        if is_first_start {
            history.clusters.clear();
            if history.awaits_first_user {
                history.access = Access::Closed;
            }
        }
        let reached = places.iter().filter(|place| place.site.is_ok());
        history.clusters.extend(reached.filter_map(|place| place.placement.cluster.clone().zip(place.index)));
        (history.life, history.spans_clusters) = (Some(self.life.clone()), wanted.is_spread());
        (history.gen_key, history.offered) = (Some(digest(&gathered.files.gen_key)), Some(version.to_string()));
        self.save_history().await?;

        let scene = Scene { installation: wanted, places: &places, version: &version, files: &gathered.files };
        let mut crews = self.crews(Role::Application, &scene);
        let serves = crews.iter().any(|crew| crew.ready() > 0);
        if !serves && self.history.value.served.is_none() {
            // One pod sets the database up, and the others find it ready.
            let mut seats = 1;
            for crew in &mut crews {
                crew.replicas = crew.replicas.min(seats);
                seats -= crew.replicas;
            }
        }
        self.ensure_isolation(&places, &crews).await?;
        self.keep_crews(wanted, &crews).await?;
        let is_settled = serves && crews.iter().all(Crew::is_settled);
        if is_settled && places.iter().all(|place| place.site.is_ok()) {
            self.history.value.served = Some(version.to_string());
            self.save_history().await?;
        }
        if version != wanted.version {
            let paused = Refusal::waiting("Paused", "the upgrade waits for `kubectl holdfast resume`");
            self.parts.application.hold_up(if is_running { paused } else { waiting_for_database() });
        }
        if serves || wanted.placements.iter().all(|placement| placement.application.replicas == 0) {
            self.leave_clusters(wanted).await?;
        }

        let mut key = None;
        if let Some(tunnel) = crews.iter().find_map(|crew| crew.tunnel(wanted)) {
            let admitted = self.admit(wanted, &gathered.endpoint, tunnel).await;
            match self.settle(admitted)? {
                Ok(Some(admitted)) => key = Some(admitted),
                Ok(None) => (self.parts.application.is_unknown, self.parts.backup.is_unknown) = (true, true),
                Err(refusal) => self.parts.application.hold_up(refusal),
            }
        }
        if key.is_some() && std::mem::take(&mut self.history.value.awaits_first_user) {
            self.save_history().await?;
        }
        let has_current_pod = crews.iter().any(|crew| crew.current() > 0);
        let attempt = self.keep_backup(&scene, &gathered, key, is_settled, has_current_pod).await;
        if let Err(refusal) = self.settle(attempt)? {
            self.parts.backup.hold_up(refusal);
        }
        Ok(())
    }

    async fn places<'w>(&self, wanted: &'w Installation) -> Attempt<Vec<Place<'w>>> {
        let mut indexes = Indexes::default();
        if wanted.is_spread() {
            let found = self.turn.config_maps().get(&Indexes::config_map(self.identity.name())).await?;
            indexes = Indexes::read(found.as_deref())?;
            // The history repeats those in use, in case that ConfigMap is lost.
            if indexes.0.is_empty() {
                indexes.0.extend(self.history.value.clusters.iter().map(|(name, index)| (name.clone(), *index as u16)));
            }
            indexes = indexes.with(wanted.placements.iter().filter_map(|it| it.cluster.as_deref()))?;
            indexes.store(self.turn.config_maps(), &self.identity, found.as_deref()).await?;
        }
        let place = |placement: &'w Placement| {
            let cluster = placement.cluster.as_deref();
            let index = cluster.and_then(|name| indexes.0.get(name)).map(|index| u32::from(*index));
            let site = self.controller.keeper.sites.get(&self.turn.key, cluster);
            Place { placement, index, site: site.map_err(|absence| unreachable(cluster.unwrap_or_default(), absence)) }
        };
        Ok(wanted.placements.iter().map(place).collect())
    }

    /// One for each cluster that answers. A cluster that is to have no daemon has no crew of them.
    pub(super) fn crews<'s>(&mut self, role: Role, scene: &Scene<'s>) -> Vec<Crew<'s>>
    where
        'a: 's,
    {
        let Scene { installation, places, version, files } = *scene;
        let images = &self.controller.keeper.settings.images;
        let mut crews = Vec::new();
        for Place { placement, index, site } in places {
            match site {
                _ if role == Role::Daemon && placement.daemons.replicas == 0 => {}
                Ok(site) => {
                    let group = Group::new(&self.identity, role, *index, site.is_own);
                    crews.push(Crew::new(
                        group,
                        site.clone(),
                        &Inputs { installation, placement, version, files, images },
                    ));
                }
                Err(_) if placement.pods(role).replicas == 0 => {}
                Err(refusal) => {
                    self.parts.of(role).hold_up(refusal.clone());
                    self.parts.of(role).warnings.push(refusal.clone());
                }
            }
        }
        crews
    }

    /// Clusters that serve take a new template one after the other, so that a bad one stops at the first.
    pub(super) async fn keep_crews(&mut self, wanted: &Installation, crews: &[Crew<'_>]) -> Result<()> {
        let mut is_rolling = crews.iter().any(Crew::is_rolling);
        for crew in crews {
            // The garbage collector may have taken the set, for a deletion that the cache does not show yet.
            if crew.would_create() && !self.turn.is_alive().await? {
                return Ok(());
            }
            let exists = crew.children.set.is_some();
            let mut attempts = Vec::new();
            if (crew.may_apply || exists) && self.history.value.access != Access::Closed {
                attempts.push(crew.surround(wanted).await.map_err(Into::into));
            }
            if crew.may_apply && !(exists && self.turn.outcome.paused) && !(is_rolling && crew.would_disturb()) {
                is_rolling |= crew.would_disturb();
                attempts.push(crew.apply().await);
            }
            for attempt in attempts {
                if let Err(refusal) = self.settle(attempt)? {
                    self.parts.of(crew.group.role).hold_up(refusal);
                }
            }
            if !crew.is_settled() {
                let obstacle = crew.obstacle(self.turn.now).await.map_err(Into::into);
                if let Ok(Some(refusal)) | Err(refusal) = self.settle(obstacle)? {
                    self.parts.of(crew.group.role).hold_up(refusal);
                }
                // No watch tells of events.
                self.turn.look_again(POLL);
            }
            crew.describe(self.parts.of(crew.group.role));
        }
        Ok(())
    }
}

pub fn unreachable(cluster: &str, absence: Absence) -> Refusal {
    let cause = absence.cause();
    Refusal::waiting("ClusterUnreachable", format!("the cluster {cluster} cannot be reached: {cause}"))
}
