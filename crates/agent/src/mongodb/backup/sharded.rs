//! Restores the parts of a sharded cluster to one cluster time. The config servers choose it, and the shards follow.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use holdfast_protocol::backup::{Backups, HISTORY_SEPARATOR, Restore};
use holdfast_protocol::mongodb::ENGINE;
use holdfast_protocol::mongodb::sharding::{CONFIG_FOLDER, Cut, SHARD_FOLDER, Sharding, index_of, set_of};
use jiff::{SignedDuration, Timestamp};
use mongodb::Client;
use mongodb::bson::{Document, doc};

use super::cut::{self, Activity, COORDINATORS};
use super::oplog;
use crate::backup::restore::{Restoration, choose};
use crate::mongodb::session::text;

/// From the config servers' backups as they were asked for, to those of the cut.
pub async fn choose_cut(backups: &Backups, asked: Restoration) -> Result<(Restoration, Cut)> {
    let parent = asked.history.path.strip_suffix(CONFIG_FOLDER).context("this is no sharded cluster's path")?;
    let folders = asked.history.bucket.folders(parent.trim_end_matches('/')).await?;
    let indexes = folders.iter().filter_map(|folder| folder.strip_prefix(SHARD_FOLDER)?.parse().ok());
    let paths: BTreeMap<u32, String> = indexes.map(|it| (it, format!("{parent}{SHARD_FOLDER}{it}"))).collect();
    let mut target = match asked.plan.target {
        Some(target) => target,
        None => latest_of_all(&asked, &paths).await?,
    };
    loop {
        let config = at(backups, &source_of(&asked), target).await?;
        let mut shards = BTreeMap::new();
        for (index, path) in &paths {
            // One that the cluster did have is missed once the config servers' data can be read.
            if let Some(source) = source_at(&asked, path, target).await? {
                shards.insert(*index, at(backups, &source, target).await?);
            }
        }
        let parts = || shards.values().chain([&config]);
        let (mut activities, mut bound) = (Vec::new(), u64::MAX);
        for part in parts() {
            let (activity, reached) = scan(part, target).await?;
            activities.push(activity);
            bound = bound.min(reached);
        }
        let newest =
            parts().map(|part| &part.plan.copy).max_by_key(|copy| copy.extent.end).unwrap_or(&config.plan.copy);
        if let Some(position) = cut::latest(&activities, newest.extent.end, bound) {
            let shards = shards.iter().map(|(index, shard)| (*index, source_of(shard))).collect();
            return Ok((config, Cut { position, target: target.to_string(), shards }));
        }
        tracing::info!("something was under way from the base backup {} until {target}; looking before it", newest.id);
        target = newest.finished - SignedDuration::from_millis(1);
    }
}

fn source_of(part: &Restoration) -> String {
    format!("{}{HISTORY_SEPARATOR}{}", part.history.path, part.history.id)
}

async fn at(backups: &Backups, source: &str, target: Timestamp) -> Result<Restoration> {
    let restore = Restore { from: Some(source.into()), to: Some(target.to_string()) };
    choose(ENGINE, &Backups { restore, ..backups.clone() }).await?.context("the backups have gone")
}

/// The recovery windows of all the histories in a path, each with its history's id.
async fn windows(config: &Restoration, path: &str) -> Result<Vec<(String, holdfast_archive::RecoveryWindow)>> {
    let (bucket, mut windows) = (&config.history.bucket, Vec::new());
    for incarnation in holdfast_archive::incarnations(bucket, path).await?.0 {
        let history =
            holdfast_archive::History { bucket: bucket.clone(), path: path.into(), id: incarnation.id, key: None };
        windows.extend(history.catalog().await?.windows().into_iter().map(|window| (history.id.clone(), window)));
    }
    Ok(windows)
}

/// A shard that left and joined again has unrelated histories, of which one covers the moment.
async fn source_at(config: &Restoration, path: &str, target: Timestamp) -> Result<Option<String>> {
    let mut covering = windows(config, path).await?;
    covering.retain(|(_, window)| (window.start..=window.end).contains(&target));
    Ok(match &covering[..] {
        [] => None,
        [(id, _)] => Some(format!("{path}{HISTORY_SEPARATOR}{id}")),
        _ => Some(path.into()),
    })
}

