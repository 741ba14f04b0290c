//! What the fault tests share.

use holdfast_testkit::postgres::{Database, Member, Recording, SERVICE_CLIENT, Via};
use holdfast_testkit::{Lab, Term, Writes};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// The manifest names none.
    Default,
    Synchronous,
    Asynchronous,
}

impl Mode {
    pub fn spec(self) -> Value {
        if self == Self::Default { json!({}) } else { json!({"streamingMode": format!("{self:?}")}) }
    }
}

/// Three members on three nodes, with clients writing to each member and through the Service from each node.
pub struct Scene<'a> {
    pub db: Database<'a>,
    pub recording: Recording,
    pub primary: Member,
    pub standbys: [Member; 2],
    pub term: Term,
}

impl<'a> Scene<'a> {
    pub async fn with_operator(lab: &'a Lab, spec: Value) -> Self {
        let db = Database::create_spread(lab, "db", spec).await;
        let primary = db.primary().await;
        let standbys: [Member; 2] = db.standbys().await.try_into().expect("two standbys");
        let recording = db.record(Via::Network).await;
        let term = recording.wait_for_write("a write on the primary", |ack| *ack.client == primary.name).await.term;
        Self { db, recording, primary, standbys, term }
    }

    pub async fn without_operator(lab: &'a Lab, spec: Value) -> Self {
        let scene = Self::with_operator(lab, spec).await;
        lab.scale_operator(0).await;
        scene
    }

    /// Waits until another member takes writes, directly and through the Service, and returns its name.
    pub async fn wait_for_successor(&self) -> String {
        let standby = |client: &str| self.standbys.iter().any(|standby| standby.name == client);
        let first = self.recording.wait_for_write("a write on a successor", |ack| standby(&ack.client)).await;
        for Member { node, .. } in &self.standbys {
            let client = format!("{SERVICE_CLIENT}{node}");
            let what = format!("the Service to follow on {node}");
            self.recording.wait_for_write(&what, |ack| *ack.client == client && ack.term != self.term).await;
        }
        first.client.to_string()
    }

    /// Waits until all members are back and hold the same rows, and returns what the clients saw.
    pub async fn finish(self) -> Writes {
        self.db.wait_members().await;
        let writes = self.recording.finish(&self.db).await;
        self.db.wait_in_step().await;
        // Reports can be stale, but the rows could only come from members that are really back.
        self.db.wait_members().await;
        let (count, lost, terms) = (writes.acks.len(), writes.lost.len(), writes.terms().len());
        println!("{count} writes, {lost} lost, {terms} terms, longest gap {:.1?}", writes.longest_gap(|_| true));
        writes
    }
}

#[track_caller]
pub fn assert_no_failover(writes: &Writes) {
    assert_eq!(writes.terms().len(), 1, "the primary changed or restarted: {:#?}", writes.terms());
    writes.assert_none_lost();
}
