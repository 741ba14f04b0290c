//! Reads one key of a Secret or a ConfigMap that the manifest names. `field` is for the message.

use holdfast_reconciler::secrets::value_of;
use holdfast_reconciler::{Attempt, Inputs, Issue, Reason};
use k8s_openapi::api::core::v1::Secret;

pub fn secret_text(inputs: &Inputs, field: &str, name: &str, key: &str) -> Attempt<String> {
    Ok(text_in(field, name, key, inputs.secret(name)?)?)
}

pub fn text_in(field: &str, name: &str, key: &str, secret: Option<&Secret>) -> Result<String, Issue> {
    let secret = secret.ok_or_else(|| missing_secret(field, name, key))?;
    let text = value_of(secret, key).and_then(|bytes| str::from_utf8(bytes).ok()).filter(|text| !text.is_empty());
    let message = || format!("{field}: Secret {name} needs the key {key}, with UTF-8 text; add it");
    text.map(String::from).ok_or_else(|| Issue::new(Reason::InvalidSecret, message()))
}

pub fn missing_secret(field: &str, name: &str, keys: &str) -> Issue {
    Issue::waiting(Reason::SecretMissing, format!("{field}: Secret {name} does not exist; create it with {keys}"))
}

pub fn config_map_text(inputs: &Inputs, field: &str, name: &str, key: &str) -> Attempt<String> {
    let Some(found) = inputs.config_map(name)? else {
        let message = format!("{field}: ConfigMap {name} does not exist; create it with {key}");
        return Err(Issue::waiting(Reason::ConfigMapMissing, message).into());
    };
    let lacking = || Issue::new(Reason::InvalidConfigMap, format!("{field}: ConfigMap {name} lacks {key}; add it"));
    Ok(found.data.as_ref().and_then(|data| data.get(key)).cloned().ok_or_else(lacking)?)
}
