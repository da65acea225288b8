"""Times every page and list with 500 profiles and 100,000 past spawns.

Usage: python scripts/benchmark_console.py PATH_TO_GPUSPAWNER
"""

import getpass
import json
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import requests

PROFILES, SPAWNS, REPEATS = 500, 100_000, 15
CONFIG = """
listen = "127.0.0.1:0"
launcher.listen = "127.0.0.1:0"
clusters.local = { scheduler = "local", allow_own_account = true }
"""
# Copies the one real spawn, with 1,000 users, 100 nodes and each profile in turn.
MULTIPLY = f"""
WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < {SPAWNS}),
copies AS (
    SELECT n, printf('%016x', n) AS id, 'user' || (n % 1000) AS who,
        'card-' || (n % {PROFILES}) AS card FROM counter
)
INSERT INTO spawns SELECT NULL, copies.id, client, who, card, 'ended', 1, json_set(
    record, '$.id', copies.id, '$.plan.job.user', who, '$.plan.profile', card,
    '$.job_id', CAST(n AS TEXT), '$.node', 'node' || (n % 100)
) FROM copies, spawns WHERE number = 1;
INSERT INTO events SELECT NULL, id, at, events.state, message FROM spawns, events WHERE number > 1;
"""
PATHS = [
    "/admin",
    "/admin?q=card-49",
    "/admin/profiles/card-250",
    "/admin/profiles/card-250/history",
    "/admin/history",
    "/admin/spawns",
    "/admin/spawns?all=yes",
    "/admin/spawns?all=yes&cursor=500",
    "/admin/spawns?all=yes&q=user123",
    "/admin/spawns?all=yes&q=u",
    "/admin/spawns?all=yes&q=nothing",
    "/admin/spawns/000000000000c350",
    "/admin/clusters",
    "/api/v1/profiles",
    "/api/v1/spawns",
    "/api/v1/spawns?user=user123",
    "/api/v1/spawns?live=true",
    "/metrics",
]


def report(session: requests.Session, url: str, path: str, body: object = None) -> None:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        reply = session.request("POST" if body else "GET", url + path, json=body)
        times.append((time.perf_counter() - start) * 1000)
        assert reply.ok and not reply.history, f"{path}: {reply.text}"
    print(f"{statistics.median(times):7.1f} {max(times):7.1f}  {path}")


def measure(url: str, token: str, database: Path) -> None:
    session = requests.Session()
    session.trust_env = False
    session.headers["Authorization"] = f"Bearer {token}"
    session.post(f"{url}/admin/sign-in", {"token": token}).raise_for_status()
    request = {"user": getpass.getuser(), "command": ["true"]}
    spawn = session.post(f"{url}/api/v1/spawns", json=request).json()
    assert session.get(f"{url}/api/v1/spawns/{spawn['id']}?wait=60").json()["state"] == "ended"
    with closing(sqlite3.connect(database)) as db:
        db.executescript(MULTIPLY)
    print(" median   worst  (ms)")
    for path in PATHS:
        report(session, url, path)
    report(session, url, "/api/v1/form", {"user": "user1"})


def main(program: str, folder: Path) -> None:
    config, log = folder / "gpuspawner.toml", folder / "log"
    config.write_text(CONFIG)
    (folder / "profiles").mkdir()
    profile = (Path(__file__).parents[1] / "profiles/a30.toml").read_text()
    for number in range(PROFILES):
        (folder / f"profiles/card-{number}.toml").write_text(profile)
    create = ["token", "create", "--config", str(config), "--role", "admin", "--name", "benchmark"]
    token = subprocess.check_output([program, *create], text=True).strip()
    service = subprocess.Popen([program, "serve", "--config", config], stderr=log.open("w"))
    try:
        while not (lines := [line for line in log.open() if '"listening"' in line]):
            assert service.poll() is None, log.read_text()
            time.sleep(0.1)
        measure(json.loads(lines[0])["url"], token, folder / "state/gpuspawner.db")
    finally:
        service.terminate()
        service.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