/// The last moment that the config servers and all the shards that have not left can restore.
async fn latest_of_all(config: &Restoration, paths: &BTreeMap<u32, String>) -> Result<Timestamp> {
    let own = config.history.catalog().await?.windows();
    let mut latest = own.last().context("no base backup has the oplog that it needs")?.end;
    let mut has_left = BTreeMap::new();
    let mut log = config.log(config.plan.copy.extent.start);
    while let Some((_, chunk)) = log.try_next().await? {
        for entry in oplog::entries(&chunk) {
            shard_changes(entry?.raw, &mut has_left);
        }
    }
    for (_, path) in paths.iter().filter(|(index, _)| has_left.get(index) != Some(&true)) {
        let end = windows(config, path).await?.iter().map(|(_, window)| window.end).max();
        // One that ended before the base backup left before it. If it did not, the restore says so.
        latest = end.filter(|end| *end >= config.plan.copy.finished).map_or(latest, |end| latest.min(end));
    }
    Ok(latest)
}

fn shard_changes(write: &mongodb::bson::RawDocument, has_left: &mut BTreeMap<u32, bool>) {
    let Ok(change) = write.get_document("o") else { return };
    for nested in change.get_array("applyOps").into_iter().flatten().filter_map(|it| it.ok()?.as_document()) {
        shard_changes(nested, has_left);
    }
    if write.get_str("ns").is_ok_and(|namespace| namespace == "config.shards")
        && let (Ok(op @ ("i" | "d")), Some(index)) =
            (write.get_str("op"), change.get_str("_id").ok().and_then(index_of))
    {
        has_left.insert(index, op == "d");
    }
}

/// Also returns the position up to which the part is known to have written nothing after `target`.
async fn scan(part: &Restoration, target: Timestamp) -> Result<(Activity, u64)> {
    let (mut activity, mut last) = (Activity::after(&part.plan.copy.extent.open), 0);
    let mut log = part.log(part.plan.copy.extent.start);
    while let Some((_, chunk)) = log.try_next().await? {
        for entry in oplog::entries(&chunk) {
            let entry = entry?;
            if entry.wall > target.as_millisecond() {
                return Ok((activity, entry.optime.position - 1));
            }
            // Chunks may overlap.
            if entry.optime.position > last {
                last = entry.optime.position;
                activity.observe(&entry);
            }
        }
    }
    // It was idle, and its next entry has at least the target's second.
    Ok((activity, last.max((target.as_second() as u64) << 32)))
}

/// Points restored data at the new cluster's servers. `cut` is present on the config servers, and loses the shards that
/// the cluster did not have then.
pub async fn rejoin(client: &Client, sharding: &Sharding, cut: Option<&mut Cut>) -> Result<()> {
    let config = client.database("config");
    let unfinished =
        COORDINATORS.map(|name| (name, doc! {})).into_iter().chain([("transactions", doc! { "state": "prepared" })]);
    for (name, filter) in unfinished {
        ensure!(
            config.collection::<Document>(name).find_one(filter).await?.is_none(),
            "config.{name} shows an operation that began before the base backup and had not ended; restore a later \
             moment, or one before that base backup"
        );
    }
    for name in config.list_collection_names().await? {
        // A prepared transaction's coordinator and the caches name servers, or times, of the old cluster.
        if name.starts_with("cache.") || ["transaction_coordinators", "mongos"].contains(&name.as_str()) {
            config.collection::<Document>(&name).delete_many(doc! {}).await?;
        }
    }
    let Some(cut) = cut else {
        let versions = client.database("admin").collection::<Document>("system.version");
        versions.delete_one(doc! { "_id": "minOpTimeRecovery" }).await?;
        let moved = doc! { "$set": { "configsvrConnectionString": &sharding.config_servers } };
        versions.update_one(doc! { "_id": "shardIdentity" }, moved).await?;
        return Ok(());
    };
    let (shards, mut sources) = (config.collection::<Document>("shards"), BTreeMap::new());
    for shard in shards.find(doc! {}).await?.try_collect::<Vec<_>>().await? {
        let name = text(&shard, "_id");
        let index = index_of(set_of(text(&shard, "host")));
        let Some((index, source)) = index.and_then(|index| cut.shards.remove_entry(&index)) else {
            bail!("the shard {name} has no backup of {}; restore a moment that every shard's backups hold", cut.target);
        };
        let Some(new) = sharding.shards.get(&index) else {
            bail!(
                "the cluster then had the shard {name}; raise spec.shardCount to {} or more, and lower it later",
                index + 1
            );
        };
        shards.update_one(doc! { "_id": name }, doc! { "$set": { "host": &new.address } }).await?;
        sources.insert(index, source);
    }
    cut.shards = sources;
    Ok(())
}
