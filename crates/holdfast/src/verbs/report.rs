//! `report [NAME]`

mod collect;
mod redact;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::StreamExt;
use jiff::Timestamp;

use self::collect::Dossier;
use self::redact::Redactor;
use crate::cluster::Clusters;
use crate::database::{Database, Selection};
use crate::engine::Engine;
use crate::fleet::{self, Entry};
use crate::output::{describe, say};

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
    let mut entries = fleet::survey(&args.selection, clusters).await?;
    // A message can quote a setting, and only the collected databases' settings are known.
    entries.iter_mut().for_each(|entry| entry.message = None);
    let now = Timestamp::now();
    let root = args.to.unwrap_or_else(|| format!("holdfast-report-{}", now.strftime("%Y%m%d-%H%M%S")).into());
    let made = DirBuilder::new().mode(0o700).create(&root);
    made.with_context(|| format!("cannot make {}; name a new directory with --to", root.display()))?;

    let (mut known, mut gaps) = (Vec::new(), Vec::new());
    let examine = async |entry: &Entry| {
        let folder = root.join(format!("{}_{}_{}", entry.namespace, entry.kind, entry.name));
        match read(entry, clusters).await {
            Ok(database) => (folder, Dossier::of_database(&database, args.logs).await),
            Err(error) => (folder, Dossier::missing(describe(&error))),
        }
    };
    let mut dossiers = futures::stream::iter(entries.iter().take(args.limit)).map(examine).buffered(CONCURRENCY);
    while let Some((folder, dossier)) = dossiers.next().await {
        known.push(write(&folder, dossier, &[], &mut gaps)?);
    }
    let shared = Dossier::of_operator(&clusters.own, args.selection.namespace(clusters), args.logs).await;
    let mut heading = vec![format!("Collected by holdfast {} at {now:.0}", env!("CARGO_PKG_VERSION"))];
    heading.extend(shared.facts.iter().cloned());
    write(&root.join("operator"), shared, &known, &mut gaps)?;

    let fleet = if entries.is_empty() { "There are no databases.".into() } else { fleet::render(&entries) };
    heading.extend(gaps.iter().map(|gap| format!("Missing: {gap}")));
    save(&root.join("summary.txt"), &format!("{}\n\n{fleet}\n", heading.join("\n")))?;
    gaps.iter().for_each(|gap| eprintln!("warning: {gap}"));
    say(format!("Wrote {}, with the objects of {} of {} databases.", root.display(), known.len(), entries.len()));
    Ok(())
}

async fn read(entry: &Entry, clusters: &Clusters) -> Result<Database> {
    let engine = Engine::ALL.into_iter().find(|engine| engine.is_called(&entry.kind)).context("no such kind")?;
    Database::read(clusters, engine, &entry.namespace, &entry.name).await
}

/// All that was collected passes through here. Its text is scrubbed of what it and `others` must keep secret.
fn write(folder: &Path, dossier: Dossier, others: &[Redactor], gaps: &mut Vec<String>) -> Result<Redactor> {
    let Dossier { mut objects, secrets, texts, gaps: own_gaps, .. } = dossier;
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
    gaps.extend(own_gaps.iter().map(|gap| scrub(gap)));
    Ok(redactor)
}

fn save(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
