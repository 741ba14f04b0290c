use std::fs;

use serde_json::{Value, json};

use crate::{holdfast, repository};

const FILES: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {tier: frontend}}
spec: {replicas: "3", selector: {matchLabels: {app: web}}}
---
apiVersion: availability.pdboperator.io/v1alpha1
kind: PDBPolicy
metadata: {name: everything}
spec: {availabilityClass: standard, workloadSelector: {}}
---
apiVersion: availability.pdboperator.io/v1alpha1
kind: PDBPolicy
metadata: {name: rule, namespace: platform}
spec: {availabilityClass: non-critical, priority: 99, workloadSelector: {}}
"#;

/// With the example's policy, whose window is open from 22:00 to 24:00 UTC on this Saturday.
fn explain(files: &str, time: &str, arguments: &[&str]) -> (bool, String) {
    let (directory, example) = (tempfile::tempdir().unwrap(), repository().join("examples/policy.yaml"));
    fs::write(directory.path().join("a.yaml"), files).unwrap();
    let at = format!("--at=2026-03-07T{time}Z");
    holdfast(directory.path(), &[&["explain"], arguments, &[&at, "-f", ".", example.to_str().unwrap()]].concat())
}

#[test]
fn it_says_who_won_why_the_others_lost_and_what_results() {
    let want = "\
Deployment default/web
Replicas: 3
Policy:   default/frontends
Class:    high-availability (the policy's), sized for the function core
Budget:   web-pdb: maxUnavailable 1 (1 may go), AlwaysAllow
Selector: app=web,pod-template-hash
Relaxed:  minAvailable 75% would allow no eviction
Window:   next opens at 2026-03-07T22:00:00Z
Change:   create web-pdb

POLICY               PRIORITY   ENFORCEMENT   CLASS               RESULT
default/frontends    10         flexible      high-availability   won
default/everything   0          advisory      standard            lost: its priority is lower
platform/rule        99         advisory      non-critical        does not apply: its namespace is not trusted to reach others

Settings: trusts no namespace; drainable figures
";
    for replicas in ["3", "3.0", "\"3\""] {
        let files = FILES.replace("\"3\"", replicas);
        assert_eq!(explain(&files, "12:00", &["deployment/web"]), (true, want.into()), "{replicas}");
    }
}

#[test]
fn the_workload_may_follow_the_files() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("a.yaml"), FILES).unwrap();
    let (succeeded, output) = holdfast(directory.path(), &["explain", "-f", "a.yaml", "deploy/web"]);
    assert!(succeeded && output.contains("Policy:   default/everything"), "{output}");
}

#[test]
fn the_time_and_the_settings_change_the_answer() {
    for (time, flag, want) in [
        ("12:00", "--literal-budgets", json!([{"minAvailable": "75%", "evictions": 0}])),
        ("23:30", "--trusted-namespaces=platform", json!([{"minAvailable": "20%", "evictions": 2}])),
        ("23:30", "--literal-budgets", json!([])),
    ] {
        let output: Value = serde_json::from_str(&explain(FILES, time, &["--all", "-ojson", flag]).1).unwrap();
        let figure =
            |it: &Value| json!({"minAvailable": it["after"]["minAvailable"], "evictions": it["after"]["evictions"]});
        assert_eq!(output["changes"].as_array().unwrap().iter().map(figure).collect::<Value>(), want, "{time} {flag}");
    }
}

#[test]
fn bad_input_gets_its_cause() {
    for (files, arguments, want) in [
        (FILES.into(), &["sts/web"][..], "there is no workload sts/web in the files"),
        (
            FILES.replace("priority", "priorty"),
            &["--all"],
            "a.yaml: PDBPolicy platform/rule: spec.priorty: unknown field",
        ),
        (FILES.into(), &[], "name a workload, such as deployment/web, or pass --all"),
        (FILES.replace("Deployment", "deployment"), &["--all"], "write apiVersion: apps/v1 and kind: Deployment"),
        (FILES.replace("apps/v1", "v1"), &["--all"], "write apiVersion: apps/v1 and kind: Deployment"),
        (FILES.replace("PDBPolicy", "PdbPolicy"), &["--all"], "and kind: PDBPolicy"),
        (FILES.replace("standard", "gold"), &["--all"], "spec.availabilityClass: unknown variant `gold`"),
        (FILES.replace("tier: frontend", "tier: 1"), &["--all"], "the Deployment web: metadata.labels.tier"),
        (FILES.replace("\"3\"", "$COUNT"), &["--all"], "the Deployment web: spec.replicas: \"$COUNT\" is not a number"),
        (FILES.replace("app: web", "version: 2"), &["--all"], "spec.selector.matchLabels.version: 2 is not a string"),
        (FILES.into(), &["--all", "--budget-workloads=herds.example.com"], "add the CRD herds.example.com"),
    ] {
        let (succeeded, output) = explain(&files, "12:00", arguments);
        assert!(!succeeded && output.contains(want), "{output}");
    }
}
