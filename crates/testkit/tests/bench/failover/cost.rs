//! What commits that wait for a standby, and TLS, cost in pgbench.

use std::path::Path;

use holdfast_testkit::Lab;
use holdfast_testkit::bench::targets::{Targets, print_heading, setting};
use holdfast_testkit::postgres::Database;
use serde_json::json;
use tokio::process::Command;

use crate::patroni::{self, Host, Patroni};

const SCALE: &str = "--scale=20";
const CLIENTS: [u32; 2] = [1, 8];

struct Server {
    name: String,
    address: (String, u16),
    password: String,
    ssl_mode: &'static str,
}

impl Server {
    async fn of(name: &str, db: &Database<'_>, ssl_mode: &'static str) -> Self {
        let password = db.password().await.expect("the password");
        Self { name: name.into(), address: (db.primary().await.ip, 5432), password, ssl_mode }
    }

    async fn pgbench(&self, program: &Path, arguments: &[&str]) -> String {
        let mut pgbench = Command::new(program);
        pgbench.args(["--host", &self.address.0, "--port", &self.address.1.to_string(), "--username=postgres"]);
        pgbench.env("PGPASSWORD", &self.password).env("PGSSLMODE", self.ssl_mode);
        let output = pgbench.args(arguments).arg("postgres").output().await.expect("pgbench runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Transactions a second.
    async fn rate(&self, program: &Path, clients: u32) -> f64 {
        let report = self.pgbench(program, &["--protocol=prepared", "--time=8", &format!("--client={clients}")]).await;
        let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
        rate.unwrap_or_else(|| panic!("no rate in {report}"))
    }
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn of_the_defaults() {
    let rounds = setting("ROUNDS", 5);
    let lab = Lab::exclusive("cost").await;
    // A volume of this size gets the server's own max_wal_size, as Patroni's has.
    let storage = json!({"storageClassName": "disk", "resources": {"requests": {"storage": "10Gi"}}});
    let default = Database::create_spread(&lab, "default", json!({"storage": storage})).await;
    let spec = json!({"storage": storage, "streamingMode": "Asynchronous", "sslMode": "disable"});
    let bare = Database::create_spread(&lab, "bare", spec).await;
    // In the same pods' networks, so that its packets take the same way from node to node.
    let mut hosts = Vec::new();
    for member in bare.members().await.expect("the members") {
        hosts.push(Host { address: member.ip, process: lab.processes(&member.name, "holdfast-agent").await[0] });
    }
    let patroni = Patroni::start_on(hosts.try_into().ok().expect("three members")).await;
    let (address, password) = (patroni.address().await, patroni::PASSWORD.into());
    let servers = [
        Server::of("Holdfast's defaults", &default, "require").await,
        Server { name: patroni.version().await, address, password, ssl_mode: "require" },
        Server::of("Asynchronous, no TLS", &bare, "disable").await,
    ];
    let program = patroni.program("pgbench");
    for server in &servers {
        server.pgbench(&program, &["--initialize", "--init-steps=dtGvp", SCALE]).await;
    }
    default.wait_ready().await;

    let mut rates = CLIENTS.map(|_| [(); 3].map(|()| Vec::new()));
    for round in 0..rounds as usize {
        for (clients, rates) in CLIENTS.into_iter().zip(&mut rates) {
            // Each round starts with another, so that none always follows the same one's checkpoint.
            for at in (0..servers.len()).map(|at| (at + round) % servers.len()) {
                rates[at].push(servers[at].rate(&program, clients).await);
            }
        }
    }
    assert_eq!(default.primary().await.report.acks, 1, "the commits did not wait");

    print_heading(&format!("pgbench's TPC-B: median (least to most) of {rounds} rounds"));
    let mut targets = Targets::default();
    for (clients, rates) in CLIENTS.into_iter().zip(rates) {
        let mut latencies = Vec::new();
        for (server, mut rates) in servers.iter().zip(rates) {
            rates.sort_by(f64::total_cmp);
            let (median, least, most) = (rates[rates.len() / 2], rates[0], rates[rates.len() - 1]);
            let latency = 1000.0 * f64::from(clients) / median;
            println!(
                "{clients} clients  {:22} {median:5.0} tps ({least:.0} to {most:.0})  {latency:.2} ms",
                server.name
            );
            latencies.push(latency);
        }
        targets.at_most(&format!("latency of {clients} clients, against Patroni's"), latencies[0], latencies[1], "ms");
    }
    targets.assert_met();
}
