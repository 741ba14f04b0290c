//! `restore NAME --as NEW` and `restore -f FILE`

mod manifest;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use holdfast_reconciler::Catalog;
use holdfast_reconciler::backups::api::BackupPolicy;
use holdfast_reconciler::backups::{LATEST, POLICY_ANNOTATION, check_is_past, restore_target};
use holdfast_reconciler::status::condition::{READY, RECONCILING, STALLED};
use holdfast_runtime::Deadline;
use holdfast_runtime::findings::Invalid;
use jiff::Timestamp;
use kube::{Api, ResourceExt};
use serde_json::Value;

use self::manifest::{RestoreManifest, RestoreOptions};
use crate::api_kind::ApiKind;
use crate::backups::ensure_has_backups;
use crate::catalog;
use crate::cluster::Connection;
use crate::database::Database;
use crate::engine::Engine;
use crate::find;
use crate::flags::parse_duration;
use crate::manifests::{Files, Manifest};
use crate::output::say;
use crate::progress::{Progress, follow};
use crate::sets;
use crate::validation::{self, engine_of};

/// Agents try again by themselves, and the bucket may lack the last seconds for a moment.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// The database whose manifest and backups to take, as NAME or KIND/NAME. It is not changed
    #[arg(required_unless_present = "filename", conflicts_with = "filename", requires = "new_name")]
    name: Option<String>,
    /// Take the manifest from this file, as for a database that is gone
    #[arg(short, long, value_name = "PATH")]
    filename: Option<PathBuf>,
    /// The new database's name [default: the one in the file]
    #[arg(long = "as", value_name = "NAME")]
    new_name: Option<String>,
    /// The point in time to restore, such as 2026-03-01T14:30:00Z or '2026-03-01 14:30:00 UTC'
    #[arg(long, value_parser = parse_target, default_value = LATEST, value_name = "TIME")]
    to: RecoveryTarget,
    /// The backups' path under the policy's prefix [default: that of the manifest's database]
    #[arg(long, value_name = "PATH[@HISTORY]")]
    from: Option<String>,
    /// The new database's BackupPolicy [default: the manifest's]
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// Print the new manifest, and create nothing
    #[arg(long)]
    dry_run: bool,
    /// Create the database, and do not wait for it
    #[arg(long, conflicts_with = "timeout")]
    no_wait: bool,
    /// How long to wait [default: until it ends]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
}

pub async fn run(args: Args, connection: &Connection) -> Result<()> {
    let (engine, source) = source(&args, connection).await?;
    ensure_has_backups(engine)?;
    let namespace = match connection.namespace().or(source["metadata"]["namespace"].as_str()) {
        Some(namespace) => namespace.to_owned(),
        None => connection.connect().await?.default_namespace().to_owned(),
    };
    let options = RestoreOptions {
        namespace: &namespace,
        name: args.new_name.as_deref(),
        from: args.from.as_deref(),
        to: args.to.0,
        policy: args.policy.as_deref(),
        is_from_file: args.filename.is_some(),
    };
    let RestoreManifest { object, notes } = options.manifest(engine, &source)?;
    let manifest = Manifest { path: PathBuf::new(), object };
    let errors_in = |catalog: &Catalog| validation::findings(ApiKind::Database(engine), &manifest, catalog).errors;
    let mut errors = errors_in(&Catalog::default());
    // A dry run of a file needs no cluster, unless its version may be an entry of the cluster's catalog.
    if errors.iter().any(|error| error.field == "spec.version") && engine.catalog_kind().is_some() {
        errors = errors_in(&catalog::in_cluster(&connection.connect().await?).await?);
    }
    ensure!(errors.is_empty(), "the new database would be refused: {}", Invalid(errors));
    notes.iter().for_each(|note| eprintln!("note: {note}"));
    if args.dry_run {
        say(serde_saphyr::to_string(&manifest.object)?.trim_end());
        return Ok(());
    }

    let mut object = manifest.object;
    // Every served version of a kind has the same schema.
    object["apiVersion"] = engine.resource().api_version.into();
    let object = serde_json::from_value(object)?;
    let mut database = Database { clusters: connection.clusters().await?, engine, object };
    ensure_is_new(&database).await?;
    let created = database.api().create(&Default::default(), &database.object).deadline().await;
    database.object = created.with_context(|| format!("cannot create {database}"))?;
    say(format!("{} {database} is created.", engine.resource().kind));
    if args.no_wait {
        return Ok(());
    }
    let hint = format!("kubectl holdfast status {}", database.argument());
    let mut stalled_since = None;
    let poll = async || {
        database.object = database.api().get(&database.name()).deadline().await?;
        Ok(progress(&database, &mut stalled_since))
    };
    follow(args.timeout, &hint, poll).await
}

