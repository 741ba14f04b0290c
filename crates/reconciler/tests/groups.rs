//! One resource with two replication groups and a workload, as a sharded database has.

#[path = "support/operator.rs"]
mod operator;

use std::collections::BTreeMap;

use holdfast_protocol::layout::AGENT_IN_POD;
use holdfast_protocol::{Report, Role};
use holdfast_reconciler::status::condition::{READY, STALLED};
use holdfast_reconciler::status::{Outcome, Summary};
use holdfast_reconciler::{
    Attempt, BackupSupport, Deletion, DependentKind, Dependents, Desired, Engine, GroupId, Identity, MemberSet,
    ObjectRef, Published, ReplicationGroup, Request, Revision, SecretRef, SetSpec, State, Target, Teardown, Topology,
    Traits, Workload, observe,
};
use holdfast_runtime::findings::Findings;
use holdfast_runtime::object::{Kind, Object};
use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL, Key};
use holdfast_test_support::api_server::writes;
use operator::{Operator, assert_order};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SHARDS: [&str; 2] = ["a", "b"];
const PROXY: &str = "proxy";

/// Its spec gives the image of each part, and each part has one pod.
#[derive(Clone, Debug, Default, PartialEq)]
struct Toy;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct ToyStatus {
    summary: Summary,
    primaries: Vec<String>,
    is_proxy_settled: bool,
    proxy_failure: Option<String>,
}

impl Kind for Toy {
    const GROUP: &str = "example.com";
    const VERSION: &str = "v1";
    const KIND: &str = "Toy";
    const PLURAL: &str = "toys";
    type Status = ToyStatus;
}

fn part_identity(database: &Identity, part: &str) -> Identity {
    let mut identity =
        Identity { stem: database.suffixed(part), sets: vec![database.suffixed(part)], ..database.clone() };
    identity.selector.insert("part".into(), part.into());
    identity
}

fn member_set(request: Request<'_, Toy>, part: &str) -> Attempt<MemberSet> {
    let identity = part_identity(&request.inputs.identity, part);
    let target = request.model.map(|images| {
        let container = json!({"name": "server", "image": images[part], "command": [AGENT_IN_POD]});
        Target {
            replicas: 1,
            revision: Revision { pod: images[part].clone(), config: String::new() },
            template: serde_json::from_value(json!({"spec": {"containers": [container]}})).unwrap(),
            claims: Vec::new(),
            peer_service: identity.stem.clone(),
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
            owner: identity.owner.clone(),
        }
    });
    let spec = SetSpec {
        namespace: identity.key.namespace().into(),
        part: None,
        upkeep: Default::default(),
        database: identity.key.name().into(),
        group: GroupId::default(),
        first_number: 0,
        name: identity.stem.clone(),
        selector: identity.selector.clone(),
        agent_image: String::new(),
        annotations: Default::default(),
        target,
        topology: if part == PROXY { Topology::Stateless } else { Topology::Primary },
    };
    Ok(MemberSet::new(spec, request.inputs.own_cluster()?.children(&identity, &identity.stem)))
}

impl Engine for Toy {
    type Model = BTreeMap<String, String>;
    type Facts = ();

    const TRAITS: Traits = Traits {
        name: "toy",
        size_field: "",
        backups: BackupSupport::None,
        reads_config_maps: false,
        multi_cluster: false,
        network_policies: false,
        app_bindings: false,
    };

    fn validate(object: &Object<Self>, findings: &mut Findings) -> Option<Self::Model> {
        findings.decode("spec", object.spec.to_value())
    }

    fn identity(object: &Object<Self>) -> Identity {
        let key = Key::of(&object.metadata);
        let labels = BTreeMap::from([(ENGINE_LABEL.into(), "toy".into()), (DATABASE_LABEL.into(), key.name().into())]);
        Identity {
            stem: key.name().into(),
            sets: SHARDS.iter().chain(&[PROXY]).map(|part| format!("{}-{part}", key.name())).collect(),
            key,
            owner: Some(object.as_owner()),
            selector: labels.clone(),
            labels,
            inherited: BTreeMap::new(),
            volumes: &[],
        }
    }

    fn secrets(_: &Object<Self>, _: &Self::Model) -> Vec<SecretRef> {
        Vec::new()
    }

    fn claimed_names(_: Request<'_, Self>) -> Attempt<Vec<ObjectRef>> {
        Ok(Vec::new())
    }

    fn member_sets(request: Request<'_, Self>) -> Attempt<Vec<MemberSet>> {
        Ok(vec![member_set(Request { model: None, ..request }, SHARDS[0])?])
    }

    fn render(request: Request<'_, Self>, desired: &mut Desired) -> Attempt<()> {
        let database = &request.inputs.identity;
        let budget = |part| vec![Dependents::budget(&part_identity(database, part), Some(1)).required()];
        desired.finalizer = Some(true);
        for shard in SHARDS {
            let sets = vec![member_set(request, shard)?];
            desired.groups.push(ReplicationGroup {
                observed: observe(&sets, request.inputs.now),
                sets,
                published: Published { digest: String::new(), replicas: vec![1] },
                objects: budget(shard),
                backup_source: Default::default(),
            });
        }
        desired.workloads.push(Workload {
            name: PROXY,
            sets: vec![member_set(request, PROXY)?],
            objects: budget(PROXY),
        });
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": database.owned(database.name())});
        desired.objects.push(Dependents::one(DependentKind::Service, service));
        Ok(())
    }

