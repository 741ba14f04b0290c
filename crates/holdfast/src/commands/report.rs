//! `report [NAME]`

mod collect;
mod redact;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::StreamExt;
use holdfast_runtime::Deadline;
use jiff::Timestamp;

use self::collect::Collected;
use self::redact::Redactor;
use crate::cluster::Clusters;
use crate::database::Database;
use crate::engine;
use crate::find::Selection;
use crate::fleet::{self, Entry};
use crate::output::{describe, say};
use crate::pagination::any_kind;

/// How many databases are read at a time.
const CONCURRENCY: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The directory to make [default: holdfast-report-TIME]
    #[arg(long, value_name = "PATH")]
    to: Option<PathBuf>,
    /// How many databases get their objects collected, worst first. The others get a line
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    limit: usize,
    /// Add the pods' latest logs. A server's can quote statements and data, so read them before you share them
    #[arg(long)]
    logs: bool,
}

/// What cannot be read is listed in the report, so only a failure to list the databases or to write fails the command.
pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    let mut entries = fleet::list(&args.selection, clusters).await?;
    // A message can quote a setting, and only the collected databases' settings are known.
    entries.iter_mut().for_each(|entry| entry.message = None);
    let now = Timestamp::now();
    let root = args.to.unwrap_or_else(|| format!("holdfast-report-{}", now.strftime("%Y%m%d-%H%M%S")).into());
    let made = DirBuilder::new().mode(0o700).create(&root);
    made.with_context(|| format!("cannot make {}; name a new directory with --to", root.display()))?;

    let mut redactors = Vec::new();
    let mut errors = Vec::new();
    let collect = async |entry: &Entry| {
        let folder = root.join(format!("{}_{}_{}", entry.namespace, entry.kind, entry.name));
        match read(entry, clusters).await {
            Ok(database) => (folder, Collected::of_database(&database, args.logs).await),
            Err(error) => (folder, Collected::missing(describe(&error))),
        }
    };
    let mut collections = futures::stream::iter(entries.iter().take(args.limit)).map(collect).buffered(CONCURRENCY);
    while let Some((folder, collected)) = collections.next().await {
        redactors.push(write(&folder, collected, &[], &mut errors)?);
    }
    let shared = Collected::of_operator(&clusters.own, args.selection.namespace(clusters), args.logs).await;
    let mut heading = vec![format!("Collected by holdfast {} at {now:.0}", env!("CARGO_PKG_VERSION"))];
    heading.extend(shared.facts.iter().cloned());
    write(&root.join("operator"), shared, &redactors, &mut errors)?;

    let fleet = if entries.is_empty() { "There are no databases.".into() } else { fleet::render(&entries) };
    heading.extend(errors.iter().map(|error| format!("Missing: {error}")));
    save(&root.join("summary.txt"), &format!("{}\n\n{fleet}\n", heading.join("\n")))?;
    errors.iter().for_each(|error| eprintln!("warning: {error}"));
    say(format!("Wrote {}, with the objects of {} of {} databases.", root.display(), redactors.len(), entries.len()));
    Ok(())
}

async fn read(entry: &Entry, clusters: &Clusters) -> Result<Database> {
    let Entry { kind, namespace, name, .. } = entry;
    let engine = engine::named(kind).context("no such kind")?;
    let object = any_kind(&clusters.own, Some(namespace), &engine.resource()).get(name).deadline().await;
    let object = object.with_context(|| format!("cannot read {namespace}/{name}"))?;
    Ok(Database { clusters: clusters.clone(), engine, object })
}

/// All that was collected passes through here. Its text is scrubbed of what it and `others` must keep secret.
fn write(folder: &Path, collected: Collected, others: &[Redactor], errors: &mut Vec<String>) -> Result<Redactor> {
    let Collected { mut objects, secrets, texts, errors: own_errors, .. } = collected;
    let mut redactor = Redactor::default();
    secrets.iter().for_each(|secret| redactor.learn_secret(secret));
    objects.iter_mut().for_each(|object| redactor.withhold(object));
    let scrub = |text: &str| others.iter().fold(redactor.scrub(text), |text, other| other.scrub(&text));
    objects.iter_mut().for_each(|object| redact::scrub_messages(object, &scrub));

    fs::create_dir(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    save(&folder.join("objects.json"), &format!("{}\n", serde_json::to_string_pretty(&objects)?))?;
    for (name, text) in texts {
        save(&folder.join(name), &scrub(&text))?;
    }
    errors.extend(own_errors.iter().map(|error| scrub(error)));
    Ok(redactor)
}

fn save(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