/// Absent for the latest.
#[derive(Clone)]
struct RecoveryTarget(Option<Timestamp>);

fn parse_target(text: &str) -> Result<RecoveryTarget> {
    let Some(time) = restore_target(text).map_err(anyhow::Error::msg)? else { return Ok(RecoveryTarget(None)) };
    check_is_past(time, Timestamp::now()).map_err(anyhow::Error::msg)?;
    Ok(RecoveryTarget(Some(time)))
}

async fn source(args: &Args, connection: &Connection) -> Result<(Engine, Value)> {
    let Some(path) = &args.filename else {
        let name = args.name.as_deref().unwrap_or_default();
        let database = find::preferring(&connection.clusters().await?, name, |engine| engine.has_backups()).await?;
        return Ok((database.engine, serde_json::to_value(&database.object)?));
    };
    let manifests = Files::from(vec![path.clone()]).read().into_iter().collect::<Result<Vec<_>>>()?;
    let mut databases: Vec<_> = manifests.into_iter().filter_map(|it| Some((engine_of(&it)?, it.object))).collect();
    ensure!(databases.len() == 1, "{} holds {} databases; give a file with one", path.display(), databases.len());
    Ok(databases.remove(0))
}

/// A database that finds data on its volumes restores nothing, and would pass for restored.
async fn ensure_is_new(database: &Database) -> Result<()> {
    const REMEDY: &str = "A restore fills only a new database, so give it another name with --as";
    let existing = database.api().get_metadata_opt(&database.name()).deadline().await;
    ensure!(existing.with_context(|| format!("cannot read {database}"))?.is_none(), "{database} exists. {REMEDY}");
    let claims: Vec<_> = sets::all_children(database).await?.claims.iter().map(|claim| claim.name.clone()).collect();
    ensure!(
        claims.is_empty(),
        "an earlier {database} left the claims {}. {REMEDY}; or apply its manifest again to use the data in them",
        claims.join(", ")
    );
    let namespace = database.namespace();
    let policy = &database.object.annotations()[POLICY_ANNOTATION];
    let policies = Api::<BackupPolicy>::namespaced(database.clusters.own.clone(), &namespace);
    // Somebody who may not read policies learns of a missing one from the status.
    if let Ok(None) = policies.get_metadata_opt(policy).deadline().await {
        bail!("there is no BackupPolicy {policy} in the namespace {namespace}; create it first, with its Secrets");
    }
    Ok(())
}

fn progress(database: &Database, stalled_since: &mut Option<Instant>) -> Result<Progress> {
    let conditions = database.conditions();
    let holds = |kind: &str| conditions.iter().find(|it| it.type_ == kind && it.status == "True");
    if holds(READY).is_some() {
        return Ok(Progress::Done(format!("{database} is restored and ready.")));
    }
    let stall = holds(STALLED);
    *stalled_since = stall.map(|_| stalled_since.unwrap_or_else(Instant::now));
    if let Some(stall) = stall.filter(|_| stalled_since.is_some_and(|since| since.elapsed() > STALL_TIMEOUT)) {
        bail!("{}: {}. {database} stays, and goes on once that is fixed", stall.reason, stall.message);
    }
    let step = stall.or(holds(RECONCILING)).or(conditions.iter().find(|it| it.type_ == READY));
    Ok(Progress::Running(step.map_or("waiting for the operator".into(), |step| step.message.clone())))
}
