//! `MongoDBUser`. Its database acts on it, and what is wrong with one is that object's status alone.

use std::sync::Arc;

use holdfast_mongodb::model::{Connection, Login, MONITOR_USER, ReplicaSet, User};
use holdfast_mongodb::replica_set::UserState;
use holdfast_mongodb::validate::roles::{self, EXTERNAL};
use holdfast_mongodb::validate::{self, X509, non_empty, secret_name};
use holdfast_protocol::mongodb::Name;
use holdfast_protocol::mongodb::sharding::ROUTER_USER;
use holdfast_reconciler::{Attached, Attachment, Attempt, Content, Inputs, ObjectRef, StatusUpdate};
use holdfast_runtime::findings::{Findings, Invalid};
use serde_json::{Value, json};

use crate::api::{NO_DATABASE, UserSpec, UserStatus};

pub const USERS: Attachment = Attachment {
    group: "mongodb.com",
    version: "v1",
    kind: "MongoDBUser",
    name: "/spec/mongodbResourceRef/name",
    namespace: Some("/spec/mongodbResourceRef/namespace"),
    is_served: true,
};
/// All of them travel in the agents' Secret.
const MAX_USERS: usize = 200;
const MAX_ROLES_KIB: usize = 2;

#[derive(Clone, Debug)]
pub struct UserObject {
    name: String,
    content: Arc<Content>,
    verdict: Result<User, Invalid>,
}

/// For `check`, which sees no database.
pub fn check_user(name: &str, namespace: Option<&str>, spec: Value, findings: &mut Findings) {
    let theirs = spec["mongodbResourceRef"]["namespace"].as_str().and_then(non_empty);
    if theirs.zip(namespace).is_some_and(|(theirs, own)| theirs != own) {
        let message = "a user must be in its database's namespace; move this object there";
        findings.refuse("spec.mongodbResourceRef.namespace", message);
    }
    read(name, spec, findings);
}

fn read(object: &str, spec: Value, findings: &mut Findings) -> Option<User> {
    let spec: UserSpec = findings.decode("spec", spec)?;
    let database = &spec.mongodb_resource_ref.name;
    validate::required_name("spec.mongodbResourceRef.name", database, "a MongoDB", findings);
    let name = Name { db: non_empty(&spec.db).unwrap_or("admin").into(), name: spec.username };
    roles::check_name("spec.username", &name.name, findings);
    if name.db == "admin" && [MONITOR_USER, ROUTER_USER].contains(&&*name.name) {
        findings.refuse("spec.username", "is an agent's user; choose another name");
    }
    validate::fits("spec.roles", &spec.roles, MAX_ROLES_KIB, findings);
    let stem = secret_name(&format!("{database}-{object}-{}", name.db.trim_start_matches('$')));
    let login = if name.db == EXTERNAL {
        let why = "a user in $external logs in with a certificate";
        findings.ignore_if_set("spec.passwordSecretKeyRef", &spec.password_secret_key_ref, why);
        None
    } else {
        roles::check_home("spec.db", &name.db, findings);
        let given = spec.password_secret_key_ref.unwrap_or_default();
        let password = validate::password("spec.passwordSecretKeyRef", &given, findings);
        let scram_secret = format!("{stem}-scram-credentials");
        findings.object_name("metadata.name", &scram_secret);
        Some(Login { password, generated: false, scram_secret })
    };
    let secret = non_empty(&spec.connection_string_secret_name).unwrap_or(&stem).to_owned();
    findings.object_name("spec.connectionStringSecretName", &secret);
    if login.as_ref().is_some_and(|login| login.password.name == secret) {
        findings.refuse(
            "spec.connectionStringSecretName",
            format!("the Secret {secret} holds the password; choose another name"),
        );
    }
    let roles = roles::references("spec", &spec.roles, findings);
    Some(User { name, roles, login, connection: Some(Connection { secret, ..Connection::default() }) })
}

/// The user that an object stands for, however little else of it is valid.
fn name_of(content: &Content) -> Name {
    let text = |key: &str| content.spec[key].as_str().and_then(non_empty);
    Name { db: text("db").unwrap_or("admin").into(), name: text("username").unwrap_or_default().into() }
}

