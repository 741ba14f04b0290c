//! Replica sets go from MongoDB's operator to Holdfast, and back. That operator is not run: its objects are stand-ins,
//! with the names, owners, mounts and files that its source gives them, around real servers.

use anyhow::{Context, ensure};
use holdfast_testkit::mongodb::{
    PASSWORD, ReplicaSet, VERSION, application_database, community, doc, put_administrator, run_command,
};
use holdfast_testkit::{Lab, wait_for};
use mongodb::Client;
use mongodb::bson::Document;
use serde_json::{Value, json};

use crate::checks::*;

const KEY: &str = "TheOriginalsKey";
/// Does what MongoDB's agent does before the server starts. `$0` is the replica set's name.
const MEMBER: &str = r#"
key=/var/lib/mongodb-mms-automation/authentication/keyfile
rm -f $key && echo "$KEY" >$key && chmod 400 $key
cat >/data/automation-mongod.conf <<SETTINGS
net: {bindIp: 0.0.0.0, port: 27017, unixDomainSocket: {enabled: false}}
replication: {replSetName: $0, oplogSizeMB: 128}
security: {authorization: enabled, keyFile: $key}
setParameter: {diagnosticDataCollectionEnabled: false, shutdownTimeoutMillisForSignaledShutdown: 100}
storage: {dbPath: /data, wiredTiger: {engineConfig: {cacheSizeGB: 0.25}}}
SETTINGS
exec mongod -f /data/automation-mongod.conf"#;

/// A replica set as the original runs it.
struct Original<'a> {
    db: &'a ReplicaSet<'a>,
    set: &'static str,
    /// The name and the size of each StatefulSet.
    sets: &'static [(&'static str, i32)],
    /// Each one's claim, path and folder within the claim.
    mounts: &'static [(&'static str, &'static str, &'static str)],
    owners: Value,
}

