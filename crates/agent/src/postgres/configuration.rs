//! Puts a configuration in force, once the server has accepted it.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use holdfast_protocol::Bundle;
use holdfast_protocol::layout::TOOLS_DIR;
use holdfast_protocol::postgres::Config;

use super::control::{LIMITS, Limits};
use super::programs;
use super::settings::overrides::{self, Overrides};
use super::settings::{self, Environment, Managed};
use super::source::{forget_password, password_line};
use super::{REPLICATION_ROLE, paths, replication_password};
use crate::pod::Pod;
use crate::{files, program};

/// A custom setting whose value changes with any of the files, so that a session can tell that it has them.
pub const STAMP_SETTING: &str = "holdfast.files";

/// A revision that the server has parsed without errors.
#[derive(Clone, Debug)]
pub struct Accepted {
    pub revision: String,
    pub config: Config,
}

impl Accepted {
    pub async fn validate(pod: &Pod, revision: &str, config: &Config, environment: Environment) -> Result<Self> {
        let managed = Managed { data: paths::SCRATCH, ..Managed::default() };
        files::update(Path::new(paths::TRIAL_USER_CONFIG), &user_text(config))?;
        let text = settings::main_file(pod, config, &managed, paths::TRIAL_USER_CONFIG, environment);
        files::update(Path::new(paths::TRIAL_CONFIG), &text)?;
        show(paths::TRIAL_CONFIG, "port").await.map_err(in_the_users_terms)?;
        Ok(Self { revision: revision.into(), config: config.clone() })
    }

    /// Writes whichever files differ, and returns the stamp of them all.
    pub fn write(
        &self,
        pod: &Pod,
        bundle: &Bundle<Config>,
        managed: &Managed,
        environment: Environment,
    ) -> Result<String> {
        let mut main = settings::main_file(pod, &self.config, managed, paths::USER_CONFIG, environment);
        let hba = settings::hba_file(&self.config, managed, environment.has_certificate);
        let mut others = vec![(paths::USER_CONFIG, user_text(&self.config)), (paths::HBA, hba)];
        others.push((paths::TUNING, super::tuning::file(bundle.tuning, managed)));
        if let Some(tls) = &bundle.tls {
            let key = tls.key.expose().to_owned();
            others.extend([
                (paths::CERTIFICATE, tls.certificate.clone()),
                (paths::KEY, key),
                (paths::CA, tls.ca.clone()),
            ]);
        }
        let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
        digest.update(main.as_bytes());
        for (path, text) in &others {
            digest.update(text.as_bytes());
            files::update(Path::new(path), text)?;
        }
        let stamp = hex::encode(&digest.finish().as_ref()[..8]);
        main.push_str(&format!("{STAMP_SETTING} = '{stamp}'\n"));
        files::update(Path::new(paths::CONFIG), &main)?;
        Ok(stamp)
    }

    /// Undoes `ALTER SYSTEM` where it contradicts us or the manifest. Returns whether it did, and what is left.
    pub fn drop_managed_overrides(&self, bundle: &Bundle<Config>) -> Result<(bool, Overrides)> {
        let path = Path::new(paths::DATA).join("postgresql.auto.conf");
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let is_durable = bundle.adaptive_sync || self.config.synchronous.is_some();
        let Some(text) = overrides::without_managed(&text, &self.config, is_durable) else {
            return Ok((false, overrides::summarize(&text)));
        };
        tracing::warn!("undoing ALTER SYSTEM on settings that the manifest has, or that failover depends on");
        files::store(&path, &text).map(|()| (true, overrides::summarize(&text)))
    }
}

pub fn allow_replication(bundle: &Bundle<Config>) -> Result<()> {
    let mut lines = password_line(REPLICATION_ROLE, replication_password(bundle).expose());
    lines.extend(bundle.source().map(|source| password_line(&source.username, source.password.expose())));
    files::update(Path::new(paths::PASSWORD), &lines).map(drop)
}

/// From now on no new connection to a primary can succeed, whatever the server still has in mind.
pub fn forbid_replication() -> Result<()> {
    files::remove(Path::new(paths::PASSWORD))?;
    forget_password()
}

/// The values that a server would start with from the files as they are.
pub async fn configured_limits() -> Result<Limits> {
    let mut limits = Limits::default();
    for (limit, (name, _)) in limits.iter_mut().zip(LIMITS) {
        *limit = show(paths::CONFIG, name).await?.trim().parse().with_context(|| format!("reading {name}"))?;
    }
    Ok(limits)
}

async fn show(file: &str, setting: &str) -> Result<String> {
    program::run(programs::command("postgres").args([
        "-C",
        setting,
        "-D",
        TOOLS_DIR,
        "-c",
        &format!("config_file={file}"),
    ]))
    .await
}

fn in_the_users_terms(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<program::Failed>() {
        Some(failed) => {
            let error_message = failed.cause.trim_end_matches('.').replace(paths::TRIAL_USER_CONFIG, "user.conf");
            anyhow!("postgres: {error_message}; correct spec.configuration or its Secret, or revert the edit")
        }
        None => error,
    }
}

fn user_text(config: &Config) -> String {
    format!("{}\n", config.user_conf.expose())
}
