"""JupyterHub's `internal_ssl`, without a shared file system."""

from collections.abc import Awaitable, Callable
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlparse

from jupyterhub.spawner import Spawner
from jupyterhub.utils import maybe_future

VARIABLES = {
    "keyfile": "JUPYTERHUB_SSL_KEYFILE",
    "certfile": "JUPYTERHUB_SSL_CERTFILE",
    "cafile": "JUPYTERHUB_SSL_CLIENT_CA",
}

Paths = dict[str, str]


def alt_name(url: str) -> str:
    host = urlparse(url).hostname or ""
    try:
        return f"IP:{ip_address(host)}"
    except ValueError:
        return f"DNS:{host}"


async def create(spawner: Spawner, issue: Callable[[], Awaitable[Paths]]) -> Paths:
    """The certificate also names the service's host, where a tunnel's endpoint is."""
    names = spawner.ssl_alt_names
    own = await maybe_future(names(spawner) if callable(names) else names)
    spawner.ssl_alt_names = [*own, alt_name(spawner.url)]
    try:
        return await issue()
    finally:
        spawner.ssl_alt_names = names


def as_variables(paths: Paths) -> dict[str, str]:
    """The launcher turns these back into files on the node."""
    return {
        f"GPUSPAWNER_FILE_{name}": Path(paths[key]).read_text() for key, name in VARIABLES.items()
    }
