//! From `spec.version` to a release and its image: by the PostgresVersion of that name, by a built-in name, or as an
//! official release, in that order.

use holdfast_reconciler::Catalog;
use holdfast_runtime::findings::Finding;
use serde::Deserialize;

use super::version::{FIELD, OLDEST_MAJOR};
use super::{CatalogEntry, Flavour, Version};
use crate::api::catalog::{KIND, PostgresVersionSpec, ServerImage};

/// The names that KubeDB's catalog gives to images with extensions, for a cluster that lacks that catalog. Each has its
/// release and its image.
const BUILT_IN: &[[&str; 3]] = &[
    ["13-bullseye-postgis", "13.14", "docker.io/postgis/postgis:13-3.4"],
    ["14-bullseye-postgis", "14.11", "docker.io/postgis/postgis:14-3.4"],
    ["15-bullseye-postgis", "15.6", "docker.io/postgis/postgis:15-3.4"],
    ["16.2-bullseye-postgis", "16.2", "docker.io/postgis/postgis:16-3.4"],
    ["timescaledb-2.14.2-pg13", "13.14", "docker.io/timescale/timescaledb:2.14.2-pg13-oss"],
    ["timescaledb-2.14.2-pg14", "14.11", "docker.io/timescale/timescaledb:2.14.2-pg14-oss"],
    ["timescaledb-2.14.2-pg15", "15.6", "docker.io/timescale/timescaledb:2.14.2-pg15-oss"],
    ["timescaledb-2.14.2-pg16", "16.2", "docker.io/timescale/timescaledb:2.14.2-pg16-oss"],
    ["16.13-ext", "16.13", "ghcr.io/appscode-images/postgres:16.13-alpine-ext"],
    ["17.9-ext", "17.9", "ghcr.io/appscode-images/postgres:17.9-alpine-ext"],
    ["18.3-ext", "18.3", "ghcr.io/appscode-images/postgres:18.3-alpine-ext"],
    ["16.13-bookworm-ext", "16.13", "ghcr.io/appscode-images/postgres:16.13-bookworm-ext"],
    ["17.9-bookworm-ext", "17.9", "ghcr.io/appscode-images/postgres:17.9-bookworm-ext"],
    ["18.3-bookworm-ext", "18.3", "ghcr.io/appscode-images/postgres:18.3-bookworm-ext"],
];

pub fn resolve(name: &str, catalog: &Catalog) -> Result<(Version, Option<CatalogEntry>), Finding> {
    // Unknown fields pass, as KubeDB's own CRD has many more.
    let stored = catalog.spec(KIND, name).map(|spec| {
        PostgresVersionSpec::deserialize(spec).map_err(|error| format!("is malformed: {error}; correct it there"))
    });
    let Some(spec) = stored.or_else(|| built_in(name).map(Ok)) else { return Ok((name.parse()?, None)) };
    let read = spec.and_then(|spec| read_entry(name, spec));
    let (version, entry) = read.map_err(|cause| Finding::new(FIELD, format!("the {KIND} {name} {cause}")))?;
    Ok((version, Some(entry)))
}

fn built_in(name: &str) -> Option<PostgresVersionSpec> {
    let [_, version, image] = *BUILT_IN.iter().find(|[known, ..]| *known == name)?;
    // As with the official releases, a name that gives no Debian release stands for Alpine.
    let base_os = if Flavour::named_in(name).is_some() { "" } else { "alpine" };
    let db = ServerImage { image: image.into(), base_os: base_os.into() };
    Some(PostgresVersionSpec { version: version.into(), db, ..PostgresVersionSpec::default() })
}

