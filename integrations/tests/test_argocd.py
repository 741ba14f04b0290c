"""The health checks, run under Lua 5.1 with only the libraries that Argo CD opens by default."""

import json
import unittest
from typing import Any

from support import CHART, ROOT, documents, read, run

PATCH = ROOT / "integrations/argocd/health.yaml"


def status_fields(crd: Any) -> Any:
    return crd["versions"][0]["schema"]["openAPIV3Schema"]["properties"].get("status", {}).get("properties")


CRDS = {
    crd["spec"]["names"]["kind"]: crd["spec"]
    for crd in documents((CHART / "files/crds.yaml").read_text())
    if crd["kind"] == "CustomResourceDefinition" and status_fields(crd["spec"])
}
BY_PHASE = {"Backup", "MongoDBUser"}
DATABASES = ["Postgres", "MongoDB", "MongoDBCommunity", "MongoDBOpsManager", "AerospikeCluster"]
ACCESS = ["PostgresDatabase", "PostgresRole"]

# Conditions are written TYPE/REASON, after a ! if they are false. A later one replaces an earlier of its type.
NEW = "ProvisioningStarted !ReplicaReady !AcceptingConnection !Ready Reconciling/WaitingForPrimary !Stalled"
AT_REST = "ProvisioningStarted ReplicaReady AcceptingConnection Ready Provisioned !Reconciling/UpToDate !Stalled"
DOWN = f"{AT_REST} !ReplicaReady !AcceptingConnection/NoPrimary !Ready"
CASES = [
    (DATABASES, NEW, "Progressing WaitingForPrimary"),
    (DATABASES, "!AcceptingConnection !Ready !Reconciling Stalled/InvalidSpec", "Degraded InvalidSpec"),
    (DATABASES, AT_REST, "Healthy"),
    (DATABASES, f"{AT_REST} FieldsIgnored AgentsOutdated", "Healthy"),
    (DATABASES, f"{AT_REST} Degraded/NoBackupStores", "Healthy NoBackupStores"),
    (["Postgres"], f"{AT_REST} !BackedUp/ArchiveBehind", "Healthy ArchiveBehind"),
    (DATABASES, f"{AT_REST} Reconciling/Restart", "Progressing Restart"),
    (DATABASES, f"{AT_REST} Stalled/VolumeShrinkRefused", "Degraded VolumeShrinkRefused"),
    (DATABASES, f"{DOWN} Reconciling/WaitingForSwitchover", "Progressing WaitingForSwitchover"),
    (DATABASES, f"{DOWN} Stalled/FailoverBlocked", "Degraded FailoverBlocked"),
    (DATABASES, f"{AT_REST} VolumeNearlyFull", "Healthy VolumeNearlyFull"),
    (DATABASES, f"{AT_REST} VolumeNearlyFull/VolumeFull", "Degraded VolumeFull"),
    (DATABASES, f"{AT_REST} Paused", "Suspended Paused"),
    (DATABASES, f"{DOWN} Paused", "Degraded NoPrimary"),
    (DATABASES, f"{AT_REST} !Ready/ReadinessCheckFailed", "Progressing ReadinessCheckFailed"),
    (["Postgres"], f"{DOWN} Halted", "Suspended Halted"),
    (["PgBouncer"], f"{NEW} Reconciling/DatabaseMissing", "Progressing DatabaseMissing"),
    (["PgBouncer"], f"{NEW} !Reconciling Stalled/ReferenceRefused", "Degraded ReferenceRefused"),
    (["PgBouncer"], AT_REST, "Healthy"),
    (["PgBouncer"], f"{AT_REST} Degraded/NoPrimary", "Healthy NoPrimary"),
    (["PgBouncer"], f"{AT_REST} Reconciling/Restart", "Progressing Restart"),
    (["PgBouncer"], f"{DOWN} Halted", "Suspended Halted"),
    (ACCESS, "Ready/Applied", "Healthy"),
    (ACCESS, "!Ready/Pending", "Progressing Pending"),
    (ACCESS, "!Ready/WaitingForPooler", "Progressing WaitingForPooler"),
    (ACCESS, "!Ready/NameTaken Stalled/NameTaken", "Degraded NameTaken"),
    (["ShardConfiguration"], "Ready/Settled !Reconciling !Stalled", "Healthy"),
    (["ShardConfiguration"], "!Ready Reconciling/Moving !Stalled", "Progressing Moving"),
    (["ShardConfiguration"], "!Ready !Reconciling Stalled/Forbidden ResourceUnavailable", "Degraded Forbidden"),
    (["PDBPolicy"], "Ready/NoComponentsMatched Validated Confined", "Healthy"),
    (["PDBPolicy"], "!Ready !Validated Stalled/PolicyInvalid", "Degraded PolicyInvalid"),
]


