//! What needs Enterprise Edition, and so runs against the stand-in alone.

use std::cell::Cell;

use anyhow::{Result, ensure};
use holdfast_testkit::aerospike::{Cluster, Server, Writer, python};
use holdfast_testkit::{Lab, run, wait_for};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

const SERVER: Server = Server::Enterprise;
const TLS_NAME: &str = "db.lab";

/// Evaluates a Python expression in which `client` is the official client, connected with these options.
async fn evaluate(cluster: &Cluster<'_>, mut options: Value, expression: &str) -> Result<Value> {
    const SCRIPT: &str = "import aerospike, json, sys
options = json.load(sys.stdin)
client = aerospike.client({**options, 'hosts': [tuple(options['hosts'])]})
print(json.dumps(eval(sys.argv[1])))";
    let host = cluster.members().await?.remove(0).ip;
    options["hosts"] = if options["tls"].is_null() { json!([host, 3000]) } else { json!([host, 4333, TLS_NAME]) };
    let output = run(&[&python(), "-c", SCRIPT, expression], &options.to_string()).await;
    Ok(serde_json::from_str(&output.result()?)?)
}

fn login(user: &str, password: &str) -> Value {
    json!({"user": user, "password": password})
}

async fn secret(lab: &Lab, name: &str, data: Value) {
    lab.apply(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}).to_string(),
    )
    .await;
}

fn mounting(secret: &str) -> Value {
    let source = json!({"secret": {"secretName": secret}});
    json!({"volumes": [{"name": secret, "source": source, "aerospike": {"path": "/etc/aerospike/secret"}}]})
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "authority");
    CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap()
}

/// Puts a certificate for servers and clients in the Secret `tls`. Returns the official client's options for it.
async fn issue(lab: &Lab, authority: &CertifiedIssuer<'_, KeyPair>, common_name: &str) -> Value {
    let (mut leaf, key) = (CertificateParams::new([TLS_NAME.to_owned()]).unwrap(), KeyPair::generate().unwrap());
    leaf.distinguished_name.push(DnType::CommonName, common_name);
    let leaf = leaf.signed_by(&key, authority).unwrap();
    let files = [("cafile", authority.pem()), ("certfile", leaf.pem()), ("keyfile", key.serialize_pem())];
    let mut tls = json!({"enable": true});
    for (name, pem) in &files {
        let path = Lab::dir().join(format!("{}-{name}", lab.namespace));
        std::fs::write(&path, pem).unwrap();
        tls[name] = json!(path);
    }
    secret(lab, "tls", files.into_iter().collect()).await;
    tls
}

/// Two nodes with these users and roles, and only TLS ports.
fn over_tls(access: Value) -> Value {
    let port = |port: u16| json!({"port": null, "tls-port": port, "tls-name": TLS_NAME});
    let file = |name| format!("/etc/aerospike/secret/{name}");
    let entry = json!({"name": TLS_NAME, "ca-file": file("cafile"), "cert-file": file("certfile"), "key-file": file("keyfile")});
    let source = json!({
        "secretName": "tls",
        "caCertsFilename": "cafile",
        "clientCertFilename": "certfile",
        "clientKeyFilename": "keyfile",
    });
    json!({
        "size": 2,
        "storage": mounting("tls"),
        "operatorClientCert": {"secretCertSource": source},
        "aerospikeAccessControl": access,
        "aerospikeConfig": {
            "security": {"enable-quotas": true},
            "network": {"service": port(4333), "fabric": port(3011), "heartbeat": port(3012), "tls": [entry]},
        },
    })
}

