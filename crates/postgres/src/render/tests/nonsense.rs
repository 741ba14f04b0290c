use holdfast_reconciler::secrets::Credentials;
use holdfast_reconciler::tls::decide;
use holdfast_reconciler::{Clients, MemberSet, dry_run, observe};
use holdfast_test_support::nonsense::{in_empty_cluster, of_kind};
use jiff::Timestamp;

use super::*;
use crate::render::bundle::BundleParts;

#[test]
fn a_manifest_is_refused_or_comes_to_objects_and_a_plan_that_ends() {
    holdfast_test_support::try_manifests(of_kind("Postgres"), |manifest| {
        reconcile(&serde_json::from_value(manifest.clone()).unwrap()).map_err(|refusal| refusal.message)
    });
}

#[test]
fn the_longest_wait_does_not_wrap_round_to_none() {
    let replication = json!({"forceFailoverAcceptingDataLossAfter": "18446744073709549568s2047.5s"});
    let database = validated(&postgres(json!({"replication": replication}))).unwrap();
    assert_eq!(database.force_failover_after_seconds, Some(u64::MAX));
}

fn reconcile(postgres: &Postgres) -> Result<Value, Issue> {
    let (database, identity) = (validated(postgres)?, identity(postgres));
    let (children, images, now) = (Children::default(), Images::default(), Timestamp::now());
    let wanted = accept(&identity, &database, None, &children, &images)?;
    if let Some(requests) = certificate_requests(&identity, &database, "postgres") {
        let (issued, _) = decide(&identity, &requests, &[], true, now);
        assert!(decide(&identity, &requests, &issued, true, now).0.is_empty(), "it would issue certificates for ever");
    }
    let parts =
        vec![MemberSet::new(set_spec(postgres, &identity, &images, Some(wanted.target.clone())), children.clone())];
    let credentials = &Credentials { username: "postgres".into(), password: Sensitive::new("p"), users_secret: None };
    let (accepted, lease_uid) = (Some((&database, &wanted)), String::new());
    let bundle = BundleParts {
        previous: None,
        accepted,
        credentials,
        tls: None,
        lease_uid,
        backups: None,
        standby: None,
        halting_since: None,
        import: None,
    };
    let bundle = bundle.assemble(&identity, &children, &observe(&parts, now));
    let plan = in_empty_cluster(async |client| {
        dry_run(&Clients { own: client.clone(), members: BTreeMap::new() }, parts).await
    })
    .unwrap();
    assert_eq!(plan.blocked, None);
    let Target { template, claims, labels, annotations, .. } = wanted.target;
    let metadata = json!({"name": identity.name(), "labels": labels, "annotations": annotations});
    Ok(json!([
        {"kind": "StatefulSet", "metadata": metadata, "spec": [template, claims]},
        services(&identity, &database, database.replicas),
        database.monitor.as_ref().map(|it| service_monitor(&identity, &database.services, it)),
        bundle.configs,
        plan.steps,
    ]))
}
