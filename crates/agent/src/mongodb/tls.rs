//! A running server's certificate and TLS mode.

use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_protocol::TlsFiles;
use holdfast_protocol::mongodb::{Bundle, TlsMode};
use mongodb::bson::doc;

use super::Environment;
use super::session::{Failure, Session, text};
use super::version::Version;
use crate::clock;
use crate::files::write_private;

const ROTATES_FROM: Version = (5, 0);
/// A certificate may be refused only because it is not valid yet.
const RETRY: Duration = Duration::from_secs(30);
const STAGES: [(TlsMode, &str); 2] = [(TlsMode::Prefer, "preferTLS"), (TlsMode::Require, "requireTLS")];

/// What the server has loaded.
pub struct Tls {
    files: TlsFiles,
    mode: TlsMode,
    refused: Option<(TlsFiles, Duration, String)>,
}

impl Tls {
    pub fn install(env: &Environment, bundle: &Bundle) -> Result<Self> {
        let files = bundle.tls.clone().context("TLS is on, but the operator has sent no certificate")?;
        write(env, &files)?;
        Ok(Self { files, mode: bundle.tls_mode, refused: None })
    }

    /// Makes the changes that need no restart. After an error, it is to be called again.
    pub async fn apply(
        &mut self,
        env: &Environment,
        session: &Session,
        bundle: &Bundle,
        version: Version,
    ) -> Result<()> {
        let new = bundle.tls.as_ref().filter(|files| **files != self.files && self.can_rotate(files, version));
        let stands = |(files, at, _): &(TlsFiles, Duration, String)| Some(files) == new && clock::since(*at) < RETRY;
        if let Some(files) = new.filter(|_| !self.refused.as_ref().is_some_and(stands)) {
            write(env, files)?;
            match session.ask(doc! { "rotateCertificates": 1 }).await {
                Ok(_) => (self.files, self.refused) = (files.clone(), None),
                Err(Failure::Refused { message, .. }) => {
                    write(env, &self.files)?;
                    self.refused = Some((files.clone(), clock::now(), message));
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        self.refused.take_if(|_| new.is_none());
        if self.mode < TlsMode::Require {
            // It may have been raised by hand, or by an earlier attempt that did not say so. It never falls.
            let reply = session.ask(doc! { "getParameter": 1, "tlsMode": 1 }).await?;
            let in_force = STAGES.iter().find(|(_, name)| *name == text(&reply, "tlsMode"));
            self.mode = in_force.map_or(self.mode, |(stage, _)| *stage);
        }
        for (stage, name) in STAGES {
            if self.mode < stage && stage <= bundle.tls_mode {
                session.ask(doc! { "setParameter": 1, "tlsMode": name }).await?;
                self.mode = stage;
            }
        }
        Ok(())
    }

    pub fn refusal(&self) -> Option<String> {
        self.refused.as_ref().map(|(.., message)| format!("the new certificate: {message}"))
    }

    pub fn pending_restart(&self, bundle: &Bundle, version: Version) -> Vec<&'static str> {
        // A bundle without a certificate has no mode either.
        let Some(files) = &bundle.tls else { return Vec::new() };
        let is_stuck = *files != self.files && !self.can_rotate(files, version);
        let settings = [(bundle.tls_mode < self.mode, "net.tls.mode"), (is_stuck, "net.tls.certificateKeyFile")];
        settings.into_iter().filter_map(|(is_pending, name)| is_pending.then_some(name)).collect()
    }

    /// Whether there is a file of CAs at all is a setting.
    fn can_rotate(&self, files: &TlsFiles, version: Version) -> bool {
        version >= ROTATES_FROM && files.ca.is_empty() == self.files.ca.is_empty()
    }
}

fn write(env: &Environment, files: &TlsFiles) -> Result<()> {
    write_private(&env.certificate_file(), &format!("{}\n{}\n", files.certificate.trim(), files.key.expose().trim()))?;
    std::fs::create_dir_all(env.files.join(holdfast_protocol::mongodb::TRUST_DIR))?;
    write_private(&env.ca_file(), &files.ca)
}
