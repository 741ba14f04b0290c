//! The breaker, metrics and traces. A relay stands in for a struggling API server, and a gRPC server for a collector.

use std::convert::Infallible;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, ensure};
use holdfast_testkit::{Lab, wait_for};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};

use super::scene::*;

/// Among the labels of a budget, and in no other request.
const SLOW_BUDGET: &str = r#""pdboperator.io/workload":"slow""#;
/// A value in a budget's selector, by which the relay lets no pods be listed.
const UNLISTED: &str = "unlisted-pods";

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// Returns `kubectl proxy`, and a kubeconfig that leads to it through a relay. While `failing`, that fails each write.
/// It is always slow to refuse a budget for a workload that goes by the name `slow`, as an overloaded webhook would be.
async fn relay(lab: &Lab, failing: Arc<AtomicBool>) -> (Child, String) {
    let mut proxy = Command::new("kubectl");
    proxy.args(["proxy", "--port=0", "--kubeconfig"]).arg(lab.kubeconfig_of(&lab.namespace).await);
    let mut proxy = proxy.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut greeting = String::new();
    BufReader::new(proxy.stdout.as_mut().unwrap()).read_line(&mut greeting).await.unwrap();
    let upstream = greeting.split_whitespace().last().expect("the proxy's address").to_owned();
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(pass(client, upstream.clone(), failing.clone()));
        }
    });
    let config = json!({
        "current-context": "relay", "contexts": [{"name": "relay", "context": {"cluster": "relay"}}],
        "clusters": [{"name": "relay", "cluster": {"server": format!("http://{address}")}}],
    });
    let path = Lab::dir().join(format!("{}-relay.kubeconfig", lab.namespace));
    std::fs::write(&path, config.to_string()).unwrap();
    (proxy, path.display().to_string())
}

async fn pass(mut client: TcpStream, upstream: String, failing: Arc<AtomicBool>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(upstream).await?;
    let (mut request, mut answer) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        tokio::select! {
            read = client.read(&mut request) => match &request[..read?] {
                [] => return Ok(()),
                bytes if failing.load(Ordering::Relaxed) && !bytes.starts_with(b"GET ") => {
                    return refuse(client, "etcdserver: request timed out").await;
                }
                bytes if bytes.starts_with(b"GET ") && String::from_utf8_lossy(bytes).contains(UNLISTED) => {
                    return refuse(client, "etcdserver: request timed out").await;
                }
                bytes if !bytes.starts_with(b"GET ") && String::from_utf8_lossy(bytes).contains(SLOW_BUDGET) => {
                    tokio::time::sleep(Duration::from_secs(3)).await;
                    return refuse(client, "failed calling webhook: context deadline exceeded").await;
                }
                bytes => server.write_all(bytes).await?,
            },
            read = server.read(&mut answer) => match &answer[..read?] {
                [] => return Ok(()),
                bytes => client.write_all(bytes).await?,
            },
        }
    }
}

async fn refuse(mut client: TcpStream, message: &str) -> std::io::Result<()> {
    let body = json!({"kind": "Status", "code": 500, "message": message});
    client.write_all(format!("HTTP/1.1 500 Internal Server Error\r\nconnection: close\r\n\r\n{body}").as_bytes()).await
}

