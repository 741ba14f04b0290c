"""Enforces the ingress rules of NetworkPolicies on one node, as a network plugin would.

Usage: network_policies.py API_URL LAB_DIR NODE TESTS_ADDRESS

It runs in the node's network namespace. The node's own traffic passes, as in Kubernetes, and so does that of the tests.
"""

import http.client
import json
import queue
import ssl
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Object = dict[str, Any]
Objects = dict[str, Object]

PATHS = {
    "policies": "/apis/networking.k8s.io/v1/networkpolicies",
    "namespaces": "/api/v1/namespaces",
    "pods": "/api/v1/pods",
}


def selects(selector: Object, target: Object) -> bool:
    labels = target["metadata"].get("labels", {})

    def holds(rule: Object) -> bool:
        is_met = labels.get(rule["key"]) in rule["values"] if rule.get("values") else rule["key"] in labels
        return is_met == (rule["operator"] in ("In", "Exists"))

    has_labels = all(labels.get(key) == value for key, value in selector.get("matchLabels", {}).items())
    return has_labels and all(map(holds, selector.get("matchExpressions", [])))


def sources(peer: Object, home: str, pods: list[Object], namespaces: Objects) -> Iterator[str]:
    """The matches for one entry of a rule's `from`."""
    if block := peer.get("ipBlock"):
        if ":" not in block["cidr"]:
            yield " ".join([f"ip saddr {block['cidr']}", *(f"ip saddr != {it}" for it in block.get("except", []))])
        return
    names = {home}
    if "namespaceSelector" in peer:
        names = {it["metadata"]["name"] for it in namespaces.values() if selects(peer["namespaceSelector"], it)}
    chosen = [it for it in pods if it["metadata"]["namespace"] in names and selects(peer.get("podSelector", {}), it)]
    if chosen:
        yield f"ip saddr {{ {', '.join(sorted({it['status']['podIP'] for it in chosen}))} }}"


def destinations(entry: Object, pod: Object) -> Iterator[str]:
    """The matches for one entry of a rule's `ports`."""
    protocol, port = entry.get("protocol", "TCP").lower(), entry.get("port")
    if port is None:
        yield f"meta l4proto {protocol}"
    elif isinstance(port, int):
        yield f"{protocol} dport {port}" + (f"-{entry['endPort']}" if entry.get("endPort", port) > port else "")
    else:
        declared = (it for container in pod["spec"]["containers"] for it in container.get("ports", []))
        yield from (f"{protocol} dport {it['containerPort']}" for it in declared if it.get("name") == port)


def rules(state: dict[str, Objects], node: str) -> Iterator[str]:
    pods = [
        pod
        for pod in state["pods"].values()
        if pod["status"].get("podIP")
        and pod["status"]["phase"] in ("Pending", "Running")
        and not pod["spec"].get("hostNetwork")
    ]
    for pod in (pod for pod in pods if pod["spec"]["nodeName"] == node):
        home, target = pod["metadata"]["namespace"], f"ip daddr {pod['status']['podIP']}"
        specs = [it["spec"] for it in state["policies"].values() if it["metadata"]["namespace"] == home]
        specs = [it for it in specs if "Ingress" in it["policyTypes"] and selects(it.get("podSelector", {}), pod)]
        for rule in (rule for spec in specs for rule in spec.get("ingress", [])):
            peers = [it for peer in rule.get("from", []) for it in sources(peer, home, pods, state["namespaces"])]
            ports = [it for entry in rule.get("ports", []) for it in destinations(entry, pod)]
            for peer in peers if rule.get("from") else [""]:
                yield from (f"{target} {peer} {port} accept" for port in (ports if rule.get("ports") else [""]))
        if specs:
            yield f"{target} drop"


def table(state: dict[str, Objects], node: str, tests: str) -> str:
    lines = ["type filter hook forward priority 0", "ct state established,related accept", f"ip saddr {tests} accept"]
    chain = "\n".join([*lines, *rules(state, node)])
    return f"add table ip policies\ndelete table ip policies\ntable ip policies {{\nchain ingress {{\n{chain}\n}}\n}}\n"


def follow(url: str, lab: Path, kind: str, news: "queue.Queue[tuple[str, Objects]]") -> None:
    """Sends all objects of the kind whenever one changes. It outlasts the API server."""
    headers = {"Authorization": "Bearer " + (lab / "tokens.csv").read_text().split(",")[0]}
    context = ssl.create_default_context(cafile=lab / "ca.crt")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The lab's CA states no key usage.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    while True:
        try:
            with opener.open(urllib.request.Request(url, headers=headers), timeout=10) as reply:
                listing = json.load(reply)
            objects = {it["metadata"]["uid"]: it for it in listing["items"]}
            news.put((kind, dict(objects)))
            watch = f"{url}?watch=1&timeoutSeconds=30&resourceVersion={listing['metadata']['resourceVersion']}"
            with opener.open(urllib.request.Request(watch, headers=headers), timeout=35) as reply:
                for event in map(json.loads, reply):
                    if event["type"] == "ERROR":
                        break
                    uid = event["object"]["metadata"]["uid"]
                    objects[uid] = event["object"]
                    if event["type"] == "DELETED":
                        del objects[uid]
                    news.put((kind, dict(objects)))
        except (OSError, ValueError, http.client.HTTPException) as error:
            print(f"watching {kind}: {error}", flush=True)
            time.sleep(1)


def main() -> None:
    api, lab, node, tests = sys.argv[1:]
    news: queue.Queue[tuple[str, Objects]] = queue.Queue()
    for kind, path in PATHS.items():
        threading.Thread(target=follow, args=(api + path, Path(lab), kind, news), daemon=True).start()
    state: dict[str, Objects] = {kind: {} for kind in PATHS}
    applied = ""
    while True:
        state.update([news.get()])
        if news.empty() and (wanted := table(state, node, tests)) != applied:
            subprocess.run(["nft", "-f", "-"], input=wanted, text=True, check=True)
            applied = wanted


if __name__ == "__main__":
    main()
