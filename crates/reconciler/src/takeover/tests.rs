use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL, Key};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::core::{ApiResource, ObjectMeta};
use serde_json::{Value, json};

use super::found::{Child, Found};
use super::plan::{self, Wanted};
use super::{Assessment, Item, Original, Topic};
use crate::commands::SetInfo;
use crate::pod::typed;
use crate::{DependentKind, Identity, Issue, Reason};

const ORIGINAL: Original = Original { name: "Other", domain: "example.com", workloads: &[] };

fn owner(uid: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": uid})
}

fn metadata(name: &str, owner_uid: Option<&str>) -> ObjectMeta {
    typed(json!({"name": name, "uid": name, "ownerReferences": owner_uid.map(|uid| [owner(uid)])}))
}

fn identity() -> Identity {
    let labels = [(ENGINE_LABEL.to_owned(), "toy".to_owned()), (DATABASE_LABEL.into(), "db".into())];
    Identity {
        key: Key::new("demo", "db"),
        stem: "db".into(),
        sets: vec!["db".into()],
        owner: Some(typed(owner("database"))),
        selector: labels.clone().into(),
        labels: labels.into(),
        inherited: Default::default(),
        volumes: &["data"],
    }
}

fn pod(name: &str, owner_uid: Option<&str>, claim: &str) -> k8s_openapi::api::core::v1::Pod {
    typed(json!({"metadata": metadata(name, owner_uid), "spec": {
        "containers": [{"name": "server", "image": "theirs.example.com/images/server:1@sha256:0"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
    }}))
}

fn dependent(kind: DependentKind, owner_uid: Option<&str>, is_originals: bool) -> Child<ObjectMeta> {
    Child { resource: kind.resource(), object: metadata("db", owner_uid), is_originals }
}

/// Two members that the original runs, after `edit`.
fn assess(edit: impl FnOnce(&mut Found, &mut Wanted)) -> Assessment {
    let (identity, resource) = (identity(), ApiResource::erase::<StatefulSet>(&()));
    let object = typed(json!({"metadata": metadata("db", Some("database")), "spec": {"replicas": 2}}));
    let mut found = Found {
        workloads: vec![Child { resource, object, is_originals: true }],
        pods: vec![pod("db-0", Some("db"), "data-db-0"), pod("db-1", Some("db"), "data-db-1")],
        claims: ["data-db-0", "data-db-1"].map(|name| typed(json!({"metadata": metadata(name, None)}))).into(),
        dependents: vec![dependent(DependentKind::Service, Some("database"), true)],
        secrets: vec![metadata("db-auth", Some("database"))],
        ..Found::default()
    };
    let mut wanted = Wanted {
        sets: vec![SetInfo {
            name: "db".into(),
            replicas: 2,
            selector: identity.selector.clone(),
            ..SetInfo::default()
        }],
        finalizers: vec![("example.com".into(), true), ("backups.example.org".into(), false)],
        containers: vec![typed(json!({"name": "server", "image": "ours.example.com/server:1"}))],
        ..Wanted::default()
    };
    edit(&mut found, &mut wanted);
    plan::without_rendering(&found, &wanted, ORIGINAL).unwrap_or_else(|| {
        plan::assess(&identity, &found, &wanted, &plan::running(&found, &wanted), ORIGINAL, Assessment::default())
    })
}

fn topics(items: &[Item]) -> Vec<Topic> {
    items.iter().map(|item| item.topic).collect()
}

fn commands(assessment: &Assessment, topic: Topic) -> Vec<String> {
    let steps = assessment.steps.iter().filter(|step| step.topic == topic);
    steps.flat_map(|step| &step.commands).map(|words| words.join(" ")).collect()
}

#[test]
fn the_data_is_handed_over_before_the_pods_stop_and_holdfast_is_let_in_last() {
    use Topic::*;
    let assessment = assess(|_, _| {});
    assert_eq!((topics(&assessment.blockers), topics(&assessment.notes)), (vec![], vec![]));
    assert_eq!(topics(&assessment.steps), [Claims, Secrets, Pods, Dependents, Finalizer]);
    assert_eq!(commands(&assessment, Pods), ["delete --cascade=foreground statefulset.apps/db"]);
    assert_eq!(
        commands(&assessment, Finalizer),
        [r#"patch database.example.com db --type=merge --patch {"metadata":{"finalizers":["backups.example.org"]}}"#]
    );
}

#[test]
fn a_blocker_withholds_every_step() {
    type Edit = fn(&mut Found, &mut Wanted);
    let cases: [(&str, Edit, Topic); 10] = [
        ("deleted", |found, _| found.is_deleted = true, Topic::Deleting),
        ("in several clusters", |_, wanted| wanted.member_clusters = vec!["east".into()], Topic::MultiCluster),
        ("refused", |_, wanted| wanted.issues.refuse(Issue::new(Reason::InvalidSpec, "no")), Topic::Refused),
        ("ephemeral", |found, _| found.claims.clear(), Topic::ClaimMissing),
        (
            "its claims are being deleted",
            |found, _| {
                let time = || Some(typed(json!("2026-01-01T00:00:00Z")));
                found.claims.iter_mut().for_each(|claim| claim.metadata.deletion_timestamp = time());
            },
            Topic::ClaimMissing,
        ),
        (
            "a running member's claim is being deleted",
            |found, _| found.claims[0].metadata.deletion_timestamp = Some(typed(json!("2026-01-01T00:00:00Z"))),
            Topic::ClaimMissing,
        ),
        ("scaling in", |_, wanted| wanted.sets[0].replicas = 1, Topic::Scaling),
        ("a stranger on a volume", |found, _| found.pods.push(pod("shell", None, "data-db-1")), Topic::ClaimInUse),
        ("a stranger's StatefulSet", |found, _| found.workloads[0].is_originals = false, Topic::NameTaken),
        (
            "a user's budget",
            |found, _| found.dependents.push(dependent(DependentKind::Budget, None, false)),
            Topic::NameTaken,
        ),
    ];
    for (case, edit, topic) in cases {
        let assessment = assess(edit);
        assert_eq!((topics(&assessment.blockers), assessment.steps), (vec![topic], vec![]), "{case}");
    }
}

#[test]
fn a_users_app_binding_is_left_as_it_is() {
    let assessment = assess(|found, _| found.dependents.push(dependent(DependentKind::AppBinding, None, false)));
    assert_eq!(assessment, assess(|_, _| {}));
}

#[test]
fn no_claim_goes_with_the_workload() {
    let assessment = assess(|found, _| {
        found.workloads[0].object.data["spec"]["persistentVolumeClaimRetentionPolicy"] =
            json!({"whenDeleted": "Delete"});
        found.claims.push(typed(json!({"metadata": metadata("data-db-2", Some("db"))})));
    });
    assert_eq!(topics(&assessment.steps)[..2], [Topic::ClaimRetention, Topic::Claims]);
    let claims = commands(&assessment, Topic::Claims);
    assert!(claims[0].starts_with("patch pvc data-db-0 data-db-1 ") && claims[0].contains(r#""ownerReferences":null"#));
    assert_eq!(claims[1], r#"patch pvc data-db-2 --type=merge --patch {"metadata":{"ownerReferences":null}}"#);
}

#[test]
fn what_goes_with_the_workload_is_not_handed_over_and_an_orphaned_member_is_stopped() {
    let assessment = assess(|found, _| {
        found.dependents.push(dependent(DependentKind::Budget, Some("db"), true));
        found.pods[1].metadata.owner_references = None;
    });
    let label = "label --overwrite service/db holdfast.dev/engine=toy holdfast.dev/database=db";
    assert_eq!(commands(&assessment, Topic::Dependents), [label]);
    assert_eq!(commands(&assessment, Topic::Pods), ["delete --cascade=foreground statefulset.apps/db pod/db-1"]);
}

#[test]
fn a_step_that_was_taken_is_not_listed_again() {
    let assessment = assess(|found, wanted| {
        let labels = Some(identity().labels);
        found.claims.iter_mut().for_each(|claim| claim.metadata.labels.clone_from(&labels));
        found.secrets[0].labels = labels;
        (found.workloads, found.pods, wanted.finalizers) = Default::default();
    });
    assert_eq!(topics(&assessment.steps), [Topic::Dependents]);
    assert_eq!(topics(&assess(|found, _| found.is_ours = true).notes), [Topic::TakenOver]);
}

#[test]
fn another_tag_or_a_missing_claim_is_only_noted() {
    let assessment = assess(|found, wanted| {
        wanted.containers[0].image = Some("ours.example.com/server:2".into());
        found.claims.pop();
    });
    assert_eq!(topics(&assessment.notes), [Topic::ImageChanges, Topic::ClaimMissing]);
    assert_eq!(assessment.blockers, []);
}
