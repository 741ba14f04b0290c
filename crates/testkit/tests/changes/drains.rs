//! Node maintenance, on local volumes: an evicted member has nowhere else to go, and a lost node takes data with it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::ensure;
use futures::future::join_all;
use holdfast_protocol::Role;
use holdfast_testkit::postgres::{Database, Member, Via};
use holdfast_testkit::{Lab, wait_for};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::subject::{Subject, both, memory};

const NODES: [&str; 3] = ["node1", "node2", "node3"];
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);

fn local(replicas: u32) -> Value {
    let mode = if replicas > 1 { "Synchronous" } else { "Asynchronous" };
    json!({"replicas": replicas, "streamingMode": mode, "storage": {"storageClassName": "local"}})
}

async fn claims(lab: &Lab) -> BTreeMap<String, String> {
    let claims = lab.api::<PersistentVolumeClaim>().list(&Default::default()).await.expect("the claims");
    claims.iter().map(|claim| (claim.name_any().replace("data-", ""), claim.uid().unwrap())).collect()
}

async fn pods(lab: &Lab) -> Vec<Member> {
    lab.api::<Pod>().list(&Default::default()).await.expect("the pods").into_iter().map(Member::from).collect()
}

async fn wait_reason(db: &Database<'_>, reason: &str, words: &str) {
    wait_for(&format!("{} to say {reason}", db.name), async || {
        let status = db.get().await?["status"].take();
        let found = status["conditions"].as_array().into_iter().flatten().find(|it| it["reason"] == reason);
        ensure!(found.is_some_and(|it| it["message"].to_string().contains(words)), "the status is {status}");
        Ok(())
    })
    .await;
}

