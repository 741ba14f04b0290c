//! What `check` says of an object that worked with the original operator, and that Holdfast does not serve.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Unserved {
    /// A database that nothing would run.
    Database,
    /// It acts on a database.
    Companion(Advice),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Advice {
    /// What will not happen, and to which database.
    pub effect: String,
    /// What to do instead, in order.
    pub instead: Vec<Remedy>,
}

/// Its fields are those of the database's manifest.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "action", rename_all = "camelCase")]
pub enum Remedy {
    Set { field: String, value: Value },
    Remove { field: String },
    Run { command: String },
    Note { text: String },
}

impl Unserved {
    pub fn companion(effect: impl Into<String>, instead: impl Into<String>) -> Self {
        Self::Companion(Advice { effect: effect.into(), instead: vec![Remedy::note(instead)] })
    }
}

impl Remedy {
    pub fn note(text: impl Into<String>) -> Self {
        Self::Note { text: text.into() }
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set { field, value } => write!(formatter, "set {field} to {value}"),
            Self::Remove { field } => write!(formatter, "remove {field}"),
            Self::Run { command } => write!(formatter, "run `{command}`"),
            Self::Note { text } => formatter.write_str(text),
        }
    }
}

pub fn group_and_kind(object: &Value) -> Option<(&str, &str)> {
    Some((object["apiVersion"].as_str()?.split_once('/')?.0, object["kind"].as_str()?))
}