/// Waits for a series that starts like this, and returns all of them.
async fn wait_metric(address: &str, series: &str) -> String {
    wait_for(series, async || {
        let (mut stream, mut text) = (TcpStream::connect(address).await?, String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
        stream.read_to_string(&mut text).await?;
        ensure!(text.contains(&format!("\npdb_operator_{series}")), "{text}");
        Ok(text)
    })
    .await
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn no_budget_is_made_while_a_users_might_cover_its_pods() {
    let lab = Lab::shared("budget-blind").await;
    prepare(&lab, "").await;
    let (theirs, web) =
        (users_budget("theirs", 1, json!({"role": UNLISTED})), workload(&lab, "Deployment", "web", 2, json!({})));
    apply(&lab, &[theirs, web, policy("all", "standard", json!({}))]).await;
    let (_proxy, kubeconfig) = relay(&lab, Arc::default()).await;
    let scene = Scene::launch(lab, &["--kubeconfig", &kubeconfig]).await;
    wait_condition(&scene.lab, "all", "Validated", "True").await;
    assert_eq!(scene.lab.names("pdb").await.unwrap().len(), 1);
    scene.lab.kubectl(&["delete", "pdb", "theirs"]).await.success();
    wait_budgets(&scene.lab, &["web-pdb min 50%"]).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn the_breaker_opens_for_a_struggling_api_server_only_and_closes_again() {
    const UNTRIPPED: &str = "circuit_breaker_transitions_total{";
    let (lab, failing) = (Lab::shared("budget-breaker").await, Arc::new(AtomicBool::new(false)));
    prepare(&lab, "").await;
    let ((_proxy, kubeconfig), (_, metrics)) = (relay(&lab, failing.clone()).await, listen().await);
    let scene = Scene::launch(lab, &["--kubeconfig", &kubeconfig, "--listen", &metrics]).await;
    let lab = &scene.lab;
    let add = async |numbers: std::ops::Range<u32>| {
        let paused = |number| workload(lab, "Deployment", &format!("w{number}"), 2, json!({"spec": {"paused": true}}));
        apply(lab, &numbers.map(paused).collect::<Vec<_>>()).await
    };

    lab.kubectl(&["create", "quota", "none", "--hard=count/poddisruptionbudgets.policy=0"]).await.success();
    lab.kubectl(&["wait", "quota/none", "--for=jsonpath={.status.hard}", "--timeout=120s"]).await.success();
    add(0..8).await;
    apply(lab, &[policy("all", "standard", json!({}))]).await;
    wait_condition(lab, "all", "Stalled", "quota").await;
    scene.wait_event("w7", "PDBCreationFailed").await;
    wait_metric(
        &metrics,
        r#"compliance_status{namespace="budget-breaker",deployment="w7",reason="creation_failed"} 0"#,
    )
    .await;
    lab.kubectl(&["delete", "quota", "none"]).await.success();
    wait_condition(lab, "all", "Ready", "8 with a budget").await;

    failing.store(true, Ordering::Relaxed);
    add(8..9).await;
    let one_bad = r#"retry_attempts_total{operation="create",error_type="server_error",attempt="5"}"#;
    assert!(!wait_metric(&metrics, one_bad).await.contains(UNTRIPPED));
    add(9..30).await;
    wait_metric(&metrics, "circuit_breaker_open 1").await;
    failing.store(false, Ordering::Relaxed);
    wait_metric(&metrics, r#"deployments_managed{namespace="budget-breaker",availability_class="standard"} 30"#).await;
    wait_metric(&metrics, r#"circuit_breaker_transitions_total{state="closed"} 1"#).await;
    wait_metric(
        &metrics,
        r#"pdbs_created_total{namespace="budget-breaker",availability_class="standard",workload_function="core"} 30"#,
    )
    .await;

    lab.kubectl(&["delete", "deployment", "w7"]).await.success();
    let text =
        wait_metric(&metrics, r#"deployments_managed{namespace="budget-breaker",availability_class="standard"} 29"#)
            .await;
    assert!(!text.contains(r#""w7""#) && text.contains("circuit_breaker_open 0"), "{text}");
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn slow_failures_hold_up_no_status_and_no_deletion() {
    let lab = Lab::shared("budget-slow").await;
    prepare(&lab, "").await;
    let (_proxy, kubeconfig) = relay(&lab, Arc::default()).await;
    let scene = Scene::launch(lab, &["--kubeconfig", &kubeconfig]).await;
    let lab = &scene.lab;
    let own = |name: &str| policy(name, "standard", json!({"workloadSelector": {"workloadNames": [name]}}));
    apply(lab, &[workload(lab, "Deployment", "fine", 2, json!({})), own("fine")]).await;
    wait_condition(lab, "fine", "Ready", "1 with a budget").await;

    // So many that some retry is always due.
    let slow = json!({"metadata": {"annotations": {"pdboperator.io/workload-name": "slow"}}, "spec": {"paused": true}});
    let workloads = (0..80).map(|number| workload(lab, "Deployment", &format!("w{number}"), 2, slow.clone()));
    apply(lab, &workloads.chain([own("slow")]).collect::<Vec<_>>()).await;
    wait_condition(lab, "slow", "Stalled", "failed calling webhook").await;
    lab.kubectl(&["delete", "pdbp", "fine", "slow", "--timeout=120s"]).await.success();
    assert_eq!(lab.names("pdb").await.unwrap(), [""; 0]);
}

/// Serves OTLP's one call, and keeps the spans.
async fn collect(listener: TcpListener, spans: Arc<Mutex<Vec<Span>>>) {
    while let Ok((stream, _)) = listener.accept().await {
        let spans = spans.clone();
        let export = hyper::service::service_fn(move |request: Request<Incoming>| {
            let spans = spans.clone();
            async move {
                assert_eq!(request.uri().path(), "/opentelemetry.proto.collector.trace.v1.TraceService/Export");
                let message = request.into_body().collect().await?.to_bytes().split_off(5);
                let resources = ExportTraceServiceRequest::decode(message).unwrap().resource_spans;
                spans
                    .lock()
                    .unwrap()
                    .extend(resources.into_iter().flat_map(|it| it.scope_spans).flat_map(|it| it.spans));
                let ok = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
                let frames = [Frame::data(Bytes::from_static(&[0; 5])), Frame::trailers(ok)].map(Ok::<_, Infallible>);
                let answer = Response::builder().header("content-type", "application/grpc");
                Ok::<_, hyper::Error>(answer.body(StreamBody::new(futures::stream::iter(frames))).unwrap())
            }
        });
        tokio::spawn(
            hyper::server::conn::http2::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(stream), export),
        );
    }
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_trace_arrives_at_a_collector() {
    let (lab, (listener, address), spans) = (Lab::shared("budget-traces").await, listen().await, Arc::default());
    tokio::spawn(collect(listener, Arc::clone(&spans)));
    prepare(&lab, "").await;
    let scene = Scene::launch(lab, &["--otlp-endpoint", &address, "--trace-sample-rate", "1"]).await;
    let annotated = json!({"metadata": {"annotations": {CLASS: "standard"}}});
    apply(&scene.lab, &[workload(&scene.lab, "Deployment", "web", 2, annotated)]).await;
    let (write, parent) = wait_for("a write's span and its parent", async || {
        let spans = spans.lock().unwrap();
        let write = spans.iter().find(|span| span.name == "create").context("no write")?;
        Ok((
            write.clone(),
            spans.iter().find(|span| span.span_id == write.parent_span_id).context("no parent")?.clone(),
        ))
    })
    .await;
    assert_eq!((&*parent.name, &parent.trace_id), ("reconcile namespace", &write.trace_id));
    assert!(format!("{:?}", write.attributes).contains(r#""web""#), "{write:?}");
}
