//! Why a workload gets no budget.

use std::fmt;

/// Why a workload should have no budget of ours.
#[derive(Debug, PartialEq, Hash)]
pub enum Absence {
    Unmanaged,
    Terminating,
    TooSmall,
    Window,
    PartOf(String),
    Covered(String),
    SameLabels(String),
    NoSelector,
}

impl fmt::Display for Absence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unmanaged => write!(formatter, "no policy selects it, and it has no valid class annotation"),
            Self::Terminating => write!(formatter, "it is being deleted"),
            Self::TooSmall => write!(formatter, "it has fewer than two replicas"),
            Self::Window => write!(formatter, "a maintenance window is open"),
            Self::PartOf(owner) => write!(formatter, "it is part of {owner}"),
            Self::Covered(name) => write!(formatter, "the budget {name} covers its pods already"),
            Self::SameLabels(other) => {
                write!(formatter, "its pods have the same labels as those of {other}; add a label to either template")
            }
            Self::NoSelector => write!(formatter, "neither its scale subresource nor spec.selector names its pods"),
        }
    }
}
