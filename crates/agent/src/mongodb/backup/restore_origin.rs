//! What a restored set knows of where its data came from. It is a document, so every member has it.

use holdfast_protocol::mongodb::sharding::Cut;
use mongodb::Collection;
use mongodb::bson::{Document, doc};

use crate::mongodb::bundle_serial;
use crate::mongodb::session::{Failure, Session, text};

const ID: &str = "restored";

pub struct RestoreOrigin {
    /// The id of the first replica set that held this data.
    pub lineage: String,
    /// Those of the last restore, sealed. Empty if it had none.
    pub secrets: String,
    /// On config servers: the time of the last restore.
    pub cut: Option<Cut>,
}

impl RestoreOrigin {
    pub async fn read(session: &Session) -> Result<Option<Self>, Failure> {
        let notes = session.read_all(bundle_serial::COLLECTION).await?;
        let note = notes.iter().find(|note| text(note, "_id") == ID);
        Ok(note.map(|note| Self {
            lineage: text(note, "lineage").into(),
            secrets: text(note, "secrets").into(),
            cut: serde_json::from_str(text(note, "cut")).ok(),
        }))
    }

    /// Data that was restored before keeps its lineage.
    pub async fn store(&self, notes: &Collection<Document>) -> mongodb::error::Result<()> {
        let latest = doc! { "secrets": &self.secrets, "cut": serde_json::json!(self.cut).to_string() };
        let change = doc! { "$setOnInsert": { "lineage": &self.lineage }, "$set": latest };
        notes.update_one(doc! { "_id": ID }, change).upsert(true).await.map(drop)
    }
}
