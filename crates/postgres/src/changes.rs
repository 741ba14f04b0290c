//! For the preview: the changes that the bundle carries to the members at once, with no step.

use holdfast_reconciler::{Attempt, Request};

use crate::api::{Postgres, PostgresKind};
use crate::render::{Facts, certificate_requests};
use crate::validate::validate;

pub fn describe(Request { model, inputs, .. }: Request<'_, PostgresKind>, facts: &Facts) -> Attempt<Vec<String>> {
    let (Some(database), Some(before), Some(after)) = (model, &facts.previous_bundle, &facts.bundle) else {
        return Ok(facts.certificate_warning.iter().cloned().collect());
    };
    // An issuer answers later, so only the request shows that a certificate will change.
    let request = |database| Some(certificate_requests(&inputs.identity, database, &after.username)?.server);
    let live = inputs.get::<Postgres>(None, inputs.identity.key.clone())?.and_then(|live| validate(&live).ok());
    let is_reissued = live.as_ref().and_then(request).is_some_and(|earlier| Some(earlier) != request(database));
    let [followed, follows] = [before, after].map(|it| it.standby.as_ref().is_some_and(|standby| !standby.promote));
    let changes = [
        (!followed && follows, "it stops accepting writes at once, and follows spec.remoteReplica"),
        (followed && !follows, "it is promoted, once its source has stopped for good and all that WAL is here"),
        (before.election != after.election, "the election's timing changes at once, with no restart"),
        (
            before
                .poolers
                .iter()
                .flat_map(|it| it.logins.keys())
                .any(|it| after.poolers.iter().all(|now| !now.logins.contains_key(it))),
            "the poolers of a namespace that is no longer listed can log in no more clients",
        ),
        (before.password != after.password, "the superuser's password changes at once, with no restart"),
        (
            before.adaptive_sync && !after.adaptive_sync,
            "commits stop waiting for a standby, so a failover can lose some",
        ),
        (!before.adaptive_sync && after.adaptive_sync, "commits begin to wait for a standby"),
        (
            before.tuning != after.tuning,
            "the tuned settings change at once; members then restart, standbys first, if one of those takes a restart",
        ),
        (before.tls.is_some() && database.tls.is_none(), "TLS goes off, between members too"),
        (before.tls.is_none() && database.tls.is_some(), "TLS goes on, with no restart"),
        (
            before.tls.is_some() && database.tls.is_some() && (before.tls != after.tls || is_reissued),
            "every member loads a new certificate at once, with no restart",
        ),
    ];
    let changes = changes.into_iter().filter(|(applies, _)| *applies).map(|(_, words)| words.into());
    Ok(changes.chain(facts.certificate_warning.clone()).collect())
}
