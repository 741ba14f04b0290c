mod advice;
mod samples;

use std::fs;

use serde_json::{Value, json};

use crate::{holdfast, repository};

const VALID: &str = "apiVersion: kubedb.com/v1\nkind: Postgres\nmetadata: {name: pg}\nspec:\n  version: '17.4'\n  storageType: Ephemeral\n";

fn check(files: &[(&str, &str)]) -> (bool, String) {
    run(files, &["check", "-f", "."])
}

/// The JSON, without the error that follows it.
fn check_json(files: &[(&str, &str)]) -> Value {
    let output = run(files, &["check", "-f", ".", "-o", "json"]).1;
    serde_json::Deserializer::from_str(&output).into_iter().next().unwrap().unwrap()
}

fn run(files: &[(&str, &str)], arguments: &[&str]) -> (bool, String) {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    holdfast(directory.path(), arguments)
}

#[test]
fn the_examples_are_valid_and_acted_on_in_full() {
    let (succeeded, output) = holdfast(&repository(), &["check", "-f", "examples"]);
    assert!(succeeded && !output.contains("not acted on"), "{output}");
}

#[test]
fn one_bad_file_does_not_hide_the_others() {
    let (succeeded, output) = check(&[
        ("a.yaml", "{kind: Postgres, metadata: {name: a}}"),
        ("b/c.yml", &format!("{VALID}  replicas: '3'\n---\n{VALID}  enforceFsGroup: true\n")),
        ("d.json", r#"{"apiVersion": "v1", "kind": "Secret"}"#),
        ("ops.yaml", "{apiVersion: ops.kubedb.com/v1alpha1, kind: RedisOpsRequest}"),
        ("notes.txt", "not a manifest"),
        ("kustomization.yaml", "resources: [a.yaml]"),
        (".hidden/e.yaml", "not a manifest"),
    ]);
    let want = "\
./a.yaml: document 1 is not a Kubernetes object; it needs apiVersion and kind
./b/c.yml: Postgres pg: refused
  error: spec.replicas: string \"3\" where a number belongs; write it without quotes
./b/c.yml: Postgres pg: valid
  warning: metadata.name: the same object is in ./b/c.yml, line 1; applied together, this one replaces it
  not acted on: spec.enforceFsGroup: no container runs as root
./ops.yaml: skipped: Holdfast does not serve \"RedisOpsRequest\" of ops.kubedb.com/v1alpha1
error: 1 valid, 2 refused, 2 of other kinds skipped
";
    assert_eq!((succeeded, output.as_str()), (false, want));
}

#[test]
fn a_version_may_name_an_entry_in_any_of_the_files() {
    let entry = |name: &str, version: &str| {
        let spec = json!({"version": version, "db": {"image": "example.com/pg"}});
        let api_version = "catalog.kubedb.com/v1alpha1";
        json!({"apiVersion": api_version, "kind": "PostgresVersion", "metadata": {"name": name}, "spec": spec})
    };
    let items = [entry("maps", "17.4"), entry("ancient", "10.2")];
    let catalog = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let using = |name: &str| check(&[("a.yaml", &VALID.replace("17.4", name)), ("z/catalog.json", &catalog)]);

    let want = "./a.yaml: Postgres pg: valid\n1 valid, 0 refused, 2 of other kinds skipped\n";
    assert_eq!(using("maps"), (true, want.to_owned()));
    for (name, want) in [("ancient", "the PostgresVersion ancient is of Postgres 10.2"), ("absent", "needs its file")] {
        let (succeeded, output) = using(name);
        assert!(!succeeded && output.contains(want), "{output}");
    }
}

#[test]
fn what_kubectl_would_refuse_is_refused() {
    let unquoted = "  replicas: 2\n  streamingMode: Synchronous\n  synchronousReplicationConfig: {commitLevel: On}\n";
    for (text, want) in [
        (VALID.replace("/v1", "/v1alpha1") + "  doNotPause: true", "convert the manifest to kubedb.com/v1"),
        (format!("{VALID}---\n{}", VALID.replace(".com", ".io")), "apiVersion: \"kubedb.io/v1\" is not served"),
        (format!("{VALID}---\n{}", VALID.replace("Postgres", "Postgress")), "kind: \"Postgress\" is not served"),
        (VALID.replace("Postgres", "postgres"), "kind: \"postgres\" is not served"),
        (VALID.replace("Postgres", "POSTGRES"), "as capitals matter; write Postgres"),
        (VALID.replace(" {name: pg}", ""), "Postgres with no name: refused\n  error: metadata.name: is required"),
        (VALID.replace("{name: pg}", "{}"), "Postgres with no name: refused\n  error: metadata.name: is required"),
        (format!("{VALID}{}", VALID.replace("pg", "other")), "line 9: a second metadata would replace the first"),
        (VALID.replace("  storageType", "\tstorageType"), "is not valid YAML or JSON: line 6"),
        (VALID.replace("'17.4'", "17.10"), "put the value in quotes"),
        (VALID.replace("name:", "nme:"), "metadata.nme: unknown field"),
        (VALID.replace("{name: pg}", "{name: pg, namespace: My Shop}"), "metadata.namespace"),
        (VALID.replace("spec:", "sepc:"), "sepc: unknown field; did you mean spec?"),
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

#[test]
fn one_run_shows_every_error_and_none_that_only_follows_from_another() {
    let text = "
apiVersion: kubedb.com/v1
kind: postgres
metadata:
  name: pg
  labels: {tier: 1}
  annotations: {holdfast.dev/backup-policy: nightly, holdfast.dev/restore-to: '2999-01-01T00:00:00Z'}
spec:
  version: 17.4
  replicas: '3'
  streamingMode: synchronous
  synchronousReplicationConfig: {numSyncReplicas: 2}
  halted: [no]
  deletionPolcy: DoNotTerminate
  databaseSecret: {secretName: pg-auth}
  storage: {resources: {requests: {storage: 2}}, storageClass: fast}
  podTemplate: {spec: {containers: [{name: postgres, env: [{name: A, value: 1}, {name: PGDATA, value: /a}]}]}}
";
    let errors = check_json(&[("pg.yaml", text)])["items"][0]["errors"].take();
    let want = [
        ("kind", "write Postgres"),
        ("metadata.labels.tier", "in quotes"),
        ("spec.halted", "true or false"),
        ("spec.replicas", "without quotes"),
        ("spec.streamingMode", "did you mean Synchronous?"),
        ("spec.version", "in quotes"),
        ("spec.databaseSecret", "is retired; use spec.authSecret"),
        ("spec.deletionPolcy", "did you mean deletionPolicy?"),
        ("spec.storage.storageClass", "did you mean storageClassName?"),
        ("spec.storage.resources.requests.storage", "only 2 bytes"),
        ("spec.podTemplate.spec.containers[0].env[0].value", "in quotes"),
        ("spec.podTemplate.spec.containers[0].env[1]", "PGDATA"),
        ("metadata.annotations[holdfast.dev/restore-to]", "is in the future"),
    ];
    for (field, words) in want {
        let is_it = |error: &Value| error["field"] == field && error["message"].as_str().unwrap().contains(words);
        assert!(errors.as_array().unwrap().iter().any(is_it), "{field} is not among {errors:#}");
    }
    assert_eq!(errors.as_array().unwrap().len(), want.len(), "{errors:#}");
}

#[test]
fn a_repositorys_root_passes_if_its_databases_do() {
    let patch = "apiVersion: kubedb.com/v1\nkind: Postgres\nmetadata: {name: pg}\nspec: {replicas: 3}\n";
    let files = [
        ("ansible/site.yml", "- hosts: all\n  tasks: [{k8s: {kind: Postgres}}]"),
        ("apps/broken.yaml", "apiVersion: apps/v1\nkind: Deployment\nspec: [\n"),
        ("apps/web.yaml", "apiVersion: apps/v1\nkind: Deployment\nkind: Deployment\n"),
        ("base/pg.yaml", VALID),
        ("chart/Chart.yaml", "apiVersion: v2\nname: shop"),
        ("chart/templates/pg.yaml", &VALID.replace("pg", "'{{ .Release.Name }}'")),
        ("chart/templates/web.yaml", "{{- if .Values.web }}\napiVersion: v1\nkind: Service\n{{- end }}"),
        ("chart/values-prod.yaml", "kind: Postgres\nversion: '17.4'"),
        ("chart/values.yaml", "database: {kind: Postgres}"),
        ("jinja/pg.yaml", &VALID.replace("'17.4'", "{{ version }}")),
        ("patches/size.yaml", patch),
        ("prod/kustomization.yaml", "resources: [../base]\npatches: [{path: ../patches/size.yaml}]"),
        ("staging/pg.yaml", VALID),
        ("tsconfig.json", "{\n  // kind of JSON\n  \"strict\": true,,\n}"),
    ];
    let (succeeded, output) = check(&files);
    let want = [
        "./apps/broken.yaml: not checked: it is not valid YAML",
        "./base/pg.yaml: Postgres pg: valid",
        "./chart/templates/pg.yaml: not checked: it is a template; pipe `helm template ./chart` to -f -",
        "./jinja/pg.yaml: not checked: it is a template",
        "./patches/size.yaml: not checked: it is a patch; pipe `kubectl kustomize ./prod` to -f -",
        "./staging/pg.yaml: Postgres pg: valid",
        "2 valid, 0 refused, 1 of other kinds skipped, 4 not checked",
    ];
    assert!(succeeded && output.lines().count() == want.len(), "{output}");
    assert!(output.lines().zip(want).all(|(line, want)| line.starts_with(want)), "{output}");

    for name in ["apps/broken.yaml", "chart/values.yaml", "jinja/pg.yaml", "patches/size.yaml"] {
        let (succeeded, output) = run(&files, &["check", "-f", "base", name]);
        assert!(!succeeded && output.contains("1 valid, 1 refused"), "{output}");
    }
    let (succeeded, output) = run(&files, &["check", "-f", "base/pg.yaml", "staging/pg.yaml"]);
    assert!(succeeded && output.contains("the same object is in base/pg.yaml, line 1"), "{output}");
    // A list of images that lacked the template's would pass for complete.
    let (succeeded, output) = run(&files, &["images", "-f", "base", "chart"]);
    assert!(!succeeded && output.contains("error: chart/templates/pg.yaml: is a template"), "{output}");
}

#[test]
fn json_has_the_same_keys_for_every_item() {
    let text = format!("kind: Postgres\nspec: [\n---\n{VALID}  enforceFsGroup: true\n");
    let mut output = check_json(&[("pg.yaml", &text)]);
    assert!(output["items"][0]["message"].take().as_str().unwrap().starts_with("is not valid YAML"));
    assert!(output["items"][0]["line"].take().is_number());
    let ignored = json!([{"field": "spec.enforceFsGroup", "message": "no container runs as root"}]);
    let want = json!({
        "items": [
            {
                "path": "./pg.yaml", "line": null, "apiVersion": null, "kind": null, "namespace": null, "name": null,
                "verdict": "refused", "message": null, "errors": [], "warnings": [], "notActedOn": [], "instead": [],
            },
            {
                "path": "./pg.yaml", "line": 4, "apiVersion": "kubedb.com/v1", "kind": "Postgres", "namespace": null,
                "name": "pg", "verdict": "valid", "message": null, "errors": [], "warnings": [], "notActedOn": ignored,
                "instead": [],
            },
        ],
        "summary": {"valid": 1, "refused": 1, "skipped": 0, "unchecked": 0},
    });
    assert_eq!(output, want);
}
