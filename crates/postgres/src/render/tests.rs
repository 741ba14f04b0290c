mod nonsense;

use std::sync::Arc;

use holdfast_protocol::{Report, Role};
use holdfast_reconciler::{ClaimView, PodView};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::services::{service_monitor, services};
use super::*;

const GIB: u64 = 1 << 30;

fn postgres(edit: Value) -> Postgres {
    let mut spec =
        json!({"version": "17.4", "replicas": 3, "storage": {"resources": {"requests": {"storage": "2Gi"}}}});
    spec.as_object_mut().unwrap().extend(edit.as_object().unwrap().clone());
    Postgres::new("demo", "pg", spec)
}

fn validated(postgres: &Postgres) -> Result<Database, Issue> {
    Ok(crate::validate::validate(postgres)?)
}

fn render_on(edit: Value, secret: Option<&Secret>, children: &Children, images: &Images) -> Result<Accepted, Issue> {
    let postgres = postgres(edit);
    accept(&identity(&postgres), &validated(&postgres)?, secret, children, images)
}

fn target(edit: Value) -> Target {
    render_on(edit, None, &Children::default(), &Images::default()).unwrap().target
}

fn pod(edit: Value) -> Value {
    json!(target(edit).template.spec)
}

fn pod_spec(spec: Value) -> Value {
    json!({"podTemplate": {"spec": spec}})
}

fn settings(text: &str) -> Value {
    json!({"configuration": {"inline": {"user.conf": text}}})
}

fn rendered_services(edit: Value, members: u32) -> BTreeMap<String, Value> {
    let postgres = postgres(edit);
    let (identity, database) = (identity(&postgres), validated(&postgres).unwrap());
    let mut all = services(&identity, &database, members);
    all.extend(database.monitor.iter().map(|monitor| services::stats(&identity, &database.services, monitor)));
    all.into_iter()
        .map(|service| json!(service))
        .map(|service| (service["metadata"]["name"].as_str().unwrap().to_owned(), service))
        .collect()
}

#[test]
fn the_pod_revision_of_a_released_manifest_never_changes() {
    let mut edit = pod_spec(json!({"containers": [{"name": "postgres", "resources": {"requests": {"cpu": "1"}}}]}));
    edit["configuration"] = settings("shared_buffers = 1GB")["configuration"].clone();
    assert_eq!(target(edit).revision.pod, "9a6c7f0a6d7a767d", "an upgrade of Holdfast would restart every database");
}

#[test]
fn the_configuration_revision_of_a_released_manifest_never_changes() {
    let mut edit = settings("work_mem = 8MB");
    edit["streamingMode"] = "Synchronous".into();
    assert_eq!(target(edit).revision.config, "d112c359f05d32c1", "an upgrade of Holdfast would reload every database");
}

#[test]
fn synchronous_commit_is_overridden_only_in_synchronous_mode() {
    for (mode, want) in [("Synchronous", 1), ("Asynchronous", 0)] {
        let mut edit = settings("synchronous_commit = off");
        edit["streamingMode"] = mode.into();
        assert_eq!(validated(&postgres(edit)).unwrap().ignored.len(), want, "{mode}");
    }
}

#[test]
fn a_renewal_time_must_fit_in_the_default_life_too() {
    let renewing = |before| postgres(json!({"tls": {"certificates": [{"alias": "server", "renewBefore": before}]}}));
    assert_eq!(["2159h", "2160h"].map(|before| validated(&renewing(before)).is_ok()), [true, false]);
}

