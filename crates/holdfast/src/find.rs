//! Finding databases of any engine.

use anyhow::{Context, Result, bail};
use holdfast_runtime::syntax::is_dns_subdomain;
use holdfast_runtime::{Deadline, Error};
use kube::api::ListParams;
use serde::Serialize;
use serde_json::json;

use crate::api_kind::ApiKind;
use crate::cluster::Clusters;
use crate::database::Database;
use crate::engine::{self, ENGINES, Engine};
use crate::pagination::{any_kind, visit_all};

/// The arguments of a command that takes one database or many.
#[derive(clap::Args)]
pub struct Selection {
    /// The database, as NAME or KIND/NAME. A command that can do without takes all in the namespace
    pub name: Option<String>,
    /// Take the databases of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    pub all_namespaces: bool,
}

impl Selection {
    pub async fn find(&self, clusters: &Clusters) -> Result<Vec<Database>> {
        self.map(clusters, |database| database).await
    }

    /// The same, but it holds only what `keep` makes of each in memory.
    pub async fn map<T>(&self, clusters: &Clusters, keep: impl Fn(Database) -> T) -> Result<Vec<T>> {
        match &self.name {
            Some(name) => Ok(vec![keep(one(clusters, name).await?)]),
            None => list(clusters, self.namespace(clusters), keep).await,
        }
    }

    /// A named database's own JSON, and otherwise a list of `items`.
    pub fn json(&self, items: &[impl Serialize]) -> Result<String> {
        Ok(match items {
            [item] if self.name.is_some() => serde_json::to_string_pretty(item)?,
            _ => serde_json::to_string_pretty(&json!({"items": items}))?,
        })
    }

    /// `None` for all.
    pub fn namespace<'a>(&self, clusters: &'a Clusters) -> Option<&'a str> {
        (!self.all_namespaces).then(|| clusters.own.default_namespace())
    }
}

/// The database `NAME` or `KIND/NAME` in the default namespace.
pub async fn one(clusters: &Clusters, argument: &str) -> Result<Database> {
    preferring(clusters, argument, |_| true).await
}

/// The same, but of several with that name it takes the one whose engine `suits` the command.
pub async fn preferring(clusters: &Clusters, argument: &str, suits: fn(Engine) -> bool) -> Result<Database> {
    let (engines, name) = parse(argument)?;
    let mut found = get(clusters, engines.into_iter().map(|engine| (engine, name)).collect()).await?;
    if found.iter().any(|database| suits(database.engine)) {
        found.retain(|database| suits(database.engine));
    }
    if found.len() > 1 {
        let choices: Vec<_> = found.iter().map(|it| format!("{}/{name}", it.engine.profile().short_name)).collect();
        bail!("several databases are named {name}; write {}", choices.join(" or "));
    }
    let namespace = clusters.own.default_namespace();
    found.pop().with_context(|| {
        format!("there is no database {argument:?} in the namespace {namespace}; check the name, or pass --namespace")
    })
}

/// The databases whose StatefulSet could have this name.
pub async fn by_set(clusters: &Clusters, set: &str) -> Result<Vec<Database>> {
    let names = |&engine: &Engine| engine.databases_of_set(set).into_iter().map(move |name| (engine, name));
    get(clusters, ENGINES.iter().flat_map(names).collect()).await
}

/// The databases in one namespace, or in all.
pub async fn all(clusters: &Clusters, namespace: Option<&str>) -> Result<Vec<Database>> {
    list(clusters, namespace, |database| database).await
}

async fn get(clusters: &Clusters, names: Vec<(Engine, &str)>) -> Result<Vec<Database>> {
    let namespace = clusters.own.default_namespace();
    let mut answers = Vec::new();
    for (engine, name) in names.into_iter().filter(|(_, name)| is_dns_subdomain(name)) {
        let found = any_kind(&clusters.own, Some(namespace), &engine.resource()).get_opt(name).deadline().await;
        let database = |object| Database { clusters: clusters.clone(), engine, object };
        let is_final = found.as_ref().is_err_and(|error| !is_forbidden(error));
        answers.push((engine, found.map(|found| Vec::from_iter(found.map(database)))));
        if is_final {
            break;
        }
    }
    merge(answers)
}

async fn list<T>(clusters: &Clusters, namespace: Option<&str>, keep: impl Fn(Database) -> T) -> Result<Vec<T>> {
    let list = async |engine: Engine| {
        let api = any_kind(&clusters.own, namespace, &engine.resource());
        let mut kept = Vec::new();
        let visit = |object| kept.push(keep(Database { clusters: clusters.clone(), engine, object }));
        let listed = visit_all(&api, ListParams::default(), visit).await;
        match listed.map(|()| kept) {
            // The engine's CRD is not installed.
            Err(error) if error.is_not_found() => (engine, Ok(Vec::new())),
            listed => (engine, listed),
        }
    };
    merge(futures::future::join_all(ENGINES.iter().copied().map(list)).await)
}

fn is_forbidden(error: &Error) -> bool {
    error.code() == Some(403)
}

/// A user's RBAC may cover only some kinds. The others are skipped, unless that leaves none.
fn merge<T>(answers: Vec<(Engine, Result<Vec<T>, Error>)>) -> Result<Vec<T>> {
    let reads_some = answers.iter().any(|(_, answer)| answer.is_ok());
    let mut databases = Vec::new();
    for (engine, answer) in answers {
        if !(reads_some && answer.as_ref().is_err_and(is_forbidden)) {
            databases.extend(answer.with_context(|| format!("cannot read {}", ApiKind::Database(engine).crd_name()))?);
        }
    }
    Ok(databases)
}

/// The engines that `NAME` or `KIND/NAME` may be of, and the name.
pub fn parse(argument: &str) -> Result<(Vec<Engine>, &str)> {
    let Some((kind, name)) = argument.rsplit_once('/') else { return Ok((ENGINES.into(), argument)) };
    let engine = engine::named(kind).with_context(|| {
        let kinds = ENGINES.iter().map(|engine| engine.profile().short_name).collect::<Vec<_>>().join(", ");
        format!(
            "{kind:?} is not a kind of database ({kinds}); write {name} alone, and give its namespace with --namespace"
        )
    })?;
    Ok((vec![engine], name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_named_as_for_kubectl() {
        for (argument, want) in [
            ("a", Some("postgres mongodb opsmanager mdb aerospike pgbouncer")),
            ("pg/a", Some("postgres")),
            ("MongoDBCommunity/a", Some("mongodb")),
            ("mongodbcommunity.mongodbcommunity.mongodb.com/a", Some("mongodb")),
            ("opsmanagers.mongodb.com/a", Some("opsmanager")),
            ("mdb/a", Some("mdb")),
            ("mongodb.mongodb.com/a", Some("mdb")),
            ("postgres.example.com/a", None),
            ("shop/a", None),
        ] {
            let names = |engines: Vec<Engine>| engines.iter().map(|it| it.name()).collect::<Vec<_>>().join(" ");
            let parsed = parse(argument).ok().map(|(engines, name)| (names(engines), name));
            assert_eq!(parsed, want.map(|engines| (engines.to_owned(), "a")), "{argument}");
        }
    }
}
