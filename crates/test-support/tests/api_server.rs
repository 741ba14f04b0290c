//! The stand-in answers kube's own calls as controllers rely on.
#![cfg(feature = "api-server")]

use futures::{StreamExt, TryStreamExt};
use holdfast_test_support::api_server::{ApiServer, Verb, writes};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{
    Api, DeleteParams, EvictParams, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchEvent, WatchParams,
};
use kube::{ResourceExt, Result};
use serde_json::{Value, json};

fn pod(name: &str, mut metadata: Value) -> Value {
    (metadata["name"], metadata["namespace"]) = (name.into(), "demo".into());
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
}

fn start() -> (ApiServer, Api<Pod>) {
    let server = ApiServer::default();
    (server.clone(), Api::namespaced(server.client(), "demo"))
}

fn code<T>(result: Result<T>) -> u16 {
    match result {
        Ok(_) => 200,
        Err(kube::Error::Api(status)) => status.code,
        Err(other) => panic!("{other}"),
    }
}

#[tokio::test]
async fn lists_and_watches_follow_their_selectors() {
    let (server, pods) = start();
    server.create("pods", pod("a", json!({"labels": {"role": "primary"}})));
    server.create("pods", pod("b", json!({})));
    for (selector, want) in [("", "ab"), ("role=primary", "a"), ("role!=primary", "b"), ("role in (x,primary),!y", "a")]
    {
        let found = pods.list_metadata(&ListParams::default().labels(selector)).await.unwrap();
        assert_eq!(String::from_iter(found.iter().map(ResourceExt::name_any)), want, "{selector}");
    }
    let version = pods.list(&ListParams::default()).await.unwrap().metadata.resource_version.unwrap();
    server.patch("pods", "demo/b", json!({"metadata": {"labels": {"role": "primary"}}}));
    let events = pods.watch(&WatchParams::default().labels("role"), &version).await.unwrap();
    server.patch("pods", "demo/a", json!({"metadata": {"labels": null}}));
    let events: Vec<_> = events.take(2).try_collect().await.unwrap();
    assert!(
        matches!(&events[..], [WatchEvent::Added(b), WatchEvent::Deleted(a)] if a.name_any() + &b.name_any() == "ab")
    );
}

#[tokio::test]
async fn a_stale_write_fails_and_a_dry_run_changes_nothing() {
    let (server, pods) = start();
    let (options, new) = (PatchParams::default(), serde_json::from_value(pod("a", json!({}))).unwrap());
    pods.create(&PostParams { dry_run: true, field_manager: None }, &new).await.unwrap();
    let first = pods.create(&PostParams::default(), &new).await.unwrap();
    assert_eq!(code(pods.create(&PostParams::default(), &new).await), 409);

    let both = Patch::Merge(json!({"metadata": {"labels": {"x": "y"}}, "status": {"phase": "Running"}}));
    let second = pods.patch_status("a", &options, &both).await.unwrap();
    assert!(second.labels().is_empty() && second.status.is_some());
    assert_eq!(code(pods.replace("a", &PostParams::default(), &first).await), 409);
    let guarded = json!([{"op": "replace", "path": "/metadata/resourceVersion", "value": first.resource_version()}]);
    assert_eq!(
        code(pods.patch_status("a", &options, &Patch::<()>::Json(serde_json::from_value(guarded).unwrap())).await),
        409
    );

    let another =
        DeleteParams::default().preconditions(Preconditions { uid: Some("x".into()), resource_version: None });
    assert_eq!(code(pods.delete("a", &another).await), 409);
    let evicting = |options| EvictParams { delete_options: Some(options), ..EvictParams::default() };
    assert_eq!(code(pods.evict("a", &evicting(another)).await), 409);
    pods.delete("a", &DeleteParams::default().dry_run()).await.unwrap();
    assert_eq!(pods.get("a").await.unwrap(), second);
    pods.evict("a", &evicting(DeleteParams::default())).await.unwrap();
    assert_eq!(server.get("pods", "demo/a"), None);
}

#[tokio::test]
async fn an_apply_drops_only_what_its_manager_set_before() {
    let (server, pods) = start();
    let apply = async |metadata| pods.patch("a", &PatchParams::apply("us"), &Patch::Apply(pod("a", metadata))).await;
    assert_eq!(code(apply(json!({"uid": "gone"})).await), 409);
    apply(json!({"resourceVersion": "1", "labels": {"old": ""}})).await.unwrap();
    assert_eq!(code(apply(json!({"resourceVersion": "1"})).await), 409);
    server.patch("pods", "demo/a", json!({"metadata": {"labels": {"theirs": ""}}}));
    let applied = apply(json!({"labels": {"new": ""}})).await.unwrap();
    assert_eq!(Vec::from_iter(applied.labels().keys()), ["new", "theirs"]);
    assert_eq!(apply(json!({"labels": {"new": ""}})).await.unwrap(), applied);
}

#[tokio::test]
async fn a_finalizer_holds_an_object_and_chosen_requests_fail() {
    let (server, pods) = start();
    server.create("pods", pod("a", json!({"finalizers": ["x"]})));
    server.fail(403, |request| request.verb == Verb::Delete);
    assert_eq!(code(pods.delete("a", &DeleteParams::default()).await), 403);
    server.recover();
    pods.delete("a", &DeleteParams::default()).await.unwrap();
    assert!(pods.get("a").await.unwrap().metadata.deletion_timestamp.is_some());
    pods.patch("a", &PatchParams::default(), &Patch::Merge(json!({"metadata": {"finalizers": []}}))).await.unwrap();
    assert_eq!(pods.get_opt("a").await.unwrap(), None);
    assert_eq!(writes(&server.take_requests()), ["delete pods a", "delete pods a", "patch pods a"]);
}
