//! These have only the stand-in to run against.

use holdfast_protocol::aerospike::{AGENT_USER, Access, CustomRole, User, reason::CHANGE_REFUSED};
use holdfast_protocol::{Sensitive, TlsFiles};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::super::admin::{self, Grants, Names, command, field};
use super::*;

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| (*name).into()).collect()
}

fn user(name: &str, password: &str, roles: &[&str]) -> User {
    User { name: name.into(), password: Some(Sensitive::new(password)), roles: names(roles) }
}

fn access() -> Access {
    let role = CustomRole {
        name: "orders".into(),
        privileges: names(&["read-write.test.orders", "read.test", "sindex-admin"]),
        allowlist: names(&["127.0.0.0/8"]),
        read_quota: 100,
        write_quota: 0,
    };
    let users = vec![user("admin", "one", &["sys-admin", "user-admin"]), user("shop", "two", &["orders"])];
    Access { agent_password: Sensitive::new("agent"), users, roles: vec![role], ..Access::default() }
}

fn secured() -> ApiClient {
    let text = config("").text + "security {\nenable-quotas true\n}\n";
    let mut cluster = ApiClient::new(stand_in("enterprise"), Config { text, ..Config::default() });
    cluster.bundle.access = Some(access());
    cluster
}

impl ApiClient {
    async fn log_in(&self, user: &str, password: &str) -> Option<Connection> {
        let mut connection = self.dialer(0).open(self.address(0)).await.unwrap();
        (connection.log_in(user, &Sensitive::new(password)).await.unwrap() == admin::OK).then_some(connection)
    }

    fn access(&mut self) -> &mut Access {
        self.bundle.access.as_mut().unwrap()
    }

    async fn roster(&self) -> String {
        Pairs::split(&self.ask(0, "roster:namespace=test").await, ':').get("roster").unwrap().into()
    }
}

#[tokio::test]
async fn users_and_roles_follow_the_bundle_and_others_are_left_alone() {
    let mut cluster = secured();
    cluster.grow(2).await;
    assert!(cluster.log_in("admin", "admin").await.is_none() && cluster.log_in("shop", "two").await.is_some());
    let mut connection = cluster.log_in("admin", "one").await.unwrap();
    let set = |items: &[&str]| Names::from_iter(names(items));
    let privileges = set(&["read-write.test.orders", "read.test", "sindex-admin"]);
    let grants = Grants { privileges, allowlist: set(&["127.0.0.0/8"]), quotas: [100, 0] };
    assert_eq!(connection.roles().await.unwrap()["orders"], grants);
    let stranger = vec![(field::USER, "stranger".into()), (field::PASSWORD, "x".into())];
    assert_eq!(connection.admin(command::CREATE_USER, &stranger).await.unwrap(), admin::OK);

    // One bad user does not hold up the rest.
    cluster.access().users = vec![user("bad", "one", &["nothing"]), user("admin", "two", &["user-admin", "orders"])];
    cluster.access().dropped_users = names(&["shop", "admin", "long-gone"]);
    cluster.access().roles[0] =
        CustomRole { name: "orders".into(), privileges: names(&["write"]), write_quota: 5, ..CustomRole::default() };
    cluster.publish();
    assert!(cluster.problem(0, CHANGE_REFUSED).await.ends_with("user bad: no such role (result 70)"));
    assert_ne!(cluster.report(0).bundle, cluster.bundle.digest);
    assert!(cluster.log_in("admin", "one").await.is_none());
    let mut connection = cluster.log_in("admin", "two").await.unwrap();
    let users = connection.users().await.unwrap();
    assert_eq!(Vec::from_iter(users.keys()), ["admin", AGENT_USER, "stranger"]);
    assert_eq!(users["admin"], set(&["orders", "user-admin"]));
    let grants = Grants { privileges: set(&["write"]), quotas: [0, 5], ..Grants::default() };
    assert_eq!(connection.roles().await.unwrap()["orders"], grants);

    // As after the loss of the agents' Secret: the first user lets them back in.
    *cluster.access() = Access {
        agent_password: Sensitive::new("one"),
        users: vec![user("admin", "two", &["user-admin"])],
        dropped_roles: names(&["orders"]),
        ..Access::default()
    };
    cluster.publish();
    cluster.restart(0, "a").await;
    cluster.settle().await;
    assert!(!cluster.dial(0).await.roles().await.unwrap().contains_key("orders"));
    assert_eq!(cluster.report(0).problem, None);
}

