"""Clocks and gauges, and printing what they read."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import psutil

PROBE_SECONDS = 0.02
# A whole number of both of the service's query intervals.
WINDOW_SECONDS = 30


def moment_when(condition: Callable[[], object], patience: float = 120) -> float:
    deadline = time.time() + patience
    while not condition():
        if time.time() > deadline:
            raise TimeoutError(f"still not so after {patience} s: {condition}")
        time.sleep(PROBE_SECONDS)
    return time.time()


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def cpu_seconds(pids: Iterable[int]) -> float:
    """Of these processes and all their children, living or dead."""
    total = 0.0
    for parent in map(psutil.Process, pids):
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total


def a_minute(*counters: Callable[[], float]) -> list[float]:
    """How fast each counter rises."""
    before = [counter() for counter in counters]
    time.sleep(WINDOW_SECONDS)
    rises = [counter() - start for counter, start in zip(counters, before, strict=True)]
    return [rise * 60 / WINDOW_SECONDS for rise in rises]


def note(progress: str) -> None:
    print(f"{time.strftime('%X')} load {os.getloadavg()[0]:.1f}: {progress}", file=sys.stderr)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def print_table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in [heads, ["---"] * len(heads), *rows]:
        print("|", " | ".join(row), "|")
    loads = ", ".join(f"{load:.1f}" for load in os.getloadavg())
    print(f"\n{os.cpu_count()} cores; load averages {loads}\n", flush=True)
