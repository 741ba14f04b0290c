//! One life of a database for each engine, with the operator killed or its requests spoilt on the way. After each
//! stage the namespace must hold what it holds in an undisturbed life, and as many pods must have been started.

mod life;
mod ops_manager;
mod proxy;
mod state;

use holdfast_testkit::simulated::Specimen;
use kube::api::DeleteParams;

use self::life::Scene;
use self::proxy::{Fault, Rule};

/// In one life, so that every write is the last that its process makes.
async fn killed_after_every_write(scene: Scene) {
    let (calm, disturbed) = (scene.live(Rule::Calm).await, scene.live(Rule::KillAfterEach).await);
    disturbed.assert_same(&calm, "killed after every write");
    let (deletion, earlier) = disturbed.faults.split_last().unwrap();
    assert!(earlier.iter().all(|kills| *kills > 0), "{:?}", disturbed.faults);
    let needs_no_write = scene.specimen == Specimen::MongoDb && calm.writes.last() == Some(&0);
    assert!(*deletion > 0 || needs_no_write, "no kill in the deletion; undisturbed writes: {:?}", calm.writes);
    println!("kills by stage: {:?}", disturbed.faults);
}

/// One life for each position, with one kill in each stage. This reaches writes that only follow another.
async fn killed_after_each_write_in_turn(scene: Scene) {
    let (calm, mut kills) = (scene.live(Rule::Calm).await, 0);
    for position in 0.. {
        let disturbed = scene.live(Rule::KillAfter(position)).await;
        disturbed.assert_same(&calm, &format!("killed after write {position} of each stage"));
        let more: usize = disturbed.faults.iter().sum();
        if more == 0 {
            assert!(position > 10, "the longest stage had only {position} writes");
            return println!("{kills} kills in {position} lives; undisturbed writes by stage: {:?}", calm.writes);
        }
        kills += more;
    }
}

async fn spoilt(scene: Scene, faults: &'static [Fault], one_in: u32) {
    let (calm, disturbed) = (scene.live(Rule::Calm).await, scene.live(Rule::Spoil { faults, one_in }).await);
    disturbed.assert_same(&calm, "with spoilt requests");
    let dealt = scene.dealt();
    assert!(faults.iter().all(|fault| dealt.contains_key(fault)), "only {dealt:?} were dealt");
    println!("faults: {dealt:?}");
}

async fn refused_and_lost(scene: Scene) {
    use Fault::*;
    spoilt(scene, &[Conflict, Throttled, Failed, Unavailable, AnswerLost, Dropped], 8).await;
}

async fn stale_and_expired_watches(scene: Scene) {
    spoilt(scene, &[Fault::Lagging, Fault::Expired], 8).await;
}

/// Each costs the operator its whole deadline.
async fn hung_connections(scene: Scene) {
    spoilt(scene, &[Fault::Hung, Fault::AnswerHung], 25).await;
}

async fn recreated_under_the_same_name(scene: Scene) {
    let calm = scene.live(Rule::Calm).await;
    for rule in [Rule::Calm, Rule::Spoil { faults: &[Fault::Lagging], one_in: 3 }] {
        scene.recreate(rule, &calm).await;
    }
    assert!(scene.dealt().contains_key(&Fault::Lagging));
}

async fn deleted_behind_a_late_watch(scene: Scene) {
    // The garbage collector takes a while to learn of a new kind.
    scene.create_and_delete(Rule::Calm, &DeleteParams::foreground()).await;
    // In the foreground it takes the children whatever finalizer the database has.
    for how in [DeleteParams::background(), DeleteParams::foreground()] {
        let tally = scene.create_and_delete(Rule::DatabasesLag, &how).await;
        assert!(tally.faults > 0, "no event was late");
        assert_eq!(tally.sets_created, 0, "{how:?}");
    }
}

macro_rules! for_each_engine {
    ($($test:ident: $namespace:literal),* $(,)?) => {$(
        mod $test {
            use super::*;

            for_each_engine!(@one $test, $namespace, postgres, Postgres);
            for_each_engine!(@one $test, $namespace, mongodb, MongoDb);
            for_each_engine!(@one $test, $namespace, aerospike, Aerospike);
        }
    )*};
    (@one $test:ident, $namespace:literal, $engine:ident, $specimen:ident) => {
        #[tokio::test]
        #[ignore = "needs the lab: make e2e"]
        async fn $engine() {
            super::$test(Scene::new(concat!($namespace, "-", stringify!($engine)), Specimen::$specimen).await).await;
        }
    };
}

for_each_engine!(
    killed_after_every_write: "killed",
    killed_after_each_write_in_turn: "in-turn",
    refused_and_lost: "refused",
    stale_and_expired_watches: "stale",
    hung_connections: "hung",
    recreated_under_the_same_name: "reborn",
    deleted_behind_a_late_watch: "late",
);

/// The control: a pod that is replaced once too often, and a Service that keeps a stray label, are both noticed.
#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_difference_is_noticed() {
    let scene = Scene::new("noticed", Specimen::Postgres).await;
    scene.create().await;
    let quiet = scene.at_rest(Specimen::is_settled).await;
    scene.lab.kubectl(&["label", "service", "db", "stray=label"]).await.success();
    scene.lab.kubectl(&["delete", "pod", "db-2"]).await.success();
    let differences = scene.at_rest(Specimen::is_settled).await.differences(&quiet).join("\n");
    assert!(differences.contains("stray") && differences.contains("/starts/db-2"), "{differences}");
}
