use serde_json::{Value, json};

use crate::{holdfast, repository};

fn images(api_version: &str, kind: &str, spec: Value, flags: &[&str]) -> (bool, String) {
    let directory = tempfile::tempdir().unwrap();
    let manifest = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "db"}, "spec": spec});
    std::fs::write(directory.path().join("db.json"), manifest.to_string()).unwrap();
    holdfast(directory.path(), &[&["images", "--agent-image=own/holdfast:1", "-f", "."], flags].concat())
}

#[test]
fn each_image_of_the_examples_is_listed_once() {
    let (succeeded, output) = holdfast(&repository(), &["images", "-f", "examples", "examples/orders.yaml"]);
    assert!(succeeded, "{output}");
    for image in [
        "aerospike/aerospike-server:8.1.2.0",
        "docker.io/library/postgres:17.4-alpine",
        "docker.io/mongodb/mongodb-community-server:8.0.23-ubi8",
        concat!("holdfast:", env!("CARGO_PKG_VERSION")),
    ] {
        assert_eq!(output.lines().filter(|line| *line == image).count(), 1, "{image} in {output}");
    }
}

#[test]
fn the_users_images_and_the_operators_flags_count() {
    let pod = json!({
        "containers": [{"name": "side", "image": "own/side:1"}],
        "initContainers": [{"name": "first", "image": "own/first:1"}],
        "volumes": [{"name": "extension", "image": {"reference": "own/extension:1"}}],
    });
    let spec = json!({"version": "17.4", "storageType": "Ephemeral", "podTemplate": {"spec": pod}});
    let want = "mirror/library/postgres:17.4-alpine\nown/extension:1\nown/first:1\nown/holdfast:1\nown/side:1\n";
    assert_eq!(images("kubedb.com/v1", "Postgres", spec, &["--image-registry=mirror"]), (true, want.into()));
}

#[test]
fn a_version_is_looked_up_in_the_files_then_among_the_built_in_names() {
    let directory = tempfile::tempdir().unwrap();
    let entry = |name: &str| {
        let spec = json!({"version": "17.4", "db": {"image": format!("own/pg:{name}")}});
        json!({"apiVersion": "catalog.kubedb.com/v1alpha1", "kind": "PostgresVersion", "metadata": {"name": name}, "spec": spec})
    };
    let catalog = directory.path().join("catalog.json");
    std::fs::write(&catalog, ["ours", "17.4", "18.3-ext"].map(|name| entry(name).to_string()).join("\n")).unwrap();
    let (catalog, pin) = (catalog.to_str().unwrap(), "--postgres-image=17.4=pinned/pg:1");
    for (version, flags, want) in [
        ("ours", &[catalog, pin][..], "own/pg:ours"),
        ("17.4", &[catalog], "own/pg:17.4"),
        ("17.4", &[catalog, pin], "pinned/pg:1"),
        ("18.3-ext", &[catalog], "own/pg:18.3-ext"),
        ("16.13-ext", &[], "ghcr.io/appscode-images/postgres:16.13-alpine-ext"),
        ("16.2-bullseye-postgis", &["--image-registry=mirror"], "mirror/postgis/postgis:16-3.4"),
    ] {
        let spec = json!({"version": version, "storageType": "Ephemeral"});
        let (succeeded, output) = images("kubedb.com/v1alpha2", "Postgres", spec, flags);
        let others: Vec<_> = output.lines().filter(|line| *line != "own/holdfast:1").collect();
        assert_eq!((succeeded, others), (true, vec![want]), "{version} {flags:?}");
    }
}

#[test]
fn ops_manager_needs_its_scripts_and_its_database() {
    let daemon = json!({"template": {"spec": {"containers": [{"name": "mongodb-backup-daemon", "image": "own/d:1"}]}}});
    let spec = json!({
        "version": "8.0.26",
        "adminCredentials": "admin",
        "applicationDatabase": {"version": "8.0.23-ent", "members": 3},
        "backup": {"statefulSet": {"spec": daemon}},
    });
    let want = "\
docker.io/mongodb/mongodb-enterprise-server:8.0.23-ubi8
own/d:1
own/holdfast:1
quay.io/mongodb/mongodb-enterprise-ops-manager-ubi:8.0.26
quay.io/mongodb/mongodb-kubernetes-init-ops-manager:1.10.1
";
    assert_eq!(images("mongodb.com/v1", "MongoDBOpsManager", spec, &[]), (true, want.into()));
}

#[test]
fn an_invalid_manifest_gives_no_partial_list() {
    let examples = repository().join("examples");
    let (succeeded, output) =
        images("kubedb.com/v1", "Postgres", json!({"version": "new"}), &[examples.to_str().unwrap()]);
    assert!(!succeeded && output.starts_with("error: ./db.json: "), "{output}");
}