impl Original<'_> {
    async fn put(&self, api_version: &str, kind: &str, name: &str, rest: Value) {
        let metadata = json!({"name": name, "ownerReferences": self.owners});
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        self.db.lab.apply(&both(object, rest).to_string()).await;
    }

    async fn put_secret(&self, name: &str, entries: Value) {
        self.put("v1", "Secret", name, json!({"stringData": entries})).await;
    }

    /// Its claims would go with its StatefulSets, as a manifest may ask.
    async fn run(&self) {
        let (lab, service) = (self.db.lab, format!("{}-svc", self.set));
        let labels = json!({"app": service});
        let ports = json!([{"name": "mongodb", "port": 27017}]);
        let spec = json!({"clusterIP": "None", "ipFamilyPolicy": "SingleStack", "publishNotReadyAddresses": true, "ports": ports});
        self.put("v1", "Service", &service, json!({"spec": spec})).await;
        let selector = json!([{"op": "add", "path": "/spec/selector", "value": labels}]).to_string();
        lab.kubectl(&["patch", "service", &service, "--type=json", "-p", &selector]).await.success();

        let key_mount = ("key", "/var/lib/mongodb-mms-automation/authentication", "");
        let mounts = self.mounts.iter().chain([&key_mount]);
        let mounts: Value =
            mounts.map(|(name, path, it)| json!({"name": name, "mountPath": path, "subPath": it})).collect();
        let size = |name| if name == "logs-volume" { "2G" } else { "1Gi" };
        let spec = |name| json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size(name)}}});
        let mut claims: Vec<_> =
            self.mounts.iter().map(|it| json!({"metadata": {"name": it.0}, "spec": spec(it.0)})).collect();
        claims.dedup();
        let key = json!({"secretKeyRef": {"name": format!("{}-keyfile", self.set), "key": "keyfile"}});
        let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}});
        let pod = json!({
            "securityContext": {"runAsNonRoot": true, "runAsUser": 2000, "fsGroup": 2000, "seccompProfile": {"type": "RuntimeDefault"}},
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
            "volumes": [{"name": "key", "emptyDir": {}}],
            "containers": [{
                "name": "mongod",
                "image": format!("docker.io/mongodb/mongodb-community-server:{VERSION}-ubi8"),
                "command": ["sh", "-ec", MEMBER, self.set],
                "env": [{"name": "KEY", "valueFrom": key}],
                "volumeMounts": mounts,
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        });
        for (name, replicas) in self.sets {
            let spec = json!({
                "replicas": replicas, "serviceName": service, "selector": {"matchLabels": labels},
                "podManagementPolicy": "Parallel", "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
                "template": {"metadata": {"labels": labels}, "spec": pod}, "volumeClaimTemplates": claims,
            });
            self.put("apps/v1", "StatefulSet", name, json!({"spec": spec})).await;
        }
    }

    fn host(&self, pod: &str) -> String {
        format!("{pod}.{}-svc.{}.svc.cluster.local:27017", self.set, self.db.lab.namespace)
    }

    /// Logs in with the keyfile, as MongoDB's agent does.
    async fn connect(&self, option: &str) -> Client {
        let host = self.host(&format!("{}-0", self.set));
        let uri = format!("mongodb://__system:{KEY}@{host}/?authSource=local&authMechanism=SCRAM-SHA-256&{option}");
        self.db.connect_with(&uri).await.unwrap()
    }

    async fn on_primary(&self, database: &str, command: Document) -> Value {
        let client = self.connect(&format!("replicaSet={}&w=majority", self.set)).await;
        wait_for("a primary", async || run_command(&client, "admin", doc! {"ping": 1}).await).await;
        run_command(&client, database, command).await.unwrap()
    }

    /// Starts a new replica set with one user and one document. Returns the replica set's id.
    async fn bootstrap(&self, user: &str, scram_secret: &str) -> Value {
        self.put_secret(&format!("{}-keyfile", self.set), json!({"keyfile": KEY})).await;
        self.run().await;
        let members = self.sets.iter().flat_map(|&(name, replicas)| {
            let is_arbiter = name.ends_with("-arb");
            (0..replicas).map(move |ordinal| {
                let id = if is_arbiter { 100 + ordinal } else { ordinal };
                doc! {"_id": id, "host": self.host(&format!("{name}-{ordinal}")), "arbiterOnly": is_arbiter}
            })
        });
        let initiate = doc! {"replSetInitiate": {"_id": self.set, "members": Vec::from_iter(members)}};
        let first = self.connect("directConnection=true").await;
        wait_for("every member to answer", async || run_command(&first, "admin", initiate.clone()).await).await;

        for (name, password) in [("mms-automation", "the agent's"), (user, PASSWORD)] {
            self.on_primary("admin", doc! {"createUser": name, "pwd": password, "roles": ["root"]}).await;
        }
        let stored = self.on_primary("admin", doc! {"usersInfo": user, "showCredentials": true}).await;
        let [one, two] = ["SCRAM-SHA-1", "SCRAM-SHA-256"].map(|name| &stored["users"][0]["credentials"][name]);
        let keys = json!({
            "sha1-salt": one["salt"], "sha-1-stored-key": one["storedKey"], "sha-1-server-key": one["serverKey"],
            "sha256-salt": two["salt"], "sha-256-stored-key": two["storedKey"], "sha-256-server-key": two["serverKey"],
        });
        self.put_secret(scram_secret, keys).await;
        self.on_primary("shop", note("first")).await;
        self.on_primary("admin", doc! {"replSetGetConfig": 1}).await["config"]["settings"]["replicaSetId"].take()
    }
}

fn note(text: &str) -> Document {
    doc! {"insert": "notes", "documents": [{"_id": text}], "writeConcern": {"w": 2}}
}

fn notes() -> Document {
    doc! {"distinct": "notes", "key": "_id"}
}

