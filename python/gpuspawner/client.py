"""HTTP calls to the service."""

import asyncio
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tornado.httpclient import HTTPClientError, HTTPResponse
from tornado.httputil import HTTPInputError
from tornado.simple_httpclient import SimpleAsyncHTTPClient

Json = dict[str, Any]


class Unknown(Exception):
    """The service gave no answer that says anything about a spawn."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class Refused(Exception):
    """The service understood the request, and said no."""

    def __init__(self, problem: Json) -> None:
        super().__init__(problem["detail"])
        self.status: int = problem["status"]


class Client:
    def __init__(self, url: str, token_file: str) -> None:
        self.url = url.rstrip("/")
        self.token_file = token_file
        # Our own, so that a service that hangs takes none of the hub's few connections.
        self._http = SimpleAsyncHTTPClient(force_instance=True, max_clients=32)

    async def json(self, method: str, path: str, body: Json | None = None) -> Json:
        response = await self._fetch(method, path, body=None if body is None else json.dumps(body))
        try:
            reply: Json = json.loads(response.body)
        except ValueError:
            raise Unknown(f"{self.url} does not answer like gpuspawner") from None
        return reply

    async def text(self, path: str) -> str:
        return (await self._fetch("GET", path)).body.decode()

    async def stream(self, path: str, on_chunk: Callable[[bytes], None]) -> None:
        # A stream that is given up keeps its connection until it times out, so it has its own.
        own = Client(self.url, self.token_file)
        await own._fetch("GET", path, streaming_callback=on_chunk, request_timeout=3600)

    async def _fetch(self, method: str, path: str, **options: Any) -> HTTPResponse:
        if not self.token_file:
            raise Unknown("the hub has neither c.GPUSpawner.token_file nor GPUSPAWNER_TOKEN_FILE")
        try:
            # Read each time, so that the token can be replaced while the hub runs.
            token = Path(self.token_file).read_text("utf-8-sig").strip()
            fetching = self._http.fetch(
                f"{self.url}/api/v1{path}",
                method=method,
                headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
                raise_error=False,
                follow_redirects=False,
                **options,
            )
            # asyncio logs a failure that no one has looked at.
            fetching.add_done_callback(lambda done: done.cancelled() or done.exception())
            # Tornado logs a traceback for a request that is cancelled.
            response = await asyncio.shield(fetching)
        except (OSError, HTTPClientError, HTTPInputError) as error:
            raise Unknown(f"no answer from {self.url}: {error}") from None
        except ValueError:
            # Its own message would quote the token.
            raise Unknown(f"check the URL {self.url} and the file {self.token_file}") from None
        if response.code < 300:
            return response
        # A proxy's 404 must not pass for the service's.
        if response.headers.get("Content-Type") != "application/problem+json" or not response.body:
            raise Unknown(f"{self.url} answered {response.code} {response.reason}")
        problem = json.loads(response.body)
        if response.code in (401, 408, 429) or response.code >= 500:
            raise Unknown(problem["detail"], problem["code"])
        raise Refused(problem)
