//! Makes replayed data fit to bootstrap a new replica set.

use anyhow::Result;
use futures::TryStreamExt;
use mongodb::bson::{Document, doc};
use mongodb::{Client, Database};

use super::RestoreOrigin;
use crate::mongodb::bundle_serial;
use crate::mongodb::session::{integer, text};

pub async fn clean_up(client: &Client, restore_origin: &RestoreOrigin) -> Result<()> {
    for name in client.list_database_names().await?.iter().filter(|name| *name != "local") {
        let database = client.database(name);
        let list = doc! { "listCollections": 1, "filter": { "type": "collection" }, "nameOnly": true };
        let collections: Vec<Document> = database.run_cursor_command(list).await?.try_collect().await?;
        for collection in collections.iter().map(|collection| text(collection, "name")) {
            drop_unfinished_indexes(&database, collection).await?;
            repair_count(&database, collection).await?;
        }
    }
    let config = client.database("config");
    config.collection::<Document>("system.indexBuilds").delete_many(doc! {}).await?;
    // These point into the oplog, which goes.
    for name in ["transactions", "image_collection"] {
        config.collection::<Document>(name).drop().await?;
    }
    let notes = client.database("admin").collection::<Document>(bundle_serial::COLLECTION);
    // The new resource numbers its bundles afresh.
    notes.delete_one(doc! { "_id": bundle_serial::ID }).await?;
    restore_origin.store(&notes).await?;
    Ok(client.database("local").drop().await?)
}

/// Nobody was told that they exist, and one that is unique may be about to fail.
async fn drop_unfinished_indexes(database: &Database, collection: &str) -> Result<()> {
    let list = doc! { "listIndexes": collection, "includeBuildUUIDs": true };
    let indexes: Vec<Document> = database.run_cursor_command(list).await?.try_collect().await?;
    let unfinished = indexes.iter().filter(|index| index.contains_key("buildUUID"));
    for name in unfinished.filter_map(|index| index.get_document("spec").ok()).map(|spec| text(spec, "name")) {
        tracing::warn!("leaving out the index {name:?} of {}.{collection}, which was being built", database.name());
        database.run_command(doc! { "dropIndexes": collection, "index": name }).await?;
    }
    Ok(())
}

/// A server does not count what it replays, so its estimate would stay the base backup's. Validation sets it right.
async fn repair_count(database: &Database, collection: &str) -> Result<()> {
    let estimate = integer(&database.run_command(doc! { "count": collection }).await?, "n");
    let count = database.collection::<Document>(collection).count_documents(doc! {}).await?;
    if estimate != i64::try_from(count).ok() {
        let verdict = database.run_command(doc! { "validate": collection }).await?;
        if !verdict.get_bool("valid").unwrap_or(false) {
            tracing::warn!("mongod finds fault with {}.{collection}; run validate on it", database.name());
        }
    }
    Ok(())
}