fn admin() -> Value {
    json!({"name": "admin", "secretName": "admin", "roles": ["sys-admin", "user-admin", "read-write"]})
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the lab"]
async fn reverting_after_three_of_ten_nodes_leaves_seven_alone() {
    let lab = Lab::exclusive("abort").await;
    let (old, new) = (SERVER.current(&lab).await, SERVER.older(&lab).await);
    let cluster = Cluster::create(&lab, SERVER, "c", json!({"size": 10})).await;
    let (writer, before) = (Writer::start(&cluster).await, cluster.incarnations().await);
    cluster.edit(json!({"image": new.image})).await;
    for count in 1..=3 {
        wait_for(&format!("{count} changed nodes"), async || {
            let images = lab.kubectl(&["get", "pods", "-o", "jsonpath={.items[*].spec.containers[0].image}"]).await;
            ensure!(images.result()?.matches(&new.image).count() >= count, "there are fewer");
            Ok(())
        })
        .await;
    }
    cluster.change(json!({"image": old.image})).await;
    assert_eq!(cluster.builds().await.unwrap(), [&*old.build; 10]);
    let after = cluster.incarnations().await;
    assert_eq!(after[..7], before[..7]);
    assert!(after[7..].iter().zip(&before[7..]).all(|(new, old)| new.1 != old.1));
    writer.verify(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the lab"]
async fn the_official_client_logs_in_over_tls_and_reads_users_and_roles() {
    let lab = Lab::shared("secured").await;
    let authority = authority();
    let tls = issue(&lab, &authority, TLS_NAME).await;
    secret(&lab, "admin", json!({"password": "first"})).await;
    secret(&lab, "shop", json!({"password": "shop's"})).await;

    let role =
        json!({"name": "orders", "privileges": ["read.test.orders"], "whitelist": ["0.0.0.0/0"], "readQuota": 9});
    let users = json!([admin(), {"name": "shop", "secretName": "shop", "roles": ["orders"]}]);
    let spec = over_tls(json!({"users": users, "roles": [role]}));
    let cluster = Cluster::create(&lab, SERVER, "c", spec).await;
    let before = cluster.incarnations().await;
    let ask = async |user, password, expression| {
        let mut options = login(user, password);
        options["tls"] = tls.clone();
        evaluate(&cluster, options, expression).await
    };
    const USERS: &str = "{name: user['roles'] for name, user in client.admin_query_users_info().items()}";
    assert_eq!(ask("admin", "first", USERS).await.unwrap()["shop"], json!(["orders"]));
    let privileges = [json!({"code": 10, "ns": "test", "set": "orders"})];
    assert_eq!(
        ask("admin", "first", "client.admin_get_role('orders')").await.unwrap(),
        json!({"privileges": privileges, "whitelist": ["0.0.0.0/0"], "read_quota": 9, "write_quota": 0})
    );
    assert_eq!(ask("shop", "shop's", "len(client.get_nodes())").await.unwrap(), 2);
    assert!(ask("admin", "admin", "0").await.is_err());

    // The Secret is edited in place, and that locks nobody out.
    secret(&lab, "admin", json!({"password": "second"})).await;
    wait_for("the new password", async || ask("admin", "second", "0").await).await;
    assert!(ask("admin", "first", "0").await.is_err());
    cluster.change(json!({"aerospikeAccessControl": {"users": [admin()], "roles": null}})).await;
    assert!(ask("admin", "second", USERS).await.unwrap()["shop"].is_null());
    assert_eq!(ask("admin", "second", "'orders' in client.admin_get_roles()").await.unwrap(), false);
    assert_eq!(cluster.incarnations().await, before);

    // A new certificate in the same Secret restarts nothing, and a new pod joins on it.
    issue(&lab, &authority, TLS_NAME).await;
    cluster.change(json!({"operations": [{"kind": "PodRestart", "id": "1", "podList": ["c-0-1"]}]})).await;
    assert_eq!(cluster.incarnations().await[0], before[0]);
    assert_eq!(ask("admin", "second", "len(client.get_nodes())").await.unwrap(), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the lab"]
async fn a_federal_cluster_is_managed_and_used_by_certificate() {
    /// The official client's `AUTH_PKI`.
    const BY_CERTIFICATE: u8 = 3;
    let lab = Lab::shared("federal").await;
    let tls = issue(&lab, &authority(), "admin").await;
    let user = |name: &str, roles: &[&str]| json!({"name": name, "authMode": "PKIOnly", "roles": roles});
    let users = [user("admin", &["sys-admin", "user-admin"]), user("shop", &["read"])];
    let cluster = Cluster::create(&lab, Server::Federal, "c", over_tls(json!({"users": users}))).await;
    cluster.change(json!({"operations": [{"kind": "PodRestart", "id": "1", "podList": ["c-0-0"]}]})).await;

    let options = json!({"tls": tls, "policies": {"auth_mode": BY_CERTIFICATE}});
    let listed = evaluate(&cluster, options, "sorted(client.admin_query_users_info())").await.unwrap();
    assert_eq!(listed, json!(["admin", "shop"]));
    assert!(evaluate(&cluster, json!({"tls": tls, "user": "admin", "password": "admin"}), "0").await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the lab"]
async fn a_scale_in_does_not_wait_out_the_fill_delay() {
    let lab = Lab::shared("fill-delay").await;
    let spec = json!({"aerospikeConfig": {"service": {"migrate-fill-delay": 3600}}});
    let cluster = Cluster::create(&lab, SERVER, "c", spec).await;
    let writer = Writer::start(&cluster).await;
    cluster.change(json!({"size": 2})).await;
    writer.verify(&cluster).await;
    wait_for("the delay to be back", async || {
        let settings = cluster.ask("get-config:context=service").await;
        ensure!(settings.iter().all(|it| it.contains("migrate-fill-delay=3600")), "they are {settings:?}");
        Ok(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the lab"]
async fn the_roster_follows_scaling_and_the_block_list() {
    let lab = Lab::shared("rosters").await;
    let engine = json!({"type": "device", "files": ["/opt/aerospike/test.dat"], "filesize": "128M"});
    let source = json!({"persistentVolume": {"storageClass": "standard", "size": "200Mi"}});
    let spec = json!({
        "size": 2,
        "storage": {"volumes": [{"name": "data", "aerospike": {"path": "/opt/aerospike"}, "source": source}]},
        "aerospikeConfig": {"namespaces": [{"name": "test", "strong-consistency": true, "storage-engine": engine}]},
    });
    let cluster = Cluster::create(&lab, SERVER, "c", spec).await;
    let writer = Writer::start(&cluster).await;
    for (patch, roster) in [
        (json!({}), "A0,A1"),
        (json!({"size": 3}), "A0,A1,A2"),
        (json!({"rosterNodeBlockList": ["0a0"]}), "A1,A2"),
        (json!({"rosterNodeBlockList": null, "size": 2}), "A0,A1"),
        (json!({"rackConfig": {"racks": [{"id": 0, "revision": "v2"}]}}), "B0,B1"),
    ] {
        cluster.change(patch).await;
        for reply in cluster.ask("roster:namespace=test").await {
            assert!(reply.rsplit('\t').next().unwrap().starts_with(&format!("roster={roster}:")), "{reply}");
        }
    }
    writer.verify(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the lab"]
async fn a_batch_takes_one_rack_at_a_time() {
    let lab = Lab::shared("batches").await;
    let racks = json!({"namespaces": ["test"], "racks": [{"id": 1}, {"id": 2}], "rollingUpdateBatchSize": 2});
    // One node of each rack tries the change alone, which leaves a batch in the first.
    let cluster = Cluster::create(&lab, SERVER, "c", json!({"size": 5, "rackConfig": racks})).await;
    let (writer, was_batched) = (Writer::start(&cluster).await, Cell::new(false));
    let other = SERVER.older(&lab).await;
    cluster.edit(json!({"image": other.image})).await;
    wait_for("every node to change", async || {
        let members = cluster.members().await?;
        let up = |rack: &str| members.iter().filter(|it| it.name.starts_with(rack) && it.report.node.is_some()).count();
        let down = [3 - up("c-1-"), 2 - up("c-2-")];
        assert!(down.contains(&0), "both racks had a node down");
        was_batched.set(was_batched.get() || down.contains(&2));
        ensure!(cluster.builds().await? == [&*other.build; 5], "some have not");
        Ok(())
    })
    .await;
    cluster.wait_completed().await;
    assert!(was_batched.get(), "no two nodes were down together");

    cluster.change(json!({"operations": [{"kind": "WarmRestart", "id": "1"}]})).await;
    let events = lab.kubectl(&["get", "events", "--field-selector=reason=RestartServer"]).await.success();
    assert!(events.contains("inside c-2-1, c-2-0"), "{events}");
    assert!(lab.kubectl(&["logs", "c-2-0"]).await.success().contains("stopped, quiesced"));
    writer.verify(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the lab"]
async fn xdr_ships_to_a_secured_cluster_by_its_node_port() {
    let lab = Lab::shared("xdr").await;
    secret(&lab, "admin", json!({"password": "far away"})).await;
    let spec = json!({
        "size": 1,
        "aerospikeNetworkPolicy": {"alternateAccess": "hostExternal"},
        "aerospikeAccessControl": {"users": [admin()]},
        "aerospikeConfig": {"security": {}},
    });
    let far = Cluster::create(&lab, SERVER, "far", spec).await;
    // This is the address that a source in another Kubernetes cluster is given.
    let endpoints =
        far.get().await.unwrap()["status"]["pods"]["far-0-0"]["aerospike"]["alternateAccessEndpoints"].take();
    let dc = json!({
        "name": "far",
        "node-address-ports": endpoints,
        "use-alternate-access-address": true,
        "auth-mode": "internal",
        "auth-user": "admin",
        "auth-password-file": "/etc/aerospike/secret/password",
        "namespaces": [{"name": "test"}],
    });
    let spec = json!({"size": 1, "storage": mounting("admin"), "aerospikeConfig": {"xdr": {"dcs": [dc]}}});
    let near = Cluster::create(&lab, SERVER, "near", spec).await;
    evaluate(&near, json!({}), "[client.put(('test', 's', n), {'n': n}) for n in range(20)]").await.unwrap();

    let metrics = format!("/api/v1/namespaces/{}/pods/near-0-0:56790/proxy/metrics", lab.namespace);
    wait_for("the records to be shipped", async || {
        let text = run(&["kubectl", "get", "--raw", &metrics], "").await.result()?;
        let has =
            |name, value| text.contains(&format!("aerospike_xdr_{name}{{cluster_name=\"near\",dc=\"far\"}} {value}\n"));
        ensure!(has("success", 20) && has("lag", 0), "{text}");
        Ok(())
    })
    .await;
    let sum =
        evaluate(&far, login("admin", "far away"), "sum(client.get(('test', 's', n))[2]['n'] for n in range(20))");
    assert_eq!(sum.await.unwrap(), 190);
}
