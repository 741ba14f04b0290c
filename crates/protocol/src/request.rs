use serde::{Deserialize, Serialize};

/// A one-off command. The agent acts on each `id` once, and replies in [`Report::answer`](crate::Report).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "camelCase")]
pub enum Action {
    /// To the primary: stop, and hand over to the member with this ordinal, or else to the furthest standby.
    /// Refused unless the successor is streaming. Done once another member serves.
    Switchover {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        to: Option<u32>,
    },
    /// To a standby: become the primary although acknowledged writes may be lost. Refused while a primary answers.
    /// A member with no data starts a new, empty database.
    Promote,
    /// To a survivor of a lost majority: leave the vote to these members alone, although acknowledged writes may be
    /// lost. Refused while a primary answers. Done once one does.
    Recover { survivors: Vec<u32> },
    /// To a standby: replace its data with a fresh copy. Refused unless a primary serves. Done once it streams again.
    Rebuild,
    /// To an Aerospike member: restart the server inside its pod, on the assigned configuration, as soon as the cluster
    /// can spare it. `batch` names all the pods that are asked together. Done once the new server answers.
    RestartServer { batch: Vec<String> },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub id: String,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Running,
    Done,
    /// Refused, or tried without success.
    #[serde(other)]
    Failed,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_operators_request_still_parses() {
        let request: Request = serde_json::from_str(r#"{"id":"7","action":"vacuum","table":"t"}"#).unwrap();
        assert_eq!(request, Request { id: "7".into(), action: Action::Unknown });
    }
}
