//! The result of a takeover's check.

use serde::Serialize;

/// Scripts match on these, so a name never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Topic {
    ApiKey,
    ClaimInUse,
    ClaimMissing,
    ClaimRetention,
    Claims,
    Crd,
    CrdInstaller,
    Deleting,
    Dependents,
    FieldIgnored,
    Finalizer,
    ImageChanges,
    LastPrimary,
    MultiCluster,
    NameTaken,
    Operator,
    Pods,
    Refused,
    Scaling,
    SecretMissing,
    Secrets,
    StoredVersions,
    TakenOver,
    Warning,
    Webhooks,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub topic: Topic,
    pub message: String,
    /// The arguments of each `kubectl` command that deals with it, in the database's namespace.
    pub commands: Vec<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    /// With one of these, the steps would leave the database down or without its data.
    pub blockers: Vec<Item>,
    /// In order. One that has been taken is no longer listed, unless nothing can show that.
    pub steps: Vec<Item>,
    pub notes: Vec<Item>,
}

impl Assessment {
    pub(super) fn blocked(topic: Topic, message: impl Into<String>) -> Self {
        let mut assessment = Self::default();
        assessment.block(topic, message);
        assessment
    }

    pub fn block(&mut self, topic: Topic, message: impl Into<String>) {
        self.blockers.push(Item { topic, message: message.into(), commands: Vec::new() });
    }

    pub fn note(&mut self, topic: Topic, message: impl Into<String>) {
        self.notes.push(Item { topic, message: message.into(), commands: Vec::new() });
    }

    /// A step for which there is no command.
    pub fn ask(&mut self, topic: Topic, message: impl Into<String>) {
        self.steps.push(Item { topic, message: message.into(), commands: Vec::new() });
    }

    /// Left out if there are no commands.
    pub(super) fn step(&mut self, topic: Topic, message: &str, commands: impl IntoIterator<Item = Vec<String>>) {
        let commands = Vec::from_iter(commands);
        self.steps.extend((!commands.is_empty()).then(|| Item { topic, message: message.into(), commands }));
    }
}
