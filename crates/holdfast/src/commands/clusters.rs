//! `clusters add`, `clusters remove` and `clusters list`: the operator's member clusters.

mod access;
mod kubeconfig;
mod registry;

use anyhow::{Context, Result};
use holdfast_reconciler::clusters::MEMBER_LIST;
use holdfast_runtime::Deadline;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::ListParams;
use kube::{Api, Client, Config};

use self::access::Access;
use self::kubeconfig::Entry;
use crate::cluster::{Clusters, with_timeout};
use crate::database::Database;
use crate::find;
use crate::flags::parse_namespace;
use crate::output::{describe, say, table};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Give the operator in --namespace access to a member cluster. Run it again to add namespaces
    Add {
        #[command(flatten)]
        member: Target,
        /// The namespaces that databases may use there, which are made if absent [default: those of an earlier run,
        /// or else all]
        #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_namespace)]
        namespaces: Vec<String>,
        /// The member's API server as the operator's pod reaches it [default: that of an earlier run, or else the
        /// context's]
        #[arg(long, value_name = "URL", value_parser = parse_server)]
        server: Option<String>,
    },
    /// Take that access away. The members that run there are left as they are
    Remove {
        #[command(flatten)]
        member: Target,
    },
    /// Show the member clusters, and the databases that name them
    List,
}

#[derive(clap::Args)]
pub struct Target {
    /// The cluster's name in clusterSpecList
    #[arg(value_parser = parse_name)]
    name: String,
    /// Your kubeconfig's context for that cluster [default: NAME]
    #[arg(long, value_name = "CONTEXT")]
    member_context: Option<String>,
}

impl Target {
    fn context(&self) -> &str {
        self.member_context.as_deref().unwrap_or(&self.name)
    }

    async fn connect(&self, clusters: &Clusters) -> Result<(Config, Access)> {
        let config = clusters.config(self.context()).await?;
        let client = Client::try_from(config.clone()).context("cannot use the kubeconfig")?;
        with_timeout(async { anyhow::Ok(client.apiserver_version().deadline().await?) }).await?;
        Ok((config, Access::new(client, clusters.own.default_namespace(), &self.name)))
    }
}

pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    warn_unless_operator_is_here(&clusters.own).await;
    match args {
        Args::Add { member, namespaces, server } => add(clusters, &member, namespaces, server).await,
        Args::Remove { member } => remove(clusters, &member).await,
        Args::List => list(clusters).await,
    }
}

async fn add(clusters: &Clusters, member: &Target, namespaces: Vec<String>, server: Option<String>) -> Result<()> {
    let name = &member.name;
    // Before anything is granted, in case it cannot be recorded.
    let earlier = registry::read(&clusters.own).await?.server_of(name);
    let (config, access) = member.connect(clusters).await.with_context(|| format!("cannot reach {name}"))?;
    let scope = access.grant(namespaces).await.with_context(|| format!("cannot grant access in {name}"))?;
    let credentials = access.credentials().await.with_context(|| format!("cannot get a token from {name}"))?;
    let entry = Entry::new(server.or(earlier), &config, credentials);
    registry::edit(&clusters.own, |kubeconfig| kubeconfig.set(name, &entry)).await?;
    registry::list_member(&clusters.own, name, true).await?;
    say(format!("The operator reaches {name} at {}, and may use {scope} there.", entry.server));
    if ["//127.", "//localhost", "//[::1]"].iter().any(|local| entry.server.contains(local)) {
        eprintln!("warning: in the operator's pod, that address is the pod itself; give another with --server");
    }
    if member.context() != name {
        say(format!("The other commands look for a context named {name} in your kubeconfig."));
    }
    Ok(())
}

/// The cluster may be gone for good, so the operator forgets it whether or not it answers.
async fn remove(clusters: &Clusters, member: &Target) -> Result<()> {
    let name = &member.name;
    let was_known = registry::edit(&clusters.own, |kubeconfig| kubeconfig.remove(name)).await?;
    registry::list_member(&clusters.own, name, false).await?;
    say(format!("{name} {} a member cluster.", if was_known { "is no longer" } else { "was not" }));
    match async { member.connect(clusters).await?.1.revoke().await }.await {
        Ok(()) => say("The ServiceAccount and RBAC that `clusters add` creates there are gone."),
        Err(error) => eprintln!(
            "warning: any token for {name} is still valid ({}); run this again if the cluster comes back",
            describe(&error)
        ),
    }
    for database in users(&databases(clusters).await, name) {
        eprintln!("warning: {database} still names {name}, and the operator no longer manages its members there");
    }
    Ok(())
}

async fn list(clusters: &Clusters) -> Result<()> {
    let kubeconfig = registry::read(&clusters.own).await?;
    let allowed = registry::member_list(&clusters.own).await?;
    let names = kubeconfig.names();
    let databases = databases(clusters).await;
    if names.is_empty() {
        eprintln!("There are no member clusters in the namespace {}.", clusters.own.default_namespace());
        return Ok(());
    }
    let row = |name: &String| {
        let is_left_out = allowed.as_ref().is_some_and(|allowed| !allowed.contains_key(name));
        let note = if is_left_out { format!("not used: the ConfigMap {MEMBER_LIST} lacks it") } else { String::new() };
        let users = Some(users(&databases, name).join(",")).filter(|users| !users.is_empty());
        [name.clone(), kubeconfig.server_of(name).unwrap_or_default(), users.unwrap_or("-".into()), note]
    };
    say(table(["NAME", "SERVER", "DATABASES", "NOTE"], names.iter().map(row)));
    Ok(())
}

/// Only for information, so a user who may not list them still gets the rest.
async fn databases(clusters: &Clusters) -> Vec<Database> {
    find::all(clusters, None).await.unwrap_or_default()
}

fn users(databases: &[Database], cluster: &str) -> Vec<String> {
    let names_it =
        |database: &&Database| database.engine.member_clusters(&database.object).iter().any(|it| it == cluster);
    databases.iter().filter(names_it).map(Database::to_string).collect()
}

/// Leaving out `--namespace` would put the credentials where no operator looks.
async fn warn_unless_operator_is_here(client: &Client) {
    let ours = ListParams::default().labels("app.kubernetes.io/name=holdfast");
    let found = Api::<Deployment>::default_namespaced(client.clone()).list_metadata(&ours).deadline().await;
    if found.is_ok_and(|found| found.items.is_empty()) {
        let namespace = client.default_namespace();
        eprintln!(
            "warning: no operator is installed in the namespace {namespace}; name the operator's with --namespace"
        );
    }
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    let is_valid = (1..=253).contains(&name.len()) && name.chars().all(|c| c.is_ascii_graphic());
    is_valid.then(|| name.into()).ok_or("use a name without spaces, and give the context with --member-context")
}

fn parse_server(url: &str) -> Result<String, &'static str> {
    let is_valid = |url: http::Uri| {
        url.scheme_str() == Some("https") && url.authority().is_some_and(|it| !it.as_str().contains('@'))
    };
    url.parse().is_ok_and(is_valid).then(|| url.into()).ok_or("write it like https://api.east.example.com:6443")
}
