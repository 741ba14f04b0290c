use holdfast_testkit::Lab;
use holdfast_testkit::backups::{ACCESS_KEY, ADDRESS, Bucket};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::faults::wait_refusal;
use crate::postgres::{apply, create, wait_archive};

/// Plays the agent on each node that gives pods their credentials, as EKS Pod Identity has.
async fn serve_identity() -> String {
    let listener = TcpListener::bind((ADDRESS, 0)).await.unwrap();
    let url = format!("http://{}/credentials", listener.local_addr().unwrap());
    let keys = json!({"AccessKeyId": ACCESS_KEY, "SecretAccessKey": Bucket::secret_key(), "Token": "", "Expiration": "2100-01-01T00:00:00Z"});
    let (keys, mut request) = (keys.to_string(), [0; 8192]);
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let count = socket.read(&mut request).await.unwrap_or(0);
            let has_token = String::from_utf8_lossy(&request[..count]).contains("authorization: ey");
            let (status, body) = if has_token { ("200 OK", keys.as_str()) } else { ("403 Forbidden", "") };
            let reply =
                format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}", body.len());
            let _ = socket.write_all(reply.as_bytes()).await;
        }
    });
    url
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_workload_identity_needs_no_secret() {
    let lab = Lab::shared("identity").await;
    let bucket = Bucket::start(&lab).await;
    bucket.apply_policy(&lab, json!({"storage": {"s3": {"credentialsSecret": null, "workloadIdentity": true}}})).await;
    let env = json!([
        {"name": "AWS_CONTAINER_CREDENTIALS_FULL_URI", "value": serve_identity().await},
        {"name": "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "value": "/var/run/secrets/kubernetes.io/serviceaccount/token"},
    ]);
    create(
        &lab,
        "db",
        json!({"replicas": 1, "podTemplate": {"spec": {"containers": [{"name": "postgres", "env": env}]}}}),
    )
    .await;
    assert!(bucket.objects().await.iter().any(|name| name.ends_with("/manifest")));
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_bucket_that_cannot_be_read_keeps_a_new_database_waiting_and_betrays_no_secret() {
    let lab = Lab::shared("refused").await;
    let bucket = Bucket::start(&lab).await;
    bucket.apply_policy(&lab, json!({"storage": {"s3": {"caSecret": null}}})).await;
    let db = apply(&lab, "db", json!({"replicas": 1}), &[]).await;
    wait_refusal(&db, "certificate").await;
    bucket.apply_policy(&lab, json!({"storage": {"s3": {"bucket": "misspelt"}}})).await;
    wait_refusal(&db, "NoSuchBucket").await;
    bucket.apply_policy(&lab, json!({})).await;
    db.wait_ready().await;
    wait_archive(&db, "a window", |archive| archive.start.is_some()).await;

    let wrong = json!({"stringData": {"AWS_SECRET_ACCESS_KEY": "hunter2"}}).to_string();
    lab.kubectl(&["patch", "secret", "s3", "-p", &wrong]).await.success();
    wait_archive(&db, "the refusal", |it| {
        it.problem.as_ref().is_some_and(|it| it.message.contains("SignatureDoesNotMatch"))
    })
    .await;
    bucket.apply_policy(&lab, json!({})).await;
    wait_archive(&db, "the mended Secret to be used", |it| it.start.is_some() && it.problem.is_none()).await;
    let shown =
        [lab.kubectl(&["get", "postgres,pods,events,backups", "-ojson"]).await, lab.kubectl(&["logs", "db-0"]).await];
    let shown = shown.map(|output| output.success()).concat();
    assert!(!shown.contains("hunter2") && !shown.contains(&Bucket::secret_key()));
}
