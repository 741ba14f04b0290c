//! Bootstraps a database that has no data: from its backups, or else from `initdb`.

use std::time::Instant;

use anyhow::Result;
use holdfast_protocol::backup::{Backups, reason::RESTORE_FAILED, reason::RESTORING};
use holdfast_protocol::postgres::ENGINE;
use holdfast_protocol::{Problem, reason};

use super::{Progress, Supervisor};
use crate::backup::restore::{self, Pause};
use crate::postgres::backup::replay;
use crate::postgres::data::{self, Data};
use crate::postgres::settings::Managed;
use crate::postgres::{initialize, paths};

impl Supervisor {
    pub(super) async fn bootstrap(&mut self) -> Result<Progress> {
        if self.data != Data::Absent
            || !self.may_start()
            || self.restore_pause.holds(self.mounted.bundle.backups.as_ref())
        {
            return Ok(Progress::UnderWay);
        }
        data::clear_scratch().await?;
        self.write_files(&Managed { data: paths::SCRATCH, private: true, ..Managed::default() })?;
        if let Some(backups) = self.mounted.bundle.backups.clone() {
            let (mut mounts, began) = (self.mounts.clone(), Instant::now());
            let restored = tokio::select! {
                restored = self.restore(&backups) => restored,
                _ = mounts.wait_for(|later| restore::is_cancelled(&backups, later.bundle.backups.as_ref())) => return Ok(Progress::UnderWay),
            };
            if !matches!(restored, Ok(false)) {
                self.observed.activity = None;
                if restored.is_err() {
                    self.restore_pause = Pause::after_failure(&backups, began);
                }
                return self.finish_scratch(restored.map(drop), RESTORE_FAILED);
            }
        }
        self.backoff.problem.take_if(|problem| problem.reason == RESTORE_FAILED);
        self.begin("Initializing", "running initdb and the init scripts");
        let outcome = initialize::run(&self.mounted.bundle).await;
        self.finish_scratch(outcome, reason::INITIALIZATION_FAILED)
    }

    /// Says whether there was anything to restore.
    async fn restore(&mut self, backups: &Backups) -> Result<bool> {
        let Some(restoration) = restore::choose(ENGINE, backups).await? else { return Ok(false) };
        let (is_clone, username) = (restoration.history.path != backups.path, self.mounted.bundle.username.clone());
        let progress = |message: String| {
            self.observed.activity = Some(Problem::new(RESTORING, message));
            self.publish();
        };
        replay::run(restoration, &username, is_clone, progress).await.map(|()| true)
    }
}
