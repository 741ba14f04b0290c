//! Custom roles, and the names of users and roles.

use std::collections::BTreeSet;
use std::net::IpAddr;

use holdfast_protocol::mongodb::{CustomRole, Name};
use holdfast_runtime::findings::Findings;
use serde_json::{Map, Value, json};

use crate::spec::{Privilege, Resource, Restriction, RoleRef, RoleSpec};
use crate::validate::fits;

pub const MAX_ROLES: usize = 200;
pub const EXTERNAL: &str = "$external";
const FIELD: &str = "spec.security.roles";
const MAX_KIB: usize = 128;
const MAX_NAME_BYTES: usize = 512;

const BUILT_IN: [&str; 5] = ["read", "readWrite", "dbAdmin", "dbOwner", "userAdmin"];
const BUILT_IN_ADMIN: [&str; 12] = [
    "readAnyDatabase",
    "readWriteAnyDatabase",
    "dbAdminAnyDatabase",
    "userAdminAnyDatabase",
    "clusterAdmin",
    "clusterManager",
    "clusterMonitor",
    "hostManager",
    "backup",
    "restore",
    "root",
    "__system",
];

/// Each role comes after those that it inherits from.
pub fn read(given: &[RoleSpec], findings: &mut Findings) -> Vec<CustomRole> {
    if given.len() > MAX_ROLES {
        findings.refuse(FIELD, format!("lists {} roles, and the limit is {MAX_ROLES}; remove some", given.len()));
        return Vec::new();
    }
    if !fits(FIELD, &given, MAX_KIB, findings) {
        return Vec::new();
    }
    let mut names = BTreeSet::new();
    let mut roles = Vec::new();
    for (index, given) in given.iter().enumerate() {
        let field = format!("{FIELD}[{index}]");
        let role = role(&field, given, findings);
        if !names.insert(role.name.clone()) {
            let message = format!("{:?} appears twice in {}; merge the entries", given.role, given.db);
            findings.refuse(format!("{field}.role"), message);
        }
        roles.push(role);
    }
    in_order(roles, findings)
}

fn in_order(mut waiting: Vec<CustomRole>, findings: &mut Findings) -> Vec<CustomRole> {
    let mut ordered = Vec::new();
    while let Some(first) = waiting.first() {
        let names: BTreeSet<Name> = waiting.iter().map(|role| role.name.clone()).collect();
        let is_free = |role: &CustomRole| role.roles.iter().all(|parent| !names.contains(parent));
        if !waiting.iter().any(is_free) {
            let message = format!("the roles that {:?} inherits from form a circle; break it", first.name.name);
            findings.refuse(FIELD, message);
            break;
        }
        ordered.extend(waiting.extract_if(.., |role| is_free(role)));
    }
    ordered
}

fn role(field: &str, given: &RoleSpec, findings: &mut Findings) -> CustomRole {
    let (name, db) = (given.role.as_str(), given.db.as_str());
    check_name(&format!("{field}.role"), name, findings);
    check_home(&format!("{field}.db"), db, findings);
    if BUILT_IN.contains(&name) || (db == "admin" && BUILT_IN_ADMIN.contains(&name)) {
        findings.refuse(format!("{field}.role"), format!("{name} is a built-in role; choose another name"));
    }
    let roles = references(field, &given.roles, findings);
    if let Some(index) = roles.iter().position(|parent| parent.db != db).filter(|_| db != "admin") {
        let message = format!("a role in {db} inherits only from roles in {db}; define it in admin");
        findings.refuse(format!("{field}.roles[{index}].db"), message);
    }
    let privileges = given.privileges.iter().enumerate();
    let privileges = privileges.map(|(index, it)| privilege(&format!("{field}.privileges[{index}]"), it, db, findings));
    let privileges = privileges.collect();
    let restrictions = given.authentication_restrictions.iter().enumerate();
    let restrictions = restrictions
        .map(|(index, it)| restriction(&format!("{field}.authenticationRestrictions[{index}]"), it, findings));
    CustomRole {
        name: Name { db: db.into(), name: name.into() },
        privileges,
        roles,
        restrictions: restrictions.collect(),
    }
}

