"""Running things in the hub's process, which offers its plugins no hook for that."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any

from jupyterhub.app import JupyterHub

_tasks: set[asyncio.Task[None]] = set()


def in_background(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)


def _hub_start() -> asyncio.Future[None] | None:
    """Done once this process's hub has started; None while there is no hub."""
    hub = JupyterHub.instance() if JupyterHub.initialized() else None
    return getattr(hub, "_start_future", None)


async def started_hub() -> JupyterHub:
    """Until then the hub has not loaded all its servers."""
    while not (start := _hub_start()):
        await asyncio.sleep(0.1)
    await asyncio.shield(start)
    return JupyterHub.instance()


def once_hub_has_started(action: Callable[[JupyterHub], None]) -> None:
    """For use at import, when the hub has no event loop yet. Outside a hub it does nothing."""

    async def act() -> None:
        action(await started_hub())

    def watch() -> None:
        for _ in range(100):
            if start := _hub_start():
                start.get_loop().call_soon_threadsafe(lambda: in_background(act()))
                return
            time.sleep(0.1)

    threading.Thread(target=watch, daemon=True).start()
