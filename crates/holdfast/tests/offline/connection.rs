//! Reaching a cluster as kubectl does: through proxies, and with OIDC. Every server here is a stand-in on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use holdfast_reconciler::tls::crypto_provider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};

/// No resolver knows this name, so only a proxy can reach it.
const BEHIND_PROXY: &str = "api.cluster.invalid:6443";

fn listen(serve: impl Fn(TcpStream) + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().flatten().for_each(serve));
    address
}

/// The head and the body.
fn read_request(stream: &mut impl Read) -> String {
    let (mut reader, mut request) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut request).is_ok_and(|count| count > "\r\n".len()) {}
    let length = request.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
    request
}

fn respond(stream: &mut impl Write, status: &str, body: &Value) {
    let body = body.to_string();
    write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
}

/// Refuses the request, with a message that says how it came and with which token. The command prints that.
fn api_server(mut stream: TcpStream, route: &str) {
    let request = read_request(&mut stream);
    let token = request.lines().find_map(|line| line.strip_prefix("authorization: Bearer ")).unwrap_or("no token");
    let message = format!("came {route} with {token}");
    respond(&mut stream, "400 Bad Request", &json!({"status": "Failure", "code": 400, "message": message}));
}

fn http_proxy() -> SocketAddr {
    listen(|mut stream| {
        let request = read_request(&mut stream);
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        api_server(stream, &format!("by {}", request.split(" HTTP/").next().unwrap()));
    })
}

fn socks_proxy() -> SocketAddr {
    listen(|mut stream| {
        let take = |mut stream: &TcpStream, count: u8| {
            let mut bytes = vec![0; count.into()];
            stream.read_exact(&mut bytes).map(|()| bytes).unwrap()
        };
        take(&stream, take(&stream, 2)[1]);
        stream.write_all(&[5, 0]).unwrap();
        let host = String::from_utf8(take(&stream, take(&stream, 5)[4])).unwrap();
        take(&stream, 2);
        stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
        api_server(stream, &format!("by SOCKS {host}"));
    })
}

/// What `status` prints with this kubeconfig and environment.
fn status(cluster: Value, user: Value, environment: &[(&str, &str)]) -> String {
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let content = json!({
        "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": user}],
    });
    std::fs::write(&kubeconfig, content.to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_holdfast"));
    command.args(["status", "postgres/db"]).env_clear().env("KUBECONFIG", kubeconfig.path());
    String::from_utf8(command.envs(environment.iter().copied()).output().unwrap().stderr).unwrap()
}

#[test]
fn a_proxy_is_taken_from_the_kubeconfig_or_the_environment() {
    let (bare, socks) = (http_proxy().to_string(), format!("socks5://{}", socks_proxy()));
    let (http, tunnelled) = (format!("http://{bare}"), format!("came by CONNECT {BEHIND_PROXY}"));
    let local = listen(|stream| api_server(stream, "directly")).to_string();
    for (case, server, in_file, environment, want) in [
        ("proxy-url", BEHIND_PROXY, Some(&http), &[][..], &*tunnelled),
        ("SOCKS", BEHIND_PROXY, Some(&socks), &[("HTTPS_PROXY", &*http)], "came by SOCKS api.cluster.invalid"),
        ("HTTPS_PROXY", BEHIND_PROXY, None, &[("HTTPS_PROXY", &*http), ("NO_PROXY", ".corp,10.0.0.0/8")], &tunnelled),
        ("no scheme", BEHIND_PROXY, None, &[("https_proxy", &*bare)], &tunnelled),
        ("a cluster on this machine", &local, None, &[("HTTPS_PROXY", &*http)], "came directly"),
        ("the same by proxy-url", &local, Some(&http), &[], "came by CONNECT 127.0.0.1"),
    ] {
        let cluster = json!({"server": format!("http://{server}"), "proxy-url": in_file});
        let printed = status(cluster, json!({}), environment);
        assert!(printed.contains(want), "{case}: {printed}");
    }
}

fn token(expiry: i64) -> String {
    format!("e30.{}.unsigned", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string()))
}

/// Returns its URL, and its certificate. It gives `fresh` for the refresh token `again`.
fn identity_provider(fresh: String) -> (String, String) {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der()).into();
    let tls = rustls::ServerConfig::builder_with_provider(crypto_provider());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![issued.cert.der().clone()], key).unwrap());
    let address = listen(move |stream| {
        let endpoint = format!("https://{}/token", stream.local_addr().unwrap());
        let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), stream);
        let token = read_request(&mut stream).contains("refresh_token=again").then_some(&fresh);
        respond(&mut stream, "200 OK", &json!({"token_endpoint": endpoint, "id_token": token}));
    });
    (format!("https://{address}"), issued.cert.pem())
}

#[test]
fn an_oidc_token_is_refreshed_once_it_has_expired() {
    let [expired, valid, fresh] = [1, 99_999_999_998, 99_999_999_999].map(token);
    let (issuer, certificate) = identity_provider(fresh.clone());
    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, certificate).unwrap();
    let cluster = json!({"server": format!("http://{}", listen(|stream| api_server(stream, "directly")))});
    for (stored, want) in [(&valid, &valid), (&expired, &fresh)] {
        let config = json!({
            "idp-issuer-url": issuer, "client-id": "kubectl", "client-secret": "s", "id-token": stored,
            "refresh-token": "again",
        });
        let user = json!({"auth-provider": {"name": "oidc", "config": config}});
        let printed = status(cluster.clone(), user, &[("SSL_CERT_FILE", roots.path().to_str().unwrap())]);
        assert!(printed.contains(&format!("with {want}")), "{printed}");
    }
}

#[test]
fn a_login_plugin_gives_the_token() {
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "from-the-plugin"}});
    let plugin = json!({"apiVersion": version, "command": "/bin/echo", "args": [credential.to_string()]});
    let cluster = json!({"server": format!("http://{}", listen(|stream| api_server(stream, "directly")))});
    let printed = status(cluster, json!({"exec": plugin}), &[]);
    assert!(printed.contains("with from-the-plugin"), "{printed}");
}
