//! The statements that bring one declared role, and its database, nearer to what is wanted. Pure.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use holdfast_protocol::Problem;
use holdfast_protocol::access::{self, Entry, Level, RESERVED_DATABASES, Removal, is_reserved_role, reason};
use holdfast_protocol::postgres::OWN_PREFIX;
use postgres_protocol::escape::{escape_identifier as quote, escape_literal};

use super::catalog::{Catalog, Role};

/// Each role that a manifest has made or adopted is a member of this. Only those are ever demoted, disabled or dropped.
const MANAGED: &str = "holdfast_managed";
const LONGEST_NAME: usize = 63;

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// The catalog must be read again after these, as more may follow.
    pub statements: Vec<String>,
    /// What stands in the way of the rest.
    pub problem: Option<Problem>,
}

/// The role that holds one level of rights on a database. A grant is a membership of it.
pub fn group_name(database: &str, level: Level) -> String {
    let name = format!("{OWN_PREFIX}{}_{database}", if level == Level::ReadOnly { "read" } else { "write" });
    if name.len() <= LONGEST_NAME {
        return name;
    }
    let hash = hex::encode(&ring::digest::digest(&ring::digest::SHA256, database.as_bytes()).as_ref()[..8]);
    format!("{}_{hash}", &name[..name.floor_char_boundary(LONGEST_NAME - 1 - hash.len())])
}

/// The roles without a login that the entries need, and that the server lacks.
pub fn missing_groups<'a>(entries: impl Iterator<Item = &'a Entry>, catalog: &Catalog) -> Vec<String> {
    let grants = entries.filter(|entry| entry.removal.is_none()).flat_map(|entry| &entry.grants);
    let groups =
        grants.filter(|(database, _)| is_grantable(database, catalog)).map(|(it, level)| group_name(it, *level));
    let wanted: BTreeSet<String> = groups.chain([MANAGED.into()]).collect();
    let missing = wanted.into_iter().filter(|name| !catalog.roles.contains_key(name));
    missing.map(|name| format!("CREATE ROLE {} NOLOGIN", quote(&name))).collect()
}

pub fn is_grantable(database: &str, catalog: &Catalog) -> bool {
    !RESERVED_DATABASES.contains(&database) && catalog.databases.get(database).is_some_and(|it| !it.is_template)
}

/// `verifier` gives the one that the role should have, given the one that it has.
pub fn plan(name: &str, entry: &Entry, catalog: &Catalog, verifier: impl FnOnce(&str) -> String) -> Plan {
    let mut plan = Plan::default();
    let role = catalog.roles.get(name);
    let is_managed = role.is_some_and(|role| role.member_of.contains(MANAGED));
    if let Some(removal) = entry.removal {
        role.filter(|_| is_managed).into_iter().for_each(|role| plan.remove(name, role, entry, removal, catalog));
        return plan;
    }
    let privilege =
        if is_reserved_role(name) { Some(name) } else { catalog.privilege_within(name).filter(|_| !is_managed) };
    match (privilege, role) {
        (Some(privileged), _) => plan.refuse(
            reason::PRIVILEGED_ROLE,
            format!(
                "the role {name} exists with rights that no manifest may hand out, as {privileged}; choose another name"
            ),
        ),
        (None, None) => {
            let attributes = attributes(entry, &verifier(""));
            plan.statements.push(format!("CREATE ROLE {} {attributes} IN ROLE {MANAGED}", quote(name)));
        }
        (None, Some(role)) => {
            // The password comes first, as its Secret follows it even if the rest is refused.
            let verifier = verifier(&role.verifier);
            let has_attributes = role.can_log_in && !role.expires && !role.is_privileged;
            if !has_attributes || role.verifier != verifier || role.connection_limit != limit(entry.connection_limit) {
                plan.statements.push(format!("ALTER ROLE {} {}", quote(name), attributes(entry, &verifier)));
            }
            plan.memberships(name, role, entry, catalog);
            entry.database.iter().for_each(|database| plan.database(name, database, catalog));
        }
    }
    plan
}

fn limit(given: Option<u32>) -> i64 {
    given.map_or(-1, i64::from)
}

fn attributes(entry: &Entry, verifier: &str) -> String {
    format!(
        "LOGIN NOSUPERUSER NOREPLICATION NOBYPASSRLS NOCREATEROLE CONNECTION LIMIT {} VALID UNTIL 'infinity' PASSWORD {}",
        limit(entry.connection_limit),
        escape_literal(verifier)
    )
}

impl Plan {
    fn refuse(&mut self, reason: &str, message: String) {
        self.problem.get_or_insert(Problem::new(reason, message));
    }

