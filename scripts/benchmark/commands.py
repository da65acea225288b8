"""How long each command takes, from its start to its exit, and the form."""

import itertools
import shutil
from collections.abc import Callable
from functools import partial
from statistics import median

from .meters import seconds_of
from .site import Site

REPEATS = 5
# `init` and `doctor` are left out: their time is that of a real scheduler.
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
        values["NEW"] = f"token{next(_numbers)}"
        words = [values.get(word, word) for word in line.split()]
        return seconds_of(lambda: service.cli(*words, name="admin"))

    def stop() -> float:
        spawn = service.ready(profile="a30", server="to-stop")
        seconds = seconds_of(lambda: service.cli("spawn", "stop", spawn["id"]))
        site.ready.remove(spawn["id"])
        return seconds

    def form() -> None:
        service.api("POST", "/form", json={"user": site.slurm.user}).raise_for_status()

    timers: dict[str, Callable[[], float]] = {
        f"`{line.replace(' --config CONFIG', '')}`": partial(command, line) for line in COMMANDS
    }
    timers |= {"`spawn stop ID`": stop, "The form": partial(seconds_of, form)}
    return {name: median(timer() for _ in range(REPEATS)) * 1000 for name, timer in timers.items()}
