//! How to reach the database that a store refers to, read from resources that may be another operator's. Pure.

use holdfast_protocol::Sensitive;
use serde_json::Value;

use super::Connection;
use holdfast_mongodb::model::MAX_MEMBERS;
use holdfast_mongodb::replica_set::escape;

const DEFAULT_PORT: u64 = 27017;
const TIMEOUTS: &str = "connectTimeoutMS=20000&serverSelectionTimeoutMS=20000";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Database {
    pub hosts: Vec<String>,
    pub replica_set: Option<String>,
    pub tls: bool,
    /// Absent if clients need not log in.
    pub mechanism: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub name: String,
    pub database: String,
    /// The name and key of each Secret that may hold the password. The first that exists counts.
    pub passwords: Vec<(String, String)>,
}

impl Database {
    pub fn connection(&self, login: Option<(&Account, &Sensitive)>) -> Connection {
        let (mut user, mut options) = (String::new(), Vec::new());
        if let Some(((account, password), mechanism)) = login.zip(self.mechanism) {
            user = format!("{}:{}@", escape(&account.name), escape(password.expose()));
            options.push(format!("authMechanism={mechanism}&authSource={}", escape(&account.database)));
        }
        options.push(TIMEOUTS.into());
        options.extend(self.replica_set.as_ref().map(|name| format!("replicaSet={}", escape(name))));
        options.extend(self.tls.then(|| "ssl=true".into()));
        let uri = format!("mongodb://{user}{}/?{}", self.hosts.join(","), options.join("&"));
        Connection { uri: Sensitive::new(uri), tls: self.tls }
    }

    /// From a `MongoDB` of `mongodb.com/v1`, whose status has no address.
    pub fn of_enterprise(resource: &Value, cluster_domain: &str) -> Result<Self, String> {
        let (name, namespace) = (text(&resource["metadata"]["name"], ""), text(&resource["metadata"]["namespace"], ""));
        let spec = &resource["spec"];
        if spec["topology"] == "MultiCluster" {
            return Err("spans clusters, and Holdfast cannot tell its hosts; make this store in Ops Manager".into());
        }
        let (stem, count, process, replica_set) = match text(&spec["type"], "") {
            "ReplicaSet" => (name.to_owned(), spec["members"].as_u64(), spec, Some(name.to_owned())),
            "Standalone" => (name.to_owned(), Some(1), spec, None),
            "ShardedCluster" => (format!("{name}-mongos"), spec["mongosCount"].as_u64(), &spec["mongos"], None),
            _ => return Err("is no ReplicaSet, Standalone or ShardedCluster".into()),
        };
        let service = format!("{name}-svc");
        let domain = text(&spec["clusterDomain"], cluster_domain);
        let inside = format!("{}.{namespace}.svc.{domain}", text(&spec["service"], &service));
        let domain = text(&spec["externalAccess"]["externalDomain"], &inside);
        let config = &process["additionalMongodConfig"];
        let port = config["net"]["port"].as_u64().or(config["net.port"].as_u64()).unwrap_or(DEFAULT_PORT);
        let hosts = (0..count.unwrap_or(0).min(MAX_MEMBERS.into())).map(|it| format!("{stem}-{it}.{domain}:{port}"));
        let security = &spec["security"];
        let authentication = &security["authentication"];
        let mechanism = (authentication["enabled"] == true).then(|| mechanism(&authentication["modes"])).transpose()?;
        let tls = security["tls"]["enabled"] == true || !text(&security["certsSecretPrefix"], "").is_empty();
        Self { hosts: hosts.collect(), replica_set, tls, mechanism }.checked()
    }

    pub fn of_community(resource: &Value) -> Result<Self, String> {
        let security = &resource["spec"]["security"];
        let uri = text(&resource["status"]["mongoUri"], "");
        let replica_set = uri.split(['?', '&']).find_map(|option| option.strip_prefix("replicaSet="));
        let database = Self {
            hosts: hosts_of(uri).map(String::from).collect(),
            replica_set: replica_set.map(String::from),
            tls: security["tls"]["enabled"] == true,
            mechanism: Some(mechanism(&security["authentication"]["modes"])?),
        };
        database.checked()
    }

    fn checked(self) -> Result<Self, String> {
        let is_host = |host: &String| host.chars().all(|c| c.is_ascii_alphanumeric() || ".-:".contains(c));
        if self.hosts.is_empty() || !self.hosts.iter().all(is_host) {
            return Err("has no usable hosts yet".into());
        }
        Ok(self)
    }
}

