use std::fs;

use crate::{holdfast, repository};

const VALID: &str = "apiVersion: kubedb.com/v1\nkind: Postgres\nmetadata: {name: pg}\nspec:\n  version: '17.4'\n  storageType: Ephemeral\n";

fn check(files: &[(&str, &str)]) -> (bool, String) {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    holdfast(directory.path(), &["check", "-f", "."])
}

#[test]
fn the_examples_are_valid_and_acted_on_in_full() {
    let (succeeded, output) = holdfast(&repository(), &["check", "-f", "examples"]);
    assert!(succeeded && !output.contains("not acted on"), "{output}");
}

#[test]
fn one_bad_file_does_not_hide_the_others() {
    let (succeeded, output) = check(&[
        ("a.yaml", "kind: Postgres"),
        ("b/c.yml", &format!("{VALID}  replicas: '3'\n---\n{VALID}  enforceFsGroup: true\n")),
        ("d.json", r#"{"apiVersion": "v1", "kind": "Secret"}"#),
        ("ops.yaml", "{apiVersion: ops.kubedb.com/v1alpha1, kind: PostgresOpsRequest}"),
        ("notes.txt", "not a manifest"),
        ("kustomization.yaml", "resources: [a.yaml]"),
        (".hidden/e.yaml", "not a manifest"),
    ]);
    let want = "\
./a.yaml: document 1 is not a Kubernetes object; it needs apiVersion and kind
./b/c.yml: Postgres pg: refused
  error: spec.replicas: string \"3\" where a number belongs; write it without quotes
./b/c.yml: Postgres pg: valid
  not acted on: spec.enforceFsGroup: no container runs as root
./ops.yaml: skipped: Holdfast does not serve \"PostgresOpsRequest\" of ops.kubedb.com/v1alpha1
error: 1 valid, 2 refused, 2 of other kinds skipped
";
    assert_eq!((succeeded, output.as_str()), (false, want));
}

#[test]
fn what_kubectl_would_refuse_is_refused() {
    let unquoted = "  replicas: 2\n  streamingMode: Synchronous\n  synchronousReplicationConfig: {commitLevel: On}\n";
    for (text, want) in [
        (VALID.replace("/v1", "/v1alpha1"), "convert the manifest to kubedb.com/v1"),
        (format!("{VALID}---\n{}", VALID.replace(".com", ".io")), "apiVersion: \"kubedb.io/v1\" is not served"),
        (format!("{VALID}---\n{}", VALID.replace("Postgres", "Postgress")), "kind: \"Postgress\" is not served"),
        (VALID.replace("Postgres", "postgres"), "kind: \"postgres\" is not served"),
        (VALID.replace("'17.4'", "17.10"), "put the value in quotes"),
        (VALID.replace("name:", "nme:"), "metadata.nme: unknown field"),
        (VALID.replace("{name: pg}", "{name: pg, namespace: My Shop}"), "metadata.namespace"),
        (VALID.replace("spec:", "sepc:"), "sepc: unknown field"),
        (format!("{VALID}{unquoted}"), "YAML reads on, off, yes and no as booleans"),
        (String::new(), "found no database"),
    ] {
        let (succeeded, output) = check(&[("pg.yaml", &text)]);
        assert!(!succeeded && output.contains(want), "{text} printed {output}");
    }
}

#[test]
fn an_annotation_that_the_kind_does_not_read_is_listed() {
    for (key, is_listed) in [
        ("holdfast.dev/pasued", true),
        ("holdfast.dev/edition", true),
        ("holdfast.dev/paused", false),
        ("holdfast.dev/backup-policy", false),
        ("example.com/pasued", false),
    ] {
        let text = VALID.replace("{name: pg}", &format!("{{name: pg, annotations: {{{key}: a}}}}"));
        let line = format!("not acted on: metadata.annotations[{key}]");
        for (text, is_valid) in [(text.replace("17.4", "0"), false), (text, true)] {
            let (succeeded, output) = check(&[("pg.yaml", &text)]);
            assert_eq!((succeeded, output.matches(&line).count()), (is_valid, usize::from(is_listed)), "{output}");
        }
    }
}
