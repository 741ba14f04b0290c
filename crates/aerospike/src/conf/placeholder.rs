//! The placeholders in `aerospike.conf` that the operator fills in for each node.

use holdfast_protocol::aerospike::placeholder::{HOST_IP, NODE_ID, POD_IP, SEEDS, network_name};

const EXTERNAL_IP: &str = "external-ip";
const NODE_PORT_SUFFIX: &str = "-node-port";

/// A value that only the Kubernetes API knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// Of the port with this name, in the pod's Service.
    NodePort(String),
    /// Of the pod's Kubernetes node.
    ExternalIp,
    /// That node's label `aerospike.com/NAME`.
    NodeLabel(String),
}

impl Lookup {
    /// Absent for an ordinary word, and for a placeholder that the agent fills in.
    pub fn parse(word: &str) -> Option<Self> {
        let is_agents = [NODE_ID, POD_IP, HOST_IP, SEEDS].contains(&word) || network_name(word).is_some();
        let name = placeholder_name(word).filter(|_| !is_agents)?;
        Some(match name.strip_suffix(NODE_PORT_SUFFIX) {
            Some(port) => Self::NodePort(port.into()),
            None if name == EXTERNAL_IP => Self::ExternalIp,
            None => Self::NodeLabel(name.into()),
        })
    }

    /// Its key among a member's values in the bundle.
    pub fn name(&self) -> String {
        match self {
            Self::NodePort(port) => format!("{port}{NODE_PORT_SUFFIX}"),
            Self::ExternalIp => EXTERNAL_IP.into(),
            Self::NodeLabel(name) => name.clone(),
        }
    }

    pub fn placeholder(&self) -> String {
        format!("{{{{{}}}}}", self.name())
    }

    pub fn is_node_port(&self) -> bool {
        matches!(self, Self::NodePort(_))
    }
}

pub fn placeholder_name(word: &str) -> Option<&str> {
    word.strip_prefix("{{")?.strip_suffix("}}")
}