    fn memberships(&mut self, name: &str, role: &Role, entry: &Entry, catalog: &Catalog) {
        let mut wanted = BTreeSet::from([MANAGED.to_owned()]);
        for other in &entry.member_of {
            if !catalog.roles.contains_key(other) {
                self.refuse(reason::ROLE_MISSING, format!("spec.memberOf: there is no role {other}; create it"));
            } else if let Some(privileged) = catalog.privilege_within(other) {
                let cause = format!("{other} has rights that no manifest may hand out, as {privileged}");
                self.refuse(reason::PRIVILEGED_ROLE, format!("spec.memberOf: {cause}; remove it"));
            } else {
                wanted.insert(other.clone());
            }
        }
        let mut openings = Vec::new();
        for (database, level) in &entry.grants {
            let group = group_name(database, *level);
            if !is_grantable(database, catalog) {
                let message =
                    format!("spec.grants: there is no database {database}; create it with a PostgresDatabase");
                self.refuse(reason::DATABASE_MISSING, message);
            } else if let Some(privileged) = catalog.privilege_within(&group) {
                let message = format!("spec.grants: {group} has been given the rights of {privileged}; take them back");
                self.refuse(reason::PRIVILEGED_ROLE, message);
            } else {
                if !catalog.databases[database].open_to.contains(&group) {
                    openings.push(format!("GRANT CONNECT ON DATABASE {} TO {}", quote(database), quote(&group)));
                }
                wanted.insert(group);
            }
        }
        let revoke = |other: &String| format!("REVOKE {} FROM {} CASCADE", quote(other), quote(name));
        self.statements.extend(role.member_of.difference(&wanted).map(revoke));
        let grant = |other: &String| format!("GRANT {} TO {}", quote(other), quote(name));
        self.statements.extend(wanted.difference(&role.member_of).map(grant).chain(openings));
    }

    fn database(&mut self, owner: &str, wanted: &access::Database, catalog: &Catalog) {
        let name = quote(&wanted.name);
        let Some(found) = catalog.databases.get(&wanted.name) else {
            let options = [("LOCALE", &wanted.locale), ("ENCODING", &wanted.encoding)].into_iter();
            let options: String = options
                .filter_map(|(key, value)| Some(format!(" {key} {}", escape_literal(value.as_ref()?))))
                .collect();
            // It takes no connections until it has been closed to other roles. Any role could keep template1 busy.
            return self.statements.push(format!(
                "CREATE DATABASE {name} OWNER {} CONNECTION LIMIT 0 TEMPLATE template0{options}",
                quote(owner)
            ));
        };
        if !is_grantable(&wanted.name, catalog) {
            let message = format!("spec.name: {} is a template, or the server's own; choose another name", wanted.name);
            return self.refuse(reason::DATABASE_DIFFERS, message);
        }
        let plain = |text: &str| text.to_lowercase().replace(['-', '_'], "");
        for (field, wanted, found) in
            [("locale", &wanted.locale, &found.locale), ("encoding", &wanted.encoding, &found.encoding)]
        {
            if wanted.as_ref().is_some_and(|wanted| plain(wanted) != plain(found)) {
                let message =
                    format!("spec.{field}: the database exists with {found}, which cannot change; write that");
                return self.refuse(reason::DATABASE_DIFFERS, message);
            }
        }
        if found.owner != owner {
            self.statements.push(format!("ALTER DATABASE {name} OWNER TO {}", quote(owner)));
        }
        if found.open_to.contains("") {
            self.statements.push(format!("REVOKE ALL ON DATABASE {name} FROM PUBLIC"));
        }
        if found.owner == owner && !found.open_to.contains(owner) {
            self.statements.push(format!("GRANT ALL ON DATABASE {name} TO {}", quote(owner)));
        }
        if found.connection_limit != limit(wanted.connection_limit) {
            self.statements.push(format!("ALTER DATABASE {name} CONNECTION LIMIT {}", limit(wanted.connection_limit)));
        }
    }

    /// Nothing that the role owns in another database is dropped or passed on. The server then refuses to drop it.
    fn remove(&mut self, name: &str, role: &Role, entry: &Entry, removal: Removal, catalog: &Catalog) {
        if role.can_log_in {
            self.statements.push(format!("ALTER ROLE {} NOLOGIN", quote(name)));
            let sessions = format!("FROM pg_stat_activity WHERE usename = {}", escape_literal(name));
            self.statements.push(format!("SELECT pg_terminate_backend(pid) {sessions}"));
        }
        if removal == Removal::Disable {
            return;
        }
        if let Some(access::Database { name: database, .. }) = &entry.database {
            let found = catalog.databases.get(database);
            if found.is_some_and(|found| found.owner == name) {
                self.statements.push(format!("DROP DATABASE {} WITH (FORCE)", quote(database)));
            }
            if found.is_none_or(|found| found.owner == name) {
                let groups = [Level::ReadOnly, Level::ReadWrite].map(|level| quote(&group_name(database, level)));
                self.statements.push(format!("DROP ROLE IF EXISTS {}", groups.join(", ")));
            }
        }
        self.statements.push(format!("DROP ROLE {}", quote(name)));
    }
}
