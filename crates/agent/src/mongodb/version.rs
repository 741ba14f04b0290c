//! The version of the image's `mongod` or `mongos`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::Environment;
use crate::program;

/// Major and minor.
pub type Version = (u32, u32);

const TO_TELL_VERSION: Duration = Duration::from_secs(30);

pub async fn read(env: &Environment) -> Result<Version> {
    let mut command = Command::new(&env.program);
    let output = tokio::time::timeout(TO_TELL_VERSION, program::run(command.arg("--version"))).await;
    let output = output.context("the server's --version did not end")??;
    let mut parts = output.split_once(" version v").map_or("", |it| it.1).split('.').map(|part| part.parse().ok());
    let version =
        parts.next().flatten().zip(parts.next().flatten()).context("the server's --version names no version")?;
    ensure!(version >= (4, 4), "the image has MongoDB {}.{}; use 4.4 or later", version.0, version.1);
    Ok(version)
}
