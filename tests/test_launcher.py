"""What happens inside the job."""

import os
import signal
import socket
import sys
from pathlib import Path

import pytest
import requests

from harness import free_ports, wait_for
from harness.service import STAND_IN, inside, shell


def test_spawns_that_start_together_share_a_range_of_ports(unstarted):
    ports = set(free_ports(8))
    unstarted.configure(cluster={"ports": f"{min(ports)}-{max(ports)}"})
    service = unstarted.start()
    spawns = [service.spawn(server=str(n), env={"N": str(n)}) for n in range(8)]
    spawns = [service.ready(spawn) for spawn in spawns]
    assert {spawn["endpoint"]["port"] for spawn in spawns} == ports
    assert [inside(spawn)["env"]["N"] for spawn in spawns] == list("01234567")
    assert "Every port from" in service.outcome(service.spawn(server="ninth"))["message"]


def test_a_port_that_a_stranger_takes_is_never_reported(service, folder):
    gate = folder / "gate"
    script = f'echo "$JUPYTERHUB_SERVICE_URL"; until [ -e {gate} ]; do sleep 0.05; done; exec "$@"'
    spawn = service.spawn(command=["sh", "-c", script, "sh", *STAND_IN])
    url = wait_for(lambda: [w for w in service.job_log(spawn).split() if w.startswith("http")])[0]
    taken = int(url.strip("/").rsplit(":", 1)[1])
    with socket.create_server(("127.0.0.1", taken)):
        gate.touch()
        assert service.ready(spawn)["endpoint"]["port"] != taken


def test_a_bare_command_is_found_beside_the_launcher_or_named(service):
    beside = service.spawn(command=["jupyterhub-singleuser", "--version"])
    assert service.outcome(beside)["exit_code"] == 0
    missing = service.outcome(service.spawn(command=["no-such-program"]))
    assert "no-such-program was not found" in missing["message"]


def test_a_silent_failure_is_not_blamed_on_the_set_up(service):
    message = service.outcome(service.spawn(command=["false"]))["message"]
    assert message == "Jupyter exited with code 1 before it was ready."


def test_a_profiles_own_command_wins(service):
    service.add_profile("own", 'command = ["echo", "{{ gpus }} for {{ user }}; $HOME"]')
    spawn = service.spawn(profile="own")
    service.outcome(spawn)
    assert f"1 for {service.backend.user}; $HOME\n" in service.job_log(spawn)


@pytest.mark.parametrize(
    ("action", "reason", "code"), [("os._exit(0)", "exited", 0), ("os._exit(3)", "failed", 3)]
)
def test_the_childs_exit_is_the_outcome(service, action, reason, code):
    handler = f"import os, signal; signal.signal(signal.SIGUSR1, lambda *_: {action})\n"
    spawn = service.ready(command=[sys.executable, "-c", handler + STAND_IN[2]])
    # To the launcher, which passes it on.
    os.kill(int(spawn["job"]["id"]), signal.SIGUSR1)
    outcome = service.outcome(spawn)
    assert (outcome["reason"], outcome["exit_code"]) == (reason, code)


def test_a_job_that_prints_without_end_keeps_a_bounded_log_and_stops(service):
    spawn = service.ready()
    shell(spawn, "yes 'a line of output' >&2 &")
    wait_for(lambda: "some output was dropped" in service.job_log(spawn))
    log = service.folder / f"state/logs/{spawn['id']}.log"
    first = log.stat().st_ino
    wait_for(lambda: log.stat().st_ino != first)
    assert service.end(spawn)["state"] == "ended"
    assert log.stat().st_size <= 256 * 1024


def test_a_notebook_on_this_machine_listens_on_loopback_only(service):
    spawn = service.ready(env={"JUPYTERHUB_SERVICE_PREFIX": "/user/a%40b/"})
    url = inside(spawn)["env"]["JUPYTERHUB_SERVICE_URL"]
    assert url == spawn["endpoint"]["url"] + "/user/a%40b/" and "127.0.0.1" in url


def test_the_host_is_the_clusters_node_address(unstarted):
    unstarted.configure(cluster={"node_address": "127.0.0.{{ node | length }}"})
    spawn = unstarted.start().ready()
    assert spawn["endpoint"]["host"] == "127.0.0.9" and inside(spawn)


def test_a_node_name_that_does_not_resolve_is_named_with_the_remedy(unstarted):
    # Too long for DNS, so the resolver refuses it without asking anyone.
    unstarted.configure(cluster={"node_address": "{{ node }}." + "x" * 64})
    message = unstarted.start().outcome(unstarted.spawn())["message"]
    assert "localhost.xxx" in message and "`node_address`" in message


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_the_launcher_port_serves_nothing_else(service):
    spawn = service.ready()
    url = f"https://127.0.0.1:{service.launcher_port}"
    headers = {"Authorization": f"Bearer {service.token}"}
    assert requests.get(f"{url}/api/v1/spawns", headers=headers, verify=False).status_code == 404
    hello = {"protocol": 1, "spawn": spawn["id"], "instance": "a", "job": "1"}
    headers |= {"Connection": "upgrade", "Upgrade": "websocket"}
    link = requests.get(f"{url}/launcher/link", params=hello, headers=headers, verify=False)
    assert link.status_code == 401


@pytest.mark.on("slurm")
@pytest.mark.parametrize("ending", ["false", "exit 0", "set -e; false; true"])
def test_a_set_up_script_that_fails_is_named_with_its_output(service, folder, ending):
    script = folder / "set up.sh"
    script.write_text(f"echo cannot mount cvmfs >&2\n{ending}\n")
    service.add_profile("sourced", f'cuda.source = "{script}"')
    spawn = service.spawn(profile="sourced")
    assert f"{script} failed" in service.outcome(spawn)["message"]
    assert "cannot mount cvmfs" in service.job_log(spawn)


@pytest.mark.on("slurm")
def test_a_set_up_script_cannot_change_the_cards_or_the_command(service, folder):
    script = folder / "setup.sh"
    script.write_text(
        "set -u; set -- a b; cd /; read -r x; export CUDA_VISIBLE_DEVICES=0,1,2,3 A=1\n"
    )
    service.add_profile("sourced", f'cuda.source = "{script}"')
    seen = inside(service.ready(profile="sourced"))
    assert (seen["env"]["A"], len(seen["env"]["CUDA_VISIBLE_DEVICES"])) == ("1", 1)
    assert seen["cwd"] == "/home/alice"


@pytest.mark.on("slurm")
def test_a_home_that_cannot_be_written_is_named(service):
    home = Path("/home/homeless")
    outcome = service.outcome(service.spawn(user=home.name))
    assert outcome["reason"] == "failed" and str(home) in outcome["message"]
