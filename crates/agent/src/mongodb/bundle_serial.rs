//! Keeps a primary with an old bundle from undoing what its predecessors did with a newer one.

use std::time::Duration;

use mongodb::bson::doc;

use super::session::{Failure, Session, integer};

/// In `admin`.
pub const COLLECTION: &str = "holdfast";
pub const ID: &str = "bundle";
const DEADLINE: Duration = Duration::from_secs(10);

/// Records in the replicated data that the set has seen this serial, or refuses it as outdated.
pub async fn admit(session: &Session, serial: i64) -> Result<Vec<String>, Failure> {
    let seen = session.read_all(COLLECTION).await?.iter().filter_map(|it| integer(it, "serial")).max().unwrap_or(0);
    if seen > serial {
        let remedy = "it changes nothing until the operator reaches its cluster, or the manifest is next edited";
        return Ok(vec![format!("the primary has an older bundle than the set has seen, so {remedy}")]);
    }
    if seen < serial {
        // It precedes in the oplog whatever follows from it. Waiting for a majority could block the cure for its lack.
        let update = doc! { "q": { "_id": ID }, "u": { "$max": { "serial": serial } }, "upsert": true };
        session
            .run("admin", doc! { "update": COLLECTION, "updates": [update], "writeConcern": { "w": 1 } }, DEADLINE)
            .await?;
    }
    Ok(Vec::new())
}
