"""Thousands of launchers in one process. Each speaks src/wire on a TLS connection of its own."""

import asyncio
import asyncio.sslproto
import functools
import json
import random
import ssl
from contextlib import suppress
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

import aiohttp

PROTOCOL = 1
# As in src/launcher/link.rs.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.2, 3.0
READING = {
    "hardware": {"cards": [{"name": "NVIDIA A30", "memory_mb": 24576}], "driver": "550.54.15"},
    "usage": [{"percent": 50, "memory_mb": 8000}],
    "quiet": False,
}


@functools.cache
def pinned(certificate: str) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=certificate)
    context.check_hostname = False
    return context


async def keep_sampling(socket: aiohttp.ClientWebSocketResponse, seconds: int) -> None:
    with suppress(aiohttp.ClientError, OSError):
        while True:
            await socket.send_json({"reading": READING})
            await asyncio.sleep(seconds)


class Launchers:
    """`served` counts those that are connected and have been given their orders."""

    def __init__(self, queue: Path, served: Synchronized) -> None:
        self.queue, self.served = queue, served

    def run(self) -> None:
        # asyncio would give each connection 256 KiB, and spend its time clearing them.
        asyncio.sslproto.SSLProtocol.max_size = 8 * 1024
        asyncio.run(self.follow_submits())

    async def follow_submits(self) -> None:
        # One port stands for every Jupyter: the service only checks that it can connect.
        jupyter = await asyncio.start_server(lambda _, w: w.close(), "127.0.0.1", backlog=4096)
        self.port = jupyter.sockets[0].getsockname()[1]
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        # Real ones have a core each. Sharing one, thousands at once would all time out.
        self.handshakes = asyncio.Semaphore(64)
        launchers, line = [], ""
        with (self.queue / "tickets").open() as tickets:
            while True:
                line += tickets.readline()
                if line.endswith("\n"):
                    spawn, job, ticket = line.split(" ", 2)
                    launchers.append(asyncio.create_task(self.live(spawn, job, json.loads(ticket))))
                    line = ""
                else:
                    await asyncio.sleep(0.02)

    async def live(self, spawn: str, job: str, ticket: dict[str, str]) -> None:
        pause = 0.0
        while True:
            with suppress(aiohttp.ClientError, OSError):
                async with self.handshakes:
                    socket = await self.session.ws_connect(
                        ticket["url"] + "/launcher/link",
                        params={"protocol": PROTOCOL, "spawn": spawn, "instance": job, "job": job},
                        headers={"Authorization": f"Bearer {ticket['credential']}"},
                        ssl=pinned(ticket["certificate"]),
                    )
                async with socket:
                    pause = 0.0
                    if await self.converse(socket):
                        break
            pause = min(max(pause * 2, SHORTEST_PAUSE), LONGEST_PAUSE)
            await asyncio.sleep(pause * random.uniform(0.5, 1))
        with (self.queue / "ended").open("a") as ended:
            print(spawn, file=ended)

    async def converse(self, socket: aiohttp.ClientWebSocketResponse) -> bool:
        """Returns whether the job is over."""
        samplers = []
        try:
            await socket.send_json({"status": "starting"})
            async for message in socket:
                match message.json() if message.type == aiohttp.WSMsgType.TEXT else None:
                    case {"run": {"number": run, "sample_seconds": seconds}}:
                        samplers.append(asyncio.create_task(keep_sampling(socket, seconds)))
                        self.served.value += 1
                        await socket.send_json({"output": "Jupyter is starting.\n" * 100})
                        ready = {"run": run, "port": self.port}
                        await socket.send_json({"status": {"ready": ready}})
                    case "stop":
                        await socket.send_json({"status": {"ended": "stopped"}})
                    case "goodbye":
                        return True
            return False
        finally:
            for sampler in samplers:
                sampler.cancel()
                self.served.value -= 1
