use std::net::IpAddr;

use anyhow::{Context, Result};
use holdfast_protocol::layout::{POD_IP_VARIABLE, POD_NAME_VARIABLE, POD_NAMESPACE_VARIABLE};

/// The pod that this agent runs in.
#[derive(Clone, Debug)]
pub struct Pod {
    pub namespace: String,
    pub ordinal: u32,
    pub address: IpAddr,
    database: String,
}

impl Pod {
    pub fn from_environment() -> Result<Self> {
        let variable = |name| std::env::var(name).with_context(|| format!("the pod must set {name}"));
        let name = variable(POD_NAME_VARIABLE)?;
        let parts = name.rsplit_once('-').and_then(|(database, ordinal)| Some((database, ordinal.parse().ok()?)));
        let (database, ordinal) = parts.with_context(|| format!("the pod's name, {name}, must end in an ordinal"))?;
        Ok(Self {
            namespace: variable(POD_NAMESPACE_VARIABLE)?,
            ordinal,
            address: variable(POD_IP_VARIABLE)?.parse().with_context(|| format!("reading {POD_IP_VARIABLE}"))?,
            database: database.into(),
        })
    }

    /// The same pod, naming the members of a database that it is no part of.
    pub fn visiting(&self, namespace: &str, database: &str) -> Self {
        Self { namespace: namespace.into(), database: database.into(), ..self.clone() }
    }

    pub fn name(&self) -> String {
        self.name_of(self.ordinal)
    }

    pub fn name_of(&self, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.database)
    }

    pub fn ordinal_of(&self, name: &str) -> Option<u32> {
        name.strip_prefix(&self.database)?.strip_prefix('-')?.parse().ok()
    }

    #[cfg(test)]
    pub fn example(ordinal: u32) -> Self {
        Self { namespace: "shop".into(), ordinal, address: [127, 0, 0, 1].into(), database: "orders".into() }
    }
}
