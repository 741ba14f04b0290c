//! One request, and what it makes of an object.

use std::collections::BTreeMap;
use std::fmt;

use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{apply, selector};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Replace,
    /// A JSON patch or a merge patch.
    Patch,
    Apply,
    Delete,
    Evict,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub verb: Verb,
    pub plural: String,
    /// Empty for all namespaces, and for a cluster-scoped kind.
    pub namespace: String,
    /// Empty for a list or a watch.
    pub name: String,
    pub is_status: bool,
    pub dry_run: bool,
    pub body: Value,
    /// The answer's HTTP status, once it is in the log.
    pub code: u16,
    query: BTreeMap<String, String>,
    metadata_only: bool,
}

impl Request {
    pub(super) fn parse(head: &Parts, body: &[u8]) -> Self {
        let decode = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
        let pairs = head.uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let query: BTreeMap<_, _> = pairs.map(|(key, value)| (key.to_owned(), decode(value))).collect();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let body: Value = serde_json::from_slice(body).unwrap_or_default();

        let segments: Vec<_> = head.uri.path().split('/').collect();
        let (["", "api", _, rest @ ..] | ["", "apis", _, _, rest @ ..]) = &segments[..] else {
            panic!("the stand-in does not serve {}", head.uri)
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            rest => ("", rest),
        };
        let [plural, name, subresource] = [0, 1, 2].map(|index| rest.get(index).copied().unwrap_or_default());
        let verb = match (&head.method, subresource) {
            (&Method::GET, "") if query.contains_key("watch") => Verb::Watch,
            (&Method::GET, "") if name.is_empty() => Verb::List,
            (&Method::GET, "" | "status") => Verb::Get,
            (&Method::POST, "") => Verb::Create,
            (&Method::POST, "eviction") => Verb::Evict,
            (&Method::PUT, "" | "status") => Verb::Replace,
            (&Method::PATCH, "" | "status") if header(CONTENT_TYPE).contains("apply-patch") => Verb::Apply,
            (&Method::PATCH, "" | "status") if !header(CONTENT_TYPE).contains("strategic") => Verb::Patch,
            (&Method::DELETE, "") if !name.is_empty() => Verb::Delete,
            (method, _) => panic!("the stand-in does not serve {method} {}", head.uri),
        };
        let name = if verb == Verb::Create { body["metadata"]["name"].as_str().unwrap_or_default() } else { name };
        Self {
            verb,
            plural: plural.into(),
            namespace: namespace.into(),
            name: name.into(),
            is_status: subresource == "status",
            dry_run: query.contains_key("dryRun")
                || [&body, &body["deleteOptions"]].iter().any(|it| it["dryRun"].is_array()),
            code: 0,
            metadata_only: header(ACCEPT).contains("as=PartialObjectMetadata"),
            query,
            body,
        }
    }

    pub fn is_write(&self) -> bool {
        !self.dry_run && !matches!(self.verb, Verb::Get | Verb::List | Verb::Watch)
    }

    pub(super) fn path(&self) -> String {
        if self.namespace.is_empty() { self.name.clone() } else { format!("{}/{}", self.namespace, self.name) }
    }

    pub(super) fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub(super) fn selects(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        let field = |path: &str| path.split('.').fold(object, |value, step| &value[step]).as_str();
        (self.namespace.is_empty() || metadata["namespace"] == self.namespace)
            && selector::matches(self.parameter("labelSelector"), |key| metadata["labels"][key].as_str())
            && selector::matches(self.parameter("fieldSelector"), field)
    }

    /// The object in the form that was asked for.
    pub(super) fn view(&self, object: &Value) -> Value {
        if !self.metadata_only {
            return object.clone();
        }
        json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"]})
    }

    /// What a replacement, a patch or an apply makes of `old`.
    pub(super) fn edit(&self, old: &Value) -> Result<Value, json_patch::PatchError> {
        let mut object = old.clone();
        match (self.verb, serde_json::from_value::<json_patch::Patch>(self.body.clone())) {
            (Verb::Replace, _) => object = self.body.clone(),
            (Verb::Apply, _) => apply::apply(&mut object, &self.body, self.parameter("fieldManager")),
            (_, Ok(operations)) => json_patch::patch(&mut object, &operations)?,
            (_, Err(_)) => json_patch::merge(&mut object, &self.body),
        }
        Ok(object)
    }

    /// A write to the status changes nothing else, and no other write changes the status.
    pub(super) fn confine(&self, old: &Value, new: Value) -> Value {
        let (mut object, status) =
            if self.is_status { (old.clone(), &new["status"]) } else { (new.clone(), &old["status"]) };
        json_patch::merge(&mut object, &json!({"status": null}));
        if !status.is_null() {
            object["status"] = status.clone();
        }
        object["metadata"]["resourceVersion"] = new["metadata"]["resourceVersion"].clone();
        if !self.namespace.is_empty() {
            object["metadata"]["namespace"] = self.namespace.as_str().into();
        }
        object
    }
}

impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = format!("{:?}", self.verb).to_lowercase();
        let status = if self.is_status { "/status" } else { "" };
        formatter.write_str(format!("{verb} {}{status} {}", self.plural, self.name).trim_end())
    }
}
