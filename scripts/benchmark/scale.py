"""One service with 100,000 past spawns, measured as its live spawns grow."""

import http.client
import itertools
import random
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import quantiles

import psutil

from . import commands, pages
from .meters import a_minute, cpu_seconds, moment_when, note, print_table, seconds_of, verdict
from .site import PROFILES, Site

CLASS = 300
READS = 2000
# Each figure's title, and what it must stay below.
LIMITS = {
    "queries": ("Scheduler queries a minute, idle", None),
    "memory": ("Resident memory, MB", 200),
    "cpu": ("CPU when idle, % of a core", 5),
    "read": ("Reading a spawn, p99, ms", 5),
    "accepted": (f"A class of {CLASS}: all accepted, s", 2),
    "ready": ("The class: all ready, s", None),
    "at_once": ("The class: most submits at once", None),
    "lost": ("Spawns lost, or submitted twice", 1),
    "serving": ("Serving again after a kill, s", 2),
    "back": ("All launchers back, s", 30),
}

Figures = dict[str, float]


def start_class(site: Site) -> Figures:
    slow, earlier_calls = site.slurm.queue / "slow", len(site.slurm.calls())
    slow.touch()
    start = time.time()
    accepted = site.start_spawns(CLASS, at_once=CLASS)
    ready = time.time() - start
    slow.unlink()
    steps = [{"sbatch": 1, "submitted": -1}.get(c, 0) for c in site.slurm.calls()[earlier_calls:]]
    return {"accepted": accepted, "ready": ready, "at_once": max(itertools.accumulate(steps))}


def idle(site: Site) -> Figures:
    # Lets the queries that launchers brought forward die down.
    time.sleep(3)
    pid = site.service.process.pid
    queries, cpu = a_minute(site.slurm.queries, partial(cpu_seconds, [pid]))
    memory = psutil.Process(pid).memory_info().rss / 1e6
    return {"queries": queries, "cpu": cpu / 60 * 100, "memory": memory}


def read(site: Site) -> Figures:
    def one(spawn: str) -> None:
        link.request("GET", f"/api/v1/spawns/{spawn}", headers=site.headers)
        reply = link.getresponse()
        assert reply.read() and reply.status == 200

    with closing(http.client.HTTPConnection("127.0.0.1", site.service.port)) as link:
        times = [seconds_of(partial(one, id)) for id in random.choices(list(site.ready), k=READS)]
    return {"read": quantiles(times, n=100)[-1] * 1000}


def restart(site: Site) -> Figures:
    site.service.kill()
    moment_when(lambda: site.served.value == 0)
    start = time.time()
    serving = seconds_of(site.service.start)
    back = moment_when(lambda: site.served.value == len(site.ready)) - start
    return {"serving": serving, "back": back}


def count_lost(site: Site) -> Figures:
    still_ready, cursor = set(), {}
    while True:
        page = site.service.get("/spawns?state=ready&limit=1000", params=cursor).json()
        still_ready |= {spawn["id"] for spawn in page["items"]}
        if not page.get("next"):
            break
        cursor = {"cursor": page["next"]}
    jobs = site.slurm.jobs_of_each_spawn()
    return {"lost": sum(spawn not in still_ready or jobs[spawn] != 1 for spawn in site.ready)}


def measure(site: Site, live: int) -> Figures:
    note(f"growing to {live} live spawns")
    missing = live - len(site.ready)
    has_class = missing >= CLASS
    site.start_spawns(missing - CLASS * has_class, at_once=8)
    figures = start_class(site) if has_class else {}
    for step in (idle, read, restart, count_lost):
        figures |= step(site)
    note(", ".join(f"{key} {value:.2f}" for key, value in figures.items()))
    return figures


def cells(key: str, columns: list[Figures]) -> list[str]:
    return [f"{round(column[key], 2):g}" if key in column else "" for column in columns]


def main(folder: Path, sizes: list[int]) -> None:
    figures, timings = [], []
    with closing(Site(folder)) as site:
        site.open()
        for live in sizes:
            figures.append(measure(site, live))
            timings.append(commands.milliseconds(site) | pages.milliseconds(site))
        pages.add_profiles(site)
        timings.append(commands.milliseconds(site) | pages.milliseconds(site))
    rows = []
    for key, (title, limit) in LIMITS.items():
        worst = max(column.get(key, 0) for column in figures)
        judged = [f"under {limit}", verdict(worst < limit)] if limit else ["", ""]
        rows.append([title, *cells(key, figures), *judged])
    heads = [f"{live:,} live" for live in sizes]
    print_table(["Measure", *heads, "Target", ""], rows)
    rows = [[name, *(f"{column[name]:.0f}" for column in timings)] for name in timings[0]]
    print_table(["Median, ms", *heads, f"and {PROFILES} profiles"], rows)
