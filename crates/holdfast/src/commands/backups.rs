//! `backups [NAME]`

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::StreamExt;
use holdfast_protocol::Role;
use holdfast_reconciler::backups::POLICY_ANNOTATION;
use holdfast_reconciler::backups::api::{Backup, BackupStatus, database_of};
use kube::{Api, ResourceExt};
use serde::Serialize;

use crate::backups::BackupSummary;
use crate::cluster::Clusters;
use crate::database::{CONCURRENCY, Database};
use crate::find::Selection;
use crate::membership::Membership;
use crate::output::{Format, Output, say, table};
use crate::pagination::list_all;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    output: Output,
}

/// One database, which need not exist any more. Its JSON form is a public interface.
#[derive(Default, Serialize)]
struct Listing {
    namespace: String,
    name: String,
    kind: String,
    exists: bool,
    #[serde(flatten)]
    archive: Option<BackupSummary>,
    /// Oldest first.
    backups: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    #[serde(flatten)]
    status: BackupStatus,
}

pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    let databases = args.selection.find(clusters).await?;
    let api = match args.selection.all_namespaces {
        true => Api::<Backup>::all(clusters.own.clone()),
        false => Api::default_namespaced(clusters.own.clone()),
    };
    let mut backups = list_all(&api, Default::default()).await.context("cannot list backups.holdfast.dev")?;
    backups.sort_by_key(|backup| backup.creation_timestamp());

    let listings: Vec<_> = futures::stream::iter(&databases).map(listing).buffered(CONCURRENCY).collect().await;
    let key = |it: &Listing| (it.namespace.clone(), it.name.clone(), it.kind.clone());
    let mut listings: BTreeMap<_, _> = listings.into_iter().map(|listing| (key(&listing), listing)).collect();
    for backup in backups {
        let Some(database) = database_of(&backup) else { continue };
        let namespace = backup.namespace().unwrap_or_default();
        let name = database.name;
        let kind = database.kind;
        let gone = Listing { namespace, name, kind, ..Listing::default() };
        if args.selection.name.is_none() || listings.contains_key(&key(&gone)) {
            let entry = Entry { name: backup.name_any(), status: backup.status.unwrap_or_default() };
            listings.entry(key(&gone)).or_insert(gone).backups.push(entry);
        }
    }
    let listings: Vec<_> = listings.into_values().collect();
    match (args.output.format, listings.as_slice()) {
        (Format::Json, all) => say(args.selection.json(all)?),
        (Format::Text, []) => eprintln!("There are no databases and no backups."),
        (Format::Text, _) => say(listings.iter().map(render).collect::<Vec<_>>().join("\n\n")),
    }
    Ok(())
}

async fn listing(database: &Database) -> Listing {
    // If the primary does not answer, the recovery window is the one in the status.
    let membership = match database.object.annotations().contains_key(POLICY_ANNOTATION) {
        true => Membership::read_live(database, |member| member.report.role == Role::Primary).await.unwrap_or_default(),
        false => Default::default(),
    };
    Listing {
        namespace: database.namespace(),
        name: database.name(),
        kind: database.engine.resource().kind,
        exists: true,
        archive: BackupSummary::new(&database.object, &database.conditions(), &membership),
        backups: Vec::new(),
    }
}

fn render(Listing { namespace, name, kind, exists, archive, backups }: &Listing) -> String {
    let or_dash = |text: &str| if text.is_empty() { "-".to_owned() } else { text.to_owned() };
    let mut lines = vec![format!("{kind} {namespace}/{name}{}", if *exists { "" } else { " (does not exist)" })];
    match archive {
        Some(archive @ BackupSummary { status, .. }) => {
            lines.push(format!("Policy:   {}", or_dash(&status.policy)));
            lines.push(format!("Location: {}", or_dash(&status.location)));
            lines.push(format!("History:  {}", or_dash(&status.history)));
            lines.push(format!("Window:   {}", archive.window()));
            lines.extend(status.next_backup_time.as_ref().map(|time| format!("Next:     {time}")));
            lines.extend(archive.notice());
        }
        None => lines.extend(exists.then(|| "Policy:   none".to_owned())),
    }
    let row = |Entry { name, status }: &Entry| {
        let phase = format!("{:?}", status.phase);
        let started = status.start_time.clone().unwrap_or_default();
        let BackupStatus { member, duration, size, stored_size, message, .. } = status;
        let cells = [name, &phase, member, &started, duration, size, stored_size].map(|cell| or_dash(cell));
        let [name, phase, member, started, duration, size, stored] = cells;
        [name, phase, member, started, duration, size, stored, message.clone()]
    };
    if !backups.is_empty() {
        let header = ["BACKUP", "PHASE", "MEMBER", "STARTED", "DURATION", "SIZE", "STORED", "NOTE"];
        lines.push(format!("\n{}", table(header, backups.iter().map(row))));
    }
    lines.join("\n")
}
