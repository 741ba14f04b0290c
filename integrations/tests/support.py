"""What the tests of the integrations share. `make integrations` puts the tools on the path."""

import subprocess
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "charts/holdfast"
ALERTS = CHART / "files/alerts.yaml"


def documents(text: str) -> list[Any]:
    return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]


def read(path: Path) -> Any:
    return documents(path.read_text())[0]


def run(*command: str | Path, given: str = "") -> str:
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def rules() -> list[Any]:
    return [rule for group in read(ALERTS)["groups"] for rule in group["rules"]]
