"""The rules and the dashboard may name only metrics that the code exports."""

import json
import re
import unittest
from typing import Any

from support import CHART, ROOT, rules, run

PROMETHEUS_OWN = {"up", "ALERTS"}
KEYWORDS = {"and", "or", "unless", "offset", "bool"}


def exported() -> set[str]:
    """Each word in a string of the code that writes metrics, alone and after each prefix that its file sets."""
    names = set(PROMETHEUS_OWN)
    for path in ROOT.glob("crates/*/src/**/*.rs"):
        code = path.read_text().split("#[cfg(test)]\nmod tests {")[0]
        if "tests" in path.relative_to(ROOT).as_posix() or not (
            path.stem == "metrics" or re.search(r"\b(register|gauge)\(", code)
        ):
            continue
        words = {word for text in re.findall(r'"((?:[^"\\]|\\.)*)"', code, re.S) for word in re.findall(r"\w+", text)}
        prefixes = re.findall(r'prefix(?:\(|: )"(\w+)"', code)
        own = {f"{prefix}_{word}" for prefix in prefixes for word in words}
        own |= {word for word in words if re.match(r"(holdfast|pg|pgbouncer|mongodb|aerospike)_", word)}
        # The operator's library adds these to the names of counters and histograms.
        suffixes = ["", "_total", "_bucket"] if "prometheus_client" in code else [""]
        names |= {name + suffix for name in own for suffix in suffixes}
    return names


def named(expression: str) -> set[str]:
    bare = re.sub(r'"[^"]*"', "", expression)
    bare = re.sub(r"\{[^}]*\}|\[[^]]*\]", ",", bare)
    bare = re.sub(r"\b(by|on|ignoring) \([^)]*\)", "()", bare)
    return set(re.findall(r"\b[A-Za-z_]\w*\b(?! ?\()", bare)) - KEYWORDS


def dashboard() -> Any:
    return json.loads((CHART / "files/dashboard.json").read_text())


def panels() -> list[Any]:
    return [panel for outer in dashboard()["panels"] for panel in [outer, *outer.get("panels", [])]]


def queries() -> list[str]:
    variables = [it["query"] for it in dashboard()["templating"]["list"] if it["type"] == "query"]
    selectors = [re.sub(r"^label_values\((.*), \w+\)$", r"\1", query) for query in variables]
    targets = [target["expr"] for panel in panels() for target in panel.get("targets", [])]
    return [query.replace("$__rate_interval", "2m") for query in selectors + targets]


class Metrics(unittest.TestCase):
    def test_every_metric_is_exported(self) -> None:
        known = exported()
        for expression in [rule["expr"] for rule in rules()] + queries():
            self.assertTrue(named(expression), expression)
            self.assertEqual(named(expression) - known, set(), expression)

    def test_a_wrong_name_would_be_noticed(self) -> None:
        wrong = 'sum by (a) (rate(holdfast_errors_total[5m])) / pg_locks{a="}"} or (mongodb_up > holdfast_member_lag)'
        self.assertEqual(named(wrong) - exported(), {"holdfast_errors_total", "pg_locks", "holdfast_member_lag"})

    def test_the_dashboards_queries_parse(self) -> None:
        recorded = [{"record": f"query_{index}", "expr": query} for index, query in enumerate(queries())]
        run(
            "promtool", "check", "rules", "/dev/stdin", given=json.dumps({"groups": [{"name": "a", "rules": recorded}]})
        )

    def test_each_panel_has_an_id_of_its_own(self) -> None:
        self.assertEqual(len({panel["id"] for panel in panels()}), len(panels()))
