//! Notices settings that somebody has changed on the running server.
//!
//! One that the manifest gives is put back. Any other is only reported, as it may be somebody's first aid. The measure
//! is what the server itself said after it took the manifest, so that units and defaults need not be known here.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use holdfast_protocol::Problem;
use holdfast_protocol::aerospike::reason;

use super::dial::Dialer;
use super::nodes::Nodes;
use super::wire::Pairs;
use crate::clock;

const CHECK_EVERY: Duration = Duration::from_secs(5);
const MAX_NAMED: usize = 5;
const NAMESPACE: &str = "namespace;namespace=";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Setting {
    /// What follows `context=` in a command, up to the key.
    scope: String,
    key: String,
}

impl Setting {
    /// Replies and commands spell some keys differently.
    fn new(scope: &str, key: &str) -> Self {
        let key = key.trim_start_matches("storage-engine.").replace("geo2dsphere-within.", "geo2dsphere-within-");
        Self { scope: scope.replacen("namespace;id=", NAMESPACE, 1), key }
    }

    fn of_command(command: &str) -> Option<Self> {
        let (scope, key) = command.strip_prefix("set-config:context=")?.rsplit_once(';')?;
        Some(Self::new(scope, key))
    }
}

type Values = BTreeMap<Setting, String>;
/// As in `Config::live`.
type Commands = BTreeMap<String, String>;

#[derive(Default)]
pub struct Drift {
    expected: Values,
    /// What the server had taken when `expected` was last brought up to date.
    taken: Commands,
    due: Duration,
    pub warning: Option<Problem>,
}

impl Drift {
    /// `taken` are the manifest's settings that the server has. `spared` are the keys that the agent itself overrides.
    pub async fn ensure(
        &mut self,
        dialer: &Dialer,
        nodes: &mut Nodes,
        taken: &Commands,
        spared: &[&str],
    ) -> Result<()> {
        if *taken == self.taken && clock::now() < self.due {
            return Ok(());
        }
        let mut found = read(dialer, nodes, taken).await?;
        self.learn(taken, &found);
        let differing = self.differences(&found, spared);
        let repairs = taken.iter().filter(|(it, _)| Setting::of_command(it).is_some_and(|it| differing.contains(&it)));
        for (command, value) in repairs {
            let [reply] = nodes.own().info(dialer, [&format!("{command}={value}")]).await?;
            tracing::info!("putting back {command}={value}: {reply:.200}");
        }
        if !differing.is_empty() {
            found = read(dialer, nodes, taken).await?;
        }
        self.warning = self.describe(&found, spared);
        self.due = clock::now() + CHECK_EVERY;
        Ok(())
    }

    /// Trusts the server on what is new, and on what the manifest has changed.
    fn learn(&mut self, taken: &Commands, found: &Values) {
        let changed = taken.iter().filter(|(command, value)| self.taken.get(*command) != Some(value));
        for setting in changed.filter_map(|(command, _)| Setting::of_command(command)) {
            self.expected.remove(&setting);
        }
        for (setting, value) in found {
            self.expected.entry(setting.clone()).or_insert_with(|| value.clone());
        }
        self.taken.clone_from(taken);
    }

    fn differences(&self, found: &Values, spared: &[&str]) -> Vec<Setting> {
        let differing =
            found.iter().filter(|(setting, value)| self.expected.get(*setting).is_some_and(|it| it != *value));
        differing.map(|(setting, _)| setting.clone()).filter(|setting| !spared.contains(&&*setting.key)).collect()
    }

    fn describe(&self, found: &Values, spared: &[&str]) -> Option<Problem> {
        let words = |setting: &Setting| {
            let place = setting.scope.trim_start_matches("namespace;").replace(['=', ';'], " ");
            format!("{} of {place} is {:.60}, not {:.60}", setting.key, found[setting], self.expected[setting])
        };
        let named: Vec<_> = self.differences(found, spared).iter().take(MAX_NAMED).map(words).collect();
        let remedy = "a restart would undo that, so put it in spec.aerospikeConfig, or set it back";
        let message = format!("changed on the running server: {}; {remedy}", named.join(", "));
        (!named.is_empty()).then(|| Problem::new(reason::SETTING_DRIFTED, message))
    }
}

async fn read(dialer: &Dialer, nodes: &mut Nodes, taken: &Commands) -> Result<Values> {
    let mut scopes = BTreeSet::from(["service", "network", "security"].map(String::from));
    scopes.extend(dialer.conf.all("namespace").map(|namespace| format!("{NAMESPACE}{}", namespace.name)));
    scopes.extend(taken.keys().filter_map(|command| Setting::of_command(command)).map(|setting| setting.scope));
    let mut values = Values::new();
    for scope in scopes {
        let (command, separator) = match scope.strip_prefix(NAMESPACE).map(|rest| (rest, rest.split_once(";set="))) {
            Some((_, Some((namespace, set)))) => (format!("sets/{namespace}/{set}"), ':'),
            // Servers before 7.2 know only `id`.
            Some((namespace, None)) => (format!("get-config:context={scope};id={namespace}"), ';'),
            None => (format!("get-config:context={scope}"), ';'),
        };
        let [reply] = nodes.own().info(dialer, [&command]).await?;
        // A set's figures come with its settings, and the seeds are the agent's to change.
        let is_setting = |key: &str| (separator == ';' || key.contains('-')) && !key.contains("mesh-seed");
        let pairs = Pairs::split(reply.trim_end_matches(';'), separator);
        let settings = pairs.iter().filter(|(key, _)| is_setting(key));
        values.extend(settings.map(|(key, value)| (Setting::new(&scope, key), value.to_owned())));
    }
    Ok(values)
}