#[test]
fn each_edit_costs_a_restart_a_reload_or_nothing() {
    let base = target(json!({})).revision;
    for (edit, restart, reload) in [
        (json!({"replicas": 5}), false, false),
        (json!({"deletionPolicy": "WipeOut", "monitor": {"agent": "prometheus.io"}}), false, false),
        (json!({"storage": {"resources": {"requests": {"storage": "9Gi"}}}}), false, false),
        (json!({"authSecret": {"name": "mine"}}), false, false),
        (json!({"version": "17.4-alpine"}), false, false),
        (json!({"podTemplate": {"controller": {"annotations": {"a": "b"}}}}), false, false),
        (
            pod_spec(json!({"containers": [{"name": "pg-coordinator", "resources": {"requests": {"cpu": "1"}}}]})),
            false,
            false,
        ),
        (settings("work_mem = 8MB\n# shared_buffers = 1GB"), false, true),
        (json!({"streamingMode": "Synchronous"}), false, true),
        (json!({"tls": {}, "clientAuthMode": "cert"}), false, true),
        (settings("Shared_Buffers 1GB"), true, true),
        (json!({"standbyMode": "Warm"}), true, true),
        (json!({"version": "17.5"}), true, false),
        (json!({"podTemplate": {"metadata": {"annotations": {"a": "b"}}}}), true, false),
        (pod_spec(json!({"nodeSelector": {"disk": "ssd"}})), true, false),
    ] {
        let edited = target(edit.clone()).revision;
        assert_eq!((edited.pod != base.pod, edited.config != base.config), (restart, reload), "{edit}");
    }
}

#[test]
fn only_the_last_value_of_a_restart_setting_counts() {
    let revision = |text| target(settings(text)).revision.pod;
    for (one, other, same) in [
        ("shared_buffers = 1GB", "  SHARED_BUFFERS='1GB' # more\r\nwork_mem = 1MB", true),
        ("shared_buffers = 1GB", "shared_buffers = 2GB\nshared_buffers 1GB", true),
        ("cluster_name = 'a#1'", "cluster_name = 'a#2'", false),
        ("cluster_name = 'a''1'", "cluster_name = 'a''2'", false),
        (r"cluster_name = 'a\'1'", r"cluster_name = 'a\'2'", false),
        (r"cluster_name = 'é\", "cluster_name", false),
    ] {
        assert_eq!(revision(one) == revision(other), same, "{one:?} and {other:?}");
    }
}

#[test]
fn the_administrators_images_reach_the_template_but_not_the_revision() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let images = |pin: &str| Images {
        agent: "mirror.test/holdfast:2".into(),
        registry: Some("mirror.test/hub/".into()),
        overrides: text_map([("17.4", pin)]),
        pull_secrets: vec!["pull".into()],
        ..Images::default()
    };
    let own = pod_spec(json!({"containers": [{"name": "postgres", "image": "mine:1"}]}));
    for (edit, pin, want) in [
        (json!({}), &*digest, format!("mirror.test/hub/library/postgres:17.4-alpine@{digest}")),
        (json!({}), "other.test/pg:17", "other.test/pg:17".into()),
        (json!({"version": "17.4-bookworm"}), &digest, "mirror.test/hub/library/postgres:17.4-bookworm".into()),
        (own, &digest, "mine:1".into()),
    ] {
        let pinned = render_on(edit.clone(), None, &Children::default(), &images(pin)).unwrap().target;
        let spec = json!(pinned.template.spec);
        assert_eq!(spec["containers"][0]["image"], want);
        assert_eq!(spec["initContainers"][0]["image"], "mirror.test/holdfast:2");
        assert_eq!(spec["imagePullSecrets"], json!([{"name": "pull"}]));
        assert_eq!(pinned.revision, target(edit).revision);
    }
}

