//! A database's backup configuration, as it was read for one reconcile.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdfast_protocol::Sensitive;
use holdfast_protocol::backup::{Backups, HISTORY_SEPARATOR};

use super::schedule::Schedule;
use crate::Issue;

/// What a database that asks for backups comes to.
pub struct BackupConfig {
    pub policy: String,
    pub verdict: Result<Usable, Issue>,
}

pub struct Usable {
    pub settings: Backups,
    /// Under the policy's prefix.
    pub path: String,
    pub schedule: Schedule,
}

/// A database's backup configuration, for its bundle.
#[derive(Clone, Default)]
pub struct BackupInputs {
    /// Absent if the database wants no backups.
    pub(super) config: Option<Arc<BackupConfig>>,
    /// Until then, settings that are stored may be those of an earlier database of this name.
    pub(super) has_data: bool,
}

impl BackupInputs {
    pub fn is_wanted(&self) -> bool {
        self.config.is_some()
    }

    /// For one of several replication groups, which has this folder in the database's path.
    pub fn settings_of_group(&self, previous: Option<&Backups>, folder: &str) -> Option<Backups> {
        let mut settings = self.settings(previous, None)?;
        if self.config.as_ref()?.verdict.is_ok() {
            settings.path = format!("{}/{folder}", settings.path);
            if let Some(from) = &mut settings.restore.from {
                from.insert_str(from.find(HISTORY_SEPARATOR).unwrap_or(from.len()), &format!("/{folder}"));
            }
        }
        Some(settings)
    }

    /// For the next bundle. A database that runs keeps the `previous` settings while its policy is of no use.
    ///
    /// `secrets` go into each base backup. One that is left out keeps its earlier value.
    pub fn settings(
        &self,
        previous: Option<&Backups>,
        secrets: Option<BTreeMap<String, Sensitive>>,
    ) -> Option<Backups> {
        let settings = match &self.config.as_ref()?.verdict {
            Ok(usable) => usable.settings.clone(),
            Err(_) => previous.filter(|_| self.has_data).cloned().unwrap_or_default(),
        };
        let earlier = previous.iter().flat_map(|previous| previous.secrets.clone());
        let secrets = secrets.filter(|_| settings.storage.is_some()).map(|read| earlier.chain(read).collect());
        Some(Backups { secrets: secrets.unwrap_or_default(), ..settings })
    }
}