    fn describe_changes(_: Request<'_, Self>, _: &()) -> Attempt<Vec<String>> {
        Ok(Vec::new())
    }

    fn deletion(request: Request<'_, Self>) -> Attempt<Deletion> {
        Ok(Deletion::Proceed(Teardown { stop: vec![(None, request.inputs.identity.clone())], ..Teardown::default() }))
    }

    fn status(object: &Object<Self>, _: Option<&Self::Model>, _: &(), outcome: &Outcome) -> ToyStatus {
        let proxy = outcome.workload(PROXY);
        ToyStatus {
            summary: object.status.clone().unwrap_or_default().summary.next(object.metadata.generation, outcome),
            primaries: outcome.groups.iter().filter_map(|group| Some(group.primary()?.name.clone())).collect(),
            is_proxy_settled: proxy.and_then(|it| it.progress.as_ref()).is_some_and(|it| it.state == State::Settled),
            proxy_failure: proxy.and_then(|it| Some(it.failure.as_ref()?.reason.to_string())),
        }
    }

    fn summary(status: &ToyStatus) -> &Summary {
        &status.summary
    }

    fn phase(_: &ToyStatus) -> &'static str {
        "Any"
    }
}

async fn running() -> Operator<Toy> {
    let agent = |_, _| Report { role: Role::Primary, epoch: 1, members: [0].into(), ..Report::default() };
    let operator = Operator::start(json!({"a": "one", "b": "one", "proxy": "one"}), agent).await;
    operator.roll_out().await;
    operator
}

/// Those of the pods of `a`, `b` and `proxy`.
fn images(operator: &Operator<Toy>) -> Vec<Value> {
    operator.server.list("pods").iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect()
}

#[tokio::test]
async fn each_group_and_workload_gets_its_objects_and_all_share_one_status() {
    let operator = running().await;
    for plural in ["statefulsets", "poddisruptionbudgets"] {
        assert_eq!(operator.names(plural), ["db-a", "db-b", "db-proxy"], "{plural}");
    }
    let status = &operator.get("toys", "db")["status"];
    assert!(operator.holds(READY).is_some(), "{status:#}");
    assert_eq!((&status["primaries"], &status["is_proxy_settled"]), (&json!(["db-a-0", "db-b-0"]), &json!(true)));
    assert_eq!(writes(&operator.converge().await), [""; 0]);
}

#[tokio::test]
async fn an_edit_restarts_only_the_part_that_it_concerns() {
    let operator = running().await;
    for (part, want) in [("b", ["one", "two", "one"]), (PROXY, ["one", "two", "two"]), ("a", ["two"; 3])] {
        operator.edit(json!({part: "two"}));
        let mut writes = writes(&operator.roll_out().await);
        writes.retain(|write| !write.contains("toys/status") && !write.contains(&format!(" db-{part}")));
        assert_eq!((images(&operator), writes), (want.map(Value::from).into(), Vec::new()), "{part}");
    }
}

#[tokio::test]
async fn the_resource_is_not_ready_while_its_second_group_is_down() {
    let operator = running().await;
    operator.delete("pods", "db-b-0");
    operator.converge().await;
    assert_eq!((operator.holds(READY), &operator.get("toys", "db")["status"]["primaries"]), (None, &json!(["db-a-0"])));
}

#[tokio::test]
async fn a_part_without_its_budget_takes_no_step_and_the_others_go_on() {
    for (part, want, stalled, proxy_failure) in [
        ("a", ["one", "two", "two"], Some("RequestRefused"), None),
        (PROXY, ["two", "two", "one"], None, Some("RequestRefused")),
    ] {
        let operator = running().await;
        let budget = format!("db-{part}");
        operator.delete("poddisruptionbudgets", &budget);
        operator.server.fail(403, move |request| request.plural == "poddisruptionbudgets" && request.name == budget);
        operator.edit(json!({"a": "two", "b": "two", "proxy": "two"}));
        operator.roll_out().await;
        assert_eq!(images(&operator), want, "{part}");
        assert_eq!(operator.holds(STALLED).as_deref(), stalled, "{part}");
        assert_eq!(operator.get("toys", "db")["status"]["proxy_failure"].as_str(), proxy_failure, "{part}");
    }
}

#[tokio::test]
async fn a_deletion_stops_every_part_before_it_lets_go() {
    let operator = running().await;
    operator.delete("toys", "db");
    let requests = operator.converge().await;
    for part in ["a", "b", PROXY] {
        let [set, pod] = [format!("delete statefulsets db-{part}"), format!("delete pods db-{part}-0")];
        assert_order(&requests, &[&set, &pod, "patch toys db"]);
    }
    assert!(operator.get("toys", "db").is_null());
}
