"""How long each command takes, from its start to its exit."""

import itertools
import json
import shutil
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from harness import GPUSPAWNER, run
from harness.service import Service

from .meters import seconds_of
from .site import Site

REPEATS = 5
COMMANDS = [
    "--version",
    "openapi",
    "completions bash",
    "health --config CONFIG",
    "token create --config CONFIG --role hub --name NEW",
    "token list --config CONFIG",
    "token revoke --config CONFIG TOKEN",
    "profile schema",
    "profile check --config CONFIG",
    "profile render --config CONFIG a30",
    "profile list",
    "profile show a30",
    "profile apply PROFILE --dry-run",
    "profile apply PROFILE",
    "profile history a30",
    "batch status ID",
    "spawn list",
    "spawn list --all",
    "spawn show ID",
    "spawn log ID",
    "backup --config CONFIG FOLDER",
]
_numbers = itertools.count()


def milliseconds(site: Site) -> dict[str, float]:
    service = site.service
    backup = service.folder / "backup"

    def command(line: str) -> float:
        shutil.rmtree(backup, ignore_errors=True)
        values = {"CONFIG": service.config, "FOLDER": backup, "ID": min(site.ready)}
        values["PROFILE"] = service.folder / "profiles/a30.toml"
        values["NEW"] = f"token{next(_numbers)}"
        if "TOKEN" in line:
            service.new_token("hub", name := values["NEW"])
            values["TOKEN"] = name
        words = [values.get(word, word) for word in line.split()]
        return seconds_of(lambda: service.cli(*words, name="admin"))

    def stop(*how: str) -> float:
        spawn = service.ready(profile="a30", server="to-stop")
        seconds = seconds_of(lambda: service.cli(*how, spawn["id"]))
        site.ready.remove(spawn["id"])
        return seconds

    def submit() -> float:
        env = service.client_env() | {"JUPYTERHUB_USER": site.slurm.user}
        start = time.perf_counter()
        spawn = {"id": run(GPUSPAWNER, "batch", "submit", input="", env=env).stdout.strip()}
        seconds = time.perf_counter() - start
        service.end(service.ready(spawn))
        site.ready.remove(spawn["id"])
        return seconds

    def delete_and_restore(timed: str) -> float:
        admin = partial(service.cli, "profile", name="admin")
        latest = json.loads(admin("history", "a30", "--json").stdout)[0]["number"]
        steps = {"delete": ["a30"], "restore": ["a30", latest]}
        seconds = {verb: seconds_of(partial(admin, verb, *rest)) for verb, rest in steps.items()}
        return seconds[timed]

    def restore() -> float:
        """Into a state folder of its own, since the service is running."""
        spare = service.folder / "spare.toml"
        spare.write_text('state_dir = "spare"\n')
        command("backup --config CONFIG FOLDER")
        seconds = seconds_of(lambda: service.cli("restore", "--config", spare, backup))
        shutil.rmtree(service.folder / "spare")
        return seconds

    timers: dict[str, Callable[[], float]] = {
        f"`{line.replace(' --config CONFIG', '')}`": partial(command, line) for line in COMMANDS
    }
    timers |= {
        "`spawn stop ID`": partial(stop, "spawn", "stop"),
        "`batch submit`": submit,
        "`batch cancel ID`": partial(stop, "batch", "cancel"),
        "`profile delete a30`": partial(delete_and_restore, "delete"),
        "`profile restore a30 N`": partial(delete_and_restore, "restore"),
        "`restore FOLDER`": restore,
    }
    return {name: median(timer() for _ in range(REPEATS)) * 1000 for name, timer in timers.items()}


def on_a_real_cluster(service: Service, hub_url: str) -> dict[str, float]:
    """Those whose time is mostly the scheduler's."""

    def init() -> None:
        config = service.folder / f"init{next(_numbers)}/gpuspawner.toml"
        service.cli("init", "--config", config, "--bin-dir", service.backend.folder / "bin")

    def doctor(*flags: str) -> None:
        service.cli("doctor", "--config", service.config, *flags)

    calls: dict[str, Callable[[], None]] = {
        "`init`": init,
        "`doctor`": doctor,
        "`doctor --user`": partial(doctor, "--user", service.backend.user, "--hub", hub_url),
    }
    return {
        name: median(seconds_of(call) for _ in range(REPEATS)) * 1000
        for name, call in calls.items()
    }
