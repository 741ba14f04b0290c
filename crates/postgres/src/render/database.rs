//! Everything that a database should have, given what it has.
//!
//! A refusal withholds the rollout's target and nothing else: RBAC, the Lease, the password and the certificates are
//! still looked after as far as the manifest can be read, and a primary still leaves a cordoned node.

use std::time::Duration;

use holdfast_protocol::access::SECRET_SUFFIX;
use holdfast_protocol::postgres::Config;
use holdfast_protocol::upgrade::{Permit, Upgrade};
use holdfast_protocol::{Bundle, TlsFiles};
use holdfast_reconciler::backups::BackupSource;
use holdfast_reconciler::secrets::{BundleSecret, Credentials};
use holdfast_reconciler::status::Activity;
use holdfast_reconciler::{
    AgentRbac, Attempt, Children, DependentKind, Dependents, Desired, Inputs, Issue, MemberSet, Published, Reason,
    ReplicationGroup, Request, catch, observe, tls, unmanaged_claims,
};

use super::bundle::BundleParts;
use super::{
    Accepted, certificate_requests, clients, credential_source, data_checks, final_position, import, services, standby,
    upgrade,
};
use crate::api::{PostgresKind, RemoteReplicaStatus};
use crate::validate::Database;

#[derive(Default)]
pub struct Facts {
    pub previous_bundle: Option<Bundle<Config>>,
    pub bundle: Option<Bundle<Config>>,
    pub certificate_warning: Option<String>,
    pub remote_replica: Option<RemoteReplicaStatus>,
    pub final_position: Option<String>,
    pub poolers: Vec<String>,
}

pub fn children(inputs: &Inputs) -> Attempt<Children> {
    Ok(inputs.own_cluster()?.children(&inputs.identity, inputs.identity.name()))
}

pub fn database(request: Request<'_, PostgresKind>, desired: &mut Desired) -> Attempt<Facts> {
    let Request { object, model: database, inputs } = request;
    let (identity, children) = (&inputs.identity, children(inputs)?);
    let is_stopped = children.set.is_none() && children.pods.is_empty();
    let mut facts = Facts::default();
    let mut accepted = None;
    let mut halting_since = None;
    if let Some(database) = database {
        desired.issues.features = super::features(database);
        if !database.halted {
            accepted = desired.accept(accept(database, &children, inputs))?;
            desired.issues.ignored.extend(accepted.iter().flat_map(|accepted| accepted.ignored.clone()));
        } else if !inputs.paused || is_stopped {
            halting_since = final_position::awaited_since(&children, inputs)?;
            if halting_since.is_none() {
                facts.final_position = final_position::reported(&children);
                return desired.halt(inputs).map(|()| facts);
            }
            desired.issues.refuse(Issue::waiting(Reason::Halting, "the primary is recording its final position"));
            desired.requeue_after(Duration::from_secs(1));
        }
    }
    if accepted.is_none() && !inputs.has_finalizer {
        return Ok(facts);
    }
    // The finalizer lets a deletion remove claims. Where an earlier database left some, it waits until nothing is
    // refused, so that deleting a mistaken manifest is harmless. Otherwise it precedes the Secrets that it cleans up.
    desired.finalizer = children.claims.is_empty().then_some(true);

    let stored = BundleSecret::<Bundle<Config>>::read(inputs, identity)?;
    let Some(credentials) = credentials(database, stored.credentials(), &children, inputs, desired)? else {
        return Ok(facts);
    };
    let certificate = match database {
        Some(database) => certificate(database, &credentials.username, inputs, desired, &mut facts)?,
        None => None,
    };
    let source = match database.filter(|_| accepted.is_some()) {
        Some(it) => {
            standby::read_source(&it.standby, stored.bundle.as_ref().and_then(Bundle::source), inputs, desired)?
        }
        None => None,
    };
    let last_import = stored.bundle.as_ref().and_then(|bundle| bundle.import.as_ref());
    let import = import::pending(database, last_import, &children, inputs, desired)?;
    let withdrawal = (stored.bundle.as_ref().zip(database).filter(|_| !inputs.dry_run && !is_stopped))
        .and_then(|(bundle, database)| upgrade::withdrawal(bundle, database.version.major, &children));
    let is_withdrawn = withdrawal.map(|wait| desired.issues.refuse(wait)).is_some();
    let accepted = database.zip(accepted.as_ref()).filter(|_| !desired.is_refused());
    if accepted.is_none() {
        let Some(bundle) = stored.bundle.as_ref().filter(|_| inputs.has_finalizer && !is_stopped) else {
            return Ok(facts);
        };
        if let (None, Some(in_use)) = (&certificate, &bundle.tls) {
            let (warning, recheck) = tls::unattended(in_use, inputs.now);
            desired.issues.warnings.extend(warning);
            desired.requeue_after(recheck);
        }
    }
    desired.finalizer = Some(true);

    let target = accepted.map(|(_, accepted)| accepted.target.clone());
    let sets = vec![MemberSet::new(super::set_spec(object, identity, &inputs.images, target), children)];
    let (observed, children) = (observe(&sets, inputs.now), &sets[0].children);
    let span = observed.sizes[0].span;
    let running = children.pods.iter().map(|pod| pod.service_account.clone());
    let accounts = running.chain(database.and_then(|it| it.pod.spec.service_account_name.clone())).collect();
    // A lone member has no budget, which could only block a drain for ever.
    let budget = Dependents::budget(identity, (span > 1).then_some(1)).required();
    if let Some((database, _)) = accepted {
        let services = services::services(identity, database, span);
        services::publish(services, &database.services, database.monitor.as_ref(), inputs, desired)?;
        // A standby cluster has its source's passwords.
        if let Some(after) = database.auth_secret.rotate_after.filter(|_| database.standby.source.is_none()) {
            credential_source(database).rotate(inputs, after, desired)?;
        }
        desired.issues.warnings.extend(unmanaged_claims(identity, &sets[0].spec, &observed));
        desired.issues.warnings.extend(data_checks::larger_claims(database, children));
        desired.issues.unfinished = desired.issues.unfinished.take().or_else(|| import::skipped(database, &observed));
    }

    let previous = stored.bundle.as_ref();
    let earlier = previous.and_then(|previous| previous.standby.as_ref());
    let standby = match accepted {
        Some((it, _)) => standby::next(&it.standby, source, earlier, children, inputs.now.as_second().unsigned_abs()),
        None => earlier.cloned(),
    };
    facts.remote_replica = standby.as_ref().map(|standby| standby::assess(standby, &observed, desired));
    let parts = BundleParts {
        standby,
        halting_since: if database.is_some() { halting_since } else { previous.and_then(|it| it.halting_since) },
        previous,
        accepted,
        credentials: &credentials,
        tls: certificate,
        lease_uid: inputs.lease_uid()?.into(),
        backups: inputs.backups.settings(previous.and_then(|previous| previous.backups.as_ref()), None),
        import,
    };
    let mut bundle = parts.assemble(identity, children, &observed);
    match (accepted, &mut bundle.upgrade) {
        (Some((_, Accepted { upgrade: Some(wanted), target, .. })), slot) => {
            let (permit, progress) = upgrade::permit(wanted, &target.revision, children, inputs);
            let run_before = inputs.maintenance.changes_at.filter(|_| permit == Permit::Run).map(|at| at.as_second());
            let was_permitted = wanted.was_permitted || permit == Permit::Run;
            *slot = Some(Upgrade { permit, run_before, was_permitted, ..wanted.clone() });
            desired.activity = progress.map_or(Activity::None, Activity::Running);
            desired.notes.extend(upgrade::describe(wanted, children, inputs));
        }
        (Some(_), slot) => *slot = None,
        (None, Some(kept)) if is_withdrawn => kept.permit = Permit::Withdrawn,
        (None, Some(kept)) if kept.permit == Permit::Run => kept.permit = Permit::Rehearse,
        (None, _) => {}
    }
    facts.poolers = clients::provide(object, accepted.map(|(database, _)| database), &mut bundle, inputs, desired)?;
    let secret = bundle.access.is_some().then(|| identity.suffixed(SECRET_SUFFIX));
    let rbac =
        AgentRbac { spans: vec![span], uses_lease: true, secret, accounts, ..AgentRbac::default() }.render(identity);
    if bundle.tls.is_none() && accepted.is_some() {
        desired.objects.push(Dependents::new(DependentKind::Certificate, []));
    }
    let digest = stored.publish(&mut bundle, credentials.users_secret, desired);
    // A warm standby under an older agent takes no connections.
    let is_warm = bundle.configs.values().any(|config| config.warm_standby);
    desired.groups.push(ReplicationGroup {
        sets,
        observed,
        published: Published { digest, replicas: vec![bundle.replicas] },
        objects: rbac.into_iter().chain([budget]).collect(),
        backup_source: if is_warm { BackupSource::Primary } else { BackupSource::Any },
    });
    Ok(Facts { previous_bundle: stored.bundle, bundle: Some(bundle), ..facts })
}

