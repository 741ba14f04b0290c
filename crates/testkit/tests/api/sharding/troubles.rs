use anyhow::ensure;
use holdfast_shard::names::{next_label, owner_label};
use holdfast_testkit::{run, wait_for};
use serde_json::json;

use super::fleet::Fleet;

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn what_is_missing_or_forbidden_is_reported_and_holds_up_nothing() {
    let fleet = Fleet::start("shard-troubles").await;
    let (lab, group) = (&fleet.lab, &fleet.group);
    fleet.create_widgets(12).await;
    let spec = json!({
        "controllers": [fleet.reference("StatefulSet", "ops"), fleet.reference("Deployment", "absent")],
        "resources": [
            {"apiGroup": "absent.example.com"},
            {"kind": "ConfigMap"},
            {"apiGroup": group},
            {"apiGroup": group, "kind": "Request", "shardKeyCandidates": [".spec.other"], "shardKey": ".spec.widget",
             "useCooperativeShardMigration": true},
        ],
    });
    fleet.configure("StatefulSet", "ops", 1, spec).await;
    fleet.wait_spread("ops", &[0]).await;
    fleet.wait_condition("ops", "ControllerUnavailable", &["NotFound", "shard-troubles/absent"]).await;
    fleet
        .wait_condition("ops", "ResourceUnavailable", &["absent.example.com", "Request", "configmaps is forbidden"])
        .await;

    lab.install_kind(group, "Request").await;
    for number in 0..12 {
        fleet.create("Request", &format!("r{number}"), json!({"widget": format!("w{number}")})).await;
    }
    fleet.create("Request", "keyless", json!({})).await;
    fleet.wait_condition("ops", "KeyMissing", &["Request shard-troubles/keyless", ".spec.other or .spec.widget"]).await;
    fleet.api("Request").delete("keyless", &Default::default()).await.unwrap();
    let wait_requests = async |label: String, want: &dyn Fn(&str) -> &str| {
        wait_for(&format!("the requests' {label}"), async || {
            let (requests, widgets) = (fleet.labelled("Request", &label).await?, fleet.owners("ops").await?);
            ensure!(requests.values().eq(widgets.values().map(|owner| want(owner))), "{requests:?} and {widgets:?}");
            Ok(())
        })
        .await;
    };
    wait_requests(owner_label("ops"), &|_| "0").await;

    // Requests are asked to follow their widgets, and are no longer asked once those have come back.
    fleet.scale("StatefulSet", "ops", 2).await;
    wait_for("a second shard", async || {
        fleet.lab.pretend_ready("ops").await?;
        fleet.spread("ops", &[0, 1]).await
    })
    .await;
    wait_requests(next_label("ops"), &|owner| if owner == "1" { "1" } else { "" }).await;
    wait_requests(owner_label("ops"), &|_| "0").await;
    fleet.scale("StatefulSet", "ops", 1).await;
    wait_requests(next_label("ops"), &|_| "").await;

    let finalizer = r#"{"metadata": {"finalizers": ["operator.k8s.appscode.com"]}}"#;
    run(&["kubectl", "patch", "shardconfiguration", "ops", "--type=merge", "-p", finalizer], "").await.success();
    run(&["kubectl", "delete", "shardconfiguration", "ops", "--timeout=120s"], "").await.success();
    wait_for("the labels to go", async || {
        let (widgets, requests) = (fleet.owners("ops").await?, fleet.labelled("Request", &owner_label("ops")).await?);
        ensure!(widgets.values().chain(requests.values()).all(String::is_empty), "{widgets:?} {requests:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_refused_label_and_a_silent_api_group_hold_up_nothing() {
    let fleet = Fleet::start("shard-refusals").await;
    let (lab, group) = (&fleet.lab, &fleet.group);
    let (api_service, policy) = ("v1.silent.example.com", "shard-refusals");
    lab.repair_with(&["run", "kubectl", "delete", "apiservice", api_service]);
    let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*"]});
    let admission = |kind: &str, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": policy}, "spec": spec});
    let frozen = json!({"expression": "object.metadata.name != 'w0'", "message": "w0 is frozen"});
    for object in [
        admission(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [frozen]}),
        ),
        admission("ValidatingAdmissionPolicyBinding", json!({"policyName": policy, "validationActions": ["Deny"]})),
        json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": api_service}, "spec": {
            "group": "silent.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
            "service": {"namespace": lab.namespace, "name": "absent"}, "insecureSkipTLSVerify": true,
        }}),
    ] {
        lab.apply(&object.to_string()).await;
    }
    fleet.create_widgets(4).await;
    wait_for("the policy", async || {
        let poke = ["annotate", "widgets.shard-refusals.example.com", "w0", "poke=yes", "--dry-run=server"];
        ensure!(lab.kubectl(&poke).await.result().is_err_and(|error| error.to_string().contains("frozen")));
        Ok(())
    })
    .await;
    let resources = json!([{"apiGroup": "silent.example.com"}, {"apiGroup": group}]);
    fleet.configure("StatefulSet", "ops", 1, json!({"resources": resources})).await;
    fleet.wait_condition("ops", "WriteFailed", &["Widget shard-refusals/w0", "w0 is frozen"]).await;
    fleet.wait_condition("ops", "ResourceUnavailable", &["silent.example.com"]).await;
    fleet
        .wait_metrics(&[
            r#"holdfast_shard_objects{configuration="ops",shard="0"} 3"#,
            r#"holdfast_shard_moving_objects{configuration="ops"} 0"#,
            r#"holdfast_shard_unowned_objects{configuration="ops"} 4"#,
        ])
        .await;

    lab.kubectl(&["delete", "validatingadmissionpolicybinding", policy]).await.success();
    wait_for("the one pod", async || {
        ensure!(lab.pretend_ready("ops").await?.len() == 1);
        Ok(())
    })
    .await;
    fleet.wait_spread("ops", &[0]).await;
    fleet.wait_metrics(&[r#"holdfast_shard_unowned_objects{configuration="ops"} 0"#]).await;
}
