//! Reads the shards, what the draining ones still hold, and the balancer's settings.

use std::collections::BTreeSet;

use holdfast_plan::sharded_cluster::{Balancer, Cluster, Holdings, Listed};
use holdfast_protocol::mongodb::sharding::set_of;
use mongodb::bson::{Document, doc};

use super::changes::{Admin, HELD};
use crate::mongodb::feature_version::FeatureVersion;
use crate::mongodb::session::{Failure, integer, text};

/// From this featureCompatibilityVersion, an unsharded collection can move by itself.
const MOVES_COLLECTIONS: u32 = 8;

pub async fn read(admin: &Admin, unmovable: &BTreeSet<String>) -> Result<Cluster, Failure> {
    let own = &admin.own;
    let settings = own.aggregate("settings", vec![doc! { "$match": { "_id": "balancer" } }]).await?;
    let settings = settings.into_iter().next().unwrap_or_default();
    let is_stopped = is_set(&settings, "stopped") || text(&settings, "mode") == "off";
    let mut cluster =
        Cluster { balancer: Balancer { is_stopped, is_held: is_set(&settings, HELD) }, ..Cluster::default() };
    let counts = own.aggregate("databases", vec![doc! { "$sortByCount": "$primary" }]).await?;
    for shard in own.aggregate("shards", Vec::new()).await? {
        let name = text(&shard, "_id");
        let count = counts.iter().find(|count| text(count, "_id") == name).and_then(|count| integer(count, "count"));
        let holdings = if is_set(&shard, "draining") { Some(holdings(admin, name, unmovable).await?) } else { None };
        let listed = Listed { name: name.into(), databases: count.unwrap_or(0) as usize, holdings };
        cluster.shards.insert(set_of(text(&shard, "host")).into(), listed);
    }
    Ok(cluster)
}

fn is_set(document: &Document, key: &str) -> bool {
    document.get_bool(key).unwrap_or(false)
}

async fn holdings(admin: &Admin, shard: &str, unmovable: &BTreeSet<String>) -> Result<Holdings, Failure> {
    let own = &admin.own;
    let jumbo = doc! { "$sum": { "$cond": ["$jumbo", 1, 0] } };
    let by_collection = vec![
        doc! { "$match": { "shard": shard } },
        doc! { "$group": { "_id": "$uuid", "chunks": { "$sum": 1 }, "jumbo": jumbo } },
        doc! { "$lookup": { "from": "collections", "localField": "_id", "foreignField": "uuid", "as": "entry" } },
        doc! { "$unwind": { "path": "$entry", "preserveNullAndEmptyArrays": true } },
    ];
    let mut holdings = Holdings::default();
    for group in own.aggregate("chunks", by_collection).await? {
        // An unsharded collection that has been moved before has one chunk, which the balancer leaves alone.
        match group.get_document("entry").ok().filter(|entry| is_set(entry, "unsplittable")) {
            Some(entry) => holdings.collections.push(text(entry, "_id").into()),
            None => {
                holdings.chunks += integer(&group, "chunks").unwrap_or(0) as u64;
                holdings.jumbo_chunks += integer(&group, "jumbo").unwrap_or(0) as u64;
            }
        }
    }
    let databases = own.aggregate("databases", vec![doc! { "$match": { "primary": shard } }]).await?;
    holdings.databases = databases.iter().map(|database| text(database, "_id").into()).collect();
    if holdings.chunks == 0 && FeatureVersion::read(own).await?.is_some_and(|it| it.major() >= MOVES_COLLECTIONS) {
        let untracked = untracked(admin, &holdings.databases).await?;
        holdings.collections.extend(untracked.into_iter().filter(|name| !unmovable.contains(name)));
    }
    holdings.collections.sort();
    Ok(holdings)
}

/// The plain collections that the config servers know nothing of, and that are therefore on their primary shard.
async fn untracked(admin: &Admin, databases: &[String]) -> Result<Vec<String>, Failure> {
    let tracked = admin.own.aggregate("collections", vec![doc! { "$project": { "_id": 1 } }]).await?;
    let tracked: BTreeSet<_> = tracked.iter().map(|entry| text(entry, "_id")).collect();
    let mut untracked = Vec::new();
    for database in databases {
        let names = admin.routers.collections(database, doc! { "type": "collection" }).await?;
        let names = names.iter().filter(|name| !name.starts_with("system.")).map(|name| format!("{database}.{name}"));
        untracked.extend(names.filter(|name| !tracked.contains(name.as_str())));
    }
    Ok(untracked)
}
