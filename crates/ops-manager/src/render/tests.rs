use super::*;
use crate::validate::tests::installation;
use holdfast_mongodb::replica_set::testing;

fn layout(role: Role, index: Option<u32>) -> SetLayout {
    SetLayout::new(&identity(&MongoDbOpsManager::new("demo", "om", Value::Null)), role, index, index.is_none())
}

fn rendered(role: Role, fields: Value, files: &Files) -> Rendered {
    let installation = installation(fields).unwrap();
    let (placement, version) = (&installation.placements[0], &installation.version);
    layout(role, None).render(&SetInputs {
        installation: &installation,
        placement,
        version,
        files,
        images: &Images::default(),
        central_url: installation.url.as_deref(),
        live: None,
    })
}

fn variable(rendered: &Rendered, name: &str) -> Value {
    let mut variables = rendered.target.template.spec.as_ref().unwrap().containers[0].env.iter().flatten();
    json!(variables.find(|variable| variable.name == name).and_then(|variable| variable.value.as_ref()))
}

#[test]
fn pods_restart_for_a_new_login_or_certificate_but_not_for_new_members() {
    let revision = |edit: fn(&mut Files)| {
        let mut files = Files { server: Some("old".into()), ..Files::default() };
        edit(&mut files);
        rendered(Role::Application, json!({}), &files).target.revision
    };
    assert_eq!(revision(|files| files.connection_string = "more hosts".into()), revision(|_| {}));
    assert_ne!(revision(|files| files.login = "another password".into()), revision(|_| {}));
    assert_ne!(revision(|files| files.server = Some("renewed".into())), revision(|_| {}));
}

#[test]
fn properties_and_flags_reach_the_container_as_written() {
    let memory = json!({"requests": {"memory": "1000Mi"}, "limits": {"memory": "2000Mi"}});
    let containers = json!([{"name": "mongodb-backup-daemon", "resources": memory}]);
    let fields = json!({
        "configuration": {"mms.centralUrl": "https://om.example", "a.b": "$(HOME)"}, "jvmParameters": ["-Xmx1g"],
        "backup": {
            "statefulSet": {"spec": {"template": {"spec": {"containers": containers}}}},
            "encryption": {"kmip": {"server": {"url": "keys:5696", "ca": "c"}}},
        },
    });
    let files = Files { kmip_ca: Some("pem".into()), ..Files::default() };
    let [application, daemon] = [Role::Application, Role::Daemon].map(|role| rendered(role, fields.clone(), &files));
    for (pod, name, want) in [
        (&application, "OM_PROP_mms_centralUrl", "https://om.example"),
        (&application, "OM_PROP_a_b", "$$(HOME)"),
        (&application, "CUSTOM_JAVA_MMS_UI_OPTS", "-Xmx1g"),
        (&application, "OM_PROP_backup_kmip_server_host", "keys"),
        (&daemon, "OM_PROP_backup_kmip_server_ca_file", "/mongodb-ops-manager/kmip/server/ca.pem"),
        (&daemon, "CUSTOM_JAVA_DAEMON_OPTS", "-Xmx1800m -Xms900m -DDAEMON.DEBUG.PORT=8090"),
    ] {
        assert_eq!(variable(pod, name), want, "{name}");
    }
}

#[test]
fn the_users_mounts_and_probe_settings_win() {
    let container = json!({
        "name": "mongodb-ops-manager", "startupProbe": {"failureThreshold": 500},
        "volumeMounts": [{"name": "own", "mountPath": "/mongodb-ops-manager/mongodb-releases/"}],
    });
    let pod = json!({"containers": [container], "volumes": [{"name": "own", "emptyDir": {}}]});
    let Rendered { target, .. } =
        rendered(Role::Application, json!({"statefulSet": {"spec": {"template": {"spec": pod}}}}), &Files::default());
    let container = &json!(target.template.spec)["containers"][0];
    assert_eq!(container["volumeMounts"].to_string().matches("/mongodb-ops-manager/mongodb-releases").count(), 1);
    let probe = &container["startupProbe"];
    assert_eq!(json!([probe["failureThreshold"], probe["httpGet"]["port"]]), json!([500, 8080]));
}

