"""Installs micromamba from conda-forge into the folder given, on a machine that has only pip."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(prefix: str) -> None:
    records = await solve(["conda-forge"], ["micromamba"], virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)


asyncio.run(main(sys.argv[1]))
# rattler's threads can crash the interpreter while it shuts down.
os._exit(0)
