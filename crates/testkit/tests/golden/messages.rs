//! Each document in `messages.json` has every field that the release knew.

use holdfast_archive::{Head, Manifest, Origin};
use holdfast_plan::election::{Durable, Record, Reply};
use holdfast_protocol::{Bundle, LiveStatus, Report, Request, aerospike, layout, mongodb, postgres};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::leaves;

fn released(name: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("messages.json")).unwrap()[name].take()
}

/// What is lost or changed when these documents are read and written again.
fn lost<T: Serialize + DeserializeOwned>(name: &str, documents: Value) -> Vec<String> {
    let lost_from = |document: &Value| {
        let read: T = serde_json::from_value(document.clone()).unwrap_or_else(|error| panic!("{name}: {error}"));
        &leaves(name, document) - &leaves(name, &json!(read))
    };
    documents.as_array().expect("a list of documents").iter().flat_map(lost_from).collect()
}

#[track_caller]
fn assert_kept<T: Serialize + DeserializeOwned>(name: &str) {
    assert_eq!(lost::<T>(name, released(name)), [""; 0]);
}

#[test]
fn bundles_keep_their_fields() {
    assert_kept::<Bundle<postgres::Config>>("postgres");
    assert_kept::<mongodb::Bundle>("mongodb");
    assert_kept::<aerospike::Bundle>("aerospike");
}

#[test]
fn reports_and_requests_keep_their_fields() {
    assert_kept::<Report>("report");
    assert_kept::<LiveStatus>("live");
    assert_kept::<Request>("request");
}

#[test]
fn the_election_keeps_its_fields() {
    assert_kept::<Record>("record");
    assert_kept::<Durable>("durable");
    assert_kept::<Reply>("reply");
}

#[test]
fn backups_keep_their_fields() {
    assert_kept::<Origin>("origin");
    assert_kept::<Head>("head");
    assert_kept::<Manifest>("manifest");
}

#[test]
fn a_field_that_is_no_longer_known_is_noticed() {
    assert_eq!(lost::<Report>("report", json!([{"epoch": 1, "gone": 2}])), ["report.gone = 2"]);
}

#[test]
fn agents_and_operators_meet_in_the_same_places() {
    use layout::*;
    let now = json!({
        "version": holdfast_protocol::VERSION,
        "annotations": [
            CONFIG_ANNOTATION, REQUEST_ANNOTATION, BASE_BACKUP_ANNOTATION, REPORT_ANNOTATION, RECORD_ANNOTATION,
            aerospike::NEW_CLAIM_ANNOTATION, aerospike::FIRST_USE_ANNOTATION, aerospike::STORES_ANNOTATION,
        ],
        "labels": [
            postgres::ROLE_LABEL, postgres::PRIMARY, postgres::STANDBY,
            mongodb::ROLE_LABEL, mongodb::PRIMARY, mongodb::SECONDARY, mongodb::ARBITER,
        ],
        "files": [BUNDLE_KEY, postgres::DATA_DIR, mongodb::DATA_DIR, mongodb::JOURNAL_DIR],
        "ports": [PEER_PORT, STATUS_PORT],
        "paths": [READY_PATH, STATUS_PATH, METRICS_PATH],
    });
    assert_eq!(now, released("places"));
}
