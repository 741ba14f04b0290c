//! The logins with which poolers look up their clients' verifiers, and the function that they may call.

use anyhow::Result;
use holdfast_protocol::pooler::{Admission, LOGIN_PREFIX, LOOKUP_DATABASE, LOOKUP_FUNCTION, LOOKUP_SCHEMA as GROUP};
use holdfast_protocol::postgres::OWN_PREFIX;
use postgres_protocol::escape::{escape_identifier as quote, escape_literal};

use super::passes::Verifiers;
use crate::postgres::sql::Session;

/// Logins that are not admitted go, such as those that a restore brought from another database.
pub async fn ensure(session: &Session, admission: Option<&Admission>, verifiers: &mut Verifiers) -> Result<()> {
    let logins = || admission.iter().flat_map(|admission| admission.logins.values());
    if admission.is_some() {
        ensure_function(session).await?;
    }
    let found = format!(
        "SELECT rolname, rolpassword, rolcanlogin AND rolvaliduntil IS NULL AND rolconnlimit = -1 \
           AND EXISTS (SELECT FROM pg_auth_members WHERE member = a.oid AND roleid = to_regrole('{GROUP}')) \
         FROM pg_authid a WHERE starts_with(rolname, '{LOGIN_PREFIX}')"
    );
    let found = session.rows(&found).await?;
    for row in found.iter().filter(|row| logins().all(|login| login.username != row[0])) {
        let sessions = format!("FROM pg_stat_activity WHERE usename = {}", escape_literal(&row[0]));
        session.execute(&format!("SELECT pg_terminate_backend(pid) {sessions}; DROP ROLE {}", quote(&row[0]))).await?;
    }
    for login in logins() {
        let row = found.iter().find(|row| row[0] == login.username);
        let verifier = verifiers.wanted(&login.username, &login.password, row.map_or("", |row| &row[1]));
        if row.is_none_or(|row| row[1] != verifier || row[2] != "t") {
            let (name, verifier) = (quote(&login.username), escape_literal(&verifier));
            let replace =
                format!("DROP ROLE IF EXISTS {name}; CREATE ROLE {name} LOGIN PASSWORD {verifier} IN ROLE {GROUP}");
            session.execute(&replace).await?;
        }
    }
    Ok(())
}

async fn ensure_function(session: &Session) -> Result<()> {
    let body = escape_literal(&format!(
        "SELECT rolname, rolpassword FROM pg_authid WHERE rolname = $1 AND rolcanlogin \
         AND coalesce(rolvaliduntil, 'infinity') > now() AND NOT starts_with(rolname, '{OWN_PREFIX}')"
    ));
    let state = format!(
        "SELECT g.oid IS NOT NULL, prosrc = {body} AND prosecdef AND has_function_privilege(g.oid, p.oid, 'EXECUTE') \
           AND NOT has_function_privilege('public', p.oid, 'EXECUTE') AND has_schema_privilege(g.oid, pronamespace, 'USAGE') \
           AND has_database_privilege(g.oid, '{LOOKUP_DATABASE}', 'CONNECT') \
         FROM (SELECT to_regrole('{GROUP}')::oid) g (oid) LEFT JOIN pg_proc p ON p.oid = to_regprocedure('{LOOKUP_FUNCTION}(text)')"
    );
    let [has_group, is_in_place] = session.row(&state).await?;
    if has_group != "t" {
        session.execute(&format!("CREATE ROLE {GROUP} NOLOGIN")).await?;
    }
    if is_in_place != "t" {
        // In one transaction, so that nobody else can ever call it.
        let statements = format!(
            "CREATE SCHEMA IF NOT EXISTS {GROUP}; ALTER SCHEMA {GROUP} OWNER TO CURRENT_USER; \
             DROP FUNCTION IF EXISTS {LOOKUP_FUNCTION}(text); \
             CREATE FUNCTION {LOOKUP_FUNCTION}(text) RETURNS TABLE (rolname name, rolpassword text) \
               LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS {body}; \
             REVOKE ALL ON FUNCTION {LOOKUP_FUNCTION} FROM PUBLIC; GRANT EXECUTE ON FUNCTION {LOOKUP_FUNCTION} TO {GROUP}; \
             GRANT USAGE ON SCHEMA {GROUP} TO {GROUP}; GRANT CONNECT ON DATABASE {LOOKUP_DATABASE} TO {GROUP}"
        );
        session.execute(&statements).await?;
    }
    Ok(())
}