fn accept(database: &Database, children: &Children, inputs: &Inputs) -> Attempt<Accepted> {
    let secret = database.configuration.secret_name.as_ref().map(|name| inputs.secret(name)).transpose()?;
    let accepted = super::accept(&inputs.identity, database, secret.flatten(), children, &inputs.images)?;
    Ok(upgrade::wanted(database, children, inputs)?.into_iter().fold(accepted, Accepted::for_upgrade))
}

/// The Secret's credentials or, if they are refused, those in use.
fn credentials(
    database: Option<&Database>,
    in_use: Option<Credentials>,
    children: &Children,
    inputs: &Inputs,
    desired: &mut Desired,
) -> Attempt<Option<Credentials>> {
    let Some(database) = database else { return Ok(in_use) };
    let read = credential_source(database).ensure(inputs, in_use.as_ref(), desired);
    let checked = read.and_then(|read| Ok(data_checks::check_username(read, in_use.as_ref(), children)?));
    Ok(desired.accept(checked)?.or(in_use))
}

fn certificate(
    database: &Database,
    username: &str,
    inputs: &Inputs,
    desired: &mut Desired,
    facts: &mut Facts,
) -> Attempt<Option<TlsFiles>> {
    let Some(requests) = certificate_requests(&inputs.identity, database, username) else { return Ok(None) };
    let files = catch(tls::ensure(inputs, &requests, desired))?.and_then(|certificates| {
        desired.requeue_after(certificates.recheck);
        facts.certificate_warning = certificates.warning.as_ref().map(ToString::to_string);
        desired.issues.warnings.extend(certificates.warning);
        certificates.files
    });
    match files {
        // TLS that the manifest did not ask for holds nothing up, as when a quota leaves no room for its Secrets.
        Err(issue) if !database.requires_tls() && issue.reason != Reason::RequestFailed => {
            let message = format!("{issue}; or set spec.sslMode to disable, to do without TLS");
            facts.certificate_warning = Some(issue.message);
            desired.issues.warnings.push(Issue::new(issue.reason, message));
            Ok(None)
        }
        Err(issue) if issue.temporary && inputs.dry_run => {
            desired.notes.push(format!("every step waits for a certificate: {issue}"));
            Ok(None)
        }
        files => Ok(desired.check(files)),
    }
}