#[tokio::test]
#[ignore = "needs a Python with the package aerospike in AEROSPIKE_PYTHON"]
async fn the_official_client_logs_in_and_reads_users_roles_and_records() {
    const SCRIPT: &str = r#"
import aerospike, json, sys
def connect(user, password):
    return aerospike.client({"hosts": [(sys.argv[1], int(sys.argv[2]))], "user": user, "password": password})
try:
    connect("admin", "admin")
    sys.exit("the first password still works")
except aerospike.exception.InvalidCredential:
    pass
admin, shop = connect("admin", "one"), connect("shop", "two")
shop.put(("test", "orders", 1), {"n": 7})
print(json.dumps({
    "users": {name: user["roles"] for name, user in admin.admin_query_users_info().items()},
    "role": admin.admin_get_roles()["orders"],
    "nodes": len(admin.get_nodes()),
    "record": shop.get(("test", "orders", 1))[2],
}))"#;
    let mut cluster = secured();
    cluster.grow(2).await;
    let mut python = tokio::process::Command::new(variable("AEROSPIKE_PYTHON"));
    python.args(["-c", SCRIPT, &cluster.address(0).to_string(), &SERVICE_PORT.to_string()]);
    let seen: serde_json::Value = serde_json::from_str(&crate::program::run(&mut python).await.unwrap()).unwrap();
    let privilege = |code, ns, set| serde_json::json!({ "code": code, "ns": ns, "set": set });
    let privileges = [privilege(4, "", ""), privilege(10, "test", ""), privilege(11, "test", "orders")];
    let both = ["sys-admin", "user-admin"];
    let wanted = serde_json::json!({
        "users": { "admin": both, AGENT_USER: both, "shop": ["orders"] },
        "role": { "privileges": privileges, "whitelist": ["127.0.0.0/8"], "read_quota": 100, "write_quota": 0 },
        "nodes": 2,
        "record": { "n": 7 },
    });
    assert_eq!(seen, wanted);
}

/// A certificate with this common name and these alternative names, from a CA of its own.
fn certificate(common_name: &str, alternatives: &[&str]) -> TlsFiles {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (mut leaf, key) = (CertificateParams::new(names(alternatives)).unwrap(), KeyPair::generate().unwrap());
    leaf.distinguished_name.push(DnType::CommonName, common_name);
    let certificate = leaf.signed_by(&key, &authority).unwrap().pem();
    TlsFiles { certificate, key: Sensitive::new(key.serialize_pem()), ca: authority.pem() }
}

fn with_tls(files: &TlsFiles, ports: &[u16]) -> ApiClient {
    let section = "tls lab.db {\nca-file @DIR@/../ca\ncert-file @DIR@/../cert\nkey-file @DIR@/../key\n}";
    let mut text = config("").text.replace("@NETWORK@", section);
    for port in ports {
        text = text.replace(&format!("port {port}"), &format!("tls-name lab.db\ntls-port {port}"));
    }
    let cluster = ApiClient::new(stand_in("enterprise"), Config { text, ..Config::default() });
    for (name, pem) in [("ca", &*files.ca), ("cert", &files.certificate), ("key", files.key.expose())] {
        std::fs::write(cluster.directory.path().join(name), pem).unwrap();
    }
    cluster
}

