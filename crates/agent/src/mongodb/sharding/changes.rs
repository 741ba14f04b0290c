//! The commands behind each change of a cluster.

use std::time::Duration;

use holdfast_plan::sharded_cluster::Change;
use holdfast_protocol::mongodb::sharding::{Sharding, set_of};
use mongodb::bson::{Document, doc};

use crate::mongodb::session::{Failure, Session};

/// In the balancer's settings, so that every later primary knows who stopped it.
pub const HELD: &str = "stoppedByHoldfast";
const DEADLINE: Duration = Duration::from_secs(60);
/// The server goes on with a move that outlasts this, and a second command joins it.
const TO_MOVE: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub struct Admin {
    /// The config servers' primary.
    pub own: Session,
    pub routers: Session,
}

impl Admin {
    pub async fn make(&self, change: &Change, sharding: &Sharding) -> Result<(), Failure> {
        tracing::info!("{}", describe(change));
        let command = match change {
            // One write, so that no crash leaves it stopped with no sign of who did that.
            Change::StopBalancer => {
                return self
                    .edit("settings", "balancer", doc! { "$set": { "stopped": true, "mode": "off", HELD: true } })
                    .await;
            }
            Change::StartBalancer => {
                let started = doc! { "$set": { "stopped": false, "mode": "full" }, "$unset": { HELD: true } };
                return self.edit("settings", "balancer", started).await;
            }
            // The servers have no command for this.
            Change::StopDraining { shard } => {
                return self.edit("shards", shard, doc! { "$unset": { "draining": true } }).await;
            }
            Change::Add { set } => {
                let mut addresses = sharding.shards.values().map(|shard| &shard.address);
                doc! { "addShard": addresses.find(|address| set_of(address) == set) }
            }
            // The first call starts the drain, and a later one ends it if the shard is empty.
            Change::StartDraining { shard } | Change::Remove { shard } => doc! { "removeShard": shard },
            Change::MoveCollection { collection, to } => doc! { "moveCollection": collection, "toShard": to },
            Change::MoveDatabase { database, to } => doc! { "movePrimary": database, "to": to },
        };
        self.routers.run("admin", command, if change.is_move() { TO_MOVE } else { DEADLINE }).await.map(drop)
    }

    async fn edit(&self, collection: &str, id: &str, change: Document) -> Result<(), Failure> {
        let update = doc! { "q": { "_id": id }, "u": change, "upsert": collection == "settings" };
        self.own.write("config", doc! { "update": collection, "updates": [update] }).await.map(drop)
    }

    /// Whether the balancer may still be moving a chunk. The routers need not be up for an upgrade to go on.
    pub async fn is_balancing(&self) -> Result<bool, Failure> {
        let status = self.own.ask(doc! { "_configsvrBalancerStatus": 1 }).await?;
        Ok(status.get_bool("inBalancerRound").unwrap_or(false))
    }
}

pub fn describe(change: &Change) -> String {
    match change {
        Change::StopBalancer => "stopping the balancer".into(),
        Change::StartBalancer => "starting the balancer".into(),
        Change::Add { set } => format!("adding the shard {set}"),
        Change::StartDraining { shard } => format!("draining the shard {shard}"),
        Change::StopDraining { shard } => format!("ending the drain of the shard {shard}"),
        Change::MoveCollection { collection, to } => format!("moving the collection {collection} to {to}"),
        Change::MoveDatabase { database, to } => format!("moving the database {database} to {to}"),
        Change::Remove { shard } => format!("removing the shard {shard}"),
    }
}
