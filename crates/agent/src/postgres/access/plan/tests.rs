use super::*;
use crate::postgres::access::catalog::Database;

fn role(member_of: &[&str]) -> Role {
    let member_of = member_of.iter().map(|name| name.to_string()).collect();
    Role { can_log_in: true, connection_limit: -1, verifier: "v".into(), member_of, ..Role::default() }
}

/// `shop` is as its entry wants it. Nobody has declared the other roles.
fn catalog() -> Catalog {
    let roles = [
        ("admin", Role { is_privileged: true, ..role(&[]) }),
        ("helper", role(&["admin"])),
        ("legacy", role(&["pg_monitor"])),
        ("pg_monitor", role(&[])),
        ("pg_read_all_data", role(&[])),
        ("shop", role(&[MANAGED])),
    ];
    let database = |owner: &str| Database {
        owner: owner.into(),
        connection_limit: -1,
        open_to: [owner.into()].into(),
        encoding: "UTF8".into(),
        ..Database::default()
    };
    Catalog {
        roles: roles.map(|(name, role)| (name.into(), role)).into(),
        databases: [("shop".into(), database("shop")), ("other".into(), database("legacy"))].into(),
    }
}

fn owning(name: &str) -> Entry {
    Entry { database: Some(access::Database { name: name.into(), ..Default::default() }), ..Entry::default() }
}

fn planned(name: &str, entry: &Entry, catalog: &Catalog) -> (String, String) {
    let Plan { statements, problem } = plan(name, entry, catalog, |_| "v".into());
    (statements.join("; "), problem.map(|problem| problem.reason).unwrap_or_default())
}

#[test]
fn what_is_as_declared_is_left_alone() {
    let mut entry = owning("shop");
    entry.database.as_mut().unwrap().encoding = Some("utf-8".into());
    assert_eq!(plan("shop", &entry, &catalog(), str::to_owned), Plan::default());
}

#[test]
fn no_entry_reaches_a_privileged_role() {
    for name in ["admin", "helper", "postgres", "holdfast_replication", "pg_monitor"] {
        assert_eq!(
            planned(name, &owning("new"), &catalog()),
            (String::new(), reason::PRIVILEGED_ROLE.into()),
            "{name}"
        );
        let removed = Entry { removal: Some(Removal::Drop), ..owning("other") };
        assert_eq!(planned(name, &removed, &catalog()), Default::default(), "{name}");
    }
    for other in ["admin", "helper", "pg_read_all_data"] {
        let entry = Entry { member_of: [other.into(), "legacy".into()].into(), ..Entry::default() };
        let want = (r#"GRANT "legacy" TO "shop""#.into(), reason::PRIVILEGED_ROLE.into());
        assert_eq!(planned("shop", &entry, &catalog()), want, "{other}");
    }
}

#[test]
fn a_managed_role_that_was_promoted_is_demoted() {
    let mut catalog = catalog();
    catalog.roles.insert("shop".into(), Role { is_privileged: true, ..role(&[MANAGED, "admin"]) });
    let (statements, _) = planned("shop", &Entry::default(), &catalog);
    assert!(
        statements.starts_with(r#"ALTER ROLE "shop" LOGIN NOSUPERUSER"#)
            && statements.ends_with(r#"REVOKE "admin" FROM "shop" CASCADE"#),
        "{statements}"
    );
}

#[test]
fn only_a_database_that_the_role_owns_is_dropped_and_only_when_asked() {
    for (database, removal, is_dropped) in
        [("shop", Removal::Drop, true), ("shop", Removal::Disable, false), ("other", Removal::Drop, false)]
    {
        let (statements, _) = planned("shop", &Entry { removal: Some(removal), ..owning(database) }, &catalog());
        assert!(statements.contains("NOLOGIN"), "{statements}");
        assert_eq!(statements.contains("DROP DATABASE"), is_dropped, "{statements}");
    }
}

#[test]
fn groups_of_long_names_fit_and_differ() {
    let [one, other] = ["a", "b"].map(|end| group_name(&format!("{}{end}", "é".repeat(31)), Level::ReadWrite));
    assert!(one != other && one.len() <= LONGEST_NAME, "{one} {other}");
}
