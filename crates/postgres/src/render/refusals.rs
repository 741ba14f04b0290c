//! Manifests that would harm the data that is already there. They are judged against the volumes, not against an
//! earlier spec, so they hold across halting, deleting and applying again.

use holdfast_members::secrets::Credentials;
use holdfast_members::{Children, ClaimView, Identity, Observed, Refusal};

use super::DATA_VOLUME;
use crate::api::Postgres;
use crate::validate::{Database, Storage, Version, validate};

pub fn validated(postgres: &Postgres) -> Result<Database, Refusal> {
    validate(postgres).map_err(|invalid| Refusal::new("InvalidSpec", invalid))
}

pub fn check_data(database: &Database, children: &Children) -> Result<(), Refusal> {
    for held in children.data_formats().filter_map(|format| format.parse::<Version>().ok()) {
        database.version.check_change(&held).map_err(|finding| Refusal::new("VersionChangeRefused", finding))?;
    }
    let mut volumes = children.claims.iter().filter(|claim| claim.bound && !claim.deleting && !claim.retired);
    match &database.storage {
        Storage::Durable { bytes, .. } => volumes.find(|claim| *bytes < size(claim)).map_or(Ok(()), |claim| {
            let ClaimView { name, requested, .. } = &**claim;
            let message = format!(
                "spec.storage.resources.requests.storage: {name} has {requested}, and volumes cannot shrink; set it to \
                 {requested} or more, or move the data to a new database"
            );
            Err(Refusal::new("VolumeShrinkRefused", message))
        }),
        Storage::Ephemeral { .. } => volumes.next().map_or(Ok(()), |claim| {
            let message = format!(
                "spec.storageType: claim {} holds this database's data, which Ephemeral storage would leave behind; \
                 use Durable, or delete the claims first",
                claim.name
            );
            Err(Refusal::new("StorageTypeRefused", message))
        }),
    }
}

/// A request that the volume has not grown to may still be taken back.
fn size(claim: &ClaimView) -> u64 {
    if claim.capacity_bytes == 0 { claim.requested_bytes } else { claim.requested_bytes.min(claim.capacity_bytes) }
}

/// A StatefulSet uses any claim of the right name, but only those with our labels are seen, grown and deleted.
pub fn unmanaged_claims(identity: &Identity, database: &Database, observed: &Observed) -> Option<Refusal> {
    let running = observed.members.iter().filter(|member| member.report().is_some());
    let claims: Vec<_> = running
        .filter(|member| member.claims.is_empty())
        .map(|member| format!("{DATA_VOLUME}-{}", member.name))
        .collect();
    (matches!(database.storage, Storage::Durable { .. }) && !claims.is_empty()).then(|| {
        let labels: Vec<_> = identity.selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let message = format!(
            "Holdfast did not make the claims of every member, so it will not grow, check or delete them; hand them \
             over with: kubectl label --overwrite pvc {} {}",
            claims.join(" "),
            labels.join(" ")
        );
        Refusal::new("ClaimsNotManaged", message)
    })
}

/// The superuser is named once, when the data directory is made.
pub fn check_username(
    wanted: Credentials,
    in_use: Option<&Credentials>,
    children: &Children,
) -> Result<Credentials, Refusal> {
    if in_use.is_some_and(|in_use| in_use.username != wanted.username) && children.data_formats().next().is_some() {
        let message = "spec.authSecret: the Secret's username is not the one that the database was created with, and \
                       it cannot change; put the old one back, and add other users with CREATE ROLE";
        return Err(Refusal::new("UsernameChangeRefused", message));
    }
    Ok(wanted)
}
