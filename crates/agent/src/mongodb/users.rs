//! Keeps users and roles equal to the bundle's. It writes only what differs.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::Sensitive;
use holdfast_protocol::mongodb::sharding::ROUTER_USER;
use holdfast_protocol::mongodb::{Bundle, CustomRole, Name, User};
use mongodb::bson::{Bson, Document, doc, serialize_to_bson};
use serde_json::Value;

use super::session::{Failure, Session, documents, text};
use crate::crypto;

const EXTERNAL: &str = "$external";
/// A report has to fit into an annotation.
const MOST_REFUSED_USERS: usize = 50;

/// Returns what the server refused, and apart from that the separate users. One refusal does not stop the other changes.
pub async fn converge(session: &Session, bundle: &Bundle) -> Result<(Vec<String>, Vec<(Name, String)>), Failure> {
    let roles = by_name(session.read_all("system.roles").await?, "role");
    let users = by_name(session.read_all("system.users").await?, "user");
    let mut refusals = Vec::new();

    // A role may inherit from one that is listed after it.
    let mut pending: Vec<&CustomRole> = bundle.roles.iter().collect();
    loop {
        let mut refused = Vec::new();
        for role in &pending {
            let outcome = put_role(session, role, roles.get(&role.name)).await;
            refused.extend(refusal("role", &role.name, outcome)?.map(|refusal| (*role, refusal)));
        }
        if refused.len() == pending.len() {
            refusals.extend(refused.into_iter().map(|(_, refusal)| refusal));
            break;
        }
        pending = refused.into_iter().map(|(role, _)| role).collect();
    }
    let mut refused_users = Vec::new();
    for user in &bundle.users {
        match put_user(session, user, users.get(&user.name)).await {
            Err(Failure::Refused { message, .. })
                if bundle.separate_users && refused_users.len() < MOST_REFUSED_USERS =>
            {
                refused_users.push((user.name.clone(), message));
            }
            outcome => refusals.extend(refusal("user", &user.name, outcome)?),
        }
    }
    for name in users.keys().filter(|name| bundle.users.iter().all(|user| user.name != **name)) {
        let is_ours = bundle.sharding.is_some() && (&*name.name, &*name.db) == (ROUTER_USER, "admin");
        if !is_ours && (bundle.exclusive_users || bundle.dropped_users.contains(name)) {
            refusals.extend(refusal("user", name, change(session, "dropUser", name, doc! {}).await)?);
        }
    }
    for name in bundle.dropped_roles.iter().filter(|name| roles.contains_key(name)) {
        if bundle.roles.iter().all(|role| role.name != *name) {
            refusals.extend(refusal("role", name, change(session, "dropRole", name, doc! {}).await)?);
        }
    }
    Ok((refusals, refused_users))
}

/// On the config servers. `is_current` says that a user that exists has this key already.
pub async fn put_router_user(session: &Session, key: &Sensitive, is_current: bool) -> Result<(), Failure> {
    let found = session.ask(doc! { "usersInfo": ROUTER_USER }).await?;
    let exists = found.get_array("users").is_ok_and(|users| !users.is_empty());
    if exists && is_current {
        return Ok(());
    }
    let command = if exists { "updateUser" } else { "createUser" };
    session.write("admin", doc! { command: ROUTER_USER, "pwd": key.expose(), "roles": ["root"] }).await.map(drop)
}

fn refusal(kind: &str, name: &Name, outcome: Result<(), Failure>) -> Result<Option<String>, Failure> {
    match outcome {
        Err(Failure::Refused { message, .. }) => Ok(Some(format!("{kind} {} in {}: {message}", name.name, name.db))),
        outcome => outcome.map(|()| None),
    }
}

async fn put_role(session: &Session, role: &CustomRole, stored: Option<&Document>) -> Result<(), Failure> {
    if stored.is_some_and(|stored| is_same_role(role, stored)) {
        return Ok(());
    }
    let list = |values: &[Value]| serialize_to_bson(values).map_err(|error| unsendable(error.to_string()));
    let fields = doc! {
        "privileges": list(&role.privileges)?,
        "roles": references(&role.roles),
        "authenticationRestrictions": list(&role.restrictions)?,
    };
    change(session, if stored.is_some() { "updateRole" } else { "createRole" }, &role.name, fields).await
}

