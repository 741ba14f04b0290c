"""Passes frames between two tap devices. Those from the first are delayed, and some are lost.

bad_link.py NEAR FAR MILLISECONDS PERCENT
"""

import asyncio
import fcntl
import os
import random
import struct
import sys

TUNSETIFF = 0x400454CA
TAP_WITHOUT_HEADER = 0x1002


def attach(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", name.encode(), TAP_WITHOUT_HEADER))
    return device


async def relay(near: int, far: int, delay: float, loss: float) -> None:
    loop = asyncio.get_running_loop()
    removed = asyncio.Event()
    loop.set_exception_handler(lambda _loop, _context: removed.set())

    def outgoing() -> None:
        frame = os.read(near, 65536)
        if random.random() >= loss:
            loop.call_later(delay, os.write, far, frame)

    loop.add_reader(near, outgoing)
    loop.add_reader(far, lambda: os.write(near, os.read(far, 65536)))
    print("ready", flush=True)
    await removed.wait()


if __name__ == "__main__":
    asyncio.run(relay(attach(sys.argv[1]), attach(sys.argv[2]), float(sys.argv[3]) / 1000, float(sys.argv[4]) / 100))