#[test]
fn defaults_give_way_to_the_users_template() {
    let server = |fields: Value| {
        let mut container = fields;
        container["name"] = "postgres".into();
        pod_spec(json!({"containers": [container]}))
    };
    let sidecar =
        |context: Value| pod_spec(json!({"containers": [{"name": "x", "image": "x", "securityContext": context}]}));
    let cpu = json!({"requests": {"cpu": "2"}});
    for (edit, path, want) in [
        (json!({}), "/securityContext/runAsUser", json!(70)),
        (json!({"version": "17.4-bookworm"}), "/securityContext/fsGroup", json!(999)),
        (pod_spec(json!({"securityContext": {"runAsUser": 5}})), "/securityContext/runAsUser", json!(5)),
        (json!({}), "/containers/0/resources/requests", json!({"cpu": "500m", "memory": "1Gi"})),
        (server(json!({"resources": cpu})), "/containers/0/resources", cpu.clone()),
        (server(json!({"resources": cpu})), "/initContainers/0/resources", cpu),
        (server(json!({"env": [{"name": "POSTGRES_DB", "value": "app"}]})), "/containers/0/env/8/value", json!("app")),
        (json!({}), "/containers/0/securityContext/readOnlyRootFilesystem", json!(true)),
        (sidecar(json!({})), "/containers/1/securityContext/capabilities/drop", json!(["ALL"])),
        (sidecar(json!({"runAsUser": 0})), "/containers/1/securityContext", json!({"runAsUser": 0})),
        (json!({}), "/serviceAccountName", json!("pg-agent")),
        (pod_spec(json!({"serviceAccountName": "mine"})), "/serviceAccountName", json!("mine")),
        (json!({}), "/topologySpreadConstraints/0/topologyKey", json!("topology.kubernetes.io/zone")),
        (pod_spec(json!({"affinity": {"podAntiAffinity": {}}})), "/affinity/podAntiAffinity", json!({})),
        (
            json!({"storageType": "Ephemeral"}),
            "/volumes/0",
            json!({"name": "data", "emptyDir": {"sizeLimit": "2147483648"}}),
        ),
    ] {
        assert_eq!(pod(edit.clone()).pointer(path), Some(&want), "{path} of {edit}");
    }
}

#[test]
fn a_path_that_the_user_mounts_is_not_mounted_twice() {
    let mounts = json!([{"name": "mine", "mountPath": "/dev/shm/"}]);
    let edit = json!({"volumes": [{"name": "mine", "emptyDir": {}}], "containers": [{"name": "postgres", "volumeMounts": mounts}]});
    assert_eq!(pod(pod_spec(edit)).to_string().matches("/dev/shm").count(), 1);
}

#[test]
fn the_autoscaler_may_discard_scratch_volumes_but_never_data() {
    let annotations = target(json!({"storageType": "Ephemeral"})).template.metadata.unwrap().annotations.unwrap();
    let disposable = &annotations["cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"];
    assert_eq!(disposable, "holdfast-tools,holdfast-socket,holdfast-tmp,holdfast-shm");
}

#[test]
fn what_our_own_authority_cannot_honour_is_reported() {
    let certificates = json!([{"alias": "client", "duration": "99999h", "privateKey": {"encoding": "PKCS1"}}]);
    for (issuer, want) in [(json!(null), 2), (json!({"name": "company"}), 0)] {
        let edit = json!({"tls": {"issuerRef": issuer, "certificates": certificates}});
        assert_eq!(render_on(edit, None, &Children::default(), &Images::default()).unwrap().ignored.len(), want);
    }
}

#[test]
fn services_follow_the_members_and_the_monitor() {
    let names = |edit, members| rendered_services(edit, members).into_keys().collect::<Vec<_>>();
    assert_eq!(names(json!({}), 1), ["pg", "pg-pods"]);
    assert_eq!(names(json!({"monitor": {}}), 2), ["pg", "pg-pods", "pg-standby", "pg-stats"]);
    for (agent, scraped, monitored) in [
        ("prometheus.io", false, false),
        ("prometheus.io/builtin", true, false),
        ("prometheus.io/operator", false, true),
    ] {
        let edit = json!({"monitor": {"agent": agent, "prometheus": {"exporter": {"port": 9187}}}});
        let (stats, postgres) = (&rendered_services(edit.clone(), 1)["pg-stats"], postgres(edit));
        assert_eq!(stats["spec"]["ports"][0]["port"], 9187);
        assert_eq!(stats["metadata"]["annotations"]["prometheus.io/port"] == "56790", scraped, "{agent}");
        assert_eq!(
            service_monitor(&identity(&postgres), &Default::default(), &validated(&postgres).unwrap().monitor.unwrap())
                .is_some(),
            monitored,
            "{agent}"
        );
    }
}

