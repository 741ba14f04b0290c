//! The leader of a standby cluster. Its server follows the source, and the other members stream from it.

mod cascade;
mod link;
mod promoter;
mod seed;

use anyhow::Result;
use holdfast_protocol::standby::Standby;

use self::cascade::Cascade;
use self::link::Link;
use self::promoter::Promoter;
pub use self::seed::copy_source;
use super::instance::{Instance, Progress};
use super::unlogged;
use crate::postgres::control::{Control, Limits};
use crate::postgres::data::{self, Data};
use crate::postgres::messages::{DesiredState, SourceStatus};
use crate::postgres::server::Phase;
use crate::postgres::standby_cluster::Origin;
use crate::postgres::{collation, paths, wal};

#[derive(Default)]
pub struct StandbyLeader {
    /// Absent while the member is not the leader of a standby cluster.
    term: Option<u64>,
    link: Link,
    cascade: Cascade,
    promoter: Promoter,
}

impl StandbyLeader {
    /// A leader that hands over stops first, which sends the others the last of its WAL.
    pub async fn leave(&mut self, instance: &mut Instance, is_handing_over: bool) {
        if self.term.is_none() {
            return;
        }
        if is_handing_over {
            instance.stop(true).await;
        }
        let observed = &mut instance.observed;
        (observed.local.leading, observed.primary_state, observed.source) = (None, None, None);
        (observed.checkpointed, instance.replacing) = (false, None);
        *self = Self::default();
    }

    pub fn server_failed(&mut self) {
        self.link.server_failed();
    }

    pub async fn lead(
        &mut self,
        instance: &mut Instance,
        term: u64,
        has_joined: bool,
        desired: &DesiredState,
    ) -> Result<Progress> {
        if instance.is_writable() || unlogged::are_hidden() {
            instance.stop(true).await;
            return unlogged::reveal().map(|()| Progress::UnderWay);
        }
        self.term = Some(term);
        let standby = instance.mounted.bundle.standby.clone().unwrap_or_default();
        self.link.aim(Origin::of(&instance.mounted.bundle));
        let outcome = self.step(instance, term, has_joined, &standby, desired).await;
        instance.observed.source = Some(SourceStatus {
            is_following: self.link.is_following,
            problem: self.promoter.problem().or_else(|| self.link.problem()),
            lag_bytes: self.link.lag.replay(instance.observed.replayed).filter(|_| instance.observed.replayed > 0),
            current_at: self.link.lag.current_at,
        });
        outcome
    }

    async fn step(
        &mut self,
        instance: &mut Instance,
        term: u64,
        has_joined: bool,
        standby: &Standby,
        desired: &DesiredState,
    ) -> Result<Progress> {
        let control = match instance.data {
            Data::Whole { control, .. } if !self.link.needs_copy => control,
            Data::Unreadable(_) => return Ok(Progress::UnderWay),
            _ => return self.link.copy(instance).await.map(|()| Progress::UnderWay),
        };
        instance.replacing = None;
        let Some(running) = &instance.running else {
            self.cascade = Cascade::default();
            return start(instance, control, desired).await.map(|()| Progress::UnderWay);
        };
        let is_ready = running.server.phase() == Phase::Ready;
        let watched = instance.watch_standby().await?;
        let recovery = if is_ready { Some(instance.session()?.recovery().await?) } else { None };
        let contact = self.link.step(instance, control, recovery.as_ref(), has_joined, standby).await?;
        if instance.running.is_none() {
            return Ok(Progress::UnderWay);
        }
        instance.configure(desired, self.link.upstream(has_joined)?)?;
        let Some(recovery) = recovery else { return Ok(Progress::UnderWay) };
        if let Err(error) = collation::note_from_catalog(paths::DATA, &instance.mounted.bundle.username).await {
            // The next look at the data refuses it.
            instance.stop(true).await;
            return Err(error);
        }

        let mut leading = self.cascade.serve(instance, control, &recovery, term, has_joined, desired).await?;
        self.promoter.hear(standby, contact);
        leading.may_join = self.link.may_join;
        leading.proof = self.promoter.judge(instance, control, &recovery, &self.link, has_joined, standby).await?;
        instance.observed.local.leading = Some(leading);
        instance.observed.activity = None;
        let is_steady = self.link.is_following && !self.link.has_more() && !standby.promote;
        Ok(if is_steady { watched } else { Progress::UnderWay })
    }
}

/// It starts detached, as the source has yet to be compared with the data.
async fn start(instance: &mut Instance, control: Control, desired: &DesiredState) -> Result<()> {
    if !instance.may_start() {
        return Ok(());
    }
    instance.begin("Starting", "starting as the standby leader");
    // The server would refuse to start on a timeline that it has heard of, and that forked before the end of its WAL.
    let (position, lineage) = wal::read_end(control).await?;
    data::forget_timelines(&data::forked_timelines(&lineage, position)?)?;
    instance.start_standby(control, Limits::default(), instance.managed(desired, None)).await
}