/// The objects that name the database, oldest first. A live list confirms it if that would drop one of `in_use`.
pub fn list(inputs: &Inputs, lead: &ReplicaSet, in_use: &[Name]) -> Attempt<Vec<UserObject>> {
    let mut attached = inputs.attached(USERS)?.to_vec();
    let has_object = |user: &Name| attached.iter().flat_map(|it| &it.content).any(|it| name_of(it) == *user);
    if !in_use.iter().all(has_object) {
        let live = inputs.list(reference(inputs, ""))?.iter().filter_map(|object| USERS.read(object));
        attached = live.filter(|(database, _)| *database == inputs.identity.key).map(|(_, it)| it).collect();
    }
    let mut all: Vec<_> =
        attached.into_iter().filter_map(|Attached { name, content, .. }| Some((content?, name))).collect();
    all.sort_by_key(|(content, name)| (content.created, name.clone()));
    let mut objects = Vec::new();
    for (content, name) in all {
        let mut findings = Findings::default();
        let user = read(&name, content.spec.clone(), &mut findings);
        user.iter().for_each(|user| check_beside(user, lead, &objects, &mut findings));
        let verdict = user.filter(|_| findings.errors.is_empty()).ok_or(Invalid(findings.errors));
        objects.push(UserObject { name, content, verdict });
    }
    Ok(objects)
}

/// What depends on the database, and on the `earlier` objects, which win.
fn check_beside(user: &User, lead: &ReplicaSet, earlier: &[UserObject], findings: &mut Findings) {
    let is_external = user.login.is_none();
    if !lead.config.mechanisms.iter().any(|mechanism| (mechanism == X509) == is_external) {
        let mode = if is_external { "X509" } else { "SCRAM" };
        let remedy = format!("add {mode} to the MongoDB's spec.security.authentication.modes");
        findings.refuse("spec.db", format!("a user in {} could not log in; {remedy}", user.name.db));
    }
    let valid: Vec<_> = earlier.iter().filter_map(|it| Some((&it.name, it.verdict.as_ref().ok()?))).collect();
    if valid.len() >= MAX_USERS {
        return findings
            .refuse("metadata.name", format!("its database has {MAX_USERS} users, which is the limit; remove some"));
    }
    let written = |user: &User| {
        let scram = user.login.iter().map(|login| login.scram_secret.clone());
        scram.chain(user.connection.iter().map(|it| it.secret.clone())).collect::<Vec<_>>()
    };
    for (object, other) in valid {
        if other.name == user.name {
            findings.refuse("spec.username", format!("the MongoDBUser {object} has this user; merge the two"));
        } else if let Some(secret) = written(user).into_iter().find(|it| written(other).contains(it)) {
            let message = format!("the Secret {secret} serves the MongoDBUser {object}; choose another name");
            findings.refuse("spec.connectionStringSecretName", message);
        }
    }
}

/// Gives the replica set its users. One whose object is invalid stays as it is.
pub fn assign(objects: &[UserObject], lead: &mut ReplicaSet) {
    lead.users = objects.iter().filter_map(|object| object.verdict.clone().ok()).collect();
    let invalid = objects.iter().filter(|object| object.verdict.is_err()).map(|object| name_of(&object.content));
    lead.kept_users = invalid.filter(|name| lead.users.iter().all(|user| user.name != *name)).collect();
}

fn reference(inputs: &Inputs, name: &str) -> ObjectRef {
    ObjectRef { cluster: None, resource: USERS.resource(), key: inputs.identity.key.sibling(name) }
}

fn update(inputs: &Inputs, name: &str, content: &Content, phase: &str, message: String) -> Option<StatusUpdate> {
    let Name { db, name: username } = name_of(content);
    let roles = serde_json::from_value(content.spec["roles"].clone()).unwrap_or_default();
    let status = json!(UserStatus {
        phase: phase.into(),
        message,
        username,
        db,
        roles,
        observed_generation: content.generation
    });
    (status != content.status).then(|| StatusUpdate {
        object: reference(inputs, name),
        uid: content.uid.clone(),
        status,
    })
}

/// `states` has one for each valid object, or none if the database's manifest is refused.
pub fn statuses(inputs: &Inputs, objects: &[UserObject], states: &[UserState]) -> Vec<StatusUpdate> {
    let mut states = states.iter();
    let status = |UserObject { name, content, verdict }: &UserObject| {
        let is_current =
            content.status["observedGeneration"] == content.generation && content.status["message"] != NO_DATABASE;
        let (phase, message) = match verdict.as_ref().map(|_| states.next()) {
            Err(invalid) => ("Failed", invalid.to_string()),
            Ok(Some(UserState::Applied)) => ("Updated", String::new()),
            Ok(Some(UserState::Amiss(issue))) => {
                (if issue.temporary { "Pending" } else { "Failed" }, issue.message.clone())
            }
            // Every other change of the database would otherwise rewrite all of them twice.
            Ok(_) if is_current => return None,
            Ok(_) => ("Pending", "waiting for the database's primary".into()),
        };
        update(inputs, name, content, phase, message)
    };
    objects.iter().filter_map(status).collect()
}

/// For a database that is being deleted.
pub fn orphaned(inputs: &Inputs) -> Attempt<Vec<StatusUpdate>> {
    let status = |it: &Attached| update(inputs, &it.name, it.content.as_ref()?, "Pending", NO_DATABASE.into());
    Ok(inputs.attached(USERS)?.iter().filter_map(status).collect())
}
