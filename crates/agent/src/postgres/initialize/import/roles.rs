//! The statements that bring a source's roles over. `pg_dumpall` would also alter the roles that the agent manages.

use holdfast_protocol::Problem;
use holdfast_protocol::import::reason::PASSWORDS_NOT_IMPORTED;
use holdfast_protocol::postgres::ClientAuth;
use postgres_protocol::escape::{escape_identifier, escape_literal};

use super::survey::{Membership, Role, Survey};

const MOST_NAMED: usize = 10;

/// Every role and membership, but those of the `managed` roles.
pub fn create(survey: &Survey, managed: &[&str]) -> String {
    let roles = imported(survey, managed).map(|role| create_role(role, survey));
    // Ours are superusers, or can read every file. The source's of the same name may have had far less to give.
    let was_superuser = |name: &str| survey.roles.iter().any(|role| role.name == name && role.superuser);
    let memberships = survey.memberships.iter().filter(|Membership { role, member, .. }| {
        imported(survey, managed).any(|it| it.name == *member) && (!managed.contains(&&**role) || was_superuser(role))
    });
    roles.chain(memberships.map(grant)).collect()
}

/// Undoes what the databases' dumps have set for the `managed` roles.
pub fn reset(managed: &[&str]) -> String {
    let names = managed.iter().map(|name| escape_literal(name)).collect::<Vec<_>>().join(", ");
    format!("DELETE FROM pg_db_role_setting WHERE setrole IN (SELECT oid FROM pg_roles WHERE rolname IN ({names}))")
}

/// Names the roles whose passwords will not work. `methods` are how clients may have to log in.
pub fn without_password(
    survey: &Survey,
    managed: &[&str],
    mut methods: impl Iterator<Item = ClientAuth>,
) -> Option<Problem> {
    let needs_scram = methods.any(|method| method == ClientAuth::Scram);
    let has_md5 = |role: &Role| survey.passwords.get(&role.name).is_some_and(|it| it.expose().starts_with("md5"));
    let is_locked_out = |role: &&Role| role.login && (!survey.shows_passwords || (needs_scram && has_md5(role)));
    let names: Vec<&str> = imported(survey, managed).filter(is_locked_out).map(|role| &*role.name).collect();
    let cause = match survey.shows_passwords {
        true => "their passwords are stored as MD5, and spec.clientAuthMode is scram",
        false => "the source does not show passwords to this user",
    };
    let more = if names.len() > MOST_NAMED { " and others" } else { "" };
    let listed = names[..names.len().min(MOST_NAMED)].join(", ");
    let message = format!("the imported roles {listed}{more} cannot log in, as {cause}; set them with ALTER ROLE");
    (!names.is_empty()).then(|| Problem::new(PASSWORDS_NOT_IMPORTED, message))
}

fn imported<'a>(survey: &'a Survey, managed: &[&str]) -> impl Iterator<Item = &'a Role> {
    survey.roles.iter().filter(|role| !managed.contains(&&*role.name))
}

fn create_role(role: &Role, survey: &Survey) -> String {
    let name = escape_identifier(&role.name);
    let mut sql = format!("CREATE ROLE {name} CONNECTION LIMIT {}", role.connection_limit);
    for (attribute, is_set) in [
        ("SUPERUSER", role.superuser),
        ("INHERIT", role.inherit),
        ("CREATEROLE", role.createrole),
        ("CREATEDB", role.createdb),
        ("LOGIN", role.login),
        ("REPLICATION", role.replication),
        ("BYPASSRLS", role.bypassrls),
    ] {
        sql += &format!(" {}{attribute}", if is_set { "" } else { "NO" });
    }
    sql.extend(role.valid_until.iter().map(|time| format!(" VALID UNTIL {}", escape_literal(time))));
    sql.extend(survey.passwords.get(&role.name).map(|it| format!(" PASSWORD {}", escape_literal(it.expose()))));
    sql.extend(role.comment.iter().map(|comment| format!(";\nCOMMENT ON ROLE {name} IS {}", escape_literal(comment))));
    if !role.settings.is_empty() {
        // As they are stored. ALTER ROLE would quote a list such as search_path a second time.
        let settings = role.settings.iter().map(|setting| escape_literal(setting)).collect::<Vec<_>>().join(", ");
        sql += &format!(
            ";\nINSERT INTO pg_db_role_setting SELECT 0, oid, ARRAY[{settings}] FROM pg_roles WHERE rolname = {}",
            escape_literal(&role.name)
        );
    }
    sql + ";\n"
}

fn grant(Membership { role, member, admin, inherit, set }: &Membership) -> String {
    let mut options = Vec::from_iter(admin.then(|| "ADMIN OPTION".to_owned()));
    options.extend(
        [("INHERIT", inherit), ("SET", set)].iter().filter_map(|(name, it)| Some(format!("{name} {}", (**it)?))),
    );
    let with = if options.is_empty() { "" } else { " WITH " };
    format!("GRANT {} TO {}{with}{};\n", escape_identifier(role), escape_identifier(member), options.join(", "))
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::Sensitive;

    use super::*;

    const MANAGED: [&str; 2] = ["postgres", "holdfast_replication"];

    fn survey(postgres_is_superuser: bool) -> Survey {
        let mut survey = Survey::default();
        let role = |name: &str| Role {
            name: name.into(),
            login: true,
            superuser: name == "postgres" && postgres_is_superuser,
            ..Role::default()
        };
        survey.roles = ["app", "holdfast_replication", "postgres"].map(role).into();
        survey.memberships =
            [("postgres", "app"), ("holdfast_replication", "app"), ("app", "postgres"), ("pg_a", "pg_b")]
                .map(|(role, member)| Membership { role: role.into(), member: member.into(), ..Membership::default() })
                .into();
        survey
    }

    #[test]
    fn a_managed_role_is_not_altered_and_lends_no_more_than_it_did_on_the_source() {
        let rest = |is_superuser| {
            let sql = create(&survey(is_superuser), &MANAGED);
            assert!(sql.starts_with(r#"CREATE ROLE "app" "#), "{sql}");
            Vec::from_iter(sql.lines().skip(1).map(String::from))
        };
        assert_eq!(rest(true), [r#"GRANT "postgres" TO "app";"#]);
        assert_eq!(rest(false), [""; 0]);
    }

    #[test]
    fn a_role_whose_password_cannot_work_is_named() {
        for (shows_passwords, stored, method, is_named) in [
            (false, None, ClientAuth::Md5, true),
            (true, None, ClientAuth::Scram, false),
            (true, Some("md5abc"), ClientAuth::Md5, false),
            (true, Some("md5abc"), ClientAuth::Scram, true),
            (true, Some("SCRAM-SHA-256$abc"), ClientAuth::Scram, false),
        ] {
            let mut survey = survey(true);
            survey.shows_passwords = shows_passwords;
            survey.passwords.extend(stored.map(|stored| ("app".into(), Sensitive::new(stored))));
            let warning = without_password(&survey, &MANAGED, [method].into_iter());
            assert_eq!(warning.is_some_and(|it| it.message.contains("roles app cannot")), is_named, "{stored:?}");
        }
    }
}
