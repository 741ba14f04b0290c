//! Poolers, and databases and roles from manifests, with real clients.

mod access;
mod failovers;
mod maintenance;
mod pooler;
mod rules;

use holdfast_testkit::Lab;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::postgres::application::{Login, Pooler, declare};
use serde_json::{Value, json};

/// The Postgres `db`, its pooler `pool`, and the login of the application `shop`.
struct Stack<'a> {
    db: Database<'a>,
    pooler: Pooler<'a>,
    login: Login,
}

impl<'a> Stack<'a> {
    /// Applies all three at once, as a sync from git would.
    async fn create(lab: &'a Lab, postgres: Value, pooler: Value) -> Self {
        Self::around(Database::apply(lab, "db", postgres).await, pooler).await
    }

    async fn around(db: Database<'a>, pooler: Value) -> Self {
        let lab = db.lab;
        let pooler = Pooler::apply(lab, "pool", pooler).await;
        let shop = declare(lab, "PostgresDatabase", "shop", json!({})).await;
        db.wait_ready().await;
        pooler.wait_ready().await;
        Self { db, pooler, login: Login::of(&shop).await }
    }
}
