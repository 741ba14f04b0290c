//! What a member must remember across restarts.

use std::path::Path;

use anyhow::{Context, Result};
use holdfast_protocol::Handover;
use serde::{Deserialize, Serialize};

use crate::request::LastRequest;
use crate::state_file::StateFile;

/// In the data directory.
pub const FILE: &str = "holdfast.state";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredState {
    #[serde(rename = "answer")]
    pub request: LastRequest,
    pub rebuild: Option<Rebuild>,
    /// Those that made this member the primary.
    pub handovers: Vec<Handover>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rebuild {
    /// No server may start on what is left of the data.
    Emptying,
    Copying,
}

pub struct StateStore {
    file: StateFile,
    stored: StoredState,
}

impl StateStore {
    pub fn open(data: &Path) -> Result<Self> {
        std::fs::create_dir_all(data).with_context(|| format!("making {}", data.display()))?;
        let (file, stored) = StateFile::open(&data.join(FILE))?.context("another pod still uses the volume")?;
        let mut stored: StoredState = stored.unwrap_or_default();
        // A rebuild goes on after a restart.
        if stored.rebuild.is_none() {
            stored.request.fail_if_interrupted();
        }
        Ok(Self { file, stored })
    }

    pub fn get(&self) -> &StoredState {
        &self.stored
    }

    /// A change that cannot be stored is not made.
    pub fn change(&mut self, change: impl FnOnce(&mut StoredState)) -> Result<()> {
        let mut changed = self.stored.clone();
        change(&mut changed);
        self.file.store(&changed)?;
        self.stored = changed;
        Ok(())
    }
}
