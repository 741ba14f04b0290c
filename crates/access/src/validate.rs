//! From either kind's manifest to what it wants, or to everything that is wrong with it. Pure: it needs no cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use holdfast_protocol::access::{self, Entry, Level, RESERVED_DATABASES, SAFE_PREDEFINED_ROLES, is_reserved_role};
use holdfast_runtime::findings::{Findings, Invalid};
use holdfast_runtime::syntax::{is_dns_label, is_dns_subdomain};
use serde_json::Value;

use crate::api::{Access, DatabaseSpec, Grant, Kind, RoleSpec};
use crate::connection;

const LONGEST_NAME: usize = 63;
const MOST_ITEMS: usize = 256;
const SHORTEST_ROTATION: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub role: String,
    /// Without its password and revision.
    pub entry: Entry,
    /// The one that its Secret names, if the spec says.
    pub first_database: Option<String>,
    pub password_secret: Option<String>,
    pub rotate_after: Option<Duration>,
}

pub fn check(kind: Kind, name: &str, spec: Value, findings: &mut Findings) {
    read(kind, name, spec, findings);
}

pub fn wanted(kind: Kind, name: &str, spec: Value) -> Result<Wanted, Invalid> {
    let mut findings = Findings::default();
    read(kind, name, spec, &mut findings).filter(|_| findings.errors.is_empty()).ok_or(Invalid(findings.errors))
}

fn read(kind: Kind, name: &str, spec: Value, findings: &mut Findings) -> Option<Wanted> {
    if spec.is_null() {
        findings.refuse("spec", "is required; give at least `postgres`");
        return None;
    }
    if !is_dns_subdomain(&connection::secret_name(name)) {
        let remedy = "use up to 242 lower-case letters, digits, - and dots, and put the name in Postgres in spec.name";
        findings.refuse("metadata.name", format!("{name:?} cannot name the object and its Secret; {remedy}"));
    }
    let named = |field, given: &str, default: (&'static str, &str)| match given {
        "" => (default.0, default.1.to_owned()),
        given => (field, given.to_owned()),
    };
    let (role, spec, database) = match kind {
        Kind::Role => {
            let spec: RoleSpec = findings.decode("spec", spec)?;
            (named("spec.name", &spec.name, ("metadata.name", name)), spec, None)
        }
        Kind::Database => {
            let spec: DatabaseSpec = findings.decode("spec", spec)?;
            let (field, name) = named("spec.name", &spec.name, ("metadata.name", name));
            let database = database(field, &name, &spec, findings);
            let DatabaseSpec { postgres, owner, member_of, password_secret, rotate_after, .. } = spec;
            let spec = RoleSpec { postgres, member_of, password_secret, rotate_after, ..RoleSpec::default() };
            (named("spec.owner", &owner, (field, &name)), spec, Some(database))
        }
    };
    if spec.postgres.is_empty() {
        findings.refuse("spec.postgres", "is required; name a Postgres in this namespace");
    } else if !is_dns_label(&spec.postgres) {
        findings.refuse(
            "spec.postgres",
            format!("{:?} cannot be the name of a Postgres; name one in this namespace", spec.postgres),
        );
    }
    let (field, role) = role;
    check_name(field, &role, findings);
    if is_reserved_role(&role) {
        findings.refuse(field, format!("the role {role} is the server's or Holdfast's own; choose another name"));
    }
    let entry = Entry {
        object: name.into(),
        connection_limit: limit(spec.connection_limit, findings),
        member_of: memberships(&spec.member_of, &role, findings),
        grants: grants(&spec.grants, findings),
        database,
        ..Entry::default()
    };
    let first_database =
        entry.database.iter().map(|it| &it.name).chain(spec.grants.iter().map(|it| &it.database)).next().cloned();
    spec.password_secret.iter().for_each(|name| findings.object_name("spec.passwordSecret", name));
    let rotate_after = spec.rotate_after.as_ref().and_then(|text| findings.duration("spec.rotateAfter", text));
    if rotate_after.is_some_and(|after| after < SHORTEST_ROTATION) {
        findings
            .refuse("spec.rotateAfter", "is under a minute, in which no client could follow; give a time such as 720h");
    } else if rotate_after.is_some() && spec.password_secret.is_some() {
        findings.refuse("spec.rotateAfter", "Holdfast never writes to spec.passwordSecret; remove one of the two");
    }
    Some(Wanted { role, entry, first_database, password_secret: spec.password_secret, rotate_after })
}

/// The server would cut a longer name short, and so make it another's.
fn check_name(field: &str, name: &str, findings: &mut Findings) {
    if name.is_empty() {
        findings.refuse(field, "is missing or empty; give a name");
    } else if name.len() > LONGEST_NAME || name.contains(char::is_control) {
        findings.refuse(
            field,
            format!("{name:?} is no name in Postgres; use 1 to {LONGEST_NAME} bytes, and no control character"),
        );
    }
}

