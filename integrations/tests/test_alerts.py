"""The rules, evaluated by promtool on a healthy fleet in which one thing goes wrong."""

import json
import re
import unittest
from typing import Any

from support import ALERTS, ROOT, rules, run

MINUTES = 40
SHOWN = {rule["alert"]: re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"]) for rule in rules()}
Series = dict[str, str]


def of(pod: str, metric: str, extra: str = "") -> str:
    database = pod.split("-")[0]
    engine = {"pg": "postgres", "rs": "mongodb", "as": "aerospike", "bouncer": "pgbouncer"}[database]
    return f'{metric}{{namespace="shop",engine="{engine}",database="{database}",pod="{pod}",{extra}}}'


def operator(metric: str, extra: str = "", pod: str = "holdfast-a") -> str:
    return f'{metric}{{namespace="system",job="holdfast",pod="{pod}",{extra}}}'


def always(value: float) -> str:
    return f"{value}+0x{MINUTES}"


def turns(before: float, after: float | None, minutes: int = 30) -> str:
    """The value is `after` for the last `minutes`. With None, the series ends."""
    rest = "stale" if after is None else f"{after}+0x{minutes - 1}"
    return f"{before}+0x{MINUTES - minutes} {rest}"


LAG = of("pg-0", "holdfast_member_standby_lag_bytes", 'standby="pg-1"')
BACKENDS = of("pg-0", "pg_stat_database_numbackends", 'datname="orders"')
WINDOW_END = of("pg-0", "holdfast_backup_window_end_seconds")
LAST_COPY = of("pg-0", "holdfast_backup_last_copy_seconds")
AVAILABLE = of("rs-0", "mongodb_connections", 'state="available"')
POOLERS = ["bouncer-0", "bouncer-1"]


def postgres(metric: str) -> str:
    return of("pg-0", f"holdfast_postgres_{metric}")


def pool(metric: str, user: str = "shop") -> str:
    return of("bouncer-0", f"pgbouncer_pools_client_{metric}", f'datname="orders",user="{user}"')


def healthy() -> Series:
    values: dict[str, float] = {LAG: 4096, BACKENDS: 10, AVAILABLE: 900}
    for pod in ["pg-0", "pg-1", "rs-0", "rs-1", "as-0", "as-1", *POOLERS]:
        size = 0 if pod.startswith(("as", "bouncer")) else 1000
        gauges = {"ready": 1, "problem": 0, "epoch": 1, "discarded_bytes": 0, "primary": int(pod in ["pg-0", "rs-0"])}
        gauges |= {"volume_bytes": size, "volume_used_bytes": size // 2}
        values |= {of(pod, f"holdfast_member_{name}"): value for name, value in gauges.items()} | {of(pod, "up"): 1}
    for pod in ["rs-0", "rs-1"]:
        values[of(pod, "holdfast_member_lag_seconds")] = 0
    for pod in ["as-0", "as-1"]:
        values |= {of(pod, "aerospike_node_up"): 1, of(pod, "aerospike_node_stats_cluster_size"): 2}
    for pod in POOLERS:
        values |= {of(pod, "pgbouncer_up"): 1, of(pod, "pgbouncer_config_max_client_connections"): 100}
    for user in ["shop", "reports"]:
        values[pool("active_connections", user)] = 30
        values |= {pool("waiting_connections", user): 0, pool("maxwait_seconds", user): 0}
    phases = {"postgres": "Ready", "pgbouncer": "Ready", "mongodb": "Running", "aerospike": "Completed"}
    for controller, phase in phases.items():
        values[operator("holdfast_databases", f'controller="{controller}",phase="{phase}"')] = 1
    values |= {
        of("pg-0", "pg_settings_max_connections"): 100,
        of("pg-0", "pg_settings_autovacuum_max_workers"): 3,
        of("pg-0", "pg_stat_database_numbackends", 'datname="postgres"'): 5,
        of("rs-0", "mongodb_connections", 'state="current"'): 100,
        of("rs-0", "mongodb_connections", 'state="active"'): 100,
        operator("holdfast_leader"): 1,
        operator("holdfast_leader", pod="holdfast-b"): 0,
        operator("pdb_operator_circuit_breaker_open"): 0,
        # A second scrape through spec.monitor, and another product's target that has the same labels.
        'holdfast_member_primary{namespace="shop",pod="pg-0",job="pg-stats"}': 1,
        'holdfast_member_primary{namespace="shop",pod="other-0",job="other-stats"}': 1,
        'up{namespace="shop",engine="mysql",database="legacy",pod="legacy-0"}': 0,
    }
    reconciles = operator("holdfast_reconciles_total", 'controller="postgres",result="ok"')
    return {series: always(value) for series, value in values.items()} | {reconciles: f"0+10x{MINUTES}"}


def silent(prefix: str, minutes: int) -> Series:
    ours = {series: float(values.split("+")[0]) for series, values in healthy().items() if f'pod="{prefix}' in series}
    return {series: turns(value, 0 if series.startswith("up{") else None, minutes) for series, value in ours.items()}


def absent(text: str) -> Series:
    return {series: "_" for series in healthy() if text in series}


NO_MONGODB_PRIMARY = {of("rs-0", "holdfast_member_primary"): turns(1, 0)}
NO_MONGODB_LAG = {of(pod, "holdfast_member_lag_seconds"): turns(0, None) for pod in ["rs-0", "rs-1"]}
POSTGRES = 'controller="postgres"'

# What differs from the healthy fleet, and all that then fires: each alert with the labels that its summary shows.
CASES: dict[str, tuple[Series, list[str]]] = {
    "all is well": ({}, []),
    "a failover is under way": ({of("pg-0", "holdfast_member_primary"): turns(1, 0, 1)}, []),
    "failover waits": ({of("pg-0", "holdfast_member_primary"): turns(1, 0)}, ["DatabaseDown shop pg"]),
    "every agent is silent": (silent("pg", 5), ["DatabaseDown shop pg"]),
    "every agent stays silent": (
        silent("pg", 30),
        ["DatabaseDown shop pg", "MemberDown shop pg-0", "MemberDown shop pg-1", "MembersNotScraped postgres"],
    ),
    "a database is being made": (
        absent('database="pg"')
        | {of("pg-0", "up"): "_x30 0+0x10", of("pg-1", "holdfast_member_ready"): "_x30 0+0x10"}
        | {of("pg-1", "up"): "_x30 1+0x10", of("pg-1", "holdfast_member_epoch"): "_x30 1+0x10"},
        [],
    ),
    "a database was deleted": (silent("pg", 5) | {of(pod, "up"): turns(1, None, 5) for pod in ["pg-0", "pg-1"]}, []),
    "MongoDB has no majority": (NO_MONGODB_PRIMARY | NO_MONGODB_LAG, ["DatabaseDown shop rs"]),
    "MongoDB's primary is in another cluster": (NO_MONGODB_PRIMARY, []),
    "Aerospike is down": (
        {of(pod, "aerospike_node_up"): turns(1, 0, 5) for pod in ["as-0", "as-1"]},
        ["DatabaseDown shop as"],
    ),
    "Aerospike migrates": ({of(pod, "holdfast_member_ready"): turns(1, 0) for pod in ["as-0", "as-1"]}, []),
    "an Aerospike node is down": ({of("as-1", "aerospike_node_up"): turns(1, 0)}, ["MemberDown shop as-1"]),
    "a slot nears its cap": (
        {of("pg-0", "holdfast_member_warning", 'reason="SlotNearLimit"'): always(1)},
        ["MemberWarning shop pg-0 SlotNearLimit"],
    ),
    "Postgres has no primary, so its standby has no lag": (
        {of("pg-0", "holdfast_member_primary"): turns(1, 0), of("pg-1", "holdfast_member_lag_seconds"): turns(0, None)},
        ["DatabaseDown shop pg"],
    ),
    "a Postgres standby does not replay": (
        {of("pg-1", "holdfast_member_lag_seconds"): turns(0, 90)},
        ["StandbyLagging shop pg-1"],
    ),
    "two primaries": ({of("pg-1", "holdfast_member_primary"): turns(0, 1)}, ["SeveralPrimaries shop pg"]),
    "commits wait": ({of("pg-0", "holdfast_member_commits_blocked"): turns(0, 1)}, ["CommitsBlocked shop pg"]),
    "a standby restarts": ({of("pg-1", "holdfast_member_ready"): turns(1, 0, 5)}, []),
    "a standby stays down": ({of("pg-1", "holdfast_member_ready"): turns(1, 0)}, ["MemberDown shop pg-1"]),
    "one agent is silent": (silent("rs-1", 30), ["MemberDown shop rs-1"]),
    "an error": ({of("rs-1", "holdfast_member_problem"): turns(0, 1)}, ["MemberProblem shop rs-1"]),
    "Postgres lags": ({LAG: turns(0, 300 << 20)}, ["StandbyLagging shop pg-1"]),
    "MongoDB lags": ({of("rs-1", "holdfast_member_lag_seconds"): turns(0, 90)}, ["StandbyLagging shop rs-1"]),
    "three nodes are drained": ({of("pg-0", "holdfast_member_epoch"): "1+0x30 2 3 4+0x7"}, []),
    "elections go on": ({of("pg-0", "holdfast_member_epoch"): "1+0x30 2+1x9"}, ["PrimaryFlapping shop pg"]),
    "log was given up": ({of("pg-1", "holdfast_member_discarded_bytes"): turns(0, 8192)}, ["LogDiscarded shop pg-1"]),
    "a volume fills": (
        {of("pg-0", "holdfast_member_volume_used_bytes"): turns(500, 900)},
        ["VolumeNearlyFull shop pg-0"],
    ),
    "a volume is full": (
        {of("rs-0", "holdfast_member_volume_used_bytes"): turns(500, 990, 3)},
        ["VolumeFull shop rs-0"],
    ),
    "Postgres is crowded": ({BACKENDS: turns(10, 88)}, ["ConnectionsNearLimit shop pg-0"]),
    "freezing keeps up": ({postgres("xid_age"): always(2e8)}, []),
    "freezing falls behind": ({postgres("xid_age"): always(6e8)}, ["TransactionIdsAging shop pg"]),
    "multixacts run out": (
        {postgres("multixact_age"): always(1.6e9)},
        ["TransactionIdsAging shop pg", "WraparoundNear shop pg"],
    ),
    "a short wait for a lock": ({postgres("longest_blocked_seconds"): always(20)}, []),
    "a long wait for a lock": ({postgres("longest_blocked_seconds"): turns(0, 400)}, ["SessionsBlocked shop pg-0"]),
    "a forgotten transaction": ({postgres("oldest_transaction_seconds"): always(4000)}, ["LongTransaction shop pg-0"]),
    "a forgotten commit": ({postgres("oldest_prepared_seconds"): always(1000)}, ["PreparedTransactionOld shop pg"]),
    "a slot holds vacuum back": ({postgres("vacuum_horizon_age"): always(6e7)}, ["VacuumHeldBack shop pg"]),
    "autovacuum has a worker left": ({postgres("autovacuum_workers"): always(2)}, []),
    "autovacuum has none": ({postgres("autovacuum_workers"): always(3)}, ["AutovacuumSaturated shop pg-0"]),
    "a bulk load": ({postgres("checkpoints_requested_total"): f"0+3x{MINUTES}"}, ["CheckpointsFrequent shop pg-0"]),
    "MongoDB is crowded": ({AVAILABLE: turns(900, 5)}, ["ConnectionsNearLimit shop rs-0"]),
    "a pooler is crowded": ({pool("active_connections"): turns(30, 65)}, ["ConnectionsNearLimit shop bouncer-0"]),
    "a pooler's queue counts": ({pool("waiting_connections"): turns(0, 35)}, ["ConnectionsNearLimit shop bouncer-0"]),
    "a failover holds clients back": ({pool("maxwait_seconds"): turns(0, 8, 1)}, []),
    "clients wait briefly": ({pool("maxwait_seconds"): turns(0, 4)}, []),
    "clients keep waiting": (
        {pool("maxwait_seconds", user): turns(0, 5) for user in ["shop", "reports"]},
        ["PoolerClientsWaiting shop bouncer-0"],
    ),
    "one PgBouncer restarts": ({of("bouncer-0", "pgbouncer_up"): turns(1, 0, 5)}, []),
    "no PgBouncer runs": ({of(pod, "pgbouncer_up"): turns(1, 0, 5) for pod in POOLERS}, ["DatabaseDown shop bouncer"]),
    "a pooler's agent is silent": (silent("bouncer-1", 30), ["MemberDown shop bouncer-1"]),
    "a pooler finds no primary": (
        {of("bouncer-0", "holdfast_member_warning", 'reason="NoPrimary"'): always(1)},
        ["MemberWarning shop bouncer-0 NoPrimary"],
    ),
    **{
        metric: ({of("as-0", f"aerospike_namespace_{metric}", 'ns="test"'): turns(0, 1)}, [f"{alert} shop as test"])
        for metric, alert in [
            ("stop_writes", "AerospikeWritesStopped"),
            ("clock_skew_stop_writes", "AerospikeWritesStopped"),
            ("dead_partitions", "AerospikePartitionsUnavailable"),
            ("unavailable_partitions", "AerospikePartitionsUnavailable"),
        ]
    },
    "a split": ({of("as-1", "aerospike_node_stats_cluster_size"): turns(2, 1)}, ["AerospikeClusterSplit shop as"]),
    "backups fail": (
        {operator("holdfast_databases_with_backups", f'{POSTGRES},state="failing"'): turns(0, 1)},
        ["BackupsFailing postgres"],
    ),
    "shipping pauses": ({WINDOW_END: f"0+60x{MINUTES - 5} {(MINUTES - 5) * 60}+0x4"}, []),
    "shipping stops": ({WINDOW_END: always(60)}, ["BackupBehind shop pg"]),
    "the first copy is under way": ({WINDOW_END: always(0), LAST_COPY: always(0)}, []),
    "a gap": ({of("pg-0", "holdfast_backup_log_gaps_total"): turns(0, 1)}, ["BackupLogGap shop pg"]),
    "no leader": ({operator("holdfast_leader"): turns(1, 0)}, ["OperatorDown"]),
    "no operator": (absent('job="holdfast"'), ["OperatorDown"]),
    "stalled": ({operator("holdfast_databases_stalled", POSTGRES): turns(0, 2)}, ["DatabasesStalled postgres"]),
    "no pod runs": (
        {operator("holdfast_databases", f'{POSTGRES},phase="NotReady"'): turns(0, 1)},
        ["DatabasesNotReady postgres"],
    ),
    "an engine is not scraped": (absent('database="rs"'), ["MembersNotScraped mongodb"]),
    "no pooler is scraped": (absent('database="bouncer"'), ["MembersNotScraped pgbouncer"]),
    "conflicts": ({operator("holdfast_reconciles_total", f'{POSTGRES},result="conflict"'): f"0+10x{MINUTES}"}, []),
    "errors": (
        {operator("holdfast_reconciles_total", f'{POSTGRES},result="error"'): f"0+10x{MINUTES}"},
        ["ReconcilesFailing postgres"],
    ),
    "a watch failed once": ({operator("holdfast_watch_errors_total", 'kind="Pod"'): turns(0, 3, 17)}, []),
    "a watch fails": ({operator("holdfast_watch_errors_total", 'kind="Pod"'): f"0+12x{MINUTES}"}, ["WatchFailing Pod"]),
    "a backlog": ({operator("holdfast_queue_depth", POSTGRES): turns(0, 500)}, ["QueueBacklog postgres"]),
    "a dead shard": (
        {operator("holdfast_shard_unowned_objects", 'configuration="fleet"'): turns(0, 7)},
        ["ShardObjectsUnowned fleet"],
    ),
    "one replica": ({operator("pdb_operator_compliance_status", 'reason="insufficient_replicas"'): always(0)}, []),
    "a refused budget": (
        {operator("pdb_operator_compliance_status", 'reason="creation_failed"'): always(0)},
        ["BudgetsFailing"],
    ),
    "an open breaker": ({operator("pdb_operator_circuit_breaker_open"): turns(0, 1)}, ["BudgetsFailing"]),
}

# The same for faults that take long, with a sample every 6 hours and nothing else in the fleet.
SLOW_CASES: dict[str, tuple[Series, list[str]]] = {
    "no copy is ever made": ({WINDOW_END: always(0), LAST_COPY: always(0)}, ["NothingToRestore shop pg"]),
    "weekly copies": ({LAST_COPY: always(3 * 86400)}, []),
    "copies stop": ({LAST_COPY: always(86400)}, ["BaseCopyOld shop pg"]),
}


def scenario(name: str, fleet: Series, fired: list[str], unit: int) -> Any:
    def expect(expression: str, samples: list[dict[str, str]]) -> Any:
        labels = ["{" + ",".join(f'{key}="{value}"' for key, value in it.items()) + "}" for it in samples]
        want = [{"labels": text, "value": 1} for text in labels]
        return {"expr": expression, "eval_time": f"{MINUTES * unit}m", "exp_samples": want}

    alerts: dict[str, list[list[str]]] = {}
    for alert, *values in map(str.split, fired):
        alerts.setdefault(f"Holdfast{alert}", []).append(values)
    checks = [expect('group by (alertname) (ALERTS{alertstate="firing"})', [{"alertname": it} for it in alerts])]
    for alert, instances in alerts.items():
        expression = f'count by ({",".join(SHOWN[alert])}) (ALERTS{{alertname="{alert}"}})'
        checks.append(expect(expression, [dict(zip(SHOWN[alert], it, strict=True)) for it in instances]))
    series = [{"series": series, "values": values} for series, values in fleet.items()]
    return {"name": name, "interval": f"{unit}m", "input_series": series, "promql_expr_test": checks}


class Alerts(unittest.TestCase):
    def test_the_file_is_a_rules_file(self) -> None:
        run("promtool", "check", "rules", ALERTS)

    def test_each_fault_fires_its_alert_and_no_other(self) -> None:
        for unit, base, cases in [(1, healthy(), CASES), (360, {operator("holdfast_leader"): always(1)}, SLOW_CASES)]:
            tests = [scenario(name, base | changes, fired, unit) for name, (changes, fired) in cases.items()]
            suite = {"rule_files": [str(ALERTS)], "evaluation_interval": f"{unit}m", "tests": tests}
            run("promtool", "test", "rules", "/dev/stdin", given=json.dumps(suite))

    def test_every_alert_has_a_case(self) -> None:
        fired = {f"Holdfast{alert.split()[0]}" for _, alerts in (CASES | SLOW_CASES).values() for alert in alerts}
        self.assertEqual(fired, {rule["alert"] for rule in rules()})

    def test_the_runbook_has_an_entry_for_each_alert(self) -> None:
        entries = re.findall(r"^### (\w+)\n\n(\w+)", (ROOT / "docs/guides/runbook.md").read_text(), re.MULTILINE)
        self.assertEqual(entries, [(rule["alert"], rule["labels"]["severity"].capitalize()) for rule in rules()])
