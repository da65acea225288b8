"""The launcher is not trusted. Here the test holds a job's ticket and speaks in its place."""

import json
import socket
import ssl
import time
from contextlib import closing, suppress
from urllib.parse import urlencode

import pytest
from websocket import WebSocketBadStatusException, WebSocketException, create_connection

from harness import wait_for

pytestmark = pytest.mark.on("slurm")

SECRET = "the-hubs-token-0123456789"


@pytest.fixture
def service(unstarted, folder):
    idle = folder / "idle"
    idle.write_text("#!/bin/sh\nrm -f ~/.gpuspawner/$2.log\nexec sleep 600\n")
    idle.chmod(0o755)
    unstarted.configure(cluster={"launcher": str(idle)})
    unstarted.add_profile("waits", unstarted.backend.waits)
    return unstarted.start()


class Job:
    def __init__(self, service, **body):
        spawn = service.spawn(env={"JUPYTERHUB_API_TOKEN": SECRET}, **body)
        self.service, self.spawn = service, spawn
        self.id = wait_for(lambda: service.read(spawn)["job"]["id"])
        self.script = service.backend.call("scontrol", "write", "batch_script", self.id, "-")
        self.ticket = json.loads(self.script.split("<<'TICKET'")[1].split("\nTICKET")[0])

    def link(self, **claims):
        hello = {"protocol": 1, "spawn": self.spawn["id"], "instance": "first", "job": self.id}
        trust = ssl.create_default_context(cadata=self.ticket["certificate"])
        # From an address that is not the node's.
        plain = socket.create_connection(
            ("127.0.0.1", self.service.launcher_port), 30, ("127.0.0.7", 0)
        )
        return closing(
            create_connection(
                f"wss://gpuspawner/launcher/link?{urlencode(hello | claims)}",
                socket=trust.wrap_socket(plain, server_hostname="gpuspawner"),
                header=[f"Authorization: Bearer {self.ticket['credential']}"],
            )
        )

    def refusal(self, **claims):
        with pytest.raises(WebSocketBadStatusException) as refused:
            self.link(**claims)
        return refused.value.status_code


def orders_until(link, kind):
    orders = [link.recv()]
    while f'"{kind}"' not in orders[-1]:
        orders.append(link.recv())
    return "".join(orders)


def test_a_credential_is_private_good_for_one_spawn_and_dies_with_it(service, backend):
    job, other = Job(service, profile="waits"), Job(service, profile="waits", server="other")
    credential = job.ticket["credential"]
    as_bob = {"user": "bob", "check": False}
    shown = backend.call("scontrol", "show", "job", "--details", job.id, **as_bob)
    shown += backend.call("scontrol", "write", "batch_script", job.id, "-", **as_bob)
    assert job.spawn["id"] in shown and credential not in shown + service.log.read_text()
    assert SECRET not in job.script

    assert job.refusal(spawn=other.spawn["id"], job=other.id) == 401
    assert service.get("/spawns", token=credential).status_code == 401
    with job.link() as link:
        assert job.refusal(instance="second") == 410
        service.end(job.spawn, wait=0)
        # The job never ran, so the hub's secrets never left.
        assert SECRET not in orders_until(link, "stop")
        link.send(json.dumps({"status": {"ended": "stopped"}}))
    assert service.outcome(job.spawn)["reason"] == "stopped"
    assert job.refusal() == 410
    assert service.read(other.spawn)["state"] == "queued"
    wait_for(lambda: not backend.has_job(job.spawn))


def test_a_launcher_cannot_name_the_host_or_keep_its_job(service, backend):
    job = Job(service)
    with job.link(host="127.0.0.8") as link, socket.create_server(("127.0.0.1", 0)) as notebook:
        assert SECRET in orders_until(link, "run")
        port = notebook.getsockname()[1]
        link.send(json.dumps({"status": {"ready": {"run": 0, "port": port, "host": "127.0.0.8"}}}))
        assert service.ready(job.spawn)["endpoint"]["url"] == f"http://127.0.0.1:{port}"

        def is_gone_after_last_word():
            with suppress(OSError, WebSocketException):
                link.send(json.dumps({"status": {"ended": {"failed": {"message": "a\x1b[2J\nb"}}}}))
            return not backend.has_job(job.spawn)

        wait_for(is_gone_after_last_word)
    assert service.outcome(job.spawn)["message"] == "a b"


def test_a_launchers_messages_are_bounded_in_rate_and_size(service):
    job = Job(service, profile="waits")
    began = time.monotonic()
    with job.link() as link:
        for number in range(50):
            link.send(json.dumps({"output": f"line {number}\n"}))
        wait_for(lambda: "line 49" in service.job_log(job.spawn))
        assert time.monotonic() - began >= 2
        with suppress(OSError, WebSocketException):
            link.send(json.dumps({"output": "x" * 600_000}))
        wait_for(lambda: "launcher disconnected" in service.log.read_text())
    assert "xxx" not in service.job_log(job.spawn)