fn privilege(field: &str, given: &Privilege, home: &str, findings: &mut Findings) -> Value {
    let is_word = |action: &String| !action.is_empty() && action.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if given.actions.is_empty() || !given.actions.iter().all(is_word) {
        findings.refuse(format!("{field}.actions"), "needs the server's names of actions; list some, such as find");
    }
    let field = format!("{field}.resource");
    let resource = match &given.resource {
        Resource { db: Some(db), collection: Some(collection), cluster: false, any_resource: false } => {
            if !db.is_empty() {
                check_database(&format!("{field}.db"), db, findings);
            }
            json!({"db": db, "collection": collection})
        }
        Resource { db: None, collection: None, cluster: true, any_resource: false } => json!({"cluster": true}),
        Resource { db: None, collection: None, cluster: false, any_resource: true } => json!({"anyResource": true}),
        _ => {
            let forms = "give both db and collection, where \"\" means all, or only cluster, or only anyResource";
            findings.refuse(field, format!("is incomplete or mixes forms; {forms}"));
            return Value::Null;
        }
    };
    if home != "admin" && resource["db"] != home {
        findings.refuse(field, format!("a role in {home} reaches only {home}; define it in admin"));
    }
    json!({"resource": resource, "actions": given.actions})
}

fn restriction(field: &str, given: &Restriction, findings: &mut Findings) -> Value {
    let mut fields = Map::new();
    for (key, ranges) in [("clientSource", &given.client_source), ("serverAddress", &given.server_address)] {
        for range in ranges.iter().filter(|range| !is_range(range)) {
            let message = format!("{range:?} is no IP address or range; write one such as 10.0.0.0/8");
            findings.refuse(format!("{field}.{key}"), message);
        }
        if !ranges.is_empty() {
            fields.insert(key.into(), json!(ranges));
        }
    }
    fields.into()
}

fn is_range(text: &str) -> bool {
    let (address, bits) = text.split_once('/').unwrap_or((text, "0"));
    matches!((address.parse(), bits.parse::<u8>()), (Ok(IpAddr::V4(_)), Ok(..=32)) | (Ok(IpAddr::V6(_)), Ok(..=128)))
}

/// Reads `field.roles`. A role that the manifest lacks may have been made by hand, so the server has the last word.
pub fn references(field: &str, given: &[RoleRef], findings: &mut Findings) -> Vec<Name> {
    let reference = |(index, role): (usize, &RoleRef)| {
        check_name(&format!("{field}.roles[{index}].name"), &role.name, findings);
        check_database(&format!("{field}.roles[{index}].db"), &role.db, findings);
        Name { db: role.db.clone(), name: role.name.clone() }
    };
    given.iter().enumerate().map(reference).collect()
}

pub fn check_name(field: &str, name: &str, findings: &mut Findings) {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
        findings.refuse(field, format!("{name:?} is no name; use 1 to {MAX_NAME_BYTES} bytes of printable text"));
    }
}

/// Checks the database that defines a user or a role.
pub fn check_home(field: &str, db: &str, findings: &mut Findings) {
    match db {
        "local" => findings.refuse(field, "local is not replicated, and holds no users or roles; use admin"),
        db => check_database(field, db, findings),
    }
}

fn check_database(field: &str, db: &str, findings: &mut Findings) {
    if !(1..64).contains(&db.len()) || db.contains(|c: char| "/\\. \"$".contains(c) || c.is_control()) {
        let rule = "use 1 to 63 bytes without spaces, dots, slashes, quotes or $, such as admin";
        findings.refuse(field, format!("{db:?} is no database's name; {rule}"));
    }
}
