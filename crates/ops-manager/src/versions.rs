//! Which Ops Manager runs on which database, and which may follow which.

use holdfast_reconciler::{Issue, Reason};
use semver::Version;

use holdfast_mongodb::model::Series;

/// The oldest major version that Holdfast runs.
pub const OLDEST: u64 = 5;
pub const OBJECT_LOCK: Version = Version::new(8, 0, 19);

/// By Ops Manager's major version: the database series that it takes. The first of each is deprecated.
const DATABASES: [(u64, [Series; 3]); 4] = [
    (5, [Series(4, 2), Series(4, 4), Series(5, 0)]),
    (6, [Series(4, 4), Series(5, 0), Series(6, 0)]),
    (7, [Series(5, 0), Series(6, 0), Series(7, 0)]),
    (8, [Series(6, 0), Series(7, 0), Series(8, 0)]),
];

#[derive(Debug, PartialEq)]
pub enum Compatibility {
    Good,
    Doubtful(String),
    Bad(String),
}

pub fn compatibility(application: &Version, database: Series) -> Compatibility {
    // It may be running already, and its data cannot go back to the major release.
    if !database.is_major() {
        return match compatibility(application, database.previous()) {
            Compatibility::Bad(why) => Compatibility::Bad(why),
            _ => Compatibility::Doubtful(format!(
                "MongoDB supports Ops Manager only on a major release, and {database} is none; start a new database \
                 on {}",
                database.previous()
            )),
        };
    }
    let major = application.major;
    let Some((_, taken)) = DATABASES.iter().find(|(known, _)| *known == major) else {
        return Compatibility::Doubtful(format!(
            "Ops Manager {major} is newer than any that Holdfast knows, so it is unchecked"
        ));
    };
    let good = format!("{} or {}", taken[1], taken[2]);
    match taken.iter().position(|series| *series == database) {
        None => Compatibility::Bad(format!("Ops Manager {major} does not run on MongoDB {database}; use {good}")),
        Some(0) => Compatibility::Doubtful(format!(
            "MongoDB {database} is deprecated under Ops Manager {major}; move to {good}"
        )),
        Some(_) => Compatibility::Good,
    }
}

/// Judges a manifest by the newest version that has `started` on the database, and the last that `served` everywhere.
///
/// A version that started has migrated the database, even if it never served.
pub fn check_change(
    wanted: &Version,
    database: Series,
    started: Option<&Version>,
    served: Option<&Version>,
    record: &str,
) -> Result<(), Issue> {
    let refuse = |message: String| Err(Issue::new(Reason::VersionChangeRefused, message));
    let Some(started) = started else { return Ok(()) };
    if wanted.cmp_precedence(started).is_lt() {
        return refuse(format!(
            "spec.version: Ops Manager {started} has run on this database, and {wanted} cannot undo its migrations; use \
             {started} or later. If the database's volumes are new or restored, delete ConfigMap {record}"
        ));
    }
    let base = served.unwrap_or(started);
    if wanted.major.saturating_sub(base.major) > 1 {
        return refuse(format!(
            "spec.version: Ops Manager is upgraded one major version at a time, and {base} ran last; use the latest \
             {}.0 release first, and wait until it is Running",
            base.major + 1
        ));
    }
    // The database changes first, under the application that runs now.
    match compatibility(started, database) {
        Compatibility::Bad(why) => refuse(format!(
            "spec.applicationDatabase.version: the database would change under the running application, and {why}. \
             Upgrade Ops Manager first, and the database once that is Running"
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn pairs_follow_the_table() {
        for (application, database, want) in [
            ("5.0.5", Series(4, 4), "Good"),
            ("8.0.26", Series(8, 0), "Good"),
            ("7.0.1", Series(5, 0), "Doubtful"),
            ("9.0.0", Series(8, 0), "Doubtful"),
            ("7.0.1", Series(8, 0), "Bad"),
            ("8.0.26", Series(8, 2), "Doubtful"),
            ("7.0.1", Series(8, 2), "Bad"),
            ("8.0.26", Series(5, 0), "Bad"),
        ] {
            let got = format!("{:?}", compatibility(&version(application), database));
            assert!(got.starts_with(want), "{application} on {database:?}: {got}");
        }
    }

    #[test]
    fn a_change_is_judged_by_what_has_run() {
        for (case, started, served, wanted, database, want) in [
            ("nothing has run", None, None, "6.0.0", 6, ""),
            ("a patch", Some("8.0.1"), Some("8.0.1"), "8.0.26", 8, ""),
            ("the next major", Some("7.0.9"), Some("7.0.9"), "8.0.26", 7, ""),
            ("an older patch", Some("8.0.26"), Some("8.0.26"), "8.0.9", 8, "cannot undo"),
            ("back from a started upgrade", Some("8.0.26"), Some("7.0.9"), "7.0.9", 7, "cannot undo"),
            ("a skipped major", Some("6.0.9"), Some("6.0.9"), "8.0.26", 6, "latest 7.0"),
            ("on from an unfinished upgrade", Some("7.0.9"), Some("6.0.9"), "8.0.26", 6, "latest 7.0"),
            ("both at once", Some("7.0.9"), Some("7.0.9"), "8.0.26", 8, "Upgrade Ops Manager first"),
        ] {
            let (started, served) = (started.map(version), served.map(version));
            let got = check_change(&version(wanted), Series(database, 0), started.as_ref(), served.as_ref(), "r");
            let got = got.err().map(|issue| issue.message).unwrap_or_default();
            assert!(got.contains(want) && got.is_empty() == want.is_empty(), "{case}: {got}");
        }
    }

    #[test]
    fn a_fuzzed_version_may_follow_itself() {
        holdfast_test_support::fuzz_text(&["8.0.26", "9.0.0-rc1"], |text| {
            let Some(version) = text.parse::<Version>().ok().filter(|version| version.major >= 8) else { return false };
            assert_eq!(check_change(&version, Series(8, 0), Some(&version), None, "record"), Ok(()));
            true
        });
    }
}