#[test]
fn a_member_clusters_objects_have_its_index_and_no_owner() {
    let daemons = layout(Role::Daemon, Some(2));
    assert_eq!(daemons.host(1, "d"), "om-2-backup-daemon-1.om-2-backup-daemon-svc.demo.svc.d");
    assert_eq!(daemons.budget(2).unwrap()["metadata"]["ownerReferences"], Value::Null);
    assert_eq!(daemons.budget(1), None);
}

#[test]
fn each_role_mounts_its_own_logging_and_both_the_queryable_key() {
    let logging = vec![(Role::Daemon, "logback.xml", "<configuration/>".into())];
    let files = Files { logging, queryable: Some("pem".into()), ..Files::default() };
    for (role, has_logging) in [(Role::Application, false), (Role::Daemon, true)] {
        let rendered = rendered(role, json!({}), &files);
        assert_eq!(variable(&rendered, "OM_PROP_brs_queryable_pem"), "/certs/queryable.pem");
        assert_eq!(json!(rendered.target.template).to_string().contains("/conf-template/logback.xml"), has_logging);
        assert_eq!(rendered.secret["data"]["logback.xml"].is_string(), has_logging);
    }
}

#[test]
fn services_follow_the_connectivity_and_the_backup() {
    let balancer = json!({"type": "LoadBalancer", "port": 443});
    let given = json!({"type": "ClusterIP", "clusterIP": ""});
    for (fields, want) in [
        (json!({}), json!([["None", [8080, 25999]]])),
        (json!({"internalConnectivity": given, "backup": {"enabled": false}}), json!([[null, [8080]]])),
        (
            json!({"externalConnectivity": balancer, "configuration": {"brs.queryable.proxyPort": "9"}}),
            json!([["None", [8080, 9]], [null, [443, 9]]]),
        ),
        (
            json!({"externalConnectivity": balancer, "backup": {"externalServiceEnabled": false}}),
            json!([["None", [8080, 25999]], [null, [443]]]),
        ),
    ] {
        let installation = installation(fields.clone()).unwrap();
        let outline = |service: &Value| {
            let ports = service["spec"]["ports"].as_array().unwrap().iter().map(|port| port["port"].clone());
            json!([service["spec"]["clusterIP"], ports.collect::<Value>()])
        };
        let services = layout(Role::Application, None).services(&installation, &installation.placements[0]);
        assert_eq!(services.iter().map(outline).collect::<Value>(), want, "{fields}");
    }
}

#[test]
fn nonsense_is_refused_or_comes_to_objects_and_a_plan_that_ends() {
    holdfast_test_support::try_manifests(holdfast_test_support::nonsense::of_kind("MongoDBOpsManager"), |manifest| {
        let resource: MongoDbOpsManager = serde_json::from_value(manifest.clone()).unwrap();
        let installation = &holdfast_reconciler::validate(&resource).0.map_err(|it| it.to_string())?;
        let (version, files, images) = (&installation.version, &Files::default(), &Images::default());
        let mut objects = vec![testing::objects(&resource.metadata, &installation.database)];
        for placement in &installation.placements {
            let index = placement.cluster.as_ref().map(|_| holdfast_mongodb::indexes::LAST.into());
            for role in [Role::Application, Role::Daemon].into_iter().filter(|it| placement.pods(*it).replicas > 0) {
                let layout = SetLayout::new(&identity(&resource), role, index, index.is_none());
                let Rendered { target, secret } = layout.render(&SetInputs {
                    installation,
                    placement,
                    version,
                    files,
                    images,
                    central_url: None,
                    live: None,
                });
                let set = json!({
                    "apiVersion": "apps/v1", "kind": "StatefulSet",
                    "metadata": layout.metadata(layout.name(), &target.labels, &target.annotations),
                    "spec": {
                        "selector": {"matchLabels": layout.identity.selector}, "serviceName": target.peer_service,
                        "replicas": target.replicas, "template": target.template, "volumeClaimTemplates": target.claims,
                    },
                });
                objects.push(json!([set, secret, layout.services(installation, placement), layout.budget(2)]));
            }
        }
        Ok(objects.into())
    });
}