/// Through the connection string that Holdfast publishes.
async fn under_holdfast(db: &ReplicaSet<'_>, command: Document) -> Value {
    let client = db.connect().await.unwrap();
    wait_for("a login", async || run_command(&client, "admin", doc! {"ping": 1}).await).await;
    run_command(&client, "shop", command).await.unwrap()
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_replica_set_goes_to_holdfast_and_back_with_its_objects_users_and_documents() {
    const KEPT: [&str; 6] = [
        "mdbc/db",
        "service/db-svc",
        "secret/db-keyfile",
        "secret/db-admin-root",
        "pvc/data-volume-db-0",
        "pvc/logs-volume-db-arb-0",
    ];
    let lab = Lab::exclusive("takeover").await;
    lab.scale_operator(0).await;
    lab.put_secret("root-password", json!({"password": PASSWORD})).await;
    lab.apply(&community("db", json!({"members": 2, "arbiters": 1})).to_string()).await;
    let db = ReplicaSet::named(&lab, "db");
    let original = Original {
        db: &db,
        set: "db",
        sets: &[("db", 2), ("db-arb", 1)],
        mounts: &[("data-volume", "/data", ""), ("logs-volume", "/var/log/mongodb-mms-automation", "")],
        owners: lab.owned_by("mdbc", "db").await,
    };
    let id = original.bootstrap("root", "db-root-scram-credentials").await;
    original.put_secret("db-admin-root", json!({"username": "root", "password": PASSWORD})).await;
    let uids = lab.uids(&KEPT).await;

    lab.scale_operator(1).await;
    assert_eq!(lab.take_over("db").await, ["ClaimRetention", "Claims", "Secrets", "Pods", "Dependents"]);
    db.wait_running().await;
    db.wait_cleared("Degraded").await;
    assert_eq!(lab.take_over("db").await, [""; 0]);
    assert_eq!(replica_set_id(&db).await, id);
    under_holdfast(&db, note("second")).await;

    lab.scale_operator(0).await;
    lab.follow_guide("migrate-from-mongodb-operator.md", "Stop each database", "db").await;
    // The original refuses a connection Secret whose owner differs in any field.
    assert_eq!(lab.object("secret", "db-admin-root").await.unwrap()["metadata"]["ownerReferences"], original.owners);
    original.run().await;
    assert_eq!(original.on_primary("shop", notes()).await["values"], json!(["first", "second"]));
    assert_eq!(lab.uids(&KEPT).await, uids);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_application_database_keeps_its_journal_and_its_keys() {
    const GEN_KEY: &str = "twenty-four bytes of key";
    let lab = Lab::exclusive("takeover-appdb").await;
    lab.scale_operator(0).await;
    put_administrator(&lab).await;
    let volume = json!({"podSpec": {"persistence": {"single": {"storage": "1Gi"}}}});
    lab.apply(&application_database("om", volume).to_string()).await;
    let db = ReplicaSet::of_ops_manager(&lab, "om");
    let original = Original {
        db: &db,
        set: "om-db",
        sets: &[("om-db", 3)],
        mounts: &[
            ("data", "/data", "data"),
            ("data", "/journal", "journal"),
            ("data", "/var/log/mongodb-mms-automation", "logs"),
        ],
        owners: lab.owned_by("om", "om").await,
    };
    let id = original.bootstrap("mongodb-ops-manager", "om-db-om-user-scram-credentials").await;
    original.put_secret("om-db-om-password", json!({"password": PASSWORD})).await;
    let service = json!({"clusterIP": "None", "selector": {"app": "om-svc"}, "ports": [{"port": 8080}]});
    original.put("v1", "Service", "om-svc", json!({"spec": service})).await;
    lab.put_secret("om-db-connection-string", json!({"connectionString": "mongodb://in another order"})).await;
    assert!(lab.holdfast(&["takeover-check", "om"]).await.failure().contains("om-gen-key is missing"));
    lab.put_secret("om-gen-key", json!({"gen.key": GEN_KEY})).await;

    lab.scale_operator(1).await;
    assert_eq!(lab.take_over("om").await, ["ApiKey", "ClaimRetention", "Claims", "Secrets", "Pods", "Dependents"]);
    db.wait_running().await;
    assert_eq!(replica_set_id(&db).await, id);
    assert_eq!(under_holdfast(&db, notes()).await["values"], json!(["first"]));
    wait_for("the application's StatefulSet and Service", async || {
        lab.object("statefulset", "om").await?;
        let selector = lab.object("service", "om-svc").await?["spec"]["selector"].take();
        selector.get("controller").context("the Service is as it was")?;
        ensure!(lab.names("networkpolicies").await?.is_empty(), "it is isolated like a new installation");
        Ok(())
    })
    .await;
    assert_eq!(lab.secret_text("om-gen-key", "gen.key").await.unwrap(), GEN_KEY);
    assert_eq!(lab.secret_text("om-db-om-password", "password").await.unwrap(), PASSWORD);
}
