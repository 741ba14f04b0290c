//! What the agent assumes of real servers.

mod backups;
mod drift;
mod rig;

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_protocol::mongodb::{CustomRole, Name, Scram, TlsMode, User};
use holdfast_protocol::{Action, Answer, Outcome, Sensitive, TlsFiles};
use mongodb::Client;
use mongodb::bson::{Document, deserialize_from_document, doc};
use serde_json::json;
use tokio::sync::oneshot;

use super::session::{Session, documents, integer, text};
use rig::Rig;

fn name(name: &str) -> Name {
    Name { db: "admin".into(), name: name.into() }
}

/// The server works out the credentials for a password.
async fn user(session: &Session, called: &str, password: &str, role: &str) -> User {
    session.write("admin", doc! { "createUser": "model", "pwd": password, "roles": [] }).await.unwrap();
    let found = session.ask(doc! { "usersInfo": "model", "showCredentials": true }).await.unwrap();
    session.write("admin", doc! { "dropUser": "model" }).await.unwrap();
    let credentials = documents(&found, "users").next().unwrap().get_document("credentials").unwrap().clone();
    let credentials: BTreeMap<String, Scram> = deserialize_from_document(credentials).unwrap();
    User { name: name(called), roles: vec![name(role)], credentials }
}

async fn client(rig: &Rig, login: &str, options: &str) -> Client {
    let hosts: Vec<&str> = rig.bundle.members.iter().map(|member| member.host.as_str()).collect();
    Client::with_uri_str(format!("mongodb://{login}@{}/admin?replicaSet=orders{options}", hosts.join(",")))
        .await
        .unwrap()
}

async fn insert(client: &Client, id: i64) -> mongodb::error::Result<()> {
    client.database("shop").collection::<Document>("orders").insert_one(doc! { "_id": id }).await.map(drop)
}

async fn count(session: &Session) -> i64 {
    let command = doc! { "count": "orders", "query": { "_id": { "$gte": 0 } } };
    integer(&session.run("shop", command, Duration::from_secs(30)).await.unwrap(), "n").unwrap()
}

#[track_caller]
fn assert_ends(answer: Answer, outcome: Outcome, words: &str) {
    assert!(answer.outcome == outcome && answer.message.contains(words), "{answer:?}");
}

async fn founded(members: &[u32]) -> Rig {
    let mut rig = Rig::new(0);
    members.iter().for_each(|number| rig.list(*number));
    rig.bundle.digest = "first".into();
    members.iter().for_each(|number| rig.start(*number, 8));
    let primary = rig.settle(members).await;
    rig.bundle.users.push(user(&rig.session(primary), "app", "secret", "root").await);
    rig.publish().await;
    rig
}

