"""A bounded chaos soak on the real Slurm. `scripts/soak` runs it; the usual tests do not."""

import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress

import pytest
import requests

from harness import is_alive, wait_for
from harness.service import inside
from test_outages import without

SECONDS = int(os.environ.get("SOAK_SECONDS", "300"))
SEED = int(os.environ.get("SOAK_SEED", "1"))
# More than the rig's 12 GPUs, so that some always queue.
CLIENTS = 14


def insist(call):
    """As the Spawner does, waits out a service that is away."""

    def attempt():
        with suppress(requests.RequestException):
            response = call()
            assert response.status_code < 400 or response.status_code == 503, response.text
            return response.ok and response.json()

    return wait_for(attempt, 120)


def settled(service, spawn, *states):
    def arrived():
        now = insist(lambda: service.get(f"/spawns/{spawn['id']}?wait=2"))
        return now["state"] in states and now

    return wait_for(arrived, 300)


def use_notebooks(service, number, deadline):
    """Only this client ends its notebooks, so any other end is a notebook lost."""
    dice, tally = random.Random(SEED * 1000 + number), Counter()
    while time.monotonic() < deadline:
        spawn = insist(lambda: service.request(server=str(number)))
        ending, pid = dice.choice(["stop early", "stop", "stop", "kill Jupyter"]), None
        if ending == "stop early":
            time.sleep(dice.uniform(0, 2))
        else:
            spawn = settled(service, spawn, "ready", "ended")
            assert spawn["state"] == "ready", spawn["message"]
            pid = inside(spawn)["pid"]
            time.sleep(dice.uniform(1, 20))
            assert settled(service, spawn, "ready", "ended") == spawn
            assert inside(spawn)["pid"] == pid
        if ending == "kill Jupyter":
            os.kill(pid, signal.SIGKILL)
        else:
            insist(lambda spawn=spawn: service.api("DELETE", f"/spawns/{spawn['id']}"))
        outcome = settled(service, spawn, "ended")["outcome"]
        assert outcome["reason"] == ("failed" if ending == "kill Jupyter" else "stopped"), outcome
        wait_for(lambda pid=pid: not is_alive(pid))
        tally[ending] += 1
    return tally


@contextmanager
def killed(service):
    service.kill()
    try:
        yield
    finally:
        service.start()


@contextmanager
def frozen_controller(backend):
    pid = int((backend.folder / "run/slurmctld.pid").read_text().split()[0])
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def cause_faults(service, backend, deadline):
    dice, tally = random.Random(SEED), Counter()
    nodes = ["gpu-a30", "gpu-v100", "gpu-1080"]
    # Each with the longest that it lasts.
    faults = {
        "controller stopped": (lambda: without(backend, "slurmctld"), 15),
        "controller frozen": (lambda: frozen_controller(backend), 25),
        "munge stopped": (lambda: without(backend, "munged"), 8),
        "node daemon stopped": (lambda: without(backend, f"slurmd-{dice.choice(nodes)}"), 8),
    }
    while time.monotonic() < deadline:
        for name in dice.sample(list(faults), len(faults)):
            fault, longest = faults[name]
            for stage in (fault(), nullcontext()):
                with stage:
                    time.sleep(dice.uniform(1, longest) / 2)
                    if dice.random() < 0.5:
                        with killed(service):
                            time.sleep(dice.uniform(0, 4))
                        tally["service killed"] += 1
                    time.sleep(dice.uniform(1, longest) / 2)
            tally[name] += 1
            if time.monotonic() > deadline:
                break
    # These faults can make Slurm 22.05 miscount its GPUs and start nothing, until a restart.
    backend.daemon("stop", "slurmctld")
    backend.daemon("start", "slurmctld")
    return tally


@pytest.mark.on("slurm")
def test_no_notebook_is_lost_and_no_job_left(service, backend):
    deadline = time.monotonic() + SECONDS
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(use_notebooks, service, n, deadline) for n in range(CLIENTS)]
        faults = cause_faults(service, backend, deadline)
        endings = sum((client.result() for client in clients), Counter())
    began = time.monotonic()
    wait_for(lambda: "gpuspawner-" not in backend.call("squeue", "-h", "-o", "%j"), 300)
    print(f"seed {SEED}, {SECONDS} s; the queue emptied {time.monotonic() - began:.0f} s after")
    print(f"faults: {dict(faults)}\nspawns: {endings.total()}, {dict(endings)}")
    print(f"sbatch calls: {service.commands('sbatch')}")
    assert service.get("/spawns?live=true").json()["items"] == []
