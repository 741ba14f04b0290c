//! Postgres's programs: the image's, or those of a later major version that an init container has carried in.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::image::Libraries;

pub const CARRIED_DIR: &str = "/opt/holdfast/carried";
/// Holds `Result<Carried, String>` as JSON.
pub const CARRIED_FILE: &str = "/opt/holdfast/carried.json";
/// The shared libraries that the carried programs need, but for the C library.
pub const CARRIED_LIBRARIES: &str = "/opt/holdfast/carried/libraries";
/// Alpine keeps ICU's tables in a folder for each version under this, and not in a library.
pub const ICU_DATA: &str = "/usr/share/icu";

static USES_CARRIED: AtomicBool = AtomicBool::new(false);

#[derive(Debug, Serialize, Deserialize)]
pub struct Carried {
    pub major: u32,
    /// What the operator calls data that these programs run.
    pub data_format: String,
    pub bin: PathBuf,
    /// Those of the image that it came from.
    pub libraries: Libraries,
}

impl Carried {
    /// Absent in a pod that is not made for an upgrade. The error says why the init container could not carry them.
    pub fn find() -> Option<&'static Result<Self, String>> {
        static FOUND: LazyLock<Option<Result<Carried, String>>> =
            LazyLock::new(|| serde_json::from_slice(&std::fs::read(CARRIED_FILE).ok()?).ok());
        FOUND.as_ref()
    }

    pub fn of(major: u32) -> Option<&'static Self> {
        Self::find()?.as_ref().ok().filter(|carried| carried.major == major)
    }

    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(self.bin.join(name));
        let users = std::env::var("LD_LIBRARY_PATH").map(|paths| format!(":{paths}")).unwrap_or_default();
        command.env("LD_LIBRARY_PATH", format!("{CARRIED_LIBRARIES}{users}"));
        // The image's too, as `pg_upgrade` starts the old server.
        let roots = [format!("{CARRIED_DIR}{ICU_DATA}"), ICU_DATA.into()];
        let versions = roots.iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
        command.envs(std::env::join_paths(versions).ok().filter(|it| !it.is_empty()).map(|it| ("ICU_DATA", it)));
        command
    }
}

/// From now on [`command`] gives the programs for data of this version.
pub fn select(major: u32) {
    USES_CARRIED.store(Carried::of(major).is_some(), Ordering::Relaxed);
}

pub fn command(name: &str) -> Command {
    match Carried::find().filter(|_| USES_CARRIED.load(Ordering::Relaxed)) {
        Some(Ok(carried)) => carried.command(name),
        _ => Command::new(name),
    }
}

/// The folder of the image's own programs.
pub fn image_bin() -> Result<PathBuf> {
    let paths = std::env::var_os("PATH").unwrap_or_default();
    let server = std::env::split_paths(&paths).find_map(|folder| folder.join("postgres").canonicalize().ok());
    server.as_deref().and_then(Path::parent).map(Into::into).context("the image has no postgres on PATH")
}
