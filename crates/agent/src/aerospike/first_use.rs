//! Clears a volume before its first use, and never after.
//!
//! The record is on the claim, because a block device has no room for one and a resource's status can be lost. A volume
//! is cleared only if a live read shows its claim as new, and no server starts until the claim says otherwise. So an
//! interrupted clearing is done again, and one that a server has followed never is.

#[cfg(test)]
pub mod tests;

use std::path::PathBuf;

use anyhow::{Context, Result};
use holdfast_protocol::Problem;
use holdfast_protocol::aerospike::{FIRST_USE_ANNOTATION, InitMethod, Volume, reason};

use super::clearing::{self, Spared};
use crate::files;

const CLEARED: &str = "cleared";
/// Nothing was done, and nothing is in doubt.
const UNTOUCHED: &str = "untouched";
const KEPT: &str = "kept";

#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub uid: String,
    pub is_new: bool,
    pub first_use: Option<String>,
    pub stores: Option<String>,
}

pub trait Claims {
    async fn read(&self, name: &str) -> Result<Claim>;
    /// Also takes away the mark of a new claim. Fails if the claim has another UID by now.
    async fn record(&self, name: &str, uid: &str, first_use: &str) -> Result<()>;
    /// Fails likewise.
    async fn record_stores(&self, name: &str, uid: &str, stores: &str) -> Result<()>;
}

pub struct Volumes<C> {
    pub claims: C,
    pub pod: String,
    /// Lives as long as the pod, whose claims cannot change. With the copies of the records here, a container restarts
    /// without the API server.
    pub notes: PathBuf,
    pub spared: Spared,
}

impl<C: Claims> Volumes<C> {
    pub async fn prepare(
        &self,
        volume: &Volume,
        progress: impl FnMut(u64) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        if self.note(volume).exists() {
            return Ok(());
        }
        let name = self.claim(volume);
        let claim = self.claims.read(&name).await.with_context(|| format!("reading the claim {name}"))?;
        let first_use = match claim.first_use {
            Some(first_use) => first_use,
            None => {
                let (owned, spared) = (volume.clone(), self.spared.clone());
                let work = tokio::task::spawn_blocking(move || initialize(&owned, claim.is_new, &spared, progress));
                let done =
                    work.await?.with_context(|| format!("preparing volume {} at {}", volume.name, volume.path))?;
                self.claims
                    .record(&name, &claim.uid, done)
                    .await
                    .with_context(|| format!("marking the claim {name}"))?;
                tracing::info!("first use of the claim {name}: {done}");
                done.into()
            }
        };
        files::update(&self.note(volume), &first_use).map(drop)
    }

    /// Looks whether somebody has accepted the data that was kept.
    pub async fn review(&self, volumes: &[Volume]) {
        for volume in self.kept(volumes) {
            if let Ok(Claim { first_use: Some(first_use), .. }) = self.claims.read(&self.claim(volume)).await {
                let _ = files::update(&self.note(volume), &first_use);
            }
        }
    }

    pub fn doubt(&self, volumes: &[Volume]) -> Option<Problem> {
        let claims: Vec<String> = self.kept(volumes).map(|volume| self.claim(volume)).collect();
        let claims = (!claims.is_empty()).then(|| claims.join(" "))?;
        let message = format!(
            "data was found at the first use of {claims}, and kept, as only a claim that Holdfast made and that has an \
             initMethod is cleared; to accept it, run kubectl annotate --overwrite pvc {claims} \
             {FIRST_USE_ANNOTATION}=accepted; to be rid of it, set an initMethod and delete the claim and the pod"
        );
        Some(Problem::new(reason::DATA_KEPT, message))
    }

    fn kept<'a>(&self, volumes: &'a [Volume]) -> impl Iterator<Item = &'a Volume> {
        volumes.iter().filter(|volume| std::fs::read_to_string(self.note(volume)).is_ok_and(|note| note == KEPT))
    }

    pub fn claim(&self, volume: &Volume) -> String {
        format!("{}-{}", volume.name, self.pod)
    }

    fn note(&self, volume: &Volume) -> PathBuf {
        self.notes.join(format!("first-use-{}", volume.name))
    }
}

fn initialize(
    volume: &Volume,
    is_new: bool,
    spared: &Spared,
    mut progress: impl FnMut(u64) -> Result<()>,
) -> Result<&'static str> {
    match (is_new, volume.init != InitMethod::None) {
        (true, true) => clearing::clear(volume, spared, &mut progress).map(|()| CLEARED),
        // Somebody brought this claim, and asks for no clearing: its data is meant.
        (false, false) => Ok(UNTOUCHED),
        _ => Ok(if clearing::holds_data(volume, spared)? { KEPT } else { UNTOUCHED }),
    }
}
