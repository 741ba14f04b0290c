//! Gives a running server the settings of another revision.

use std::collections::BTreeMap;

use anyhow::Result;
use holdfast_protocol::aerospike::Config;

use super::dial::Dialer;
use super::nodes::Nodes;

/// What a running server has, also after a change that it took only in part.
pub struct Loaded {
    pub revision: String,
    fixed: String,
    fixed_without_factors: String,
    pub live: BTreeMap<String, String>,
    /// The settings of `revision` that only a restart brings about.
    pub pending_restart: Vec<String>,
    /// A revision, and what the server said to it.
    refused: Option<(String, String)>,
}

impl Loaded {
    pub fn new(revision: &str, config: &Config) -> Self {
        let (revision, fixed, live) = (revision.into(), config.fixed.clone(), config.live.clone());
        let fixed_without_factors = config.fixed_without_factors.clone();
        Self { revision, fixed, fixed_without_factors, live, pending_restart: Vec::new(), refused: None }
    }

    pub fn refusal(&self) -> Option<&str> {
        self.refused.as_ref().map(|(_, message)| &**message)
    }

    pub async fn follow(&mut self, dialer: &Dialer, nodes: &mut Nodes) -> Result<()> {
        let (revision, config) = (&dialer.mounted.revision, &dialer.mounted.config);
        if self.refused.as_ref().is_some_and(|(refused, _)| refused == revision) {
            return Ok(());
        }
        self.refused = None;
        let differs_in_factors =
            !self.fixed_without_factors.is_empty() && config.fixed_without_factors == self.fixed_without_factors;
        if config.fixed != self.fixed && !differs_in_factors {
            (self.revision, self.pending_restart) = (revision.clone(), vec!["aerospike.conf".into()]);
            return Ok(());
        }
        // One setting may need another first, so go round for as long as any is taken.
        let (mut refusals, mut progress) = (Vec::new(), true);
        while std::mem::take(&mut progress) {
            refusals.clear();
            for (key, value) in &config.live {
                if self.live.get(key) == Some(value) {
                    continue;
                }
                if value.contains([';', '\n', '\t']) {
                    refusals.push(format!("{}: its value cannot be sent to a running server", name(key)));
                    continue;
                }
                let [reply] = nodes.own().info(dialer, [&format!("{key}={value}")]).await?;
                if reply.eq_ignore_ascii_case("ok") {
                    tracing::info!("set {}", name(key));
                    self.live.insert(key.clone(), value.clone());
                    progress = true;
                } else {
                    refusals.push(format!("{} {value}: {reply:.200}", name(key)));
                }
            }
        }
        if refusals.is_empty() {
            // No command puts a setting back to its default.
            let removed = self.live.keys().filter(|key| !config.live.contains_key(*key));
            (self.revision, self.pending_restart) = (revision.clone(), removed.map(|it| name(it).into()).collect());
        } else {
            self.refused = Some((revision.clone(), format!("the server refused {:.600}", refusals.join("; "))));
        }
        Ok(())
    }
}

fn name(command: &str) -> &str {
    command.rsplit(';').next().unwrap_or(command)
}
