//! Removes what the manifest no longer has.

use holdfast_members::Teardown;
use holdfast_members::sites::{Absence, Site};
use holdfast_runtime::Result;

use super::application::unreachable;
use super::{Pass, SOON, end_isolation};
use crate::ops_manager::model::{Installation, Role};
use crate::ops_manager::render::Group;

impl Pass<'_> {
    /// Empties the clusters that the manifest has dropped.
    pub(super) async fn leave_clusters(&mut self, wanted: &Installation) -> Result<()> {
        for (cluster, index) in self.history.value.clusters.clone() {
            if self.turn.outcome.paused || wanted.placements.iter().any(|it| it.cluster.as_ref() == Some(&cluster)) {
                continue;
            }
            let left = self.leave(&cluster, index).await.map_err(Into::into);
            match self.settle(left)?.and_then(|left| left.map_err(|absence| unreachable(&cluster, absence))) {
                Ok(left) if left.is_empty() => {
                    let keeper = &self.controller.keeper;
                    keeper
                        .announce(&mut self.turn, |footprint| footprint.application.retain(|it| *it != cluster))
                        .await?;
                    self.history.value.clusters.remove(&cluster);
                }
                Ok(_) => self.turn.look_again(SOON),
                Err(refusal) => self.parts.application.warnings.push(refusal),
            }
        }
        self.save_history().await
    }

    /// Returns what has yet to stop. A cluster that is no longer a member counts as empty.
    async fn leave(&self, cluster: &str, index: u32) -> Result<Result<Vec<String>, Absence>> {
        let site = match self.controller.keeper.sites.get(&self.turn.key, Some(cluster)) {
            Ok(site) => site,
            Err(Absence::Unknown) => return Ok(Ok(Vec::new())),
            Err(absence) => return Ok(Err(absence)),
        };
        let mut left = Vec::new();
        for role in [Role::Daemon, Role::Application] {
            let group = Group::new(&self.identity, role, Some(index), site.is_own);
            left.extend(vacate(&site, &group, true).await?);
        }
        if left.is_empty() {
            end_isolation(&site, &self.identity).await?;
        }
        Ok(Ok(left))
    }
}

/// Removes all of a group but its claims. Returns what has yet to stop, by a live read if it `must_prove` that.
pub async fn vacate(site: &Site, group: &Group, must_prove: bool) -> Result<Vec<String>> {
    let (identity, key) = (&group.identity, &group.identity.key);
    let children = site.watches.children(identity, group.name());
    if must_prove || children.set.is_some() || !children.pods.is_empty() {
        let left = Teardown { client: site.runtime.client(), identity }.stop_members().await?;
        if !left.is_empty() {
            return Ok(left);
        }
    }
    site.support.services.sync_where(key, &[], |name| group.has_service(name)).await?;
    site.support.budgets.sync_where(key, &[], |name| name == group.name()).await?;
    site.appliers().secrets.sync_where(key, &[], |name| name == group.secret()).await?;
    Ok(Vec::new())
}
