//! Manifests that would harm the data that is already there. They are judged against the volumes, not against an
//! earlier spec, so they hold across halting, deleting and applying again.

use holdfast_reconciler::secrets::Credentials;
use holdfast_reconciler::{Children, Issue, Reason};

use super::DATA_VOLUME;
use crate::validate::{Database, Storage, Version};

pub const SIZE_FIELD: &str = "spec.storage.resources.requests.storage";

pub fn check_data(database: &Database, children: &Children) -> Result<(), Issue> {
    for held in super::upgrade::held(children).into_iter().chain(children.data_formats().filter_map(Version::of_data)) {
        database.version.check_change(&held).map_err(|finding| Issue::new(Reason::VersionChangeRefused, finding))?;
    }
    match &database.storage {
        Storage::Durable { bytes, .. } => children.check_size(DATA_VOLUME, *bytes, SIZE_FIELD),
        Storage::Ephemeral { .. } => children.volumes(DATA_VOLUME).next().map_or(Ok(()), |claim| {
            let message = format!(
                "spec.storageType: claim {} holds this database's data, which Ephemeral storage would leave behind; \
                 use Durable, or delete the claims first",
                claim.name
            );
            Err(Issue::new(Reason::StorageTypeRefused, message))
        }),
    }
}

pub fn larger_claims(database: &Database, children: &Children) -> Option<Issue> {
    let Storage::Durable { bytes, .. } = database.storage else { return None };
    children.larger_claim(DATA_VOLUME, bytes, SIZE_FIELD)
}

/// The superuser is named once, when the data directory is made.
pub fn check_username(
    wanted: Credentials,
    in_use: Option<&Credentials>,
    children: &Children,
) -> Result<Credentials, Issue> {
    if in_use.is_some_and(|in_use| in_use.username != wanted.username) && children.data_formats().next().is_some() {
        let message = "spec.authSecret: the Secret's username is not the one that the database was created with, and \
                       it cannot change; put the old one back, and add other users with CREATE ROLE";
        return Err(Issue::new(Reason::UsernameChangeRefused, message));
    }
    Ok(wanted)
}
