//! The server's roles and databases, as it says they are.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use holdfast_protocol::access::{RESERVED_DATABASES, SAFE_PREDEFINED_ROLES};

use crate::postgres::sql::Session;

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub roles: BTreeMap<String, Role>,
    pub databases: BTreeMap<String, Database>,
}

#[derive(Clone, Debug, Default)]
pub struct Role {
    pub can_log_in: bool,
    pub expires: bool,
    /// It is a superuser, or may replicate, bypass row-level security or create roles.
    pub is_privileged: bool,
    /// Negative for none.
    pub connection_limit: i64,
    pub verifier: String,
    pub member_of: BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Database {
    pub oid: u32,
    pub owner: String,
    pub connection_limit: i64,
    pub locale: String,
    pub encoding: String,
    pub is_template: bool,
    /// The roles that were granted `CONNECT`. An empty name stands for everybody.
    pub open_to: BTreeSet<String>,
}

impl Catalog {
    pub async fn read(session: &Session) -> Result<Self> {
        let mut catalog = Self::default();
        let roles = "SELECT rolname, rolcanlogin, coalesce(rolvaliduntil, 'infinity') <> 'infinity', \
            rolsuper OR rolreplication OR rolbypassrls OR rolcreaterole, rolconnlimit, rolpassword FROM pg_authid";
        for row in session.rows(roles).await? {
            let role = Role {
                can_log_in: row[1] == "t",
                expires: row[2] == "t",
                is_privileged: row[3] == "t",
                connection_limit: row[4].parse()?,
                verifier: row[5].clone(),
                member_of: BTreeSet::new(),
            };
            catalog.roles.insert(row[0].clone(), role);
        }
        for row in session.rows("SELECT pg_get_userbyid(member), pg_get_userbyid(roleid) FROM pg_auth_members").await? {
            catalog.roles.entry(row[0].clone()).and_modify(|role| _ = role.member_of.insert(row[1].clone()));
        }
        let databases = "SELECT datname, d.oid, pg_get_userbyid(datdba), datconnlimit, datcollate, \
            pg_encoding_to_char(encoding), datistemplate, grantee IS NOT NULL, \
            CASE WHEN grantee <> 0 THEN pg_get_userbyid(grantee) END FROM pg_database d \
            LEFT JOIN aclexplode(coalesce(datacl, acldefault('d', datdba))) ON privilege_type = 'CONNECT'";
        for row in session.rows(databases).await? {
            let database = catalog.databases.entry(row[0].clone()).or_insert(Database {
                oid: row[1].parse()?,
                owner: row[2].clone(),
                connection_limit: row[3].parse()?,
                locale: row[4].clone(),
                encoding: row[5].clone(),
                is_template: row[6] == "t",
                open_to: BTreeSet::new(),
            });
            database.open_to.extend((row[7] == "t").then(|| row[8].clone()));
        }
        Ok(catalog)
    }

    /// The role through which a member of this one could become a superuser, or read others' passwords.
    pub fn privilege_within<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        let (mut open, mut seen) = (vec![name], BTreeSet::new());
        while let Some(name) = open.pop() {
            let Some(role) = self.roles.get(name).filter(|_| seen.insert(name)) else { continue };
            let is_unsafe = name.starts_with("pg_") && !SAFE_PREDEFINED_ROLES.contains(&name);
            let owns_reserved =
                RESERVED_DATABASES.iter().any(|it| self.databases.get(*it).is_some_and(|it| it.owner == name));
            if role.is_privileged || is_unsafe || owns_reserved || name == holdfast_protocol::pooler::LOOKUP_SCHEMA {
                return Some(name);
            }
            open.extend(role.member_of.iter().map(String::as_str));
        }
        None
    }
}