async fn put_user(session: &Session, user: &User, stored: Option<&Document>) -> Result<(), Failure> {
    let is_external = user.name.db == EXTERNAL;
    let mut fields = doc! { "roles": references(&user.roles) };
    let Some(stored) = stored else {
        // No command takes credentials, so the user begins with a password that nobody knows.
        if !is_external {
            let random = crypto::random::<32>().map_err(|error| Failure::Transient(error.to_string()))?;
            fields.insert("pwd", hex::encode(random));
        }
        change(session, "createUser", &user.name, fields).await?;
        return put_credentials(session, user, None).await;
    };
    // A password has to rotate even if a role is refused.
    put_credentials(session, user, stored.get_document("credentials").ok()).await?;
    if granted(stored) != user.roles.iter().cloned().collect() {
        change(session, "updateUser", &user.name, fields).await?;
    }
    Ok(())
}

async fn put_credentials(session: &Session, user: &User, stored: Option<&Document>) -> Result<(), Failure> {
    let mut credentials = Document::new();
    for (mechanism, scram) in &user.credentials {
        let fields = doc! {
            "iterationCount": scram.iteration_count as i32,
            "salt": &scram.salt,
            "storedKey": scram.stored_key.expose(),
            "serverKey": scram.server_key.expose(),
        };
        credentials.insert(mechanism, fields);
    }
    if credentials.is_empty() || user.name.db == EXTERNAL || stored.map(json) == Some(json(&credentials)) {
        return Ok(());
    }
    tracing::info!("setting the credentials of {:?} in {:?}", user.name.name, user.name.db);
    let update =
        doc! { "q": { "user": &user.name.name, "db": &user.name.db }, "u": { "$set": { "credentials": credentials } } };
    session.write("admin", doc! { "update": "system.users", "updates": [update] }).await.map(drop)
}

async fn change(session: &Session, command_name: &str, name: &Name, fields: Document) -> Result<(), Failure> {
    // The driver would fail on these before the server could refuse them.
    if name.db.is_empty() || name.db.contains('\0') {
        return Err(unsendable("that is not the name of a database".into()));
    }
    let mut command = doc! { command_name: &name.name };
    command.extend(fields);
    session.write(&name.db, command).await?;
    tracing::info!("{command_name} {:?} in {:?}", name.name, name.db);
    Ok(())
}

fn unsendable(message: String) -> Failure {
    Failure::Refused { code: 0, message }
}

/// A server merges the privileges on one resource, and sorts their actions.
fn is_same_role(role: &CustomRole, stored: &Document) -> bool {
    fn grants(privileges: &[Value]) -> Vec<(&Value, &Value)> {
        let actions = privileges.iter().map(|it| (&it["resource"], it["actions"].as_array().into_iter().flatten()));
        actions.flat_map(|(resource, actions)| actions.map(move |action| (resource, action))).collect()
    }
    let list = |key| documents(stored, key).map(json).collect::<Vec<_>>();
    let privileges = list("privileges");
    let (wanted, held) = (grants(&role.privileges), grants(&privileges));
    wanted.iter().all(|grant| held.contains(grant))
        && held.iter().all(|grant| wanted.contains(grant))
        && granted(stored) == role.roles.iter().cloned().collect()
        && list("authenticationRestrictions") == role.restrictions
}

fn json(document: &Document) -> Value {
    serde_json::to_value(document).unwrap_or_default()
}

fn name_in(document: &Document, key: &str) -> Name {
    Name { db: text(document, "db").into(), name: text(document, key).into() }
}

fn by_name(documents: Vec<Document>, key: &str) -> BTreeMap<Name, Document> {
    documents.into_iter().map(|document| (name_in(&document, key), document)).collect()
}

fn granted(stored: &Document) -> BTreeSet<Name> {
    documents(stored, "roles").map(|role| name_in(role, "role")).collect()
}

fn references(roles: &[Name]) -> Vec<Bson> {
    roles.iter().map(|role| doc! { "role": &role.name, "db": &role.db }.into()).collect()
}
