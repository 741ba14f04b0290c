use holdfast_testkit::wait_for;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::scene::*;

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn windows_open_and_close_by_themselves_after_a_restart_in_the_middle() {
    let mut scene = Scene::start("budget-windows").await;
    let lab = &scene.lab;
    let own = |name: &str, windows| {
        policy(name, "standard", json!({"workloadSelector": {"workloadNames": [name]}, "maintenanceWindows": windows}))
    };
    let [early, late] = ["early", "late"].map(|name| workload(lab, "Deployment", name, 2, json!({})));
    apply(lab, &[early, late, own("early", json!([])), own("late", json!([]))]).await;
    wait_budgets(lab, &["early-pdb min 50%", "late-pdb min 50%"]).await;

    // At the turn of a minute one window closes and the other opens. Kathmandu is always 5:45 ahead of UTC.
    let turn = Timestamp::from_second((Timestamp::now().as_second() + 30) / 60 * 60 + 60).unwrap();
    let time = |minutes: i64| (turn + SignedDuration::from_mins(345 + minutes)).strftime("%H:%M").to_string();
    let window = |from, to| json!([{"start": time(from), "end": time(to), "timezone": "Asia/Kathmandu"}]);
    apply(lab, &[own("early", window(-60, 0)), own("late", window(0, 60))]).await;
    wait_budgets(lab, &["late-pdb min 50%"]).await;
    wait_condition(lab, "early", "MaintenanceWindowActive", &turn.to_string()).await;
    let audit = lab.audit();
    scene.operator.restart();

    tokio::time::sleep(turn.duration_since(Timestamp::now()).try_into().unwrap_or_default()).await;
    wait_budgets(lab, &["early-pdb min 50%"]).await;
    wait_condition(lab, "late", "MaintenanceWindowActive", "True").await;
    let writes = wait_for("both writes in the audit log", async || {
        let writes: Vec<_> = audit.writes().into_iter().filter(|it| it.resource == "poddisruptionbudgets").collect();
        anyhow::ensure!(writes.len() == 2, "{writes:?}");
        Ok(writes)
    })
    .await;
    let on_time = turn..turn + SignedDuration::from_secs(20);
    assert!(writes.iter().all(|write| on_time.contains(&write.time)), "{writes:?}");
}