#[tokio::test]
#[ignore = "needs MongoDB: make test"]
async fn planned_changes_neither_fail_nor_lose_a_write() {
    let mut rig = founded(&[0, 1, 2]).await;
    let (client, (stop, mut stopped)) = (client(&rig, "app:secret", "&w=1").await, oneshot::channel());
    let writer = tokio::spawn(async move {
        let mut written = 0;
        while stopped.try_recv().is_err() {
            insert(&client, written).await.unwrap();
            written += 1;
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        written
    });
    assert_ends(rig.ask(1, Action::Switchover { to: None }).await, Outcome::Failed, "not the primary");
    assert_ends(rig.ask(0, Action::Switchover { to: Some(2) }).await, Outcome::Done, "orders-2");
    assert_eq!(rig.settle(&[0, 1, 2]).await, 2);
    assert_eq!(rig.report(2).handovers.iter().map(|it| (it.from, &*it.cause)).collect::<Vec<_>>(), [(0, "Switchover")]);

    // The operator has not recorded the bootstrap, and the bootstrap member loses its data.
    rig.kill(0).await;
    std::fs::remove_dir_all(rig.path(0, "data")).unwrap();
    rig.start(0, 8);
    assert_eq!(rig.settle(&[0, 1, 2]).await, 2);

    rig.stop(2).await;
    rig.start(2, 8);
    let primary = rig.settle(&[0, 1, 2]).await;
    assert_ends(rig.ask(primary, Action::Rebuild).await, Outcome::Failed, "is the primary");
    assert_ends(rig.ask(2, Action::Rebuild).await, Outcome::Done, "fresh copy");

    rig.list(3);
    rig.start(3, 8);
    rig.publish().await;
    rig.settle(&[0, 1, 2, 3]).await;
    rig.member(primary).wanted = false;
    rig.publish().await;
    let primary = rig.settle(&[1 - primary, 2, 3]).await;

    stop.send(()).unwrap();
    assert_eq!(writer.await.unwrap(), count(&rig.session(primary)).await);
}

#[tokio::test]
#[ignore = "needs MongoDB: make test"]
async fn a_lost_majority_is_reported_and_recovered_from_on_request() {
    let mut rig = founded(&[0, 1, 100]).await;
    insert(&client(&rig, "app:secret", "&w=majority").await, 0).await.unwrap();
    let recover = Action::Recover { survivors: vec![1] };
    assert_ends(rig.ask(1, recover.clone()).await, Outcome::Failed, "nothing to recover");
    rig.kill(0).await;
    rig.kill(100).await;
    rig.until("the primary is missed", |rig| rig.report(1).primary_lost).await;
    rig.until("the loss is reported", |rig| rig.problem(1).starts_with("FailoverBlocked: 1 of 3")).await;
    assert_ends(rig.ask(1, Action::Rebuild).await, Outcome::Failed, "no primary");
    assert_ends(rig.ask(1, recover).await, Outcome::Done, "orders-1 is the primary");
    rig.until("it leads", |rig| rig.primary() == Some(1)).await;
    assert!(!rig.report(1).primary_lost);
    assert_eq!((rig.report(1).bypassed, &*rig.report(1).handovers[0].cause), ([0].into(), "Forced"));
    insert(&client(&rig, "app:secret", "&w=majority").await, 1).await.unwrap();

    [0, 100].into_iter().for_each(|number| rig.start(number, 8));
    assert_eq!(rig.settle(&[0, 1, 100]).await, 1);
    assert_eq!((rig.report(1).bypassed.len(), rig.problem(1)), (0, String::new()));
    assert_ends(rig.ask(1, Action::Switchover { to: Some(0) }).await, Outcome::Done, "orders-0");
    assert_eq!(count(&rig.session(0)).await, 2);
}

#[tokio::test]
#[ignore = "needs MongoDB: make test"]
async fn an_agent_that_has_seen_the_set_starts_no_second_one_though_its_bundle_is_old() {
    let mut rig = Rig::new(1);
    rig.start(0, 8);
    rig.settle(&[0]).await;
    rig.member(0).disabled = true;
    rig.send();
    let lock = rig.path(0, "data").join("mongod.lock");
    rig.until("the server has stopped", |_| std::fs::read(&lock).is_ok_and(|pid| pid.is_empty())).await;
    super::data::empty(&rig.path(0, "data")).unwrap();

    rig.member(0).disabled = false;
    rig.send();
    rig.until("it waits", |rig| rig.report(0).activity.is_some_and(|it| it.reason == "WaitingForPrimary")).await;
    assert!(!rig.bundle.founded);
    assert_ends(rig.ask(0, Action::Promote).await, Outcome::Done, "new, empty");
}

#[tokio::test]
#[ignore = "needs MongoDB: make test"]
async fn users_and_versions_follow_the_bundle() {
    let mut rig = Rig::new(1);
    (rig.bundle.founded, rig.settings) = (true, json!({ "setParameter": { "nonsense": 1 } }));
    rig.start(0, 7);
    rig.until("the server's words are reported", |rig| rig.problem(0).contains("Unknown --setParameter")).await;
    rig.settings = json!({});
    rig.publish().await;
    rig.until("it waits", |rig| rig.report(0).activity.is_some_and(|it| it.reason == "WaitingForPrimary")).await;
    assert_ends(rig.ask(0, Action::Promote).await, Outcome::Done, "new, empty");
    rig.settle(&[0]).await;

    let session = rig.session(0);
    let privileges = vec![json!({ "resource": { "db": "shop", "collection": "" }, "actions": ["insert", "find"] })];
    rig.bundle.roles = vec![
        CustomRole { name: name("heir"), roles: vec![name("writer")], ..CustomRole::default() },
        CustomRole { name: name("writer"), privileges, ..CustomRole::default() },
    ];
    let external = User { name: Name { db: "$external".into(), name: "CN=app".into() }, ..User::default() };
    rig.bundle.users =
        vec![user(&session, "bad", "old", "absent").await, user(&session, "app", "old", "heir").await, external];
    rig.publish().await;
    assert!(
        rig.problem(0).starts_with("ChangeRejected: user bad in admin") && !rig.problem(0).contains(';'),
        "{}",
        rig.problem(0)
    );
    insert(&client(&rig, "app:old", "").await, 0).await.unwrap();

    rig.bundle.users = vec![user(&session, "app", "new", "heir").await];
    rig.bundle.exclusive_users = true;
    rig.publish().await;
    insert(&client(&rig, "app:old", "").await, 1).await.unwrap_err();
    insert(&client(&rig, "app:new", "").await, 1).await.unwrap();
    assert_eq!((session.read_all("system.users").await.unwrap().len(), rig.problem(0)), (1, String::new()));

    let latest = rig.bundle.clone();
    (rig.bundle.serial, rig.bundle.users) = (latest.serial - 1, Vec::new());
    rig.send();
    rig.until("an old bundle is refused", |rig| rig.problem(0).contains("older bundle")).await;
    insert(&client(&rig, "app:new", "").await, 100).await.unwrap();
    session
        .run(
            "shop",
            doc! { "delete": "orders", "deletes": [{ "q": { "_id": 100 }, "limit": 1 }] },
            Duration::from_secs(5),
        )
        .await
        .unwrap();
    rig.bundle = latest;
    rig.publish().await;

    let writes = async || {
        let status = session.ask(doc! { "serverStatus": 1 }).await.unwrap();
        let commands = status.get_document("metrics").unwrap().get_document("commands").unwrap();
        let of_users = ["createUser", "updateUser", "createRole", "updateRole", "replSetReconfig"];
        of_users.map(|command| commands.get(command).cloned())
    };
    let before = writes().await;
    rig.publish().await;
    assert_eq!(writes().await, before);

    rig.member(0).disabled = true;
    rig.publish().await;
    rig.until("it is stopped", |rig| rig.report(0).activity.is_some_and(|it| it.reason == "Disabled")).await;
    session.ask(doc! { "ping": 1 }).await.unwrap_err();
    rig.stop(0).await;
    rig.member(0).disabled = false;
    rig.start(0, 8);
    rig.settle(&[0]).await;
    assert_eq!(rig.report(0).data_format.unwrap(), "7.0");
    rig.bundle.feature_version = Some("8.0".into());
    rig.publish().await;
    rig.until("the format has risen", |rig| rig.report(0).data_format.is_some_and(|it| it == "8.0")).await;
    let metrics = super::metrics::render(Some(rig.session(0)), "orders").await;
    let families = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let empty: Vec<_> = families.filter(|family| !metrics.contains(&format!("\n{family}"))).collect();
    assert_eq!(empty, ["mongodb_mongod_replset_member_replication_lag"]);

    rig.kill(0).await;
    rig.start(0, 7);
    rig.until("the older server's words are reported", |rig| rig.problem(0).contains("ompatibility")).await;
}

fn certificates() -> [TlsFiles; 2] {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    [2090, 2091].map(|year| {
        let (mut leaf, key) =
            (rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(), rcgen::KeyPair::generate().unwrap());
        leaf.not_after = rcgen::date_time_ymd(year, 1, 1);
        leaf.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = leaf.signed_by(&key, &authority).unwrap().pem();
        TlsFiles { certificate, key: Sensitive::new(key.serialize_pem()), ca: authority.pem() }
    })
}

#[tokio::test]
#[ignore = "needs MongoDB: make test"]
async fn tls_and_keys_change_under_a_running_set() {
    let [first, second] = certificates();
    let mut rig = Rig::new(2);
    (rig.bundle.tls, rig.bundle.digest, rig.tls) = (Some(first.clone()), "first".into(), true);
    (0..2).for_each(|number| rig.start(number, 7));
    rig.settle(&[0, 1]).await;

    (rig.bundle.tls, rig.bundle.tls_mode) = (Some(second.clone()), TlsMode::Require);
    for number in 0..2 {
        rig.member(number).horizons = [("outside".into(), format!("orders-{number}.invalid:1"))].into();
    }
    rig.publish().await;
    let session = rig.session(0);
    assert_eq!(text(&session.ask(doc! { "getParameter": 1, "tlsMode": 1 }).await.unwrap(), "tlsMode"), "requireTLS");
    let status = session.ask(doc! { "serverStatus": 1 }).await.unwrap();
    let expiry = status.get_document("security").unwrap().get_datetime("SSLServerCertificateExpirationDate").unwrap();
    assert!(expiry.to_string().starts_with("2091"), "{expiry}");

    rig.bundle.tls = Some(TlsFiles { key: first.key, ..second.clone() });
    rig.publish().await;
    assert!(rig.problem(1).starts_with("ChangeRejected: the new certificate"), "{}", rig.problem(1));

    (rig.bundle.tls, rig.bundle.tls_mode) = (Some(second), TlsMode::Prefer);
    rig.bundle.keys.push(Sensitive::new("123456"));
    rig.publish().await;
    assert_eq!(rig.report(1).pending_restart, ["net.tls.mode", "security.keyFile"]);
    rig.stop(1).await;
    rig.start(1, 7);
    let primary = rig.settle(&[0, 1]).await;
    assert_eq!((rig.report(1).pending_restart.len(), rig.problem(primary)), (0, String::new()));
    let seats = super::configuration::Configuration::read(&rig.session(primary)).await.unwrap().seats;
    assert!(seats.iter().all(|seat| seat.horizons.contains_key("outside")), "{seats:?}");
}
