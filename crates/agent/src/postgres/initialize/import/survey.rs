//! What the source server has, apart from the contents of its databases.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use holdfast_protocol::Sensitive;
use holdfast_protocol::source::Source;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::postgres::psql;
use crate::program;

/// The databases in which hosting providers keep their own state, and which their customers may not read.
const PROVIDERS_DATABASES: [&str; 6] =
    ["alloydbadmin", "alloydbmetadata", "azure_maintenance", "azure_sys", "cloudsqladmin", "rdsadmin"];

/// A limit of -2 marks a database that is half dropped. Since 16 a membership has options, and may be granted twice.
const QUERY: &str = "SELECT json_build_object(\
    'version', current_setting('server_version_num')::int, \
    'shows_passwords', has_table_privilege('pg_catalog.pg_authid', 'SELECT'), \
    'databases', (SELECT coalesce(json_agg(it ORDER BY name), '[]') FROM (SELECT datname AS name, \
        CASE WHEN has_database_privilege(oid, 'CONNECT') THEN pg_database_size(oid) ELSE 0 END AS bytes \
        FROM pg_database WHERE datallowconn AND datconnlimit <> -2) it), \
    'roles', (SELECT json_agg(it ORDER BY name) FROM (SELECT rolname AS name, rolsuper AS superuser, \
        rolinherit AS inherit, rolcreaterole AS createrole, rolcreatedb AS createdb, rolcanlogin AS login, \
        rolreplication AS replication, rolbypassrls AS bypassrls, rolconnlimit AS connection_limit, \
        rolvaliduntil AS valid_until, coalesce(rolconfig, '{}') AS settings, \
        shobj_description(oid, 'pg_authid') AS comment FROM pg_roles WHERE rolname !~ '^pg_') it), \
    'memberships', (SELECT coalesce(json_agg(it ORDER BY role, member), '[]') FROM (SELECT \
        pg_get_userbyid(roleid) AS role, pg_get_userbyid(member) AS member, bool_or(admin_option) AS admin, \
        bool_or((to_json(m) ->> 'inherit_option')::bool) AS inherit, bool_or((to_json(m) ->> 'set_option')::bool) AS set \
        FROM pg_auth_members m GROUP BY roleid, member) it))";
const PASSWORDS: &str = "SELECT coalesce(json_object_agg(rolname, rolpassword), '{}') FROM pg_catalog.pg_authid WHERE rolpassword IS NOT NULL";

#[derive(Debug, Default, Deserialize)]
pub struct Survey {
    /// As `server_version_num` has it.
    pub version: u32,
    /// Most hosting providers do not.
    pub shows_passwords: bool,
    databases: Vec<Database>,
    /// Without the built-in ones.
    pub roles: Vec<Role>,
    pub memberships: Vec<Membership>,
    /// The verifier of each role that has one.
    #[serde(skip)]
    pub passwords: BTreeMap<String, Sensitive>,
}

#[derive(Debug, Deserialize)]
pub struct Database {
    pub name: String,
    pub bytes: u64,
}

#[derive(Debug, Default, Deserialize)]
pub struct Role {
    pub name: String,
    pub superuser: bool,
    pub inherit: bool,
    pub createrole: bool,
    pub createdb: bool,
    pub login: bool,
    pub replication: bool,
    pub bypassrls: bool,
    pub connection_limit: i32,
    pub valid_until: Option<String>,
    /// Each is `name=value`.
    pub settings: Vec<String>,
    pub comment: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
pub struct Membership {
    pub role: String,
    pub member: String,
    pub admin: bool,
    pub inherit: Option<bool>,
    pub set: Option<bool>,
}

impl Survey {
    pub async fn read(source: &Source) -> Result<Self> {
        let connection = super::source_connection(source)?;
        let read = async {
            let mut survey: Self = ask(&connection, QUERY).await?;
            if survey.shows_passwords {
                survey.passwords = ask(&connection, PASSWORDS).await?;
            }
            anyhow::Ok(survey)
        };
        read.await.with_context(|| format!("reading from the server of the AppBinding {}", source.name))
    }

    /// The databases with these names, or with no names all that are the user's own.
    pub fn select(&self, names: &[String]) -> Result<Vec<&Database>> {
        for name in names {
            ensure!(
                self.databases.iter().any(|database| database.name == *name),
                "the source has no database {name:?} that takes connections; correct holdfast.dev/import-databases"
            );
        }
        let is_users =
            |name: &str| !["template0", "template1"].iter().chain(&PROVIDERS_DATABASES).any(|it| *it == name);
        let is_wanted = |name: &String| if names.is_empty() { is_users(name) } else { names.contains(name) };
        Ok(self.databases.iter().filter(|database| is_wanted(&database.name)).collect())
    }
}

async fn ask<T: DeserializeOwned>(connection: &str, query: &str) -> Result<T> {
    let answer = program::run(psql::command(connection, query).env("PGCLIENTENCODING", "UTF8")).await?;
    // The parser's own message could quote a password.
    serde_json::from_str(&answer).ok().context("its answer cannot be read")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_databases_are_the_users_own_and_a_named_one_must_exist() {
        let databases =
            ["orders", "postgres", "rdsadmin", "template1"].map(|name| Database { name: name.into(), bytes: 0 });
        let survey = Survey { databases: databases.into(), ..Survey::default() };
        let select = |names: &[&str]| {
            let selected = survey.select(&Vec::from_iter(names.iter().map(|name| name.to_string())));
            selected.map(|all| Vec::from_iter(all.iter().map(|it| &*it.name)).join(" ")).ok()
        };
        assert_eq!(select(&[]).as_deref(), Some("orders postgres"));
        assert_eq!(select(&["orders"]).as_deref(), Some("orders"));
        assert_eq!(select(&["orders", "Orders"]), None);
    }
}
