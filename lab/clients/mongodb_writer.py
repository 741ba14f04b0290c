"""Writes with PyMongo at majority until its input ends, and prints each write's outcome and time."""

import os
import select
import sys
import time
from typing import Any

from pymongo import MongoClient  # type: ignore[import-not-found]
from pymongo.errors import PyMongoError  # type: ignore[import-not-found]

INTERVAL_SECONDS = 0.05


def main() -> None:
    client: Any = MongoClient(os.environ["MONGODB_URI"], w="majority")
    while not select.select([sys.stdin], [], [], INTERVAL_SECONDS)[0]:
        try:
            client.bench.writes.insert_one({})
            print("ok", time.monotonic(), flush=True)
        except PyMongoError as error:
            print("failed", type(error).__name__, flush=True)


if __name__ == "__main__":
    main()
