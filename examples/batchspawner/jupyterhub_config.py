"""Stock batchspawner 1.3 in front of the gpuspawner service; see docs/batchspawner.md.

The hub's environment needs GPUSPAWNER_URL and GPUSPAWNER_TOKEN_FILE.
"""

import functools
import json
import os
import shlex
import shutil
import sysconfig
from typing import Any

from batchspawner import BatchSpawnerRegexStates
from batchspawner.api import BatchSpawnerAPIHandler
from jupyterhub.apihandlers import APIHandler, default_handlers
from tornado import web

from gpuspawner import choices
from gpuspawner.client import Client

c = get_config()  # noqa: F821

URL = os.environ["GPUSPAWNER_URL"]
TOKEN_FILE = os.environ["GPUSPAWNER_TOKEN_FILE"]
# The submit command gets the notebook's environment, which has neither these nor a PATH.
PROGRAM = shutil.which("gpuspawner") or os.path.join(sysconfig.get_path("scripts"), "gpuspawner")
BATCH = shlex.join([PROGRAM, "batch", "--url", URL, "--token-file", TOKEN_FILE])

c.JupyterHub.spawner_class = BatchSpawnerRegexStates
c.JupyterHub.cleanup_servers = False  # notebooks survive a hub restart
c.JupyterHub.concurrent_spawn_limit = 0  # queued spawns would count against it
c.Spawner.start_timeout = 7 * 24 * 3600
c.Spawner.http_timeout = 120

batch = c.BatchSpawnerRegexStates
batch.exec_prefix = ""  # no sudo
batch.batch_submit_cmd = BATCH + " submit"
# Silence would mean "gone", so even a command that is killed must say something.
batch.batch_query_cmd = BATCH + " status {job_id} || echo unknown"
# The hub forgets a server even if this fails, and the GPUs would stay taken.
batch.batch_cancel_cmd = "until " + BATCH + " cancel {job_id}; do sleep 2; done"
# Never empty: batchspawner would then leave the command's input open.
batch.batch_script = "profile={{ profile or '' }}"
batch.state_pending_re = r"^pending"
batch.state_running_re = r"^running "
batch.state_exechost_re = r"^running (\S+)"
batch.state_unknown_re = r"^(?!ended)"
batch.startup_poll_interval = 1


def take_port(change: Any) -> None:
    """The service knows the port, so the job needs no batchspawner-singleuser to send it."""
    if change.new.startswith("running "):
        change.owner.port = int(change.new.split()[2])
    elif change.new.startswith("unknown missing") and not change.owner.port:
        # The service has lost its record, as in a restore, so this start would never end.
        change.owner.job_status = "ended"


def prepare(spawner: Any) -> str:
    """Runs before each submit. What it returns is out of the reach of a user's options."""
    spawner.observe(take_port, "job_status")
    command = [*spawner.cmd, *spawner.get_args()]
    groups = [group.name for group in spawner.user.groups]
    return json.dumps({"command": command, "groups": groups, "options": spawner.user_options})


# `update` keeps a site's c.Spawner.environment. wrapspawner hands its own to the Spawner it wraps.
for section in (batch, c.WrapSpawner):
    section.environment.update({"GPUSPAWNER_REQUEST": prepare})
    section.apply_user_options = lambda spawner, options: None  # the service does


@functools.cache
def client() -> Client:
    return Client(URL, TOKEN_FILE)


batch.options_form = lambda spawner: choices.form(client(), spawner, spawner.user.name)
batch.options_from_form = choices.from_form


class PortOnly(APIHandler):
    """In place of batchspawner's route, through which a notebook can set anything on its Spawner,
    the commands that the hub runs included. A site's other batch Spawners still need the port."""

    @web.authenticated
    def post(self) -> None:
        token, body = self.get_auth_token(), self.get_json_body()
        spawners = getattr(self.current_user, "spawners", {}).values()
        spawner = next((each for each in spawners if token and each.api_token == token), None)
        if spawner is None:
            raise web.HTTPError(403, "This takes a server's own token.")
        port = body["port"] if isinstance(body, dict) and list(body) == ["port"] else None
        if type(port) is not int or not 1024 <= port <= 65535:
            raise web.HTTPError(400, 'This takes {"port": N} and nothing else.')
        spawner.port = port
        self.set_status(201)


default_handlers[:] = [
    (route[0], PortOnly) if route[1] is BatchSpawnerAPIHandler else route
    for route in default_handlers
]
