//! Manifests of the sorts that users have in git, one cause in each.

use crate::{holdfast, repository};

fn run(command: &str, arguments: &str) -> (bool, String) {
    let arguments: Vec<_> = [command, "-f"].into_iter().chain(arguments.split(' ')).collect();
    holdfast(&repository().join("crates/holdfast/tests/offline/manifests"), &arguments)
}

fn assert_result(arguments: &str, succeeds: bool, lines: &[&[&str]]) {
    let (succeeded, output) = run("check", arguments);
    assert_eq!(succeeded, succeeds, "{output}");
    for words in lines {
        assert!(output.lines().any(|line| words.iter().all(|it| line.contains(it))), "no line has {words:?}: {output}");
    }
}

#[test]
fn a_long_comment_is_read() {
    assert_result("long-comment.yaml", true, &[&["Postgres ledger: valid"]]);
}

#[test]
fn the_older_api_versions_are_accepted_as_they_are() {
    assert_result("aerospike-v1beta1.yaml", true, &[&["AerospikeCluster tokens: valid"]]);
    let want = "postgres-v1alpha2.yaml: Postgres ledger: valid\n1 valid, 0 refused, 0 of other kinds skipped\n";
    assert_eq!(run("check", "postgres-v1alpha2.yaml"), (true, want.to_owned()));
}

#[test]
fn a_termination_policy_under_v1_is_to_be_renamed() {
    let advice = ["warning: spec.terminationPolicy", "is honoured", "rename it to deletionPolicy"];
    assert_result("postgres-termination-policy.yaml", true, &[&["Postgres ledger: valid"], &advice]);
}

#[test]
fn a_version_with_extensions_gets_an_image_that_has_them() {
    assert_result("postgres-extension-version.yaml", true, &[&["Postgres ledger: valid"]]);
    let (succeeded, images) = run("images", "postgres-extension-version.yaml");
    assert!(succeeded && images.contains("ghcr.io/appscode-images/postgres:16.13-alpine-ext"), "{images}");
}

#[test]
fn a_repeated_key_is_named_and_the_last_wins() {
    assert_result("mongodb-repeated-key.yaml", true, &[&["warning: line 7", "\"type\"", "line 5"]]);
}

#[test]
fn data_of_an_unsupported_mongodb_must_be_upgraded_first() {
    let advice = ["under the old operator", "existing data to 4.4", "featureCompatibilityVersion"];
    assert_result("mongodb-4.2.yaml", false, &[&advice]);
}

#[test]
fn a_claim_that_would_go_unused_is_refused_with_advice_that_keeps_it() {
    assert_result("mongodb-key-case.yaml", false, &[&["did you mean volumeClaimTemplates?"]]);
    assert_result("mongodb-mount-under-data.yaml", false, &[&["\"big-disk\", name it data-volume"]]);
}

#[test]
fn ops_managers_retired_fields_are_not_acted_on() {
    let lines: &[&[&str]] = &[
        &["not acted on: spec.applicationDatabase.persistent"],
        &["not acted on: spec.applicationDatabase.podSpec.cpu", "in podTemplate"],
        &["not acted on: spec.applicationDatabase.podSpec.memory", "in podTemplate"],
    ];
    assert_result("ops-manager-retired-fields.yaml", true, lines);
}

#[test]
fn a_database_that_nothing_would_run_fails_unless_it_is_allowed() {
    let refusal: &[&[&str]] =
        &[&["console: valid"], &["MongoDBMultiCluster parcels: refused"], &["--allow-unserved MongoDBMultiCluster"]];
    let skipped: &[&[&str]] =
        &[&["skipped: Holdfast does not serve \"MongoDBMultiCluster\""], &["2 valid, 0 refused, 2 of other"]];
    assert_result("ops-manager-with-database.yaml", false, refusal);
    assert_result("ops-manager-with-database.yaml --allow-unserved Redis", false, refusal);
    assert_result("ops-manager-with-database.yaml --allow-unserved Redis,MongoDBMultiCluster", true, skipped);
    assert_result("ops-manager-with-database.yaml --allow-unserved", true, skipped);
    let both = "ops-manager-with-database.yaml --allow-unserved MongoDBMultiCluster,MongoDB";
    assert_result(both, true, &[&["skipped: MongoDB labels stays with its own operator"]]);
}

#[test]
fn another_tools_backups_are_named() {
    let lines: &[&[&str]] = &[
        &["not acted on", "blueprint.kubestash.com/name]", "takes no backups"],
        &["not acted on", "stash.appscode.com/backup-blueprint", "takes no backups"],
    ];
    assert_result("postgres-backup-annotation.yaml", true, lines);
    let line = ["BackupConfiguration ledger-nightly", "the Postgres ledger", "BackupPolicy"];
    assert_result("postgres-backup-configuration.yaml", true, &[&["Postgres ledger: valid"], &line]);
}

#[test]
fn the_gitops_group_needs_only_another_api_version() {
    assert_result("postgres-gitops-group.yaml", false, &[&["change only the apiVersion, to kubedb.com/v1"]]);
}

#[test]
fn a_file_that_is_no_manifest_is_refused_only_if_it_is_named() {
    assert_result("repository", true, &[&["1 valid, 0 refused"]]);
    assert_result("repository/settings.yaml", false, &[&["settings.yaml", "not a Kubernetes object"]]);
}
