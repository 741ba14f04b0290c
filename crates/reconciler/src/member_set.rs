//! One StatefulSet of a database: what is wanted of it, and what there is.

use crate::observe::snapshot::Children;
use crate::set_spec::SetSpec;

#[derive(Clone)]
pub struct MemberSet {
    pub spec: SetSpec,
    pub children: Children,
    pub cluster: Cluster,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Cluster {
    /// The one that holds the database object.
    #[default]
    Own,
    Member(String),
    /// It does not answer. `members` is how many it last had.
    Unreachable {
        name: String,
        members: u32,
    },
}

impl Cluster {
    /// Absent for the operator's own.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Own => None,
            Self::Member(name) | Self::Unreachable { name, .. } => Some(name),
        }
    }
}

impl MemberSet {
    pub fn new(spec: SetSpec, children: Children) -> Self {
        Self { spec, children, cluster: Cluster::Own }
    }
}

/// The bundle that the engine has just written, or found in place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Published {
    pub digest: String,
    /// How many members of each set it wants.
    pub replicas: Vec<u32>,
}
