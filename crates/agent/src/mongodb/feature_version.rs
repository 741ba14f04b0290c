//! featureCompatibilityVersion.

use std::time::Duration;

use holdfast_protocol::mongodb::FORMAT_SEPARATOR;
use mongodb::bson::doc;

use super::session::{Failure, Session};
use super::version::Version;

/// A change may rewrite collections. One that is cut short is taken up again.
const DEADLINE: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq)]
pub struct FeatureVersion {
    /// During a change, the lower of the two.
    version: String,
    target: Option<String>,
    /// During a downgrade, the higher.
    previous: Option<String>,
}

impl FeatureVersion {
    pub async fn read(session: &Session) -> Result<Option<Self>, Failure> {
        let reply = match session.ask(doc! { "getParameter": 1, "featureCompatibilityVersion": 1 }).await {
            // It has none until it has data.
            Err(Failure::Refused { .. }) => return Ok(None),
            reply => reply?,
        };
        let field = |key| Some(reply.get_document("featureCompatibilityVersion").ok()?.get_str(key).ok()?.to_owned());
        Ok(field("version").map(|version| Self {
            version,
            target: field("targetVersion"),
            previous: field("previousVersion"),
        }))
    }

    pub fn major(&self) -> u32 {
        self.version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0)
    }

    pub fn data_format(&self) -> String {
        match self.previous.as_ref().or(self.target.as_ref()).filter(|other| **other != self.version) {
            Some(other) => format!("{}{FORMAT_SEPARATOR}{other}", self.version),
            None => self.version.clone(),
        }
    }
}

/// Returns what the server refused.
pub async fn converge(session: &Session, wanted: Option<&str>, server: Version) -> Result<Vec<String>, Failure> {
    let Some(current) = FeatureVersion::read(session).await? else { return Ok(Vec::new()) };
    let unfinished = current.target.as_deref();
    let Some(goal) = wanted.or(unfinished).filter(|goal| unfinished.is_some() || *goal != current.version) else {
        return Ok(Vec::new());
    };
    let mut outcome = set(session, goal, server).await;
    // Not every server can turn round in the middle of a change.
    if let (Err(Failure::Refused { .. }), Some(target)) = (&outcome, unfinished.filter(|target| *target != goal))
        && set(session, target, server).await.is_ok()
    {
        outcome = set(session, goal, server).await;
    }
    match outcome {
        Err(Failure::Refused { message, .. }) => Ok(vec![format!("featureCompatibilityVersion {goal}: {message}")]),
        outcome => outcome.map(|()| Vec::new()),
    }
}

async fn set(session: &Session, version: &str, server: Version) -> Result<(), Failure> {
    tracing::info!("setting featureCompatibilityVersion to {version}");
    let mut command = doc! { "setFeatureCompatibilityVersion": version };
    if server >= (7, 0) {
        command.insert("confirm", true);
    }
    session.run("admin", command, DEADLINE).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_in_the_middle_of_a_change_has_both_formats() {
        for (target, previous, want) in
            [(None, None, "7.0"), (Some("8.0"), None, "7.0+8.0"), (Some("7.0"), Some("8.0"), "7.0+8.0")]
        {
            let (target, previous) = (target.map(Into::into), previous.map(Into::into));
            assert_eq!(FeatureVersion { version: "7.0".into(), target, previous }.data_format(), want);
        }
    }
}
