"""The tunnel beside `ssh -R` and a direct connection, all on loopback."""

import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import free_port, is_listening, wait_for
from harness.backends import RIG, Local
from harness.service import Service

GIGABYTE = 10**9
ROUNDS = 5
SERVER = f"""
import os, socket, socketserver, urllib.parse
class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := self.request.recv(65536):
            if data.startswith(b"GET"):
                return self.request.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n")
            if data == b"download":
                block = os.urandom(10**6)
                for _ in range({GIGABYTE} // len(block)):
                    self.request.sendall(block)
                return
            self.request.sendall(data)
url = urllib.parse.urlparse(os.environ["JUPYTERHUB_SERVICE_URL"])
print(url.port, flush=True)
socketserver.ThreadingTCPServer((url.hostname, url.port), Handler).serve_forever()
"""


def round_trip_ms(port: int) -> float:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        times = []
        for _ in range(1000):
            began = time.perf_counter()
            connection.sendall(b"x" * 200)
            connection.recv(200, socket.MSG_WAITALL)
            times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def megabytes_a_second(port: int) -> float:
    buffer, received, began = bytearray(1 << 20), 0, time.perf_counter()
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"download")
        while count := connection.recv_into(buffer):
            received += count
    if received != GIGABYTE:
        sys.exit(f"only {received} bytes came through port {port}")
    return received / (time.perf_counter() - began) / 1e6


def peak_megabytes(pid: int | str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def compare(service: Service) -> None:
    spawn = service.ready(command=[sys.executable, "-c", SERVER])
    direct = int(wait_for(lambda: [w for w in service.job_log(spawn).split() if w.isdigit()])[0])
    forwarded = free_port()
    forward = ["-N", "-R", f"127.0.0.1:{forwarded}:127.0.0.1:{direct}"]
    ssh = subprocess.Popen(
        ["ssh", "-F", RIG / "sshd/ssh_config", *forward, "login"], user="gpuspawner"
    )
    try:
        wait_for(lambda: is_listening(forwarded))
        ports = {"direct": direct, "ssh -R": forwarded, "tunnel": spawn["endpoint"]["port"]}
        pids = {"service": service.process.pid, "launcher": spawn["job"]["id"]}
        before = {name: peak_megabytes(pid) for name, pid in pids.items()}
        results: dict[str, list[tuple[float, float]]] = {name: [] for name in ports}
        # In turns, so that other load on the machine falls on all alike.
        for _ in range(ROUNDS):
            for name, port in ports.items():
                results[name].append((round_trip_ms(port), megabytes_a_second(port)))
    finally:
        ssh.terminate()
    print("| Route | Round trip | 1 GB download |\n|---|---|---|")
    for name, rounds in results.items():
        trip, speed = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {name} | {trip:.2f} ms | {speed:.0f} MB/s |")
    for name, pid in pids.items():
        print(
            f"Peak memory of the {name}: {before[name]:.0f} MB, then {peak_megabytes(pid):.0f} MB"
        )


def main(folder: Path) -> None:
    folder.mkdir()
    service = Service(folder, Local())
    service.configure(cluster={"connect": "tunnel"})
    try:
        compare(service.start())
    finally:
        service.clean_up()
