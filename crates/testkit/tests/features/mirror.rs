//! An admission webhook that points a pod's first container at another image, as registry mirrors' webhooks do.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use anyhow::{Result, ensure};
use holdfast_testkit::{Lab, wait_for};
use k8s_openapi::ByteString;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

const RESTRICTED: &str = r#"{"spec": {"containers": [{"name": "probe", "image": "x", "securityContext": {
    "runAsNonRoot": true, "allowPrivilegeEscalation": false,
    "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}
}}]}}"#;

/// Serves on loopback, which the test shares with the API server, for the pods of this test's namespace.
pub async fn rewrite_images_to(lab: &Lab, image: &'static str) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let config = ServerConfig::builder().with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key);
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let config = config.clone();
            std::thread::spawn(move || answer(stream, config, image).inspect_err(|error| println!("webhook: {error}")));
        }
    });
    let webhook = json!({
        "name": "mirror.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": url, "caBundle": ByteString(identity.cert.pem().into())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": lab.namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    });
    let registration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": lab.namespace}, "webhooks": [webhook],
    });
    lab.repair_with(&["run", "kubectl", "delete", "mutatingwebhookconfiguration", &lab.namespace]);
    lab.apply(&registration.to_string()).await;
    wait_for("the webhook", async || {
        let pod =
            lab.kubectl(&["run", "probe", "--image=x", "--dry-run=server", "-oyaml", "--overrides", RESTRICTED]).await;
        ensure!(pod.result()?.contains(image));
        Ok(())
    })
    .await;
}

fn answer(stream: TcpStream, config: Arc<ServerConfig>, image: &str) -> Result<()> {
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(config)?, stream));
    let mut length = 0;
    for line in stream.by_ref().lines() {
        match line?.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => length = value.trim().parse()?,
            Some(_) => {}
            None if length > 0 => break,
            None => {}
        }
    }
    let mut review: Value = serde_json::from_reader(stream.by_ref().take(length))?;
    let patch = json!([{"op": "replace", "path": "/spec/containers/0/image", "value": image}]).to_string();
    let uid = review["request"].take()["uid"].take();
    review["response"] =
        json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": ByteString(patch.into())});
    let body = review.to_string();
    let headers = format!("content-type: application/json\r\ncontent-length: {}\r\nconnection: close", body.len());
    write!(stream.get_mut(), "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}")?;
    Ok(stream.get_mut().flush()?)
}
