//! The plugin's verbs, the chart and what it installs.

mod admission;
mod chart;
mod verbs;

use holdfast_testkit::Lab;
use serde_json::Value;

async fn status(lab: &Lab, database: &str) -> anyhow::Result<Value> {
    Ok(serde_json::from_str(&lab.holdfast(&["status", database, "-o", "json"]).await.result()?)?)
}