impl Account {
    /// From a `MongoDBUser`, which must be one of that database's.
    pub fn of_enterprise(user: &Value, database: &str) -> Option<Self> {
        let spec = Some(&user["spec"]).filter(|spec| spec["mongodbResourceRef"]["name"] == database)?;
        Some(Self {
            name: spec["username"].as_str()?.into(),
            database: text(&spec["db"], "admin").into(),
            passwords: vec![password(&spec["passwordSecretKeyRef"])?],
        })
    }

    pub fn of_community(resource: &Value, name: &str) -> Option<Self> {
        let user = resource["spec"]["users"].as_array()?.iter().find(|user| user["name"] == name)?;
        let database = text(&user["db"], "admin");
        // The password's own Secret may be deleted, but the connection Secret repeats it.
        let usual = format!("{}-{database}-{name}", text(&resource["metadata"]["name"], "")).to_lowercase();
        let usual = usual.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        let connection = (text(&user["connectionStringSecretName"], &usual).into(), "password".into());
        let passwords = vec![password(&user["passwordSecretRef"])?, connection];
        Some(Self { name: name.into(), database: database.into(), passwords })
    }
}

pub fn hosts_of(uri: &str) -> impl Iterator<Item = &str> {
    let authority = uri.split_once("://").and_then(|(_, rest)| rest.split(['/', '?']).next()).unwrap_or_default();
    authority.rsplit('@').next().unwrap_or_default().split(',').filter(|host| !host.is_empty())
}

fn password(reference: &Value) -> Option<(String, String)> {
    Some((reference["name"].as_str()?.into(), text(&reference["key"], "password").into()))
}

fn mechanism(modes: &Value) -> Result<&'static str, String> {
    let modes = modes.as_array().map(Vec::as_slice).unwrap_or_default();
    let has = |mode: &str| modes.iter().any(|given| given == mode);
    match () {
        () if modes.is_empty() || has("SCRAM") || has("SCRAM-SHA-256") => Ok("SCRAM-SHA-256"),
        () if has("SCRAM-SHA-1") => Ok("SCRAM-SHA-1"),
        () => Err("takes no SCRAM login, and a store can use no other; add SCRAM to its modes".into()),
    }
}

fn text<'a>(value: &'a Value, default: &'a str) -> &'a str {
    value.as_str().filter(|text| !text.is_empty()).unwrap_or(default)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn enterprise(spec: Value) -> Result<Database, String> {
        Database::of_enterprise(&json!({"metadata": {"name": "m", "namespace": "n"}, "spec": spec}), "d")
    }

    #[test]
    fn another_operators_database_is_found_by_its_type() {
        for (spec, want) in [
            (json!({"type": "ReplicaSet", "members": 2}), Ok("m-0.m-svc.n.svc.d:27017,m-1.m-svc.n.svc.d:27017")),
            (json!({"type": "ShardedCluster", "mongosCount": 1, "service": "s"}), Ok("m-mongos-0.s.n.svc.d:27017")),
            (json!({"type": "Standalone", "additionalMongodConfig": {"net": {"port": 1}}}), Ok("m-0.m-svc.n.svc.d:1")),
            (json!({"type": "Standalone", "service": "a/?b"}), Err(())),
            (
                json!({"type": "Standalone", "security": {"authentication": {"enabled": true, "modes": ["X509"]}}}),
                Err(()),
            ),
        ] {
            let got = enterprise(spec.clone()).map(|database| database.hosts.join(",")).map_err(drop);
            assert_eq!(got, want.map(String::from), "{spec}");
        }
    }

    #[test]
    fn a_login_is_escaped_and_must_belong_to_the_database() {
        let security = json!({"certsSecretPrefix": "p", "authentication": {"enabled": true, "modes": ["SCRAM"]}});
        let database = enterprise(json!({"type": "ReplicaSet", "members": 1, "security": security})).unwrap();
        let user = json!({"spec": {
            "username": "a@b", "mongodbResourceRef": {"name": "m"}, "passwordSecretKeyRef": {"name": "p"},
        }});
        assert_eq!(Account::of_enterprise(&user, "other"), None);
        let account = Account::of_enterprise(&user, "m").unwrap();
        assert_eq!(
            database.connection(Some((&account, &Sensitive::new("p/: ?")))).uri.expose(),
            format!(
                "mongodb://a%40b:p%2F%3A%20%3F@m-0.m-svc.n.svc.d:27017/?authMechanism=SCRAM-SHA-256&authSource=admin&\
                 {TIMEOUTS}&replicaSet=m&ssl=true"
            )
        );
    }
}
