//! The real reconcile of a `MongoDB`, on the in-memory API server.

#[path = "../../reconciler/tests/support/operator.rs"]
mod operator;

use holdfast_deployment::api::MongoDbKind;
use holdfast_protocol::{Report, Role};
use holdfast_test_support::api_server::writes;
use holdfast_test_support::nonsense::{crd, mutant};
use serde_json::{Value, json};

type Operator = operator::Operator<MongoDbKind>;

const MUTANTS: u64 = 40;

fn agent(_: u32, _: u32) -> Report {
    Report { role: Role::Primary, epoch: 1, members: [0].into(), data_format: Some("8.0".into()), ..Report::default() }
}

fn sharded() -> Value {
    json!({
        "type": "ShardedCluster", "version": "8.0.23", "security": {"authentication": {"enabled": true}},
        "shardCount": 2, "mongodsPerShardCount": 1, "mongosCount": 1, "configServerCount": 1,
    })
}

#[tokio::test]
async fn a_sharded_cluster_gets_the_originals_names_and_then_no_more_writes() {
    let operator = Operator::start(sharded(), agent).await;
    operator.roll_out().await;
    assert_eq!(operator.names("statefulsets"), ["db-0", "db-1", "db-config", "db-mongos"]);
    assert_eq!(operator.names("services"), ["db-cs", "db-sh", "db-svc"]);
    assert_eq!(writes(&operator.restart().await.converge().await), [""; 0]);
}

#[tokio::test]
async fn a_mutant_is_refused_or_gets_members_and_comes_to_rest() {
    let (crd, mut accepted) = (crd("MongoDB"), 0);
    let replica_set = json!({"type": "ReplicaSet", "version": "8.0.23", "members": 3});
    for (seed, spec) in (0..MUTANTS).zip([sharded(), replica_set].iter().cycle()) {
        let spec = mutant(&crd, &json!({"spec": spec}), seed)["spec"].take();
        let operator = Operator::start(spec.clone(), agent).await;
        operator.converge().await;
        let has_members = !operator.names("statefulsets").is_empty();
        let status = operator.get("mongodb", "db")["status"].take();
        assert!(has_members || status["message"].is_string(), "seed {seed}: {spec} has the status {status}");
        accepted += u64::from(has_members);
    }
    assert!((MUTANTS / 8..MUTANTS).contains(&accepted), "{accepted} are accepted");
}
