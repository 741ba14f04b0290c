//! What is kept inside one database: its extensions, and the rights of those who were granted access to it.

use std::collections::BTreeSet;

use anyhow::Result;
use holdfast_protocol::Problem;
use holdfast_protocol::access::{EXTENSIONS_ANNOTATION, Level, reason};
use postgres_protocol::escape::{escape_identifier as quote, escape_literal};

use super::plan::group_name;
use crate::postgres::sql::Session;

const GRANTS_AT_ONCE: usize = 500;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contents {
    pub oid: u32,
    pub owner: String,
    /// A PostgresDatabase declares it.
    pub is_declared: bool,
    /// Each with whether a superuser may install it.
    pub extensions: Vec<(String, bool)>,
    pub levels: BTreeSet<Level>,
}

/// What kept the owner's part, and the grants, from being as they are wanted.
#[derive(Clone, Debug, Default)]
pub struct Problems {
    pub owner: Option<Problem>,
    pub grants: Option<Problem>,
}

pub fn refused(error: anyhow::Error) -> Problem {
    Problem::new(reason::SERVER_REFUSED, format!("postgres: {error:#}"))
}

impl Contents {
    pub async fn ensure(&self, server: &Session, superuser: &str, name: &str) -> Problems {
        let session = match server.in_database(self.oid, superuser).await {
            Ok(session) => session,
            Err(error) => {
                let problem = Some(refused(error));
                return Problems { owner: problem.clone(), grants: problem };
            }
        };
        Problems {
            owner: self.ensure_owners_part(&session, name).await.unwrap_or_else(|error| Some(refused(error))),
            grants: self.ensure_grants(&session, name).await.err().map(refused),
        }
    }

    async fn ensure_owners_part(&self, session: &Session, database: &str) -> Result<Option<Problem>> {
        // Before Postgres 15, and in data from then, the schema is the superuser's and everybody may create in it.
        let is_shared = "SELECT FROM pg_namespace n JOIN pg_roles r ON r.oid = nspowner \
            WHERE nspname = 'public' AND rolsuper AND has_schema_privilege('public', n.oid, 'CREATE')";
        if self.is_declared && !session.rows(is_shared).await?.is_empty() {
            let owner = quote(&self.owner);
            session
                .execute(&format!("ALTER SCHEMA public OWNER TO {owner}; REVOKE CREATE ON SCHEMA public FROM PUBLIC"))
                .await?;
        }
        let mut problem = None;
        let installed = session.rows("SELECT extname FROM pg_extension").await?.concat();
        for (name, is_allowed) in self.extensions.iter().filter(|(name, _)| !installed.contains(name)) {
            if let Err(error) = self.install(session, database, name, *is_allowed).await {
                let message = format!("spec.extensions: {name}: {error:#}");
                problem.get_or_insert(Problem::new(reason::EXTENSION_REFUSED, message));
            }
        }
        Ok(problem)
    }

    async fn install(&self, session: &Session, database: &str, name: &str, is_allowed: bool) -> Result<()> {
        let create = format!("SET LOCAL search_path = public; CREATE EXTENSION IF NOT EXISTS {} CASCADE", quote(name));
        if is_allowed {
            return session.execute(&create).await;
        }
        let needs_superuser = format!(
            "SELECT FROM pg_available_extension_versions JOIN pg_available_extensions USING (name) \
             WHERE name = {} AND version = default_version AND superuser AND NOT trusted",
            escape_literal(name)
        );
        anyhow::ensure!(
            session.rows(&needs_superuser).await?.is_empty(),
            "only a superuser can install it; add it to the annotation {EXTENSIONS_ANNOTATION} of the Postgres"
        );
        Session::as_role(&self.owner, database).await?.execute(&create).await
    }

    async fn ensure_grants(&self, session: &Session, database: &str) -> Result<()> {
        for level in &self.levels {
            let missing = session.rows(&missing_grants(&group_name(database, *level), *level)).await?.concat();
            for statements in missing.chunks(GRANTS_AT_ONCE) {
                session.execute(&statements.join(";")).await?;
            }
        }
        Ok(())
    }
}

/// A query for the statements that give a group what it lacks: on what exists, and on what the owner will make.
///
/// It leaves out the objects of extensions and a superuser's views, as either can lead to a superuser's rights.
fn missing_grants(group: &str, level: Level) -> String {
    let (tables, sequences) = match level {
        Level::ReadOnly => ("SELECT", "SELECT"),
        Level::ReadWrite => ("SELECT,INSERT,UPDATE,DELETE", "SELECT,USAGE,UPDATE"),
    };
    format!(
        "WITH wanted (class, type, privilege) AS (
           SELECT 'SCHEMA', 'n', 'USAGE'
           UNION ALL SELECT 'TABLE', 'r', unnest('{{{tables}}}'::text[])
           UNION ALL SELECT 'SEQUENCE', 'S', unnest('{{{sequences}}}'::text[])
         ), schemas AS (
           SELECT oid, nspname, nspacl, nspowner FROM pg_namespace n WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
         ), objects (catalog, oid, class, name, acl) AS (
           SELECT 'pg_namespace'::regclass, oid, 'SCHEMA', quote_ident(nspname), nspacl FROM schemas
           UNION ALL
           SELECT 'pg_class'::regclass, c.oid, CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END,
             format('%I.%I', nspname, relname), relacl
           FROM pg_class c JOIN schemas n ON n.oid = relnamespace JOIN pg_roles r ON r.oid = relowner
           WHERE relkind IN ('r', 'p', 'S') OR (relkind IN ('v', 'm', 'f') AND NOT rolsuper)
         ), grp AS (SELECT oid, rolname FROM pg_roles WHERE rolname = {group})
         SELECT format('ALTER DEFAULT PRIVILEGES FOR ROLE %I GRANT %s ON %sS TO %I', o.rolname, string_agg(privilege, ','), class, grp.rolname)
         FROM wanted, grp, pg_database JOIN pg_roles o ON o.oid = datdba
         WHERE datname = current_database() AND NOT o.rolsuper AND NOT EXISTS (
           SELECT FROM pg_default_acl, aclexplode(defaclacl) WHERE defaclrole = datdba AND defaclnamespace = 0
             AND defaclobjtype::text = type AND grantee = grp.oid AND privilege_type = privilege)
         GROUP BY o.rolname, class, grp.rolname
         UNION ALL
         SELECT format('GRANT %s ON %s %s TO %I', string_agg(privilege, ','), class, name, rolname)
         FROM objects o JOIN wanted USING (class), grp
         WHERE NOT EXISTS (SELECT FROM aclexplode(acl) WHERE grantee = grp.oid AND privilege_type = privilege)
           AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = catalog AND objid = o.oid AND deptype = 'e')
         GROUP BY class, name, rolname",
        group = escape_literal(group)
    )
}