#[tokio::test]
async fn a_cluster_with_tls_on_every_port_becomes_stable() {
    let mut cluster = with_tls(&certificate("other", &["lab.db"]), &[23000, 23001, 23002]);
    cluster.grow(1).await;
    records::write(&mut cluster.dial(0).await, 0..20).await;
    cluster.grow(2).await;
    assert_eq!(cluster.figure(1, "objects").await, "20");

    let stranger = certificate("lab.db", &["lab.db"]);
    for (given, cause) in [
        (TlsFiles { ca: String::new(), ..stranger.clone() }, "alert"),
        (TlsFiles { certificate: String::new(), key: Sensitive::default(), ..stranger }, "invalid peer certificate"),
    ] {
        cluster.bundle.client_tls = Some(given);
        let asking = async { cluster.dialer(0).dial(cluster.address(0)).await?.info(["node"]).await };
        let error = format!("{:#}", asking.await.unwrap_err());
        assert!(error.contains(cause) || (cause == "alert" && error.contains("os error")), "{error}");
    }
}

#[tokio::test]
async fn a_servers_name_may_be_its_common_name_but_must_be_there() {
    let mut cluster = with_tls(&certificate("lab.db", &[]), &[SERVICE_PORT]);
    cluster.grow(1).await;
    let mut cluster = with_tls(&certificate("other", &["another"]), &[SERVICE_PORT]);
    cluster.list(1);
    cluster.start(0, "a");
    let is_refused = async || cluster.report(0).activity.is_some_and(|it| it.message.contains("NotValidForName"));
    cluster.until("the name is refused", is_refused).await;
}

/// The servers and the agents share a certificate with this common name. `admin` and `shop` have no password.
fn with_certificate_users(edition: &str, common_name: &str) -> ApiClient {
    let mut cluster = with_tls(&certificate(common_name, &["lab.db"]), &[SERVICE_PORT]);
    cluster.server = stand_in(edition);
    cluster.bundle.configs.get_mut("a").unwrap().text += "security {\nenable-quotas true\n}\n";
    cluster.bundle.access = Some(Access { certificates_only: edition == "federal", ..access() });
    cluster.access().users.iter_mut().for_each(|user| user.password = None);
    cluster
}

#[tokio::test]
async fn the_certificate_of_an_admin_with_no_password_lets_the_agents_back_in() {
    let mut cluster = with_certificate_users("enterprise", "admin");
    cluster.grow(1).await;
    assert!(cluster.log_in("admin", "admin").await.is_none() && cluster.log_in("admin", "nopassword").await.is_none());

    cluster.access().agent_password = Sensitive::new("after the loss of their Secret");
    cluster.publish();
    cluster.restart(0, "a").await;
    cluster.settle().await;
    assert!(cluster.log_in(AGENT_USER, "after the loss of their Secret").await.is_some());
    assert_eq!(cluster.report(0).problem, None);
}

#[tokio::test]
async fn where_no_password_is_accepted_the_agents_work_as_admin_by_certificate() {
    let mut cluster = with_certificate_users("federal", "admin");
    cluster.grow(1).await;
    cluster.grow(2).await;
    let users = cluster.dial(1).await.users().await.unwrap();
    assert_eq!(users["admin"], Names::from_iter(names(&["sys-admin", "user-admin"])));
    assert_eq!(Vec::from_iter(cluster.dial(0).await.users().await.unwrap().keys()), ["admin", "shop"]);
    assert!(cluster.log_in("admin", "admin").await.is_none());

    let mut cluster = with_certificate_users("federal", "somebody");
    cluster.list(1);
    cluster.start(0, "a");
    let remedy = "common name is \"somebody\"; issue one for admin";
    cluster.until(remedy, async || cluster.report(0).activity.is_some_and(|it| it.message.contains(remedy))).await;
}

