use holdfast_protocol::Problem;
use holdfast_protocol::access::{Endpoint, Failure};
use k8s_openapi::ByteString;
use serde_json::json;

use super::*;

/// The objects of one server, with an agent that does as it is told.
#[derive(Default)]
struct Server {
    items: Vec<Item>,
    declaration: Declaration,
    outcome: Outcome,
    connections: BTreeMap<String, Option<Sensitive>>,
    vanished: BTreeSet<Id>,
    is_gone: bool,
    seconds: i64,
}

impl Server {
    fn with(objects: &[(Kind, &str, Value)]) -> Self {
        let mut server = Self::default();
        for (kind, name, spec) in objects {
            let mut object = json!({"metadata": {"name": name, "namespace": "demo"}, "spec": spec});
            object["spec"]["postgres"] = "orders".into();
            server.items.push(Item::read(*kind, &serde_json::from_value(object).unwrap()).1);
        }
        server
    }

    fn plan(&mut self) -> Vec<Verdict> {
        let direct = Endpoint { host: "orders.demo.svc".into(), port: 5432, tls: true, ca: None };
        let settings = Settings {
            preferred: Some(Endpoint { host: "pool.demo.svc".into(), ..direct.clone() }),
            direct,
            ..Settings::default()
        };
        let Plan { declaration, verdicts, .. } = plan(&Inputs {
            server: &Key::new("demo", "orders"),
            now: Timestamp::from_second(self.seconds).unwrap(),
            items: &Vec::from_iter(&self.items),
            declaration: &self.declaration,
            outcome: &self.outcome,
            settings: Ok(&settings),
            passwords: &BTreeMap::new(),
            connections: &self.connections,
            vanished: &self.vanished,
            is_server_gone: self.is_gone,
        });
        self.declaration = declaration;
        verdicts
    }

    fn settle(&mut self) -> Vec<Verdict> {
        self.plan();
        self.outcome.serial = self.declaration.serial;
        self.plan()
    }

    fn removal(&self, role: &str) -> Option<Option<Removal>> {
        self.declaration.entries.get(role).map(|entry| entry.removal)
    }
}

fn key(verdict: &Verdict, key: &str) -> String {
    let bytes: ByteString = serde_json::from_value(verdict.secret.as_ref().unwrap()["data"][key].clone()).unwrap();
    String::from_utf8(bytes.0).unwrap()
}

#[test]
fn a_secret_follows_the_server_and_a_second_plan_changes_nothing() {
    let mut server = Server::with(&[(Kind::Database, "shop", json!({"name": "l'é/x", "rotateAfter": "1h"}))]);
    assert!(server.plan()[0].secret.is_none());
    let (first, declared) = (server.settle().remove(0), server.declaration.clone());
    let password = key(&first, "password");
    assert_eq!(
        key(&first, "uri"),
        format!("postgresql://l%27%C3%A9%2Fx:{password}@pool.demo.svc:5432/l%27%C3%A9%2Fx?sslmode=require")
    );
    server.seconds = 3599;
    assert_eq!((&server.plan()[0].state, &server.declaration), (&State::Ready, &declared));
    server.seconds = 3600;
    assert!(server.plan()[0].secret.is_none(), "the server does not have the new password yet");
    assert_ne!(key(&server.settle()[0], "password"), password);
}

#[test]
fn the_older_object_keeps_a_name_and_one_refusal_touches_no_other() {
    let mut server = Server::with(&[
        (Kind::Database, "shop", json!({})),
        (Kind::Role, "same-role", json!({"name": "shop"})),
        (Kind::Database, "same-database", json!({"name": "shop", "owner": "other"})),
        (Kind::Role, "shop", json!({"name": "same-secret"})),
        (Kind::Role, "invalid", json!({"grants": 7})),
        (Kind::Role, "failing", json!({})),
    ]);
    server.plan();
    let revisions = [server.declaration.entries["failing"].revision].into();
    server.outcome.failures.push(Failure { problem: Problem::new("ServerRefused", "no"), revisions });
    let reason = |verdict: Verdict| if let State::Refused(reason, _) = verdict.state { reason } else { String::new() };
    let reasons: Vec<_> = server.settle().into_iter().map(reason).collect();
    assert_eq!(reasons, ["", "NameTaken", "NameTaken", "NameTaken", "InvalidSpec", "ServerRefused"]);
}

#[test]
fn only_a_deletion_that_asks_for_it_drops_anything() {
    use Removal::*;
    for (policy, finalizer, is_gone, removal, waits) in [
        ("Retain", "", false, Some(Some(Disable)), false),
        ("Delete", "", false, Some(Some(Drop)), true),
        ("Delete", "", true, Some(Some(Disable)), false),
        ("Delete", "orphan", false, None, false),
    ] {
        let mut server = Server::with(&[(Kind::Database, "shop", json!({"deletionPolicy": policy}))]);
        server.settle();
        (server.items[0].is_deleted, server.items[0].finalizers, server.is_gone) =
            (true, vec![finalizer.into()], is_gone);
        assert_eq!((server.plan()[0].has_finalizer, server.removal("shop")), (waits, removal), "{policy} {finalizer}");
        assert!(!server.settle()[0].has_finalizer);
        server.items.clear();
        server.settle();
        assert_eq!(server.removal("shop"), None);
    }
}

#[test]
fn an_object_that_is_missing_from_the_cache_keeps_its_login_until_it_is_proved_gone() {
    let mut server = Server::with(&[(Kind::Role, "app", json!({"deletionPolicy": "Delete"}))]);
    server.settle();
    server.items.clear();
    server.settle();
    assert_eq!(server.removal("app"), Some(None));
    server.vanished.insert(("app".into(), Kind::Role));
    server.plan();
    assert_eq!(server.removal("app"), Some(Some(Removal::Disable)));
}

#[test]
fn a_lost_declaration_takes_its_passwords_from_the_secrets_in_use() {
    let mut server = Server::with(&[(Kind::Role, "app", json!({}))]);
    server.connections.insert("app-connection".into(), Some(Sensitive::new("in use")));
    assert_eq!(key(&server.settle()[0], "password"), "in use");
}

#[test]
fn what_does_not_fit_in_the_secret_is_refused_alone() {
    let roles: Vec<_> = (0..200).map(|number| format!("{number:060}")).collect();
    let names: Vec<_> = (0..80).map(|number| format!("r{number}")).collect();
    let objects: Vec<_> = names.iter().map(|name| (Kind::Role, name.as_str(), json!({"memberOf": roles}))).collect();
    let mut server = Server::with(&objects);
    let verdicts = server.settle();
    assert!(
        verdicts[0].state == State::Ready
            && matches!(&verdicts[79].state, State::Refused(it, _) if it == "TooManyObjects")
    );
    assert!(serde_json::to_string(&server.declaration).unwrap().len() < MOST_BYTES + 1024);
}

#[test]
fn a_refused_namesake_cannot_drop_what_was_retained() {
    let mut server = Server::with(&[(Kind::Database, "shop", json!({}))]);
    server.settle();
    server.items[0].is_deleted = true;
    server.plan();
    server.items =
        Server::with(&[(Kind::Database, "shop", json!({"deletionPolicy": "Delete", "name": "postgres"}))]).items;
    server.items[0].uid = "another".into();
    server.plan();
    server.items[0].is_deleted = true;
    assert_eq!((server.plan()[0].has_finalizer, server.removal("shop")), (false, Some(Some(Removal::Disable))));
}
