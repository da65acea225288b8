"""Too much of anything is refused or cut off, by a service whose memory is capped."""

import resource
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness import wait_for

MEMORY = 512 * 1024 * 1024
TEMPLATES = {
    "loops": "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
    "output": "{% for a in range(999) %}{{ 'x' * 1000000 }}{% endfor %}",
    "repeats": "{{ 'x' * 4000000000 }}",
    "doubles": "{% set n = namespace(s='x') %}"
    "{% for a in range(40) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
}


@pytest.fixture
def service(unstarted):
    service = unstarted.start()
    resource.prlimit(service.process.pid, resource.RLIMIT_DATA, (MEMORY, MEMORY))
    yield service
    assert service.process.poll() is None and service.http("GET", "/readyz").ok


def connect(service, port, sent):
    connection = socket.create_connection(("127.0.0.1", port), 40)
    connection.sendall(sent.encode())
    return connection


def test_large_bodies_are_refused_however_many_come(service):
    body = b" " * 2_000_000
    with ThreadPoolExecutor(16) as pool:
        replies = pool.map(lambda _: service.api("POST", "/spawns", data=body), range(300))
        assert {reply.status_code for reply in replies} == {413}


@pytest.mark.parametrize("kind", ["size", *TEMPLATES])
def test_a_profile_that_is_too_much_work_is_set_aside(service, kind):
    text = f'command = ["{TEMPLATES[kind]}"]' if kind in TEMPLATES else "#" * 100_000
    service.write_profile("heavy", f'title = "t"\n{text}')
    wait_for(lambda: service.process.poll() or "file is broken" in service.log.read_text())
    assert service.get("/profiles/heavy").status_code == 404


def test_silent_connections_are_closed_and_hold_no_one_up(service):
    half = "GET /healthz HTTP/1.1\r\n"
    beginnings = [(service.port, ""), (service.port, half), (service.launcher_port, "")]
    beginnings.append((service.port, f"{half}Host: x\r\n\r\n"))
    unfinished = "POST /x HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n"
    beginnings.append((service.port, unfinished))
    trust = ssl.create_default_context(cafile=service.folder / "state/launcher.pem")
    with ExitStack() as stack:
        silent = [stack.enter_context(connect(service, *start)) for start in beginnings * 100]
        plain = connect(service, service.launcher_port, "")
        silent.append(stack.enter_context(trust.wrap_socket(plain, server_hostname="gpuspawner")))
        silent[-1].sendall(unfinished.encode())
        assert service.ready()
        for connection in silent:
            while connection.recv(4096):
                pass


def test_a_stream_that_is_not_read_holds_no_one_up(service):
    spawn = service.ready()
    for number in range(40):
        service.spawn(server=f"{number:0255}", command=["true"])
    request = (
        "GET /api/v1/events HTTP/1.1\r\nHost: x\r\nLast-Event-ID: 0\r\n"
        f"Authorization: Bearer {service.token}\r\n\r\n"
    )
    with ExitStack() as stack:
        streams = [stack.enter_context(connect(service, service.port, request)) for _ in range(50)]
        assert service.end(spawn)["outcome"]["reason"] == "stopped"
        assert any(b"Stopped on request" in line for line in streams[0].makefile("rb"))
