//! The first user's key, and digest authentication with it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use anyhow::Result;
use http::{Request, header};
use ring::rand::SystemRandom;
use serde_json::{Value, json};

use crate::server::{JsonResponse, error_response, parameters, response};
use crate::state::{Records, md5};

const REALM: &str = "MMS Public API";
static NONCE: LazyLock<String> = LazyLock::new(random);

pub fn random() -> String {
    hex::encode(ring::rand::generate::<[u8; 16]>(&SystemRandom::new()).expect("the kernel has random numbers").expose())
}

/// Only the first user of all gets a key.
pub async fn create_user(state: &impl Records, request: &Request<Value>) -> Result<JsonResponse> {
    let given = |name: &str| request.body()[name].as_str().filter(|text| !text.is_empty());
    let [Some(username), Some(_), Some(_), Some(_)] = ["username", "password", "firstName", "lastName"].map(given)
    else {
        return Ok(error_response(400, "MISSING_ATTRIBUTE"));
    };
    let user = json!({"username": username});
    if !state.add("users", username, &user).await? {
        return Ok(error_response(409, "USER_ALREADY_EXISTS"));
    }
    let key = json!({
        "publicKey": random()[..8], "privateKey": random(), "roles": [{"roleName": "GLOBAL_OWNER"}],
        "accessList": parameters(request, "whitelist"),
    });
    let is_first = state.add("installation", "apiKey", &key).await?;
    Ok(response(201, &if is_first { json!({"user": user, "programmaticApiKey": key}) } else { json!({"user": user}) }))
}

/// The refusal, unless the request may go on.
pub async fn check(state: &impl Records, peer: IpAddr, request: &Request<Value>) -> Result<Option<JsonResponse>> {
    let Some(key) = state.get("installation", "apiKey").await?.filter(|key| is_signed(request, key)) else {
        let mut response = error_response(401, "UNAUTHORIZED");
        let challenge = format!(r#"Digest realm="{REALM}", domain="", nonce="{}", algorithm=MD5, qop="auth""#, *NONCE);
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge.parse()?);
        return Ok(Some(response));
    };
    let mut networks = key["accessList"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let is_listed = networks.any(|network| holdfast_stand_ins::network_contains(network, peer) == Some(true));
    Ok((!is_listed).then(|| error_response(403, "IP_ADDRESS_NOT_ON_ACCESS_LIST")))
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
