"""Opens a history that was downloaded from a bucket, without Holdfast.

docs/guides/restore-without-holdfast.md has the steps after it.

    python3 unpack_backup.py HISTORY OUTPUT [KEY_FILE]

It needs the program zstd and, with a key, the Python package cryptography. OUTPUT gets a tar file for each base copy,
and the log: as segments in wal/ for Postgres, or as oplog.bson for MongoDB.
"""

import hashlib
import hmac
import json
import subprocess
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

HEADER = 48
Branches = list[dict[str, int]]


def read(history: Path, name: str, key: bytes) -> bytes:
    stored = (history / name).read_bytes()
    if stored[8:11] != b"HF\x01":
        sys.exit(f"{name} is not an object of format 1")
    frame = stored[HEADER:]
    if stored[11]:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        try:
            cipher = AESGCM(hmac.digest(key, stored[16:HEADER], hashlib.sha256))
            frame = cipher.decrypt(bytes(12), frame, f"{history.name}/{name}".encode())
        except InvalidTag:
            sys.exit(f"{name} does not open: give its key, and keep the folder's name")
    opened = subprocess.run(["zstd", "-dc"], input=frame, stdout=subprocess.PIPE, check=False)
    if opened.returncode:
        sys.exit(f"{name} is corrupt")
    return opened.stdout


def records(history: Path, pattern: str) -> list[Any]:
    return [json.loads(read(history, str(path.relative_to(history)), b"")) for path in sorted(history.glob(pattern))]


def latest_branches(history: Path) -> Branches:
    heads = records(history, "heads/*")
    left = {branch["id"] for head in heads for branch in head["branches"][:-1]}
    last = [head for head in heads if head["branches"][-1]["id"] not in left]
    branches: Branches = max(last, key=lambda head: datetime.fromisoformat(head["time"]))["branches"]
    return branches


def chunks(history: Path, branches: Branches, key: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each chunk's start, the position up to which it counts, and its content."""
    left_at = dict(zip((it["id"] for it in branches), [it["start"] for it in branches[1:]] + [1 << 64], strict=True))
    reached = None
    for path in sorted(history.glob("log/*"), key=lambda path: path.name.split("-")[1:3]):
        branch, start, end = (int(field, 16) for field in path.name.split("-")[:3])
        end = min(end, left_at.get(branch, 0))
        if start < end and (reached is None or reached < end):
            if reached is not None and reached < start:
                print(f"the log has a gap from {reached:x} to {start:x}", file=sys.stderr)
            reached = end
            yield start, end, read(history, f"log/{path.name}", key)


def write_wal(history: Path, branches: Branches, key: bytes, folder: Path) -> None:
    folder.mkdir()
    lines = ""
    for parent, branch in zip(branches, branches[1:], strict=False):
        lines += f"{parent['id'] >> 32}\t{branch['start'] >> 32:X}/{branch['start'] & 0xFFFFFFFF:X}\tfrom a backup\n"
        (folder / f"{branch['id'] >> 32:08X}.history").write_text(lines)
    size = 0
    for start, end, content in chunks(history, branches, key):
        # A segment's first page has the flag 2, and gives the size of all.
        if not size and start % 8192 == 0 and content[2] & 2:
            size = int.from_bytes(content[32:36], "little")
        if size:
            timeline = [it["id"] >> 32 for it in branches if it["start"] // size <= start // size][-1]
            path = folder / f"{timeline:08X}{start >> 32:08X}{(start & 0xFFFFFFFF) // size:08X}"
            path.touch()
            with path.open("r+b") as segment:
                segment.truncate(size)
                segment.seek(start % size)
                segment.write(content[: end - start])
    print(f"recovery_target_timeline = {branches[-1]['id'] >> 32}")


def main(history: Path, output: Path, key: bytes) -> None:
    output.mkdir(parents=True)
    for copy in records(history, "copies/*/manifest"):
        with (output / f"{copy['id']}.tar").open("wb") as tar:
            for part in range(copy["parts"]):
                tar.write(read(history, f"copies/{copy['id']}/part-{part:08}", key))
        if copy["secrets"]:
            (output / f"{copy['id']}.secrets.json").write_bytes(read(history, f"copies/{copy['id']}/secrets", key))
        print(f"{copy['id']}.tar restores from {copy['finished']} on, with version {copy['extent']['server']}")
    branches = latest_branches(history)
    if records(history, "history")[0]["engine"] == "postgres":
        write_wal(history, branches, key, output / "wal")
    else:
        with (output / "oplog.bson").open("wb") as oplog:
            oplog.writelines(content for _, _, content in chunks(history, branches, key))


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), b"".join(Path(it).read_bytes().strip() for it in sys.argv[3:]))
