"""How long each command takes, from its start to its exit."""

import itertools
import shutil
from collections.abc import Callable
from functools import partial
from statistics import median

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
        words = [values.get(word, word) for word in line.split()]
        return seconds_of(lambda: service.cli(*words, name="admin"))

    def stop() -> float:
        spawn = service.ready(profile="a30", server="to-stop")
        seconds = seconds_of(lambda: service.cli("spawn", "stop", spawn["id"]))
        site.ready.remove(spawn["id"])
        return seconds

    timers: dict[str, Callable[[], float]] = {
        f"`{line.replace(' --config CONFIG', '')}`": partial(command, line) for line in COMMANDS
    }
    timers |= {"`spawn stop ID`": stop}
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
