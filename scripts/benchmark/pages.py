"""How long each console page and list takes, and the form."""

from functools import partial
from statistics import median

import requests

from harness import REPOSITORY

from .meters import moment_when, seconds_of
from .site import PROFILES, Site

REPEATS = 15
PATHS = [
    "/admin",
    "/admin/sign-in",
    "/admin/new",
    "/admin/profiles/a30",
    "/admin/profiles/a30/history",
    "/admin/history",
    "/admin/spawns",
    "/admin/spawns?all=yes&cursor=500",
    "/admin/spawns?all=yes&q=user123",
    "/admin/spawns?all=yes&q=u",
    "/admin/spawns/000000000000c350",
    "/admin/usage",
    "/admin/clusters",
    "/api/v1/profiles",
    "/api/v1/spawns",
    "/api/v1/spawns?user=user123",
    "/metrics",
]


def add_profiles(site: Site) -> None:
    text = (REPOSITORY / "profiles/a30.toml").read_text()
    for number in range(PROFILES):
        site.service.write_profile(f"card-{number}", text)
    moment_when(lambda: len(site.service.get("/profiles").json()["items"]) > PROFILES + 3)


def milliseconds(site: Site) -> dict[str, float]:
    url, token = site.service.url, (site.service.folder / "admin.token").read_text().strip()

    def fetch(path: str, body: object = None) -> None:
        reply = session.request("POST" if body else "GET", url + path, json=body)
        assert reply.ok and not reply.history, f"{path}: {reply.text}"

    calls = {f"`{path}`": partial(fetch, path) for path in PATHS}
    calls["A user's dropdown"] = partial(fetch, "/api/v1/form", {"user": site.slurm.user})
    with requests.Session() as session:
        session.trust_env = False
        session.headers["Authorization"] = f"Bearer {token}"
        session.post(f"{url}/admin/sign-in", {"token": token}).raise_for_status()
        return {
            name: median(seconds_of(call) for _ in range(REPEATS)) * 1000
            for name, call in calls.items()
        }
