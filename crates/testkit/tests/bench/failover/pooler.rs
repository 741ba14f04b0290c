//! What clients of the pooler see under pgbench's load, and what the pooler's agent costs them.

use std::time::{Duration, Instant};

use holdfast_testkit::bench::targets::{Spread, Targets, print_heading, setting};
use holdfast_testkit::postgres::Database;
use holdfast_testkit::postgres::application::{Login, Pooler, declare};
use holdfast_testkit::postgres::clients::{Clients, Driver, program};
use holdfast_testkit::{Lab, Member, wait_for};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use tokio::process::Command;
use tokio::time::sleep;

/// Has the pooler and the clients, and never the primary.
const SPARED: &str = "node1";

async fn stack(lab: &Lab) -> (Database<'_>, Pooler<'_>, Login) {
    let db = super::database(lab).await;
    let placed = json!({"replicas": 1, "podTemplate": {"spec": {"nodeSelector": {"kubernetes.io/hostname": SPARED}}}});
    let pooler = Pooler::apply(lab, "pool", placed).await;
    let login = Login::of(&declare(lab, "PostgresDatabase", "shop", json!({})).await).await;
    report(pgbench(&login, &["--initialize", "--init-steps=dtGvp", "--scale=10"])).await;
    (db, pooler, login)
}

fn pgbench(login: &Login, arguments: &[&str]) -> Command {
    let mut command = Lab::command_at(SPARED, program("pgbench"));
    command.args(arguments).arg(&login.0["uri"]);
    command
}

/// TPC-B with prepared statements, from 8 clients.
fn load(login: &Login, arguments: &[&str]) -> Command {
    pgbench(login, &[&["--no-vacuum", "--protocol=prepared", "--client=8", "--jobs=8"], arguments].concat())
}

