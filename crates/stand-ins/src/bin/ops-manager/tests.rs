//! The refusals that the lab's tests rely on.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::Ipv4Addr;

use anyhow::Result;
use http::{Request, header};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::access::{check, create_user};
use crate::daemon::announce;
use crate::state::{Records, check_gen_key, md5};

#[derive(Default)]
struct Memory(RefCell<HashMap<String, Value>>);

impl Records for Memory {
    async fn get(&self, kind: &str, id: &str) -> Result<Option<Value>> {
        Ok(self.0.borrow().get(&format!("{kind}/{id}")).cloned())
    }

    async fn add(&self, kind: &str, id: &str, value: &Value) -> Result<bool> {
        let is_free = self.get(kind, id).await?.is_none();
        if is_free {
            self.put(kind, id, value).await?;
        }
        Ok(is_free)
    }

    async fn put(&self, kind: &str, id: &str, value: &Value) -> Result<()> {
        self.0.borrow_mut().insert(format!("{kind}/{id}"), value.clone());
        Ok(())
    }
}

/// The answer's status, and the key in it.
async fn sign_up(state: &Memory, name: &str) -> (u16, Value) {
    let user = json!({"username": name, "password": "p", "firstName": "f", "lastName": "l"});
    let request = Request::post("/unauth/users?whitelist=127.0.0.1").body(user).unwrap();
    let (head, body) = create_user(state, &request).await.unwrap().into_parts();
    let body: Value = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap();
    (head.status.as_u16(), body["programmaticApiKey"].clone())
}

#[tokio::test]
async fn the_key_is_shown_once() {
    let state = Memory::default();
    assert!(sign_up(&state, "ada").await.1["privateKey"].is_string());
    assert_eq!(sign_up(&state, "ada").await, (409, Value::Null));
    assert_eq!(sign_up(&state, "bob").await, (201, Value::Null));
}

#[tokio::test]
async fn only_the_key_gets_in_and_only_from_its_networks() {
    let (state, listed) = (Memory::default(), Ipv4Addr::LOCALHOST);
    let key = sign_up(&state, "ada").await.1;
    let [public, private] = ["publicKey", "privateKey"].map(|name| key[name].as_str().unwrap());
    let unsigned = check(&state, listed.into(), &Request::new(Value::Null)).await.unwrap().unwrap();
    let challenge = unsigned.headers()[header::WWW_AUTHENTICATE].to_str().unwrap();
    let nonce = challenge.split_once("nonce=\"").unwrap().1.split('"').next().unwrap();
    for (user, password, peer, want) in [
        (public, private, listed, None),
        (public, "wrong", listed, Some(401)),
        ("wrong", private, listed, Some(401)),
        (public, private, Ipv4Addr::new(127, 0, 0, 2), Some(403)),
    ] {
        let (secret, call) = (md5(format!("{user}:MMS Public API:{password}")), md5("GET:/".into()));
        let response = md5(format!("{secret}:{nonce}:1:c:auth:{call}"));
        let signature = format!(r#"Digest username="{user}", nc=1, cnonce="c", response="{response}""#);
        let request = Request::get("/").header(header::AUTHORIZATION, signature).body(Value::Null).unwrap();
        let error_response = check(&state, peer.into(), &request).await.unwrap();
        assert_eq!(error_response.map(|it| it.status().as_u16()), want, "{user}:{password} from {peer}");
    }
}

#[tokio::test]
async fn only_the_first_gen_key_opens_the_database() {
    let state = Memory::default();
    for (key, want) in [("first", true), ("other", false), ("first", true)] {
        assert_eq!(check_gen_key(&state, key.as_bytes()).await.is_ok(), want, "{key}");
    }
}

#[tokio::test]
async fn a_daemon_that_starts_before_its_version_of_the_application_is_never_heard_of() {
    let state = Memory::default();
    assert!(!announce(&state, "host", "8.0.1").await.unwrap());
    state.put("installation", "version", &"8.0.1".into()).await.unwrap();
    for (version, want) in [("8.0.2", false), ("8.0.1", true)] {
        assert_eq!(announce(&state, "host", version).await.unwrap(), want);
        assert_eq!(state.get("started", "host").await.unwrap().is_some(), want);
    }
}
