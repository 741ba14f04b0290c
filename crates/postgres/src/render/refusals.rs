//! Manifests that would harm the data that is already there. They are judged against the volumes, not against an
//! earlier spec, so they hold across halting, deleting and applying again.

use holdfast_members::secrets::Credentials;
use holdfast_members::{Children, ClaimView, Identity, Observed, Refusal};

use super::DATA_VOLUME;
use crate::api::Postgres;
use crate::validate::{Database, Storage, Version, validate};

const SIZE: &str = "spec.storage.resources.requests.storage";

pub fn validated(postgres: &Postgres) -> Result<Database, Refusal> {
    validate(postgres).map_err(|invalid| Refusal::new("InvalidSpec", invalid))
}

pub fn check_data(database: &Database, children: &Children) -> Result<(), Refusal> {
    for held in children.data_formats().filter_map(|format| format.parse::<Version>().ok()) {
        database.version.check_change(&held).map_err(|finding| Refusal::new("VersionChangeRefused", finding))?;
    }
    match &database.storage {
        // Claims that were grown by hand or by a resizer do not make an unchanged manifest a shrink.
        Storage::Durable { bytes, .. } if children.accepted_bytes(DATA_VOLUME).is_some_and(|size| size <= *bytes) => {
            Ok(())
        }
        Storage::Durable { bytes, .. } => match volumes(children).min_by_key(|claim| size(claim)) {
            Some(claim @ ClaimView { name, requested, .. }) if *bytes < size(claim) => {
                let remedy = format!("set it to {requested} or more, or move the data to a new database");
                let message = format!("{SIZE}: {name} has {requested}, and volumes cannot shrink; {remedy}");
                Err(Refusal::new("VolumeShrinkRefused", message))
            }
            _ => Ok(()),
        },
        Storage::Ephemeral { .. } => volumes(children).next().map_or(Ok(()), |claim| {
            let message = format!(
                "spec.storageType: claim {} holds this database's data, which Ephemeral storage would leave behind; \
                 use Durable, or delete the claims first",
                claim.name
            );
            Err(Refusal::new("StorageTypeRefused", message))
        }),
    }
}

pub fn larger_claims(database: &Database, children: &Children) -> Option<Refusal> {
    let Storage::Durable { bytes, .. } = database.storage else { return None };
    let ClaimView { name, requested, .. } =
        volumes(children).filter(|claim| size(claim) > bytes).max_by_key(|claim| size(claim))?;
    let message = format!(
        "{SIZE}: {name} has grown to {requested}, so a new member's volume may be too small; set it to {requested}"
    );
    Some(Refusal::new("VolumeLargerThanSpec", message))
}

fn volumes(children: &Children) -> impl Iterator<Item = &ClaimView> {
    children.claims.iter().map(|claim| &**claim).filter(|claim| claim.bound && !claim.deleting && !claim.retired)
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