/// It fails if any client got an error.
async fn report(mut command: Command) -> String {
    let output = command.output().await.expect("pgbench runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

async fn slowest_in_a_switchover(db: &Database<'_>, login: &Login) -> Duration {
    let logs = Lab::dir().join(format!("pgbench-{}", fastrand::u64(..)));
    std::fs::create_dir(&logs).unwrap();
    let prefix = format!("--log-prefix={}/log", logs.display());
    let mut command = load(login, &["--rate=200", "--time=6", "--log", &prefix]);
    let mut child = command.stdout(std::process::Stdio::null()).spawn().expect("pgbench runs");
    sleep(Duration::from_secs(1)).await;
    db.lab.holdfast(&["switchover", "db"]).await.success();
    assert!(child.try_wait().unwrap().is_none(), "the load ended before the switchover did");
    assert!(child.wait().await.unwrap().success(), "a client got an error");
    let text: String =
        std::fs::read_dir(logs).unwrap().map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    // The time runs from when a transaction was due, so it includes the wait behind a client's earlier ones.
    text.lines().map(|line| Duration::from_micros(line.split(' ').nth(2).unwrap().parse().unwrap())).max().unwrap()
}

/// `fault` gets the primary.
async fn gap(db: &Database<'_>, login: &Login, fault: impl AsyncFnOnce(&Member)) -> Duration {
    if db.primary().await.node == SPARED {
        db.lab.holdfast(&["switchover", "db"]).await.success();
        db.wait_ready().await;
    }
    let old = db.primary().await;
    let clients = Clients::start(login, SPARED, &[Driver::Psycopg]).await;
    let mut command = load(login, &["--rate=200", "--time=60"]);
    let _load =
        command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().expect("pgbench runs");
    sleep(Duration::from_millis(fastrand::u64(2000..3000))).await;
    let start = Instant::now();
    fault(&old).await;
    sleep(Duration::from_millis(500)).await;
    clients.wait_for_writes().await;
    let gap = clients.longest_gap(start);
    clients.finish(login).await;
    gap
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn gaps() {
    let rounds = setting("ROUNDS", 5);
    let lab = Lab::exclusive("pooled-gaps").await;
    let (db, _pooler, login) = stack(&lab).await;
    let [mut switchovers, mut crashes, mut losses] = [(); 3].map(|()| Vec::new());
    for _ in 0..rounds {
        db.wait_ready().await;
        switchovers.push(slowest_in_a_switchover(&db, &login).await);
        db.wait_ready().await;
        crashes.push(gap(&db, &login, async |old| lab.crash(&old.name, "^([^ ]*/)?postgres ").await).await);
        db.wait_ready().await;
        let mut lost = String::new();
        let power_off = async |old: &Member| {
            lost.clone_from(&old.node);
            lab.power_off(&old.node).await;
        };
        losses.push(gap(&db, &login, power_off).await);
        lab.power_on(&lost).await;
        db.wait_members().await;
        println!("{:.2?}", [&switchovers, &crashes, &losses].map(|samples| samples[samples.len() - 1]));
    }
    print_heading(&format!("Through the pooler, at 200 transactions a second, in seconds: median / worst of {rounds}"));
    let [switchover, crash, loss] = [switchovers, crashes, losses].map(Spread::of);
    println!(
        "slowest transaction of a switchover  {switchover}\ngap after a killed server            {crash}\ngap after a lost node                {loss}"
    );
    let mut targets = Targets::default();
    targets.at_most("median switchover", switchover.median, 0.5, "s");
    targets.at_most("worst switchover", switchover.worst, 1.0, "s");
    targets.at_most("median killed server", crash.median, 2.0, "s");
    targets.at_most("median lost node", loss.median, 4.0, "s");
    targets.assert_met();
}

/// The same image on the same node, with TLS and SCRAM on both legs, and no agent.
async fn by_hand(db: &Database<'_>, login: &Login) -> Member {
    let ini = format!(
        "[databases]\n* = host={}\n[pgbouncer]\nlisten_addr = *\nlisten_port = 5432\nunix_socket_dir =\npool_mode = transaction\n\
         auth_type = scram-sha-256\nauth_file = /config/users\nserver_tls_sslmode = require\nclient_tls_sslmode = require\n\
         client_tls_ca_file = /tls/tls.crt\nclient_tls_cert_file = /tls/tls.crt\nclient_tls_key_file = /tls/tls.key\n",
        db.primary().await.ip
    );
    let files = json!({"pgbouncer.ini": ini, "users": format!("\"shop\" \"{}\"\n", login.0["password"])});
    db.lab
        .apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "by-hand"}, "stringData": files})
                .to_string(),
        )
        .await;
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "by-hand"}, "spec": {
        "nodeName": SPARED, "terminationGracePeriodSeconds": 0,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 70, "seccompProfile": {"type": "RuntimeDefault"}},
        "volumes": [{"name": "config", "secret": {"secretName": "by-hand"}}, {"name": "tls", "secret": {"secretName": "pool-server-cert"}}],
        "containers": [{
            "name": "pgbouncer", "image": "ghcr.io/cloudnative-pg/pgbouncer:1.24.0", "command": ["pgbouncer", "/config/pgbouncer.ini"],
            "volumeMounts": [{"name": "config", "mountPath": "/config"}, {"name": "tls", "mountPath": "/tls"}],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    }});
    db.lab.apply(&pod.to_string()).await;
    wait_for("the PgBouncer that is run by hand", async || {
        let pod = Member::from(db.lab.api::<Pod>().get("by-hand").await?);
        login.at(&pod).sql("select").await.map(|_| pod)
    })
    .await
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn throughput() {
    let rounds = setting("ROUNDS", 5) as usize;
    let lab = Lab::exclusive("pooled-rate").await;
    let (db, pooler, login) = stack(&lab).await;
    let logins = [login.at(&pooler.pods().await[0]), login.at(&by_hand(&db, &login).await)];
    let mut rates = [Vec::new(), Vec::new()];
    // Each round starts with the other, so that neither always follows a checkpoint.
    for at in (0..rounds).flat_map(|round| [round % 2, 1 - round % 2]) {
        let report = report(load(&logins[at], &["--time=6"])).await;
        let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse::<f64>().ok());
        rates[at].push(rate.expect("a rate"));
    }
    print_heading(&format!("pgbench's TPC-B through a pooler: transactions a second in {rounds} rounds"));
    println!("Holdfast's {:.0?}\nby hand    {:.0?}", rates[0], rates[1]);
    let [ours, theirs] = rates.map(|mut rates| {
        rates.sort_by(f64::total_cmp);
        rates[rounds / 2]
    });
    let mut targets = Targets::default();
    targets.at_most("median shortfall", 100.0 * (1.0 - ours / theirs), 5.0, "%");
    targets.assert_met();
}
