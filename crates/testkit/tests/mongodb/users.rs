//! Users, roles, passwords and connection Secrets.

use anyhow::{Result, bail, ensure};
use holdfast_testkit::mongodb::{PASSWORD, ReplicaSet, doc, run_command, user};
use holdfast_testkit::{Lab, wait_for};
use mongodb::bson::Document;
use serde_json::{Value, json};

use crate::checks::both;

const STANDARD: &str = "connectionString.standard";

fn find(collection: &str) -> Document {
    doc! {"find": collection}
}

fn insert(collection: &str) -> Document {
    doc! {"insert": collection, "documents": [{}]}
}

async fn in_shop(db: &ReplicaSet<'_>, login: &str, command: Document) -> Result<Value> {
    run_command(&db.connect_with(login).await?, "shop", command).await
}

async fn wait_allowed(db: &ReplicaSet<'_>, login: &str, command: Document) {
    wait_for(&format!("{command} to be allowed"), async || in_shop(db, login, command.clone()).await).await;
}

async fn wait_denied(db: &ReplicaSet<'_>, login: &str, command: Document, words: &str) {
    wait_for(&format!("{command} to fail with {words:?}"), async || match in_shop(db, login, command.clone()).await {
        Err(error) if format!("{error:#}").contains(words) => Ok(()),
        other => bail!("it gave {other:?}"),
    })
    .await;
}

/// Waits for a connection Secret to hold this password, and returns its connection string.
async fn login(lab: &Lab, secret: &str, password: &str) -> String {
    wait_for(&format!("the Secret {secret} to hold the password"), async || {
        ensure!(lab.secret_text(secret, "password").await? == password, "it holds another");
        lab.secret_text(secret, STANDARD).await
    })
    .await
}

fn clerk(actions: &[&str]) -> Value {
    let privilege = json!({"resource": {"db": "shop", "collection": "orders"}, "actions": actions});
    json!({"security": {"roles": [{"role": "clerk", "db": "admin", "privileges": [privilege], "roles": []}]}})
}