#[tokio::test]
async fn the_roster_follows_the_members_and_a_node_is_quiesced_before_it_stops() {
    let mut cluster = ApiClient::new(stand_in("enterprise"), config("strong-consistency true\nrack-id 1"));
    cluster.grow(2).await;
    assert_eq!(cluster.roster().await, "A0@1,A1@1");
    records::write(&mut cluster.dial(0).await, 0..100).await;
    cluster.grow(4).await;
    assert_eq!(cluster.roster().await, "A0@1,A1@1,A2@1,A3@1");

    let mut watcher = cluster.dial(0).await;
    let watching = async {
        while Pairs::new(&watcher.info(["namespace/test"]).await.unwrap()[0]).number("nodes_quiesced") != Some(1) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let (seen, ()) = tokio::join!(tokio::time::timeout(PATIENCE, watching), cluster.shrink());
    seen.expect("no node was quiesced");
    assert_eq!(cluster.roster().await, "A0@1,A1@1,A2@1");

    cluster.bundle.members[1].off_roster = true;
    cluster.publish();
    cluster.settle().await;
    assert_eq!((&*cluster.roster().await, &*cluster.figure(1, "objects").await), ("A0@1,A2@1", "0"));
    cluster.bundle.members[1].leaving = true;
    cluster.publish();
    cluster.until("it has nothing to hand over", async || cluster.report(1).node.is_some_and(|it| it.drained)).await;
    assert_eq!(records::missing(&mut cluster.dial(0).await, 0..100).await, 0);
}

#[tokio::test]
async fn a_leaving_node_hands_over_its_records_with_no_delay_and_a_revert_undoes_that() {
    const DELAY: &str = "migrate-fill-delay";
    let text = config("").text.replace("proto-fd-max", &format!("{DELAY} 3600\nproto-fd-max"));
    let live = [(format!("set-config:context=service;{DELAY}"), "3600".into())].into();
    let mut cluster = ApiClient::new(stand_in("enterprise"), Config { text, live, ..Config::default() });
    cluster.grow(3).await;
    records::write(&mut cluster.dial(0).await, 0..100).await;
    let is_drained = |cluster: &ApiClient| cluster.report(2).node.is_some_and(|node| node.drained);

    for leaving in [true, false, true] {
        cluster.bundle.members[2].leaving = leaving;
        cluster.publish();
        let is_done = async || cluster.figure(0, "nodes_quiesced").await == u8::from(leaving).to_string();
        cluster.until("the quiesce follows", async || is_done().await && is_drained(&cluster) == leaving).await;
        cluster.settle().await;
    }
    assert_eq!([cluster.figure(0, "objects").await, cluster.figure(1, "objects").await], ["100", "100"]);
    cluster.shrink().await;
    cluster.until("the delay is back", async || cluster.service_setting(0, DELAY).await == "3600").await;
    assert_eq!(cluster.report(0).warnings, []);
}

#[tokio::test]
async fn a_user_that_was_dropped_by_hand_is_made_again() {
    let mut cluster = secured();
    cluster.grow(1).await;
    let shop = vec![(field::USER, "shop".into())];
    assert_eq!(cluster.dial(0).await.admin(command::DROP_USER, &shop).await.unwrap(), admin::OK);
    cluster.until("the user is back", async || cluster.dial(0).await.users().await.unwrap().contains_key("shop")).await;
}

#[tokio::test]
async fn writes_reach_another_cluster_and_the_backlog_is_a_metric() {
    let mut destination = secured();
    let xdr = format!(
        "xdr {{\ndc far {{\nauth-user shop\nauth-password-file @DIR@/password\nnode-address-port {} {SERVICE_PORT}\n\
         namespace test {{\n}}\n}}\n}}\n",
        destination.address(0)
    );
    let mut source =
        ApiClient::new(stand_in("enterprise"), Config { text: config("").text + &xdr, ..Config::default() });
    std::fs::write(source.home(0).join("password"), "two\n").unwrap();
    source.grow(1).await;
    records::write(&mut source.dial(0).await, 0..10).await;
    let has = async |name: &str, value: u32| {
        source.metrics(0).await.contains(&format!("aerospike_xdr_{name}{{cluster_name=\"lab\",dc=\"far\"}} {value}\n"))
    };
    source.until("a lag", async || has("in_queue", 10).await && !has("lag", 0).await).await;

    destination.grow(1).await;
    source.until("the backlog is shipped", async || has("success", 10).await && has("lag", 0).await).await;
    assert_eq!(records::missing(&mut destination.log_in("shop", "two").await.unwrap(), 0..10).await, 0);
}
