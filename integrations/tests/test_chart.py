"""What the chart makes for Prometheus and Grafana, and for a renderer that cannot ask the cluster."""

import json
import re
import tempfile
import unittest
from typing import Any

from support import ALERTS, CHART, ROOT, documents, read, rules, run

SCRAPE = ROOT / "integrations/prometheus/scrape.yaml"
ON = {"enabled": True}


def render(**values: Any) -> dict[str, Any]:
    command = ["helm", "template", "holdfast", str(CHART), "--set=crds.install=false", "--values=-"]
    return {it["kind"]: it for it in documents(run(*command, given=json.dumps(values)))}


class Template(unittest.TestCase):
    def test_only_the_listed_apis_are_defined(self) -> None:
        apis = ["postgres", "pgbouncer", "access", "mongodb", "mdb", "opsmanager", "aerospike", "budgets", "sharding"]
        for api in apis:
            made = documents(run("helm", "template", "holdfast", str(CHART), f"--set=apis={{{api}}}"))
            marks = {it["metadata"].get("labels", {}).get("holdfast.dev/api") for it in made}
            self.assertEqual(marks - {None}, {api, "backups", "maintenance"})

    def test_only_kubedbs_own_apis_count_as_kubedb(self) -> None:
        older, newer = "kubedb.com/v1alpha2/Postgres", "kubedb.com/v1/Postgres"
        catalog, binding = "catalog.kubedb.com/v1alpha1/PostgresVersion", "appcatalog.appscode.com/v1alpha1/AppBinding"
        for served, want in [
            ([older, newer], {"Postgres", "PostgresVersion", "AppBinding"}),
            ([binding], {"Postgres", "PostgresVersion"}),
            ([older, newer, catalog, binding], {"Postgres"}),
            ([older], set()),
            ([older, newer, "apps.k8s.appscode.com/v1/PetSet"], set()),
        ]:
            flags = ["--set=apis={postgres}", *(f"--api-versions={it}" for it in served)]
            made = documents(run("helm", "template", "holdfast", str(CHART), *flags))
            kinds = {it["spec"]["names"]["kind"] for it in made if it["kind"] == "CustomResourceDefinition"}
            self.assertEqual(kinds - {"Backup", "BackupPolicy", "MaintenancePolicy"}, want, served)

    def test_a_repository_may_have_a_port_but_no_tag(self) -> None:
        pod = render(image={"repository": "a:5000/b", "tag": "1"})["Deployment"]["spec"]["template"]["spec"]
        self.assertEqual(pod["containers"][0]["image"], "a:5000/b:1")
        for repository in ["a:5000/b:1", "a/b@sha256:00"]:
            with self.assertRaisesRegex(AssertionError, "move that to image.tag"):
                render(image={"repository": repository})

    def test_no_user_is_chosen_where_the_platform_assigns_them(self) -> None:
        proxy = {"name": "HTTPS_PROXY", "value": "http://proxy.example"}
        made = render(platform={"assignedUserIds": True, "clusterDomain": "corp.example"}, env=[proxy])
        pod = made["Deployment"]["spec"]["template"]["spec"]
        self.assertEqual(pod["securityContext"].keys(), {"runAsNonRoot", "seccompProfile"})
        self.assertLess({"--assigned-user-ids", "--cluster-domain=corp.example"}, set(pod["containers"][0]["args"]))
        self.assertIn(proxy, pod["containers"][0]["env"])


class Chart(unittest.TestCase):
    def test_nothing_is_made_unless_asked_for(self) -> None:
        for metrics in [{}, dict.fromkeys(["podMonitor", "alerts", "dashboard"])]:
            self.assertFalse({"PodMonitor", "PrometheusRule", "ConfigMap"} & render(metrics=metrics).keys())

    def test_the_files_arrive_whole(self) -> None:
        made = render(metrics={"alerts": ON, "dashboard": ON})
        self.assertEqual(made["PrometheusRule"]["spec"], read(ALERTS))
        self.assertEqual(made["ConfigMap"]["data"]["holdfast.json"], (CHART / "files/dashboard.json").read_text())
        self.assertEqual(made["ConfigMap"]["metadata"]["labels"]["grafana_dashboard"], "1")

    def test_alerts_take_labels_and_links_and_can_be_left_out(self) -> None:
        first, *others = rules()
        alerts = {
            "disabled": [it["alert"] for it in others],
            "ruleLabels": {"team": "data"},
            "runbookUrl": "https://a/b",
        }
        [group] = render(metrics={"alerts": ON | alerts})["PrometheusRule"]["spec"]["groups"]
        first["labels"]["team"] = "data"
        first["annotations"]["runbook_url"] = "https://a/b#holdfastdatabasedown"
        self.assertEqual(group["rules"], [first])
        with self.assertRaisesRegex(AssertionError, "there is no alert HoldfastDown"):
            render(metrics={"alerts": ON | {"disabled": ["HoldfastDown"]}})

    def test_the_pod_monitor_covers_the_served_namespaces(self) -> None:
        for namespaces, want in [([], {"any": True}), (["a", "b"], {"matchNames": ["a", "b"]})]:
            monitor = render(metrics={"podMonitor": ON}, namespaces=namespaces)["PodMonitor"]
            self.assertEqual(monitor["spec"]["namespaceSelector"], want)

    def test_the_plain_configuration_does_what_the_pod_monitor_does(self) -> None:
        jobs = read(SCRAPE)["scrape_configs"]
        # Debian builds promtool without Kubernetes' service discovery.
        known = [{key: job[key] for key in job if key != "kubernetes_sd_configs"} for job in jobs]
        run("promtool", "check", "config", "/dev/stdin", given=json.dumps({"scrape_configs": known}))
        plain = jobs[1]["relabel_configs"]
        [endpoint] = render(metrics={"podMonitor": ON})["PodMonitor"]["spec"]["podMetricsEndpoints"]
        # The Prometheus operator adds these two by itself.
        plain = [it for it in plain if it.get("target_label") not in ["namespace", "pod"]]
        self.assertEqual(
            [(it["source_labels"], it.get("target_label"), it.get("regex")) for it in plain],
            [(it["sourceLabels"], it.get("targetLabel"), it.get("regex")) for it in endpoint["relabelings"]],
        )
        layout = (ROOT / "crates/protocol/src/layout.rs").read_text()
        self.assertEqual([plain[0]["regex"]], re.findall(r"STATUS_PORT: u16 = (\d+)", layout))

    def test_a_packaged_chart_has_its_image_and_its_files(self) -> None:
        version, script = read(CHART / "Chart.yaml")["version"], ROOT / "scripts/package-chart"
        with tempfile.TemporaryDirectory() as folder:
            run(script, version, "example.com:5000/team/holdfast", folder)
            text = run("helm", "template", f"{folder}/holdfast-{version}.tgz", "--set=metrics.alerts.enabled=true")
            self.assertEqual(text.count(f'"example.com:5000/team/holdfast:{version}"'), 2)
            self.assertIn("alert: HoldfastDatabaseDown", text)
            with self.assertRaisesRegex(AssertionError, "does not have the version 0.0.0"):
                run(script, "0.0.0", "example.com/holdfast", folder)
