//! What a member must remember across restarts.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use holdfast_plan::election::Durable;
use serde::{Deserialize, Serialize};

use crate::crypto;
use crate::postgres::paths;
use crate::request::LastRequest;
use crate::state_file::StateFile;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredState {
    pub election: Durable,
    #[serde(rename = "answer")]
    pub request: LastRequest,
}

pub struct StateStore {
    file: StateFile,
    pub stored: StoredState,
}

impl StateStore {
    pub async fn open() -> Result<Self> {
        let (mut file, stored) = loop {
            if let Some(opened) = StateFile::open(Path::new(paths::STATE))? {
                break opened;
            }
            tracing::warn!("waiting for another pod to let go of the volume");
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        let stored = match stored {
            Some(stored) => stored,
            None => {
                let election = Durable { volume: u64::from_le_bytes(crypto::random()?), ..Durable::default() };
                let blank = StoredState { election, request: LastRequest::default() };
                file.store(&blank).map(|()| blank)?
            }
        };
        Ok(Self { file, stored })
    }

    /// Blocks on purpose: a member whose disk is dead must fall silent.
    pub fn save(&mut self, election: &Durable, is_primary: bool, request: &LastRequest) -> Result<()> {
        // The primary must not wait for a busy disk over a renewal, or over a standby that the same load left behind.
        if let (Some(stored), Some(current)) = (&mut self.stored.election.record, &election.record) {
            stored.serial = current.serial;
            if is_primary {
                stored.lagging.clone_from(&current.lagging);
            }
        }
        if self.stored.election != *election || self.stored.request != *request {
            self.stored = StoredState { election: election.clone(), request: request.clone() };
            self.file.store(&self.stored)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_stored_format_still_opens_whole() {
        let text = r#"{"election":{"volume":11,"refused":2,"record":{"identity":7,"epoch":3,"serial":9,"term":3,
            "primary":1,"roster":{"volumes":{"0":11,"1":12},"holders":[0,1],"acks":1},
            "former":[{"volumes":{"0":11},"holders":[0],"acks":0}],"lagging":[0],
            "released":{"position":{"term":3,"timeline":4,"offset":50},"successor":0,"planned":true},"challenged":false,
            "history":[{"unix_seconds":1,"epoch":3,"from":0,"to":1,"cause":"Failover"}]}},
            "answer":{"id":"a","outcome":"Done"}}"#;
        let reread = serde_json::to_value(serde_json::from_str::<StoredState>(text).unwrap()).unwrap();
        assert_eq!(reread, serde_json::from_str::<serde_json::Value>(text).unwrap());
    }
}