/// An error goes on from the entry's name.
fn read_entry(name: &str, spec: PostgresVersionSpec) -> Result<(Version, CatalogEntry), String> {
    let PostgresVersionSpec { version, db: ServerImage { image, base_os }, security_context, stash } = spec;
    let numbers: Result<Vec<u32>, _> = version.split('.').map(str::parse).collect();
    let (major, minor) = match numbers.as_deref() {
        Ok([major]) => (*major, 0),
        Ok([major, minor, ..]) => (*major, *minor),
        _ => return Err(format!("has the version {version:?}; give it the image's release, such as \"17.4\"")),
    };
    if major < OLDEST_MAJOR {
        return Err(format!("is of Postgres {version}, which is too old; use Postgres {OLDEST_MAJOR} or later"));
    }
    if image.is_empty() || image.contains(char::is_whitespace) {
        return Err(format!("has the db.image {image:?}; give it one such as registry.example.com/postgres:17.4"));
    }
    let user = security_context.run_as_user;
    if let Some(user) = user.filter(|user| !(1..=i32::MAX.into()).contains(user)) {
        return Err(format!("has the runAsUser {user}, which Postgres cannot run as; give it the image's own user"));
    }
    let official = name.parse::<Version>().ok();
    let flavour = if base_os.is_empty() {
        let tag = image.rsplit('/').next().unwrap_or_default();
        Flavour::named_in(tag).or(official.map(|official| official.flavour)).or_else(|| Flavour::named_in(name))
    } else {
        Flavour::named_in(&base_os)
    };
    let version = Version { major, minor, flavour: flavour.unwrap_or(Flavour::Other), user };
    Ok((version, CatalogEntry { own_name: official.is_none().then(|| name.into()), image, stash }))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn with_entry(name: &str, spec: Value) -> Result<Version, Finding> {
        let api_version = Catalog::resource(KIND).api_version;
        let entry = json!({"apiVersion": api_version, "kind": KIND, "metadata": {"name": name}, "spec": spec});
        resolve(name, &Catalog::from_iter([&entry])).map(|(version, _)| version)
    }

    #[test]
    fn a_built_in_name_has_its_images_system_and_user() {
        for [name, release, image] in BUILT_IN {
            let (version, entry) = resolve(name, &Catalog::default()).unwrap();
            assert!(version.to_string().starts_with(release) && entry.unwrap().image == *image, "{name}");
            let is_debian = name.contains("postgis") || name.contains("bookworm");
            assert_eq!((version.uid(), version.flavour == Flavour::Other), (if is_debian { 999 } else { 70 }, false));
        }
    }

    #[test]
    fn an_entrys_system_is_the_stated_one_or_the_one_in_a_name() {
        for (name, db, want) in [
            ("ours", json!({"image": "example.com/pg:17-alpine", "baseOS": "bookworm"}), "17.4-bookworm"),
            ("ours", json!({"image": "example.com/pg:17-alpine3.21"}), "17.4"),
            ("ours-trixie", json!({"image": "alpine.example.com/pg:17"}), "17.4-trixie"),
            ("17.4", json!({"image": "example.com/pg:17"}), "17.4"),
            ("ours", json!({"image": "example.com/pg:17"}), "17.4-other"),
            ("ours-bookworm", json!({"image": "example.com/pg:17", "baseOS": "ubi9"}), "17.4-other"),
        ] {
            let version = with_entry(name, json!({"version": "17.4", "db": db, "exporter": {"image": "x"}})).unwrap();
            assert_eq!((&*version.to_string(), Version::of_data(want)), (want, Some(version)), "{name} {db}");
        }
    }

    #[test]
    fn an_unknown_system_leaves_only_the_major_version_to_check() {
        let other = Version::of_data("17.4-other").unwrap();
        let changes = ["17.5", "17.5-bookworm", "18.0-other"].map(|to| Version::of_data(to).unwrap());
        assert_eq!(changes.map(|to| to.check_change(&other).is_ok()), [true, true, true]);
        assert_eq!(changes.map(|from| other.check_change(&from).is_ok()), [true, true, false]);
        assert!("17.4-other".parse::<Version>().is_err());
    }

    #[test]
    fn a_bad_entry_is_named_with_its_cause() {
        let db = json!({"image": "example.com/pg:17"});
        for (spec, want) in [
            (json!({"version": "latest", "db": db}), "has the version \"latest\""),
            (json!({"version": "9.6.24", "db": db}), "is of Postgres 9.6.24, which is too old"),
            (json!({"version": "17.4"}), "has the db.image \"\""),
            (json!({"version": "17.4", "db": db, "securityContext": {"runAsUser": 0}}), "has the runAsUser 0"),
            (json!({"version": 17.4, "db": db}), "is malformed"),
        ] {
            let error = with_entry("ours", spec).unwrap_err().to_string();
            assert!(error.starts_with(&format!("spec.version: the PostgresVersion ours {want}")), "{error}");
        }
    }

    #[test]
    fn a_fuzzed_entry_is_refused_or_has_a_data_format_that_parses_back() {
        holdfast_test_support::fuzz_text(&["17.4 example.com/pg:17-bookworm", "16 pg"], |text| {
            let (version, image) = text.split_once(' ').unwrap_or((text, ""));
            let read = with_entry("ours", json!({"version": version, "db": {"image": image}}));
            read.inspect(|version| assert_eq!(Version::of_data(&version.to_string()), Some(*version))).is_ok()
        });
    }
}
