//! Each of these runs against the stand-in, and against a real server if there is one.

use holdfast_protocol::aerospike::InitMethod;
use holdfast_protocol::aerospike::reason::{COLD_START_KEPT, DATA_KEPT, DELETES_NOT_DURABLE, SETTING_DRIFTED, WAITING};
use holdfast_protocol::reason::CONFIG_REFUSED;

use super::*;

macro_rules! against_both {
    ($($test:ident),* $(,)?) => {
        mod stand_in {
            $(#[tokio::test] async fn $test() { super::$test(super::stand_in("community")).await })*
        }
        mod real {
            $(
                #[tokio::test]
                #[ignore = "needs a Community server in AEROSPIKE_SERVER"]
                async fn $test() { super::$test(vec![super::variable("AEROSPIKE_SERVER")]).await }
            )*
        }
    };
}

against_both!(
    waiting_for_the_agents_keeps_every_record,
    waiting_for_the_port_loses_records,
    settings_change_live_and_a_refusal_is_undone_by_a_revert,
    a_refused_start_shows_the_servers_words,
    a_restart_inside_the_pod_waits_for_a_stable_cluster_and_happens_once,
    a_volume_is_cleared_for_its_first_server_only,
    deletes_are_warned_of_and_survive_a_rollout_that_adds_cold_start_empty,
    cold_start_empty_erases_nothing_when_every_node_stops,
    a_full_namespace_is_reported,
    a_setting_changed_by_hand_is_put_back_or_reported,
    a_replication_factor_changes_on_all_nodes_at_once_and_outlasts_restarts,
    a_cluster_does_without_an_ignored_node_only_while_it_keeps_a_second_copy,
);

const KEYS: std::ops::Range<u32> = 0..300;

async fn waiting_for_the_agents_keeps_every_record(server: Vec<String>) {
    let mut cluster = ApiClient::new(server, config(""));
    cluster.grow(2).await;
    records::write(&mut cluster.dial(0).await, KEYS).await;
    cluster.grow(3).await;
    for number in [2, 1, 0] {
        cluster.restart(number, "a").await;
        cluster.settle().await;
    }

    cluster.stop(2).await;
    let is_missed = async || cluster.report(0).node.is_some_and(|node| !node.stable && node.silent == ["lab-0-2"]);
    cluster.until("the stopped node is named", is_missed).await;
    assert!(!cluster.pods[&0].live.borrow().ready);
    cluster.list(2);
    cluster.settle().await;
    assert!(!cluster.ask(0, "alumni-clear-std").await.contains("A2"));
    cluster.shrink().await;
    assert_eq!(records::missing(&mut cluster.dial(0).await, KEYS).await, 0);

    let metrics = cluster.metrics(0).await;
    for sample in [
        "aerospike_node_up 1\n",
        "aerospike_node_stats_migrate_partitions_remaining{cluster_name=\"lab\"} 0\n",
        "aerospike_namespace_master_objects{cluster_name=\"lab\",ns=\"test\"} 300\n",
    ] {
        assert!(metrics.contains(sample), "{sample} is not in {metrics}");
    }
}

/// The control: it shows that the test above can fail, and that no agent would have allowed this.
async fn waiting_for_the_port_loses_records(server: Vec<String>) {
    let mut cluster = ApiClient::new(server, config("migrate-sleep 1000000"));
    cluster.bundle.configs.insert("quick".into(), config(""));
    cluster.grow(3).await;
    records::write(&mut cluster.dial(0).await, KEYS).await;
    cluster.restart(2, "quick").await;
    cluster.until("the port is open", async || cluster.report(2).node.is_some()).await;
    assert!(!cluster.pods[&2].live.borrow().ready);
    cluster.restart(1, "quick").await;
    assert_eq!(cluster.ask(0, "set-config:context=namespace;namespace=test;migrate-sleep=0").await, "ok");
    cluster.settle().await;
    assert!(records::missing(&mut cluster.dial(0).await, KEYS).await > 0);
}

async fn settings_change_live_and_a_refusal_is_undone_by_a_revert(server: Vec<String>) {
    let with = |settings: &[(&str, &str)]| {
        let command = |key| format!("set-config:context=namespace;namespace=test;{key}");
        Config { live: settings.iter().map(|(key, value)| (command(key), (*value).into())).collect(), ..config("") }
    };
    let mut cluster = ApiClient::new(server, config(""));
    cluster.bundle.configs.extend([
        // The server takes the first only after the second.
        ("b".into(), with(&[("default-ttl", "3600"), ("nsup-period", "120")])),
        ("bad".into(), with(&[("default-ttl", "60"), ("nsup-period", "often")])),
        ("sly".into(), with(&[("default-ttl", "60;x=1"), ("nsup-period", "120")])),
        ("static".into(), config("partition-tree-sprigs 512")),
    ]);
    cluster.grow(1).await;
    let key = cluster.settle().await;
    cluster.assign(0, "b");
    cluster.settle().await;
    assert_eq!(cluster.figure(0, "default-ttl").await, "3600");

    for (revision, cause) in [("bad", "nsup-period often: ERROR"), ("sly", "default-ttl: its value cannot be sent")] {
        cluster.assign(0, revision);
        let message = cluster.problem(0, CONFIG_REFUSED).await;
        assert!(message.contains(cause) && cluster.report(0).config == "b", "{message}");
        cluster.assign(0, "b");
        cluster.settle().await;
        assert_eq!((cluster.figure(0, "default-ttl").await, cluster.report(0).problem), ("3600".into(), None));
    }

    for (revision, pending) in [("a", &["default-ttl", "nsup-period"][..]), ("static", &["aerospike.conf"]), ("b", &[])]
    {
        cluster.assign(0, revision);
        assert_eq!(cluster.settle().await, key, "the server was restarted");
        assert_eq!(cluster.report(0).pending_restart, pending);
    }
}

async fn a_refused_start_shows_the_servers_words(server: Vec<String>) {
    let mut cluster = ApiClient::new(server, config(""));
    cluster.list(1);
    cluster.bundle.configs.extend([("typo".into(), config("no-such-key 1")), ("rack".into(), config("rack-id 1"))]);
    cluster.start(0, "typo");
    let message = cluster.problem(0, CONFIG_REFUSED).await;
    assert!(
        message.starts_with("line ") && message.ends_with("unknown config parameter name 'no-such-key'"),
        "{message}"
    );
    cluster.assign(0, "rack");
    let is_explained = async || cluster.report(0).problem.is_some_and(|it| it.message.contains("is enterprise-only"));
    cluster.until("the second refusal", is_explained).await;
    cluster.assign(0, "a");
    cluster.settle().await;
    assert_eq!(cluster.report(0).problem, None);
}

async fn a_restart_inside_the_pod_waits_for_a_stable_cluster_and_happens_once(server: Vec<String>) {
    let mut cluster = ApiClient::new(server, config(""));
    cluster.bundle.configs.insert("b".into(), config("nsup-period 77"));
    cluster.grow(2).await;
    records::write(&mut cluster.dial(0).await, KEYS).await;

    // The other node has the only copies by the time that the request arrives.
    cluster.stop(1).await;
    cluster.ask_to_restart(0, "b");
    cluster.until("the request is seen", async || cluster.report(0).bundle == cluster.bundle.digest).await;
    assert_eq!((cluster.report(0).config, cluster.report(0).answer), ("a".into(), None));
    cluster.start(1, "a");
    let key = cluster.settle().await;
    assert_eq!(cluster.report(0).answer.unwrap().id, "b");
    assert_eq!(cluster.figure(0, "nsup-period").await, "77");
    assert_eq!(records::missing(&mut cluster.dial(0).await, KEYS).await, 0);
    cluster.publish();
    assert_eq!(cluster.settle().await, key, "it restarted again");
}

async fn a_volume_is_cleared_for_its_first_server_only(server: Vec<String>) {
    let on_disk = |init| {
        let mut config = on_file("");
        config.volumes[0].init = init;
        config
    };
    let mut cluster = ApiClient::new(server, on_disk(InitMethod::DeleteFiles));
    cluster.bundle.configs.insert("none".into(), on_disk(InitMethod::None));
    std::fs::write(cluster.home(0).join("test.dat"), vec![7; 1 << 20]).unwrap();
    cluster.grow(1).await;
    records::write(&mut cluster.dial(0).await, KEYS).await;

    for (case, is_replaced, revision, missing) in
        [("a new pod", false, "a", 0), ("a new claim with no method", true, "none", 0), ("a new claim", true, "a", 300)]
    {
        cluster.claims.retain(|_, _| !is_replaced);
        cluster.restart(0, revision).await;
        cluster.settle().await;
        assert_eq!(records::missing(&mut cluster.dial(0).await, KEYS).await, missing, "{case}");
        assert_eq!(cluster.report(0).problem.map(|it| it.reason).as_deref(), (revision == "none").then_some(DATA_KEPT));
    }
}

async fn deletes_are_warned_of_and_survive_a_rollout_that_adds_cold_start_empty(server: Vec<String>) {
    let mut cluster = ApiClient::new(server, on_file(""));
    cluster.bundle.configs.insert("empty".into(), on_file("cold-start-empty true"));
    cluster.grow(2).await;
    records::write(&mut cluster.dial(0).await, KEYS).await;
    assert_eq!(cluster.report(0).warnings, []);

    // The control: with the records on its file, a node brings back what was deleted.
    records::delete(&mut cluster.dial(0).await, 0..100).await;
    assert!(cluster.warning(0, DELETES_NOT_DURABLE).await.contains("namespace test"));
    cluster.stop(1).await;
    cluster.until("the stop is noticed", async || cluster.report(0).node.is_some_and(|node| node.size == 1)).await;
    cluster.start(1, "a");
    cluster.settle().await;
    assert_eq!(records::missing(&mut cluster.dial(0).await, KEYS).await, 0);

    records::delete(&mut cluster.dial(0).await, 0..100).await;
    for number in [1, 0] {
        cluster.restart(number, "empty").await;
        cluster.settle().await;
        assert_eq!(cluster.report(number).warnings, []);
    }
    assert_eq!([cluster.figure(0, "objects").await, cluster.figure(1, "objects").await], ["200", "200"]);
    assert_eq!(records::missing(&mut cluster.dial(0).await, 100..KEYS.end).await, 0);
}

async fn cold_start_empty_erases_nothing_when_every_node_stops(server: Vec<String>) {
    let mut cluster = ApiClient::new(server, on_file("cold-start-empty true"));
    cluster.grow(2).await;
    records::write(&mut cluster.dial(0).await, KEYS).await;
    assert_eq!(cluster.report(0).warnings, []);
    // The first stops in a stable cluster, and the second alone.
    cluster.stop(1).await;
    cluster.stop(0).await;
    (0..2).for_each(|number| cluster.start(number, "a"));
    cluster.settle().await;
    assert_eq!(records::missing(&mut cluster.dial(0).await, KEYS).await, 0);
    assert!(cluster.warning(0, COLD_START_KEPT).await.contains("no record that the cluster was stable"));
    assert!(cluster.warning(1, COLD_START_KEPT).await.contains("lab-0-0"));
}

async fn a_full_namespace_is_reported(server: Vec<String>) {
    let mut cluster = ApiClient::new(server, on_file(""));
    cluster.grow(1).await;
    records::write_large(&mut cluster.dial(0).await, 0..40).await;
    let usage = || cluster.report(0).node.unwrap().namespaces["test"].clone();
    cluster.until("the records are counted", async || usage().fills["data"].used >= 4_000_000).await;
    assert!(usage().fills["data"].used < 4_400_000 && !usage().writes_stopped, "{:?}", usage());

    assert_eq!(cluster.ask(0, "set-config:context=namespace;namespace=test;stop-writes-used-pct=1").await, "ok");
    cluster.until("writes stop", async || usage().writes_stopped).await;
    assert_eq!(usage().fills["data"].limit, (256 << 20) / 100);
}

async fn a_setting_changed_by_hand_is_put_back_or_reported(server: Vec<String>) {
    let set = |setting: &str| format!("set-config:context=namespace;namespace=test;{setting}");
    let live = |period: &str| [(set("nsup-period"), period.into()), (set("defrag-sleep"), "7".into())].into();
    let given = on_file("defrag-sleep 7");
    let given =
        Config { text: given.text.replace("replication-factor 2", "nsup-period 2m"), live: live("2m"), ..given };
    let mut cluster = ApiClient::new(server, given.clone());
    cluster.bundle.configs.insert("b".into(), Config { live: live("1h"), ..given });
    cluster.grow(2).await;
    cluster.assign(0, "b");
    cluster.settle().await;

    for command in [&*set("nsup-period=5"), &set("defrag-sleep=8"), "set-config:context=service;migrate-threads=3"] {
        assert_eq!(cluster.ask(0, command).await, "ok");
    }
    let message = cluster.warning(0, SETTING_DRIFTED).await;
    assert!(message.contains("server: migrate-threads of service is 3, not 1;"), "{message}");
    assert_eq!(cluster.figure(0, "nsup-period").await, "3600");
    assert_eq!(cluster.figure(0, "storage-engine.defrag-sleep").await, "7");
    assert_eq!((cluster.service_setting(0, "migrate-threads").await, cluster.report(1).warnings), ("3".into(), vec![]));

    assert_eq!(cluster.ask(0, "set-config:context=service;migrate-threads=1").await, "ok");
    cluster.until("the warning ends", async || cluster.report(0).warnings.is_empty()).await;
}

#[tokio::test]
async fn a_copy_of_another_namespaces_bundle_starts_no_server() {
    let mut cluster = ApiClient::new(stand_in("community"), config(""));
    cluster.list(1);
    cluster.bundle.members[0].host = "lab-0-0.lab.production.svc".into();
    cluster.start(0, "a");
    cluster.until("a report", async || cluster.report(0).activity.is_some()).await;
    let activity = cluster.report(0).activity.unwrap();
    assert!(activity.reason == WAITING && activity.message.contains("namespace production"), "{activity:?}");
    cluster.bundle.members[0].host = "lab-0-0.lab.shop.svc".into();
    cluster.publish();
    cluster.settle().await;
}

#[tokio::test]
async fn nodes_that_start_with_stale_seeds_are_told_of_each_other() {
    let mut cluster = ApiClient::new(stand_in("community"), config(""));
    cluster.list(2);
    let nowhere = cluster.address(9).to_string();
    cluster.bundle.members.iter_mut().for_each(|member| member.host.clone_from(&nowhere));
    (0..2).for_each(|number| cluster.start(number, "a"));
    let is_alone = |number| cluster.report(number).node.is_some_and(|node| node.size == 1 && !node.stable);
    cluster.until("two clusters of one", async || is_alone(0) && is_alone(1)).await;
    cluster.list(2);
    cluster.settle().await;
}

async fn a_replication_factor_changes_on_all_nodes_at_once_and_outlasts_restarts(server: Vec<String>) {
    let mut cluster = ApiClient::new(server, config(""));
    cluster.grow(3).await;
    records::write(&mut cluster.dial(0).await, KEYS).await;

    // The node that is down returns on the old factor, and the change follows.
    cluster.stop(2).await;
    cluster.bundle.replication_factors.insert("test".into(), 3);
    cluster.publish();
    let is_without_it = async || cluster.report(0).node.is_some_and(|node| node.size == 2 && node.migrating == 0);
    cluster.until("the others have noticed", is_without_it).await;
    assert_eq!(cluster.figure(0, "replication-factor").await, "2");
    cluster.start(2, "a");
    cluster.settle().await;
    for number in 0..3 {
        assert_eq!(cluster.figure(number, "objects").await, "300");
    }

    // The configuration still says 2, and one node now has every record.
    cluster.stop(2).await;
    cluster.restart(1, "a").await;
    cluster.start(2, "a");
    cluster.settle().await;
    assert_eq!(cluster.report(1).node.unwrap().least_copies(), Some(3));

    cluster.bundle.replication_factors.insert("test".into(), 1);
    cluster.publish();
    cluster.settle().await;
    assert_eq!((cluster.report(2).node.unwrap().least_copies(), cluster.report(0).warnings), (Some(1), Vec::new()));
    assert_eq!(records::missing(&mut cluster.dial(0).await, KEYS).await, 0);
}

async fn a_cluster_does_without_an_ignored_node_only_while_it_keeps_a_second_copy(server: Vec<String>) {
    let mut cluster = ApiClient::new(server, config(""));
    cluster.grow(3).await;
    records::write(&mut cluster.dial(0).await, KEYS).await;
    cluster.stop(2).await;
    cluster.bundle.members[2].ignored = true;
    cluster.publish();
    cluster.settle().await;

    cluster.stop(1).await;
    cluster.bundle.members[1].ignored = true;
    cluster.publish();
    let why = "no other running node has namespace test";
    cluster.until(why, async || cluster.report(0).activity.is_some_and(|it| it.message == why)).await;

    // They count again as soon as they answer, with no operator.
    [1, 2].into_iter().for_each(|number| cluster.start(number, "a"));
    cluster.settle().await;
    assert_eq!(records::missing(&mut cluster.dial(0).await, KEYS).await, 0);
}