/// A patch that lists these users beside `root`.
fn users(others: &[&Value]) -> Value {
    let root = both(user("root", &[("root", "admin")]), json!({"scramCredentialsSecretName": "db-root"}));
    json!({"users": std::iter::once(&root).chain(others.iter().copied()).collect::<Vec<_>>()})
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn users_roles_and_passwords_follow_the_manifest_with_no_restart() {
    let lab = Lab::shared("users").await;
    for name in ["alice", "bob"] {
        lab.put_secret(&format!("{name}-password"), json!({"password": name})).await;
    }
    let alice = user("alice", &[("clerk", "admin")]);
    let bob = both(user("bob", &[("readWrite", "shop")]), json!({"db": "shop", "connectionStringSecretName": "till"}));
    let rest = json!({
        "members": 1, "security": {"authentication": {"modes": ["SCRAM", "SCRAM-SHA-1"]}},
        "additionalConnectionStringConfig": {"appName": "front desk"},
    });
    let db = ReplicaSet::create(&lab, "db", both(both(users(&[&alice, &bob]), clerk(&["find"])), rest)).await;
    let before = db.incarnations().await;

    let (as_alice, as_bob) = (login(&lab, "db-admin-alice", "alice").await, login(&lab, "till", "bob").await);
    assert_eq!(db.options(&as_alice).await.unwrap().app_name.as_deref(), Some("front desk"));
    let seed = lab.secret_text("till", "connectionString.standardSrv").await.unwrap();
    assert!(seed.starts_with("mongodb+srv://bob:bob@db-svc.users.svc.cluster.local/shop?"), "{seed}");
    wait_allowed(&db, &as_bob, insert("orders")).await;
    wait_allowed(&db, &format!("{as_bob}&authMechanism=SCRAM-SHA-1"), find("orders")).await;
    wait_denied(&db, &as_bob.replace("bob:bob@", ""), find("orders"), "requires authentication").await;

    println!("A custom role grants what it lists, and can be edited");
    wait_allowed(&db, &as_alice, find("orders")).await;
    wait_denied(&db, &as_alice, find("wages"), "not authorized").await;
    wait_denied(&db, &as_alice, insert("orders"), "not authorized").await;
    db.change(clerk(&["find", "insert"])).await;
    wait_allowed(&db, &as_alice, insert("orders")).await;

    println!("A password that is edited in place rotates, the administrator's too");
    let as_old_root = login(&lab, "db-admin-root", PASSWORD).await;
    for (name, old) in [("root", &as_old_root), ("alice", &as_alice)] {
        lab.put_secret(&format!("{name}-password"), json!({"password": "rotated"})).await;
        wait_allowed(&db, &login(&lab, &format!("db-admin-{name}"), "rotated").await, find("orders")).await;
        wait_denied(&db, old, find("orders"), "Authentication failed").await;
    }

    println!("A user outlives the Secret of its password");
    let as_alice = login(&lab, "db-admin-alice", "rotated").await;
    lab.kubectl(&["delete", "secret", "alice-password"]).await.success();
    let alice = user("alice", &[("read", "shop")]);
    db.change(users(&[&alice, &bob])).await;
    wait_allowed(&db, &as_alice, find("wages")).await;
    assert_eq!(lab.secret_text("db-admin-alice", STANDARD).await.unwrap(), as_alice);

    println!("A user that leaves the list is dropped, and one that was made by hand stays until that is asked for");
    db.command(doc! {"createUser": "guest", "pwd": "guest", "roles": [{"role": "read", "db": "shop"}]}).await;
    let as_guest = as_alice.replace("alice:rotated@", "guest:guest@");
    db.change(both(users(&[&alice]), json!({"security": {"roles": []}}))).await;
    wait_denied(&db, &as_bob, find("orders"), "Authentication failed").await;
    wait_for("the role and the dropped user's Secret to go", async || {
        ensure!(db.command(doc! {"rolesInfo": 1}).await["roles"] == json!([]), "the role is there");
        ensure!(!lab.names("secrets").await?.contains(&"secret/till".into()), "the Secret is there");
        Ok(())
    })
    .await;
    wait_allowed(&db, &as_guest, find("orders")).await;
    db.change(json!({"security": {"authentication": {"ignoreUnknownUsers": false}}})).await;
    wait_denied(&db, &as_guest, find("orders"), "Authentication failed").await;
    assert_eq!(db.incarnations().await, before);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_connection_secret_goes_to_another_namespace_only_if_that_allows_it() {
    let lab = Lab::shared("giver").await;
    let taker = lab.neighbour("taker").await;
    lab.put_secret("carol-password", json!({"password": "carol"})).await;
    taker.put_secret("theirs", json!({"mine": "yes"})).await;
    let theirs = taker.object("secret", "theirs").await.unwrap();
    let carol = |secret: &str| {
        let fields = json!({
            "connectionStringSecretName": secret, "connectionStringSecretNamespace": "taker",
            "connectionStringSecretAnnotations": {"team": "shop"},
        });
        users(&[&both(user("carol", &[("read", "shop")]), fields)])
    };
    let db = ReplicaSet::create(&lab, "db", both(carol("login"), json!({"members": 1}))).await;
    db.wait_said("Degraded", "holdfast.dev/accept-secrets-from").await;
    assert_eq!(taker.names("secrets").await.unwrap(), ["secret/theirs"]);

    lab.kubectl(&["annotate", "namespace", "taker", "holdfast.dev/accept-secrets-from=other,giver"]).await.success();
    wait_allowed(&db, &login(&taker, "login", "carol").await, find("orders")).await;
    let metadata = taker.object("secret", "login").await.unwrap()["metadata"].take();
    assert!(metadata["ownerReferences"].is_null() && metadata["annotations"]["team"] == "shop", "{metadata}");
    db.wait_cleared("Degraded").await;

    db.edit(carol("theirs")).await;
    db.wait_said("Degraded", "theirs").await;
    db.delete().await;
    assert_eq!(taker.object("secret", "theirs").await.unwrap(), theirs);
}