fn check_database_name(field: &str, name: &str, findings: &mut Findings) {
    check_name(field, name, findings);
    if RESERVED_DATABASES.contains(&name) || name == "pgbouncer" {
        findings.refuse(field, format!("the database {name} is the server's or the pooler's own; name another"));
    }
}

fn items<'a, T>(
    field: &'a str,
    given: &'a [T],
    findings: &mut Findings,
) -> impl Iterator<Item = (String, &'a T)> + use<'a, T> {
    if given.len() > MOST_ITEMS {
        findings.refuse(field, format!("has {} items; list at most {MOST_ITEMS}", given.len()));
    }
    given.iter().take(MOST_ITEMS).enumerate().map(move |(index, item)| (format!("{field}[{index}]"), item))
}

fn limit(given: Option<i32>, findings: &mut Findings) -> Option<u32> {
    if given.is_some_and(|limit| limit < -1) {
        findings.refuse("spec.connectionLimit", "is negative; remove the field for no limit");
    }
    given.and_then(|limit| limit.try_into().ok())
}

fn database(field: &str, name: &str, spec: &DatabaseSpec, findings: &mut Findings) -> access::Database {
    check_database_name(field, name, findings);
    items("spec.extensions", &spec.extensions, findings).for_each(|(field, name)| check_name(&field, name, findings));
    for (field, value) in [("spec.locale", &spec.locale), ("spec.encoding", &spec.encoding)] {
        value.iter().for_each(|value| check_name(field, value, findings));
    }
    access::Database {
        name: name.into(),
        extensions: spec.extensions.clone(),
        locale: spec.locale.clone(),
        encoding: spec.encoding.clone(),
        connection_limit: limit(spec.connection_limit, findings),
    }
}

fn memberships(given: &[String], role: &str, findings: &mut Findings) -> BTreeSet<String> {
    for (field, name) in items("spec.memberOf", given, findings) {
        check_name(&field, name, findings);
        if name == role {
            findings.refuse(field, "a role cannot be a member of itself; remove it");
        } else if is_reserved_role(name) && !SAFE_PREDEFINED_ROLES.contains(&name.as_str()) {
            let remedy = format!("use spec.grants, or one of {}", SAFE_PREDEFINED_ROLES.join(", "));
            findings.refuse(field, format!("{name} could lead to a superuser's rights; {remedy}"));
        }
    }
    given.iter().cloned().collect()
}

fn grants(given: &[Grant], findings: &mut Findings) -> BTreeMap<String, Level> {
    let mut grants = BTreeMap::new();
    for (field, Grant { database, access }) in items("spec.grants", given, findings) {
        check_database_name(&format!("{field}.database"), database, findings);
        if access.is_none() {
            findings.refuse(format!("{field}.access"), "is required; use ReadOnly or ReadWrite");
        }
        let level = if *access == Some(Access::ReadWrite) { Level::ReadWrite } else { Level::ReadOnly };
        if grants.insert(database.clone(), level).is_some() {
            findings.refuse(format!("{field}.database"), format!("{database} appears twice; keep one"));
        }
    }
    grants
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mistake_is_named_by_its_field() {
        let grant = |database: &str| json!({"database": database, "access": "ReadOnly"});
        for (kind, name, mut spec, field) in [
            (Kind::Database, "postgres", json!({}), "metadata.name"),
            (Kind::Database, "shop", json!({"name": "template1"}), "spec.name"),
            (Kind::Database, "shop", json!({"owner": "holdfast_replication"}), "spec.owner"),
            (Kind::Database, "shop", json!({"name": "é".repeat(32)}), "spec.name"),
            (Kind::Database, "shop", json!({"extension": ["hstore"]}), "spec.extension"),
            (Kind::Role, "app", json!({"memberOf": ["pg_monitor", "pg_read_server_files"]}), "spec.memberOf[1]"),
            (Kind::Role, "app", json!({"grants": [grant("postgres")]}), "spec.grants[0].database"),
            (Kind::Role, "app", json!({"grants": [grant("a"), grant("a")]}), "spec.grants[1].database"),
            (Kind::Role, "app", json!({"grants": [{"database": "a"}]}), "spec.grants[0].access"),
            (Kind::Role, "app", json!({"rotateAfter": "30d"}), "spec.rotateAfter"),
            (Kind::Role, "app", json!({"rotateAfter": "1h", "passwordSecret": "mine"}), "spec.rotateAfter"),
        ] {
            spec["postgres"] = "orders".into();
            let errors = wanted(kind, name, spec.clone()).unwrap_err().0;
            assert!(errors.iter().all(|error| error.field == field), "{spec}: {errors:?}");
        }
    }
}
