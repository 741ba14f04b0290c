//! The objects, their versions, and the watches on them.

use std::collections::BTreeMap;

use futures::channel::mpsc::UnboundedSender;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::request::Request;

/// No object has the version 1, by which a client says that it expects none.
const FIRST_VERSION: usize = 100;

#[derive(Default)]
pub struct Store {
    /// By plural and path.
    objects: BTreeMap<(String, String), Value>,
    /// One for each version after the first.
    history: Vec<Change>,
    watches: Vec<(Request, UnboundedSender<Value>)>,
}

struct Change {
    plural: String,
    old: Option<Value>,
    new: Value,
    is_removal: bool,
}

#[derive(Debug)]
pub struct Failure {
    pub code: u16,
    reason: &'static str,
    message: String,
}

impl Store {
    pub fn version(&self) -> usize {
        FIRST_VERSION + self.history.len()
    }

    pub fn get(&self, plural: &str, path: &str) -> Result<Value, Failure> {
        let object = self.objects.get(&(plural.into(), path.into())).cloned();
        object.ok_or_else(|| Failure::new(404, "NotFound", format!("{plural} {path} not found")))
    }

    pub fn all(&self, plural: &str) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |((found, _), _)| found == plural).map(|(_, object)| object)
    }

    pub fn create(&mut self, plural: &str, mut object: Value, dry_run: bool) -> Result<Value, Failure> {
        let path = path_of(&object);
        if self.get(plural, &path).is_ok() {
            return Err(Failure::new(409, "AlreadyExists", format!("{plural} {path} already exists")));
        }
        let metadata = json!({"uid": format!("uid-{}", self.version()), "generation": 1, "creationTimestamp": now()});
        json_patch::merge(&mut object["metadata"], &metadata);
        Ok(if dry_run { object } else { self.commit(plural, object, false) })
    }

    /// The uid and version in `new`, if it has them, are preconditions.
    pub fn update(&mut self, plural: &str, path: &str, mut new: Value, dry_run: bool) -> Result<Value, Failure> {
        let old = self.get(plural, path)?;
        check_preconditions(&old, &new["metadata"])?;
        for field in ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp"] {
            json_patch::merge(&mut new["metadata"], &json!({field: old["metadata"][field]}));
        }
        if new["spec"] != old["spec"] {
            next_generation(&mut new);
        }
        let is_released = is_terminating(&new) && !has_finalizers(&new);
        Ok(if dry_run || new == old { new } else { self.commit(plural, new, is_released) })
    }

    /// With no finalizer, an object goes at once, even a pod.
    pub fn delete(&mut self, plural: &str, path: &str, options: &Value, dry_run: bool) -> Result<Value, Failure> {
        let mut object = self.get(plural, path)?;
        check_preconditions(&object, &options["preconditions"])?;
        if dry_run || is_terminating(&object) {
            return Ok(object);
        }
        if options["propagationPolicy"] == "Orphan" {
            self.orphan(&object["metadata"]["uid"]);
        }
        let is_held = has_finalizers(&object);
        if is_held {
            object["metadata"]["deletionTimestamp"] = now();
            next_generation(&mut object);
        }
        Ok(self.commit(plural, object, !is_held))
    }

    fn orphan(&mut self, uid: &Value) {
        for ((plural, _), mut object) in self.objects.clone() {
            let owners = object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
            if owners.is_some_and(|owners| owners.extract_if(.., |owner| owner["uid"] == *uid).count() > 0) {
                self.commit(&plural, object, false);
            }
        }
    }

    /// Sends the changes since the request's version, and all later ones.
    pub fn watch(&mut self, request: Request, events: UnboundedSender<Value>) {
        let since: usize = request.parameter("resourceVersion").parse().unwrap_or_default();
        for change in &self.history[since.saturating_sub(FIRST_VERSION)..] {
            change.notify(&request, &events);
        }
        self.watches.push((request, events));
    }

    fn commit(&mut self, plural: &str, mut new: Value, is_removal: bool) -> Value {
        new["metadata"]["resourceVersion"] = (self.version() + 1).to_string().into();
        let key = (plural.to_owned(), path_of(&new));
        let old = if is_removal { self.objects.remove(&key) } else { self.objects.insert(key, new.clone()) };
        let change = Change { plural: plural.into(), old, new: new.clone(), is_removal };
        self.watches.iter().for_each(|(request, events)| change.notify(request, events));
        self.history.push(change);
        new
    }
}

impl Change {
    fn notify(&self, watch: &Request, events: &UnboundedSender<Value>) {
        let selects = |object| watch.plural == self.plural && watch.selects(object);
        let kind = match (self.old.as_ref().is_some_and(selects), !self.is_removal && selects(&self.new)) {
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
            (false, false) => return,
        };
        // The watcher may have gone.
        let _ = events.unbounded_send(json!({"type": kind, "object": watch.view(&self.new)}));
    }
}

impl Failure {
    pub fn new(code: u16, reason: &'static str, message: String) -> Self {
        Self { code, reason, message }
    }

    pub fn conflict(path: &str) -> Self {
        Self::new(409, "Conflict", format!("{path} does not have the expected uid and version"))
    }

    pub fn status(&self) -> Value {
        let Self { code, reason, message } = self;
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
    }
}

impl From<json_patch::PatchError> for Failure {
    fn from(error: json_patch::PatchError) -> Self {
        Self::new(422, "Invalid", error.to_string())
    }
}

fn check_preconditions(object: &Value, expected: &Value) -> Result<(), Failure> {
    let holds = |field| expected[field].is_null() || expected[field] == object["metadata"][field];
    if holds("uid") && holds("resourceVersion") { Ok(()) } else { Err(Failure::conflict(&path_of(object))) }
}

fn path_of(object: &Value) -> String {
    let steps = ["namespace", "name"].into_iter().filter_map(|field| object["metadata"][field].as_str());
    steps.collect::<Vec<_>>().join("/")
}

fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

fn has_finalizers(object: &Value) -> bool {
    object["metadata"]["finalizers"][0].is_string()
}

fn next_generation(object: &mut Value) {
    object["metadata"]["generation"] = (object["metadata"]["generation"].as_u64().unwrap_or_default() + 1).into();
}

fn now() -> Value {
    format!("{:.0}", Timestamp::now()).into()
}
