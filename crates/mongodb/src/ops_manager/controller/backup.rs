//! The Backup Daemons, and what Ops Manager is to be told about them and about the stores.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_members::PodView;
use holdfast_protocol::Sensitive;
use holdfast_runtime::digest;
use jiff::Timestamp;
use kube::Api;

use super::application::Scene;
use super::inputs::Gathered;
use super::removal::vacate;
use super::round::{Daemon, Plan, Round};
use super::{Attempt, Pass, SOON, Stop};
use crate::ops_manager::client::ApiKey;
use crate::ops_manager::model::{Installation, Role, StoreSpec};
use crate::ops_manager::render::Group;
use crate::ops_manager::render::files::DATABASE_AUTHORITY;
use crate::ops_manager::stores::Store;

/// A pod that is still there so long after it should be gone is on a dead node.
const OVERDUE: Duration = Duration::from_secs(120);

impl Pass<'_> {
    /// `key` is present once the application answers. It `has_current_pod` if one that is up to date is ready.
    pub(super) async fn keep_backup(
        &mut self,
        scene: &Scene<'_>,
        gathered: &Gathered,
        key: Option<ApiKey>,
        is_application_settled: bool,
        has_current_pod: bool,
    ) -> Attempt<()> {
        let (wanted, is_paused) = (scene.installation, self.turn.outcome.paused);
        let mut plan = Plan::default();
        // A dropped cluster stays in the history until it is seen to be empty.
        for (cluster, index) in &self.history.value.clusters {
            if wanted.placements.iter().all(|it| it.cluster.as_ref() != Some(cluster)) {
                plan.unseen.push(Group::new(&self.identity, Role::Daemon, Some(*index), false).name().into());
            }
        }
        for place in scene.places {
            let is_own = place.site.as_ref().is_ok_and(|site| site.is_own);
            let (group, placement) = (Group::new(&self.identity, Role::Daemon, place.index, is_own), place.placement);
            let Ok(site) = &place.site else {
                plan.unseen.push(group.name().into());
                continue;
            };
            let pods = site.watches.children(&group.identity, group.name()).pods;
            plan.running.extend(pods.iter().map(|pod| pod.name.clone()));
            plan.daemons.extend((0..placement.daemons.replicas).map(|ordinal| Daemon {
                host: group.host(ordinal, &placement.domain),
                labels: placement.assignment_labels.clone(),
            }));
            if placement.daemons.replicas == 0 && !is_paused && !vacate(site, &group, false).await?.is_empty() {
                self.turn.look_again(SOON);
            }
        }

        // A daemon hangs if it starts along with the application. After an upgrade, all stop before any starts.
        let may_apply = is_application_settled && key.is_some();
        let (mut crews, version) = (self.crews(Role::Daemon, scene), scene.version.to_string());
        let pods: Vec<_> = crews.iter().map(|crew| crew.children.pods.clone()).collect();
        for (at, crew) in crews.iter_mut().enumerate() {
            let must_stop = pods
                .iter()
                .enumerate()
                .any(|(of, pods)| pods.iter().any(|pod| holds_back(pod, of == at, &version, self.turn.now)));
            // Daemons that run this version already need only an application that has taken the same change.
            let is_on_version = !must_stop && crew.children.set.is_some() && !crew.children.pods.is_empty();
            crew.may_apply = may_apply || is_on_version && has_current_pod && key.is_some();
            if must_stop && may_apply && !is_paused {
                crew.replicas = 0;
                crew.hurry().await?;
            }
        }
        if !may_apply && !self.parts.backup.is_unknown && (key.is_none() || crews.iter().any(|it| !it.is_settled())) {
            self.parts.backup.hold_up(super::report::waiting_for_application());
        }
        self.keep_crews(wanted, &crews).await?;

        // Stores come after the daemons. They need not wait for every one, as a daemon may never be scheduled.
        let has_daemon =
            wanted.backup.is_none() || crews.is_empty() || crews.iter().any(|it| it.children.set.is_some());
        self.parts.backup.is_unknown |= is_paused;
        let Some(key) = key.filter(|_| has_daemon && !is_paused) else { return Ok(()) };
        self.add_stores(&mut plan, wanted, gathered).await?;
        let inputs = digest(&(&self.life, &gathered.endpoint, &key, &plan));
        let round = Round {
            identity: self.identity.clone(),
            config_maps: Api::namespaced(self.turn.client(), self.turn.key.namespace()),
            endpoint: gathered.endpoint.clone(),
            key,
            salt: hex::encode(&gathered.files.gen_key),
            plan,
        };
        let (verdict, again) = self.controller.rounds.poll(&self.turn.key, inputs, round.run(), self.waker());
        self.turn.look_again(again);
        let part = &mut self.parts.backup;
        part.is_unknown |= verdict.is_none();
        verdict.into_iter().flatten().for_each(|refusal| part.hold_up(refusal));
        Ok(())
    }

    /// A store that cannot be described is reported, and stays as it is.
    async fn add_stores(&mut self, plan: &mut Plan, wanted: &Installation, gathered: &Gathered) -> Attempt<()> {
        let Some(backup) = &wanted.backup else { return Ok(()) };
        plan.is_enabled = true;
        plan.file_systems = backup.file_system_stores.iter().map(|store| store.name.clone()).collect();
        for (collection, field, spec) in backup.stores() {
            let store = self.store(&field, &spec, wanted, gathered).await;
            let store = self.settle(store)?.map_err(|refusal| self.parts.backup.hold_up(refusal)).ok();
            plan.stores.entry(collection).or_default().insert(spec.name().into(), store);
        }
        Ok(())
    }

    async fn store(
        &self,
        field: &str,
        spec: &StoreSpec<'_>,
        wanted: &Installation,
        gathered: &Gathered,
    ) -> Attempt<Store> {
        let connection = match spec.reference() {
            (Some(resource), user) => self.connection(field, resource, user, &wanted.cluster_domain).await?,
            (None, _) => gathered.database.clone(),
        };
        let spec = match spec {
            StoreSpec::Database(spec) => return Ok(Store::database(&spec.name, &spec.assignment_labels, &connection)),
            StoreSpec::S3(spec) => spec,
        };
        let mut keys = None;
        if let Some(secret) = spec.s3_secret_ref.as_ref().filter(|_| !spec.irsa_enabled) {
            let field = format!("{field}.s3SecretRef");
            let access = self.secret_text(&field, &secret.name, "accessKey").await?;
            let secret = self.secret_text(&field, &secret.name, "secretKey").await?;
            keys = Some((Sensitive::new(access.trim()), Sensitive::new(secret.trim())));
        }
        let authority = gathered.files.database_authority.clone().filter(|_| spec.custom_certificate);
        let mut certificates: BTreeMap<_, _> =
            authority.map(|pem| (DATABASE_AUTHORITY.to_owned(), pem)).into_iter().collect();
        for given in &spec.custom_certificate_secret_refs {
            match self.secret_text(&format!("{field}.customCertificateSecretRefs"), &given.name, &given.key).await {
                Ok(pem) => drop(certificates.insert(format!("{}/{}", given.name, given.key), pem)),
                Err(Stop::Refused(_)) if given.optional => {}
                Err(stop) => return Err(stop),
            }
        }
        Ok(Store::s3(spec, &connection, keys, &certificates))
    }
}

/// Whether a daemon's pod keeps a StatefulSet of daemons, its own or another, from starting on `version`.
fn holds_back(pod: &PodView, is_own: bool, version: &str, now: Timestamp) -> bool {
    let is_overdue = pod.gone_by.is_some_and(|gone_by| gone_by < now - OVERDUE);
    pod.data_format.as_deref() != Some(version) && (is_own || !is_overdue)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_daemon_on_a_dead_node_holds_back_only_its_own_set() {
        let now = Timestamp::UNIX_EPOCH;
        for (case, version, gone_by, want) in [
            ("up to date", "2", None, [false, false]),
            ("running", "1", None, [true, true]),
            ("a little late", "1", Some(now - OVERDUE / 2), [true, true]),
            ("on a dead node", "1", Some(now - OVERDUE * 2), [true, false]),
        ] {
            let mut pod = PodView::default();
            (pod.data_format, pod.gone_by) = (Some(version.into()), gone_by);
            assert_eq!([true, false].map(|is_own| holds_back(&pod, is_own, "2", now)), want, "{case}");
        }
    }
}