#[test]
fn a_templates_ports_replace_or_join_the_standard_one() {
    for (ports, want) in [
        (json!([]), "primary=5432"),
        (json!([{"name": "sql", "port": 5432}]), "sql=5432"),
        (json!([{"name": "primary", "port": 6432}]), "primary=6432"),
        (json!([{"port": 6432}, {"port": 7432}]), "primary=6432 primary-7432=7432"),
        (json!([{"name": "legacy", "port": 6432}]), "primary=5432 legacy=6432"),
    ] {
        let services =
            rendered_services(json!({"serviceTemplates": [{"alias": "primary", "spec": {"ports": ports}}]}), 1);
        let got = services["pg"]["spec"]["ports"].as_array().unwrap();
        assert!(got.iter().all(|port| port["targetPort"] == "db"), "{got:?}");
        let got: Vec<_> =
            got.iter().map(|port| format!("{}={}", port["name"].as_str().unwrap(), port["port"])).collect();
        assert_eq!(got.join(" "), want);
    }
}

#[test]
fn refusals_go_by_what_the_volumes_hold() {
    let claim = |format: Option<&str>, requested: u64, capacity: u64| {
        let mut claim = ClaimView::default();
        claim.name = "data-pg-0".into();
        (claim.requested_bytes, claim.capacity_bytes, claim.bound) = (requested * GIB, capacity * GIB, capacity > 0);
        claim.data_format = format.map(String::from);
        Children { claims: vec![Arc::new(claim)], ..Children::default() }
    };
    let pod = |role| {
        let mut pod = PodView::default();
        (pod.data_format, pod.report) = (Some("18.3".into()), Some(Report { role, ..Report::default() }));
        Children { pods: vec![Arc::new(pod)], ..Children::default() }
    };
    for (case, edit, children, want) in [
        ("a minor version", json!({}), claim(Some("17.2"), 2, 2), None),
        ("an earlier major version", json!({}), claim(Some("18.3"), 2, 2), Some("VersionChangeRefused")),
        ("Debian to Alpine", json!({}), claim(Some("17.4-bookworm"), 2, 2), Some("VersionChangeRefused")),
        ("a running member of another version", json!({}), pod(Role::Primary), Some("VersionChangeRefused")),
        ("a member that never ran", json!({}), pod(Role::Down), None),
        ("a smaller volume", json!({}), claim(None, 3, 3), Some("VolumeShrinkRefused")),
        (
            "one claim grown by hand",
            json!({}),
            Children { claims: [claim(None, 9, 9).claims, claim(None, 2, 2).claims].concat(), ..Children::default() },
            None,
        ),
        ("a claim that never bound", json!({}), claim(None, 3, 0), None),
        ("growth taken back", json!({}), claim(None, 3, 2), None),
        ("a volume larger than was asked for", json!({}), claim(None, 2, 50), None),
        ("kept claims left behind", json!({"storageType": "Ephemeral"}), claim(None, 2, 2), Some("StorageTypeRefused")),
    ] {
        let refusal = render_on(edit, None, &children, &Images::default()).err();
        assert_eq!(refusal.map(|refusal| refusal.reason.as_str()), want, "{case}");
    }
}

#[test]
fn settings_come_from_the_secret_then_inline_and_other_keys_are_reported() {
    let edit = json!({"configuration": {"secretName": "conf", "inline": {"user.conf": "b = 2"}}});
    let render = |keys: &[&str]| {
        let data = keys.iter().map(|key| (key.to_string(), ByteString(b"a = 1".into()))).collect();
        let secret = Secret { data: Some(data), ..Secret::default() };
        render_on(edit.clone(), Some(&secret).filter(|_| !keys.is_empty()), &Children::default(), &Images::default())
    };
    let both = render(&["user.conf", "pg_hba.conf"]).unwrap();
    assert_eq!(both.config.user_conf.expose(), "a = 1\nb = 2\n");
    assert_eq!(both.ignored[0].field, "spec.configuration.secretName[pg_hba.conf]");
    assert_eq!(render(&["postgresql.conf"]).err().unwrap().reason, Reason::InvalidSecret);
    assert_eq!(render(&[]).err().unwrap().reason, Reason::SecretMissing);
}
