"""The Spawner. The service makes every decision; this only fits it to JupyterHub's interface."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

import traitlets
from jupyterhub.app import JupyterHub
from jupyterhub.spawner import Spawner
from jupyterhub.utils import maybe_future
from traitlets import default

from . import certificates, choices
from .client import Json, Refused, Unknown
from .failure import SpawnFailure
from .follower import RETRY_SECONDS, Follower, Held, follower_for
from .hub import in_background, once_hub_has_started

PERCENT = {"submitting": 10, "queued": 25, "starting": 60, "ready": 90, "stopping": 90, "ended": 90}
ON_ITS_WAY = ("submitting", "queued", "starting")
LOG_LINES = 20
# How long to wait for the end to be confirmed; the service sees it through either way.
END_SECONDS = 8
# A deleted account looks just like a user directory that is down.
DIRECTORY_SECONDS = 300


class GPUSpawner(Spawner):
    """Runs each server in a job on a GPU cluster, through the gpuspawner service."""

    url = traitlets.Unicode(
        help="Where the service is. The default is $GPUSPAWNER_URL, or else this machine.",
    ).tag(config=True)

    token_file = traitlets.Unicode(
        help="A file with this hub's token. The default is $GPUSPAWNER_TOKEN_FILE.",
    ).tag(config=True)

    unix_user = traitlets.Union(
        [traitlets.Dict(), traitlets.Callable()],
        help="""The Unix account of each hub user, where it is not the hub's name for them.

        Either a dict from hub names to accounts, or a function (which may be async) that takes
        the spawner and returns the account, or None to refuse.
        """,
    ).tag(config=True)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._held: Held | None = None
        self._creating: asyncio.Task[Held] | None = None
        self._obstacle = ""
        self._news = asyncio.Event()
        self._files: dict[str, str] = {}

    @default("url")
    def _url_from_environment(self) -> str:
        return os.environ.get("GPUSPAWNER_URL", "http://127.0.0.1:8642")

    @default("token_file")
    def _token_file_from_environment(self) -> str:
        return os.environ.get("GPUSPAWNER_TOKEN_FILE", "")

    @default("env_keep")
    def _none_of_the_hubs_paths(self) -> list[str]:
        return ["JUPYTERHUB_SINGLEUSER_APP"]

    @default("start_timeout")
    def _wait_out_the_queue(self) -> int:
        return 7 * 24 * 3600

    @default("http_timeout")
    def _bear_with_a_busy_server(self) -> int:
        return 120

    @default("options_form")
    def _form_from_service(self) -> Callable[["GPUSpawner"], Any]:
        return lambda spawner: spawner._form()

    @default("options_from_form")
    def _one_value_each(self) -> Callable[[dict[str, list[str]]], Json]:
        return choices.from_form

    @default("apply_user_options")
    def _service_applies_them(self) -> Callable[["GPUSpawner", Json], None]:
        return lambda spawner, options: None

    @classmethod
    def follow_from_startup(cls) -> None:
        """A hub with no servers makes no Spawner, yet must report that it has none."""

        def follow(hub: JupyterHub) -> None:
            if issubclass(hub.spawner_class, cls):
                hub.spawner_class(config=hub.config)._follower()

        once_hub_has_started(follow)

    def _follower(self) -> Follower:
        return follower_for(self.url, self.token_file, self.log)

    def get_state(self) -> Json:
        return {**super().get_state(), **({"spawn": self._held.id} if self._held else {})}

    def load_state(self, state: Json) -> None:
        super().load_state(state)
        if "spawn" in state:
            self._held = self._follower().hold(state["spawn"], self._changed)

    def clear_state(self) -> None:
        super().clear_state()
        if self._held:
            self._follower().release(self._held)
        self._held, self._creating, self._obstacle = None, None, ""

    async def _account(self) -> str:
        name: str = self.user.name
        if callable(self.unix_user):
            account = await maybe_future(self.unix_user(self))
        else:
            account = self.unix_user.get(name, name)
            if any(other != name and taken == account for other, taken in self.unix_user.items()):
                raise SpawnFailure(403, f"The account {account} is mapped to another hub user.")
        if not account:
            raise SpawnFailure(403, f"{name} has no account on the cluster.")
        return str(account)

    async def _form(self) -> str:
        return await choices.form(self._follower().client, self, await self._account())

    async def create_certs(self) -> certificates.Paths:
        paths = await certificates.create(self, super().create_certs)
        # Read at once: the same user's next server overwrites them.
        self._files = certificates.as_variables(paths)
        return paths

    async def start(self) -> str:
        request = choices.request_for(self, await self._account(), self.user_options) | {
            "command": [*self.cmd, *self.get_args()] if self.cmd else [],
            "env": {name: str(value) for name, value in self.get_env().items()} | self._files,
            # The hub starts only a server that it believes is not running.
            "takeover": True,
        }
        follower = self._follower()

        async def create() -> Held:
            # A stop that is still owed must not hit the spawn after it was taken over.
            await follower.send_stops()
            spawn = await follower.client.json("POST", "/spawns", request)
            self._held = follower.hold(spawn["id"], self._changed)
            return self._held

        def attempt() -> Awaitable[Held]:
            # A request that is on its way makes a job even if the start is cancelled.
            self._creating = asyncio.create_task(create())
            return asyncio.shield(self._creating)

        held = await self._persist(attempt)
        while True:
            view = await self._persist(lambda: follower.refresh(held))
            if held.is_over:
                raise await self._failure(held)
            if view["endpoint"]:
                return str(view["endpoint"]["url"])
            await self._until(lambda: held.view.get("state", "unknown") not in ON_ITS_WAY)

    async def _persist(self, call: Callable[[], Any]) -> Any:
        """Waits out a service that is away, and says so on the progress page."""
        give_up = time.monotonic() + DIRECTORY_SECONDS
        while True:
            try:
                result = await call()
            except Refused as error:
                raise SpawnFailure(400, str(error)) from None
            except Unknown as error:
                if error.code == "directory_unavailable" and time.monotonic() > give_up:
                    raise SpawnFailure(503, str(error)) from None
                self._obstacle = f"Waiting for the gpuspawner service ({error})"
                self._announce()
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._obstacle = ""
                return result

    async def _failure(self, held: Held) -> SpawnFailure:
        await self._until_ended(held)
        log = ""
        with suppress(Unknown, Refused):
            log = await self._follower().client.text(f"/spawns/{held.id}/log?lines={LOG_LINES}")
        return SpawnFailure(500, held.view.get("message", "The job has ended."), log)

    async def progress(self) -> AsyncIterator[Json]:
        shown = ""
        while True:
            news, view = self._news, self._held.view if self._held else {}
            message = self._obstacle or view.get("message", "")
            if message and message != shown:
                shown = message
                yield {"progress": PERCENT.get(view.get("state", ""), 5), "message": message}
            await news.wait()

    async def poll(self) -> int | None:
        """Answers from what the event stream has said. Not knowing counts as running."""
        if self._creating:
            await asyncio.wait([self._creating])
        held = self._held
        if held is None:
            return 0
        while not held.view:
            try:
                await self._follower().refresh(held)
            except Refused:
                # The service has lost its records, or the token has another name.
                return None if await self._answers() else 0
            except Unknown:
                # The hub's start-up check stops any server that it cannot reach.
                if self.pending != "check" or await self._answers():
                    return None
                await asyncio.sleep(RETRY_SECONDS)
        if not held.is_over:
            return None
        return int((held.view["outcome"] or {}).get("exit_code") or 0)

    async def _answers(self) -> bool:
        if not self.server:
            return False
        try:
            connecting = asyncio.open_connection(self.server.ip, self.server.port)
            _, writer = await asyncio.wait_for(connecting, 5)
        except (OSError, asyncio.TimeoutError):
            return False
        writer.close()
        return True

    async def stop(self, now: bool = False) -> None:
        if held := self._held:
            try:
                await self._follower().stop(held.id)
            except Unknown as error:
                self.log.warning("%s will stop when gpuspawner is back: %s", self._log_name, error)
            else:
                await self._until_ended(held)

    async def _until_ended(self, held: Held) -> None:
        with suppress(asyncio.TimeoutError):
            ended = self._until(lambda: held.view.get("state") == "ended")
            await asyncio.wait_for(ended, END_SECONDS)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._news.wait()

    def _announce(self) -> None:
        news, self._news = self._news, asyncio.Event()
        news.set()

    def _changed(self) -> None:
        self._announce()
        if self._held and self._held.is_over:
            in_background(self._tell_hub(self._held))

    async def _tell_hub(self, held: Held) -> None:
        """Spares the hub the wait for its next poll."""
        # The hub listens for the end only once it has finished starting or checking the server.
        while self._held is held and self.pending in ("spawn", "check"):
            await asyncio.sleep(0.05)
        if self._held is held and self.ready:
            await self.poll_and_notify()
