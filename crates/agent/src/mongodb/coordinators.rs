//! Frees a transaction across shards whose coordinator waits for a node that has gone.
//!
//! The coordinator sends its decision with no time limit, so it waits until the kernel gives the connection up, after
//! about 15 minutes. The transaction stays prepared meanwhile. A new primary sends the decision again.

use mongodb::bson::doc;

use super::session::{Failure, Session, documents};
use super::switchover;

/// Longer than a participant's election.
const LONGEST_WAIT_MICROS: i64 = 20_000_000;

pub async fn free(session: &Session) -> Result<(), Failure> {
    let stuck = doc! {
        "twoPhaseCommitCoordinator.stepDurations.waitingForDecisionAcksMicros": { "$gt": LONGEST_WAIT_MICROS },
        // Once for each, so that a shard that is down does not keep this one electing.
        "twoPhaseCommitCoordinator.hasRecoveredFromFailover": false,
    };
    let operations = doc! { "$currentOp": { "allUsers": true, "idleSessions": true } };
    let pipeline = [operations, doc! { "$match": stuck }, doc! { "$limit": 1 }];
    let answer = session.ask(doc! { "aggregate": 1, "pipeline": &pipeline[..], "cursor": {} }).await?;
    if answer.get_document("cursor").is_ok_and(|cursor| documents(cursor, "firstBatch").next().is_some()) {
        tracing::warn!("a shard has not confirmed a transaction's outcome, so another member is to send it again");
        switchover::leave(session).await;
    }
    Ok(())
}
