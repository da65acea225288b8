"""gpuspawner beside batchspawner, on the same JupyterHub and Slurm."""

import os
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from harness import GPUSPAWNER, REPOSITORY

from . import commands
from .meters import a_minute, cpu_seconds, moment_when, note, print_table, seconds_of, verdict
from .starters import SLURM, Batchspawner, ByHand, Gpuspawner, OnHub, Started

QUEUED = 50
CANCELS = 5
HUB_POLL_SECONDS = 30

Samples = dict[str, list[float]]


def start_and_stop(starter: OnHub | ByHand, server: str, samples: Samples) -> Started:
    started = starter.start(server)
    samples["start"].append(started.seconds())
    samples["lag"].append(started.ready_at - started.listened_at)
    # A Jupyter that has only just answered is still busy starting.
    time.sleep(0.5)
    if isinstance(starter, Gpuspawner):
        launcher = psutil.Process(started.facts["pid"]).parent().memory_info()
        samples["resident"].append(launcher.rss / 1e6)
        samples["private"].append((launcher.rss - launcher.shared) / 1e6)
    samples["stop"].append(seconds_of(partial(starter.stop, server, started.job)))
    return started


def cancel(side: OnHub, server: str, job: str, at: float, samples: Samples) -> None:
    time.sleep((at - time.time()) % HUB_POLL_SECONDS)
    cancelled_at = time.time()
    SLURM.call("scancel", job)
    samples["cancel"].append(side.forgotten_at(server) - cancelled_at)


def fail(side: OnHub, samples: Samples) -> None:
    side.ask("failing")
    reported_at, event = side.outcome("failing")
    assert event.get("failed"), event
    samples["failure"].append(reported_at - side.jupyter.facts("failing")["at"])


def cancels_and_failures(sides: dict[OnHub, Samples]) -> None:
    """Mostly waiting, so they overlap. The cancels are spread evenly over the hub's poll."""
    servers = [f"cancelled{number}" for number in range(CANCELS)]
    started = {side: [side.start(server) for server in servers] for side in sides}
    with ThreadPoolExecutor(2 * CANCELS + 2) as pool:
        waits = []
        for side, samples in sides.items():
            waits.append(pool.submit(fail, side, samples))
            for number, one in enumerate(started[side]):
                at = one.ready_at + HUB_POLL_SECONDS * (number + 0.5) / CANCELS
                waits.append(pool.submit(cancel, side, servers[number], one.job, at, samples))
        for wait in waits:
            wait.result()


def queue(side: OnHub, samples: Samples) -> None:
    others = set(SLURM.queued())
    try:
        for number in range(QUEUED):
            side.ask(f"queued{number}", **side.waiting)
        moment_when(lambda: len(SLURM.queued()) >= len(others) + QUEUED)
        time.sleep(3)
        queries, cpu = a_minute(SLURM.queries, lambda: cpu_seconds(side.pids()))
        samples["queries"], samples["cpu"] = [queries], [cpu]
    finally:
        ours = set(SLURM.queued()) - others
        SLURM.call("scancel", *ours, check=False)
        side.close()


def report(ours: Samples, theirs: Samples, floor: Samples) -> None:
    def row(title: str, key: str, divisor: int, unit: str = " s", pick=median) -> list[str]:
        base = median(floor[key]) if key in ("start", "stop") else 0
        mine, other = pick(ours[key]) - base, pick(theirs[key]) - base
        digits = 3 if unit else 0
        figures = [f"{figure:,.{digits}f}{unit}" for figure in (mine, other)]
        target = f"1/{divisor}: {other / divisor:.{digits or 1}f}{unit}"
        return [title.format(base), *figures, target, verdict(mine <= other / divisor)]

    failure, resident = max(ours["failure"]), max(ours["resident"])
    failures = [f"{max(side['failure']):.3f} s" for side in (ours, theirs)]
    memory = f"{resident:.1f} MB ({max(ours['private']):.1f} MB private)"
    rows = [
        row("Start to ready, above the floor ({:.2f} s)", "start", 5),
        row("Jupyter listens, until the hub says ready: median", "lag", 5),
        row("The same: worst", "lag", 20, pick=max),
        row("Stop, above the floor ({:.2f} s)", "stop", 5),
        row("The hub notices a cancelled job", "cancel", 20),
        ["A failed start is reported", *failures, "0.5 s", verdict(failure <= 0.5)],
        row(f"Scheduler queries a minute, {QUEUED} queued", "queries", 300, unit=""),
        row(f"CPU a minute of hub, service and children, {QUEUED} queued", "cpu", 50),
        ["A launcher's resident memory", memory, "", "10 MB", verdict(resident < 10)],
    ]
    print_table(["Measure", "gpuspawner", "batchspawner", "Target", ""], rows)
    for name, samples in [("gpuspawner", ours), ("batchspawner", theirs), ("floor", floor)]:
        for key in filter(samples.get, ("start", "lag", "stop", "cancel")):
            note(f"{name} {key}: " + " ".join(f"{sample:.3f}" for sample in sorted(samples[key])))


def main(folder: Path, rounds: int) -> None:
    threading.Thread(target=SLURM.watch_log, daemon=True).start()
    with ExitStack() as stack:
        rule = Path(f"/etc/sudoers.d/gpuspawner-bench-{os.getpid()}")
        documented = (REPOSITORY / "examples/sudoers").read_text()
        rule.touch(0o440)
        stack.callback(rule.unlink)
        rule.write_text(documented.replace("/opt/jupyter/bin/gpuspawner", str(GPUSPAWNER)))

        ours, theirs = Gpuspawner(folder / "gpuspawner"), Batchspawner(folder / "batchspawner")
        sides: dict[OnHub, Samples] = {ours: defaultdict(list), theirs: defaultdict(list)}
        for side in sides:
            stack.callback(side.close)
            side.open()
            warm_up = start_and_stop(side, "warm-up", defaultdict(list))
        by_hand, floor = ByHand(theirs.jupyter, warm_up), defaultdict(list)
        for number in range(rounds):
            note(f"round {number + 1} of {rounds}")
            # In turns, so that all three meet the same load.
            start_and_stop(by_hand, f"floor{number}", floor)
            for side, samples in sides.items():
                start_and_stop(side, f"round{number}", samples)
        timings = commands.on_a_real_cluster(ours.service, ours.hub.direct_url)
        note("cancelled jobs and failed starts")
        cancels_and_failures(sides)
        for side, samples in sides.items():
            note(f"{QUEUED} queued on {type(side).__name__}")
            queue(side, samples)
    report(sides[ours], sides[theirs], floor)
    print_table(["Command", "Median, ms"], [[name, f"{ms:.0f}"] for name, ms in timings.items()])