def status(conditions: str, generation: int = 2) -> Any:
    listed = {}
    for word in conditions.split():
        kind, _, reason = word.lstrip("!").partition("/")
        truth = str(not word.startswith("!"))
        listed[kind] = {"type": kind, "status": truth, "reason": reason or kind, "message": "words"}
    return {"observedGeneration": generation, "conditions": list(listed.values())}


def lua(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"[{lua(key)}]={lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ",".join(map(lua, value)) + "}"
    return "nil" if value is None else json.dumps(value, ensure_ascii=False)


def key(kind: str) -> str:
    return f"resource.customizations.health.{CRDS[kind]['group']}_{kind}"


SCRIPTS = read(PATCH)["data"]


def health(kind: str, status: Any) -> str:
    program = f"""
        local check = assert(loadstring({lua(SCRIPTS[key(kind)])}))
        obj = {lua({"kind": kind, "metadata": {"generation": 2}, "status": status})}
        getmetatable("").__index, string, math, io, os, debug = nil
        local health = check()
        print(health.status, health.message or "")
    """
    return " ".join(run("lua", "-", given=program).split())


class ArgoCd(unittest.TestCase):
    def test_kubectl_adds_a_check_for_each_kind_and_keeps_the_rest(self) -> None:
        before = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}, "data": {"url": "a"}}
        command = ["kubectl", "patch", "--local", "-f-", "--type=merge", f"--patch-file={PATCH}", "-ojson"]
        after = json.loads(run(*command, given=json.dumps(before)))["data"]
        self.assertEqual(after, {key(kind): SCRIPTS.get(key(kind)) for kind in CRDS} | {"url": "a"})

    def test_each_state_has_its_health(self) -> None:
        self.assertEqual({kind for kinds, _, _ in CASES for kind in kinds}, CRDS.keys() - BY_PHASE)
        for kinds, conditions, want in CASES:
            for kind in kinds:
                self.assertEqual(health(kind, status(conditions)).removesuffix(": words"), want, (kind, conditions))

    def test_a_status_of_an_earlier_spec_counts_for_nothing(self) -> None:
        for kind in CRDS.keys() - BY_PHASE:
            self.assertLessEqual({"observedGeneration", "conditions"}, status_fields(CRDS[kind]).keys(), kind)
            for stale in [None, {}, {"observedGeneration": 2}, status(AT_REST, 1), status("Stalled", 1)]:
                self.assertRegex(health(kind, stale), "^Progressing Holdfast has", (kind, stale))

    def test_a_backup_goes_by_its_phase(self) -> None:
        want = {"Pending": "Progressing", "Running": "Progressing", "Succeeded": "Healthy", "Failed": "Degraded"}
        for phase in status_fields(CRDS["Backup"])["phase"]["enum"]:
            self.assertEqual(health("Backup", {"phase": phase, "message": "words"}), f"{want[phase]} words")
        self.assertEqual(health("Backup", None), "Progressing")

    def test_a_user_goes_by_the_phase_of_its_latest_spec(self) -> None:
        for phase, want in {"Pending": "Progressing", "Updated": "Healthy", "Failed": "Degraded"}.items():
            self.assertEqual(health("MongoDBUser", {"phase": phase, "observedGeneration": 2}), want)
            self.assertEqual(health("MongoDBUser", {"phase": phase, "observedGeneration": 1}), "Progressing")
