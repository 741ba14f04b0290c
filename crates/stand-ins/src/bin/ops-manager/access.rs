//! The first user's key, and digest authentication with it.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use anyhow::Result;
use http::{Request, header};
use md5::{Digest, Md5};
use ring::rand::SystemRandom;
use serde_json::{Value, json};

use crate::api::parameters;
use crate::server::{Answer, answer, refusal};
use crate::state::Records;

const REALM: &str = "MMS Public API";
static NONCE: LazyLock<String> = LazyLock::new(random);

pub fn md5(text: String) -> String {
    hex::encode(Md5::digest(text))
}

fn random() -> String {
    hex::encode(ring::rand::generate::<[u8; 16]>(&SystemRandom::new()).expect("the kernel has random numbers").expose())
}

/// Only the first user of all gets a key.
pub async fn create_user(state: &impl Records, request: &Request<Value>) -> Result<Answer> {
    let given = |name: &str| request.body()[name].as_str().filter(|text| !text.is_empty());
    let [Some(username), Some(_), Some(_), Some(_)] = ["username", "password", "firstName", "lastName"].map(given)
    else {
        return Ok(refusal(400, "MISSING_ATTRIBUTE"));
    };
    let user = json!({"username": username});
    if !state.add("users", username, &user).await? {
        return Ok(refusal(409, "USER_ALREADY_EXISTS"));
    }
    let key = json!({
        "publicKey": random()[..8], "privateKey": random(), "roles": [{"roleName": "GLOBAL_OWNER"}],
        "accessList": parameters(request, "whitelist"),
    });
    let is_first = state.add("installation", "apiKey", &key).await?;
    Ok(answer(201, &if is_first { json!({"user": user, "programmaticApiKey": key}) } else { json!({"user": user}) }))
}

/// The refusal, unless the request may go on.
pub async fn check(state: &impl Records, peer: IpAddr, request: &Request<Value>) -> Result<Option<Answer>> {
    let Some(key) = state.get("installation", "apiKey").await?.filter(|key| is_signed(request, key)) else {
        let mut answer = refusal(401, "UNAUTHORIZED");
        let challenge = format!(r#"Digest realm="{REALM}", domain="", nonce="{}", algorithm=MD5, qop="auth""#, *NONCE);
        answer.headers_mut().insert(header::WWW_AUTHENTICATE, challenge.parse()?);
        return Ok(Some(answer));
    };
    let mut networks = key["accessList"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let is_listed = networks.any(|network| contains(network, peer) == Some(true));
    Ok((!is_listed).then(|| refusal(403, "IP_ADDRESS_NOT_ON_ACCESS_LIST")))
}

fn is_signed(request: &Request<Value>, key: &Value) -> bool {
    let header = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let fields = header.and_then(|text| text.strip_prefix("Digest ")).unwrap_or_default().split(',');
    let fields: HashMap<_, _> = fields.filter_map(|field| field.trim().split_once('=')).collect();
    let field = |name: &str| fields.get(name).copied().unwrap_or_default().trim_matches('"');
    let [public, private] = ["publicKey", "privateKey"].map(|name| key[name].as_str().unwrap_or_default());
    let (secret, call) =
        (md5(format!("{public}:{REALM}:{private}")), md5(format!("{}:{}", request.method(), request.uri())));
    field("username") == public
        && field("response") == md5(format!("{secret}:{}:{}:{}:auth:{call}", *NONCE, field("nc"), field("cnonce")))
}

fn contains(network: &str, peer: IpAddr) -> Option<bool> {
    let (base, bits) = network.split_once('/').unwrap_or((network, "32"));
    let IpAddr::V4(peer) = peer else { return None };
    let difference = base.parse::<Ipv4Addr>().ok()?.to_bits() ^ peer.to_bits();
    Some(difference.leading_zeros() >= bits.parse::<u32>().ok()?)
}