/// Fails as soon as two members of a database are being replaced: stopping, missing, or new and not yet ready.
async fn watch_budgets(lab: &Lab) -> ! {
    let mut served = BTreeSet::new();
    loop {
        let mut pods = pods(lab).await;
        served.extend(pods.iter().filter(|pod| pod.ready).map(|pod| pod.uid.clone()));
        pods.retain(|pod| served.contains(&pod.uid) && pod.pod.metadata.deletion_timestamp.is_none());
        for (database, members) in [("two", 2), ("three", 3)] {
            let up: Vec<_> = pods.iter().map(|pod| &pod.name).filter(|name| name.starts_with(database)).collect();
            assert!(up.len() + 1 >= members, "of {database}, only {up:?} are up");
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}

/// Returns once all of `lost` run on new claims. Fails if two are ever in between.
async fn wait_rebuilt_one_by_one(lab: &Lab, lost: &[&str], old_claims: &BTreeMap<String, String>) {
    let mut done = BTreeSet::<&str>::new();
    while done.len() < lost.len() {
        let earlier = done.len();
        wait_for("a member to be rebuilt", async || {
            let claims = claims(lab).await;
            let begun: Vec<_> =
                lost.iter().copied().filter(|name| claims.get(*name) != old_claims.get(*name)).collect();
            let pods = pods(lab).await;
            let runs = |name: &&str| pods.iter().any(|pod| pod.name == *name && pod.report.role == Role::Standby);
            done.extend(begun.iter().copied().filter(runs));
            assert!(begun.len() <= done.len() + 1, "{begun:?} are rebuilt at once");
            ensure!(done.len() > earlier, "the rebuild of {begun:?} has begun, and that of {done:?} has ended");
            Ok(())
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn every_node_is_drained_and_one_is_lost_with_its_volumes() {
    let lab = Lab::exclusive("maintenance").await;
    lab.repair_with(&["deploy", &Lab::binaries(), "--reset-values"]);
    lab.control(&["deploy", &Lab::binaries(), "--set", "rebuilds.max=1,rebuilds.after=15s"]).await.success();
    let [one, two, three] = ["one", "two", "three"].map(|name| Subject::new(&lab, name, json!({})));
    let databases = [&one, &two, &three];
    Database::apply(&lab, "two", local(2)).await;
    Database::apply(&lab, "three", local(3)).await;
    let doomed = wait_for("a node for two-0", async || {
        let node = two.member("two-0").await?.node;
        ensure!(!node.is_empty());
        Ok(node)
    })
    .await;
    let beside = json!({"podTemplate": {"spec": {"nodeSelector": {"kubernetes.io/hostname": doomed}}}});
    Database::apply(&lab, "one", both(local(1), beside.clone())).await;
    let all_ready = async || _ = join_all(databases.map(|db| db.wait_ready())).await;
    all_ready().await;
    let spread: BTreeSet<_> = pods(&lab).await.into_iter().map(|pod| (pod.name[..3].to_owned(), pod.node)).collect();
    assert_eq!(spread.len(), 6, "no node has two members of a database: {spread:?}");
    let [of_one, of_two, of_three] =
        [one.record(Via::Sockets).await, two.record(Via::Sockets).await, three.record(Via::Sockets).await];
    let old_claims = claims(&lab).await;

    let maintenance = async {
        for node in NODES {
            if node == doomed {
                let earlier = three.steps().await.len();
                join_all(databases.map(|db| db.edit(memory("160Mi")))).await;
                three.wait_steps(earlier + 1).await;
            }
            lab.drain(node).await;
            assert!(pods(&lab).await.iter().all(|pod| pod.node != node));
            wait_reason(
                &three,
                "WaitingForNode",
                &format!("is down because its volume is on the cordoned node {node}"),
            )
            .await;
            of_three.wait_for_write("a write during the maintenance", |_| true).await;
            // The next drain starts at once, and has to wait for the members that are catching up.
            lab.uncordon(node).await;
        }
        all_ready().await;
    };
    tokio::select! {
        () = maintenance => {}
        _ = watch_budgets(&lab) => {}
    }
    let requests = "jsonpath={.items[*].spec.containers[0].resources.requests.memory}";
    assert_eq!(lab.kubectl(&["get", "pods", "-o", requests]).await.success(), ["160Mi"; 6].join(" "));
    assert_eq!(claims(&lab).await, old_claims);
    of_one.finish(&one).await.assert_safe();

    let mut lost = Vec::new();
    for db in [&two, &three] {
        let member = db.members().await.unwrap().into_iter().find(|member| member.node == doomed).unwrap();
        if !member.primary {
            lab.holdfast(&["switchover", &db.name, "--to", member.name.rsplit('-').next().unwrap()]).await.success();
            db.wait_ready().await;
        }
        lost.push(member.name);
    }
    for (recording, primary) in [&of_two, &of_three].into_iter().zip(&lost) {
        recording.wait_for_write("a write on the doomed node", |ack| *ack.client == **primary).await;
    }
    lab.remove_node(&doomed).await;
    wait_reason(&two, "WaitingToRebuild", &format!("two-0 is on the node {doomed}, which is gone")).await;
    wait_rebuilt_one_by_one(&lab, &[&lost[0], &lost[1]], &old_claims).await;
    for (db, recording) in [(&two, of_two), (&three, of_three)] {
        db.wait_ready().await;
        recording.finish(db).await.assert_safe();
        db.wait_in_step().await;
    }
    let said = one.wait_stalled("VolumeLost").await;
    assert!(said.contains("may hold the only copy"), "{said}");
    let replaced = claims(&lab).await.into_iter().filter(|(member, uid)| old_claims[member] != *uid);
    assert_eq!(replaced.map(|(member, _)| member).collect::<BTreeSet<_>>(), lost.into_iter().collect());

    lab.add_node(&doomed).await;
    Database::create(&lab, "fresh", both(local(1), beside)).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn autoscalers_move_the_primary_and_a_cordon_holds_up_what_would_cost_a_member() {
    let lab = Lab::exclusive("cordons").await;
    let (db, recording) = Subject::start(&lab, local(3)).await;
    for key in ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"] {
        let (old, untaint) = (db.primary().await, format!("{key}-"));
        lab.repair_with(&["run", "kubectl", "taint", "node", &old.node, &untaint]);
        lab.kubectl(&["taint", "node", &old.node, &format!("{key}:NoSchedule")]).await.success();
        assert_ne!(db.wait_new_primary(&old.name).await.node, old.node);
        db.wait_ready().await;
        lab.kubectl(&["taint", "node", &old.node, &untaint]).await.success();
    }

    let [first, second] = <[Member; 2]>::try_from(db.standbys().await).expect("two standbys");
    lab.cordon(&first.node).await;
    let held = format!("{} has to restart, but its volume is on the cordoned node {}", first.name, first.node);
    let foreseen = db.plan(&db.edited(memory("160Mi")), "json").await.stdout;
    assert!(foreseen.contains(&held), "{foreseen}");
    db.edit(memory("160Mi")).await;
    wait_reason(&db, "WaitingForNode", &held).await;
    assert_eq!(db.pod(&first.name).await.uid, first.uid);

    lab.drain(&first.node).await;
    lab.cordon(&second.node).await;
    let said = db.wait_stalled("DrainBlocked").await;
    assert!(said.contains(&format!("{} cannot be evicted from {}", second.name, second.node)), "{said}");
    let waiting = format!("{} cannot be evicted from {} until {} is ready", second.name, second.node, first.name);
    wait_reason(&db, "MemberNotReady", &waiting).await;
    let ours = "--pod-selector=holdfast.dev/database=db";
    let refusal = lab.kubectl(&["drain", &second.node, ours, "--delete-emptydir-data", "--timeout=4s"]).await.failure();
    assert!(refusal.contains("disruption budget"), "{refusal}");

    lab.uncordon(&first.node).await;
    lab.drain(&second.node).await;
    lab.uncordon(&second.node).await;
    db.wait_ready().await;
    recording.finish(&db).await.assert_safe();
}
