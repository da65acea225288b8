"""The three ways to start the same Jupyter: gpuspawner, batchspawner, and by hand."""

import http.client
import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import BIN, free_port
from harness.hub import TOKEN, Hub
from harness.service import Service

from .cluster import WatchedSlurm
from .meters import moment_when

SLURM = WatchedSlurm()
LATER = "--begin=now+1hour"
PROFILE = '[resources]\ngpus = 1\ncpus_per_gpu = 1\nmemory = "1G"\ntime = "1h"\n'


@dataclass
class Started:
    facts: dict[str, Any]
    asked_at: float
    listened_at: float
    ready_at: float

    @property
    def job(self) -> str:
        return str(self.facts["env"]["SLURM_JOB_ID"])

    def seconds(self) -> float:
        """Without the queue, where Slurm adds up to a second by chance."""
        return self.ready_at - self.asked_at - SLURM.seconds_in_queue(self.job)


class Jupyter:
    """A copy of jupyter.py that jobs can run, in a folder that they can write to."""

    def __init__(self, folder: Path) -> None:
        self.command = folder / "jupyter-noted"
        source = Path(__file__).with_name("jupyter.py").read_text()
        self.command.write_text(f"#!{sys.executable}\n{source}")
        self.command.chmod(0o755)

    def facts(self, server: str) -> dict[str, Any]:
        file = self.command.with_name(f"{server}.json")
        moment_when(file.exists)
        return json.loads(file.read_text())

    def probe(self, server: str) -> tuple[float, float]:
        """When it took the first connection that it answered, and when it answered."""
        facts, connected_at = self.facts(server), 0.0

        def answers() -> bool:
            nonlocal connected_at
            link = http.client.HTTPConnection("127.0.0.1", facts["port"], timeout=60)
            with closing(link), suppress(OSError, http.client.HTTPException):
                link.connect()
                connected_at = time.time()
                link.request("GET", facts["env"]["JUPYTERHUB_SERVICE_PREFIX"] + "api")
                return bool(link.getresponse().read())
            return False

        answered_at = moment_when(answers)
        return connected_at, answered_at


class OnHub:
    # The user options of a job that stays in the queue.
    waiting: dict[str, str]

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self.service = Service(folder, SLURM)
        self.hub = Hub(self.service)
        self.jupyter = Jupyter(self.hub.shared_folder("notes"))

    def start_hub(self, settings: str = "") -> None:
        common = f'c.Spawner.cmd = ["{self.jupyter.command}"]\ndel c.Spawner["poll_interval"]\n'
        self.hub.start(common + settings)

    def close(self) -> None:
        # With 50 starts under way, batchspawner's hub is slow to shut down.
        self.hub.stop(signal.SIGKILL)
        self.service.clean_up()

    def pids(self) -> list[int]:
        return [process.pid for process in (self.hub.process, self.service.process) if process]

    def ask(self, server: str, **options: str) -> None:
        self.hub.server_api("POST", server, json=options).raise_for_status()

    def outcome(self, server: str) -> tuple[float, dict[str, Any]]:
        """When the hub gave its last word on a start, and that word."""
        for event in self.hub.progress(server):
            if event.get("ready") or event.get("failed"):
                return time.time(), event
        raise RuntimeError(f"the hub said nothing of {server}")

    def start(self, server: str) -> Started:
        with ThreadPoolExecutor() as pool:
            probed = pool.submit(self.jupyter.probe, server)
            asked_at = time.time()
            self.ask(server)
            ready_at, event = self.outcome(server)
            assert event.get("ready"), f"{event}\n{self.hub.log.read_text()[-3000:]}"
            return Started(self.jupyter.facts(server), asked_at, probed.result()[0], ready_at)

    def forgotten_at(self, server: str) -> float:
        start = time.time()

        def is_forgotten() -> bool:
            # Over a long wait, asking at the full rate would keep a core busy.
            time.sleep((time.time() - start) / 100)
            return server not in self.hub.servers()

        return moment_when(is_forgotten)

    def stop(self, server: str, job: str) -> None:
        self.hub.server_api("DELETE", server).raise_for_status()
        self.forgotten_at(server)
        SLURM.gone_at(job)


class Gpuspawner(OnHub):
    def open(self) -> None:
        self.waiting = {"profile": "waiting"}
        self.service.add_profile("plain", f"default = true\n{PROFILE}")
        self.service.add_profile("waiting", f'directives = ["{LATER}"]\n{PROFILE}')
        self.service.start()
        self.start_hub()


class Batchspawner(OnHub):
    def open(self) -> None:
        """Only what it needs to find this cluster and ask for the same job."""
        self.waiting = {"options": LATER}
        os.environ["SLURM_CONF"] = str(SLURM.folder / "etc/slurm.conf")
        self.start_hub(f"""
import batchspawner
c.JupyterHub.spawner_class = batchspawner.SlurmSpawner
c.Spawner.environment |= {{"SLURM_CONF": "{os.environ["SLURM_CONF"]}", "PATH": "/usr/bin:/bin"}}
c.SlurmSpawner.batchspawner_singleuser_cmd = "{BIN}/batchspawner-singleuser"
c.SlurmSpawner.state_exechost_exp = "127.0.0.1"
c.SlurmSpawner.req_homedir = "{self.jupyter.command.parent}"
c.SlurmSpawner.req_partition = "submit-gpu"
c.SlurmSpawner.req_gres = "gpu:1"
c.SlurmSpawner.req_memory = "1G"
c.SlurmSpawner.req_runtime = "1:00:00"
""")


class ByHand:
    """The floor: sbatch and scancel, with the variables that a hub gave an earlier server."""

    def __init__(self, jupyter: Jupyter, earlier: Started) -> None:
        self.jupyter = jupyter
        given = earlier.facts["env"].items()
        self.env = {name: value for name, value in given if name.startswith(("JUPYTER", "IPY"))}

    def start(self, server: str) -> Started:
        env = self.env | {
            "JUPYTERHUB_SERVER_NAME": server,
            "JUPYTERHUB_SERVICE_URL": f"http://127.0.0.1:{free_port()}",
            "JUPYTERHUB_API_TOKEN": TOKEN,
            "HOME": os.path.expanduser(f"~{SLURM.user}"),
            "PATH": "/usr/bin:/bin",
        }
        job = ["-p", "submit-gpu", "--gres=gpu:1", "--mem=1G", "--time=60", "--output=/dev/null"]
        asked_at = time.time()
        SLURM.call("sbatch", *job, f"--wrap=exec {self.jupyter.command}", user=SLURM.user, env=env)
        listened_at, ready_at = self.jupyter.probe(server)
        return Started(self.jupyter.facts(server), asked_at, listened_at, ready_at)

    def stop(self, server: str, job: str) -> None:
        SLURM.call("scancel", job)
        SLURM.gone_at(job)
