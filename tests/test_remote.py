"""Clusters that are reached over ssh or slurmrestd, and several clusters at once."""

import os
import shutil
import socket

import pytest

from harness import GPUSPAWNER, wait_for
from harness.backends import RIG, PrivateSlurmOverSsh
from harness.service import inside, toml_lines

SSH = PrivateSlurmOverSsh.ssh


@pytest.mark.on("htcondor", "gridengine")
def test_any_scheduler_works_over_ssh(unstarted):
    unstarted.configure(cluster={"ssh": SSH})
    spawn = unstarted.start().ready()
    assert inside(spawn)["user"] == "alice"
    assert unstarted.end(spawn)["outcome"]["reason"] == "stopped"


@pytest.mark.on("ssh")
def test_all_commands_share_one_connection(unstarted):
    # sshd tells each command which connection it came by.
    seen = unstarted.folder / "connections"
    seen.touch()
    seen.chmod(0o666)
    launcher = unstarted.folder / "launcher"
    launcher.write_text(f'#!/bin/sh\necho $SSH_CONNECTION >>{seen}\nexec {GPUSPAWNER} "$@"\n')
    launcher.chmod(0o755)
    unstarted.configure(cluster={"launcher": str(launcher)})
    service = unstarted.start()
    assert all(map(service.ready, [service.spawn(server=name) for name in "abc"]))
    connections = [line for line in seen.read_text().splitlines() if line]
    assert len(connections) > 5 and len(set(connections)) == 1


@pytest.mark.on("ssh")
def test_an_unknown_host_key_is_refused_whatever_the_sites_options(unstarted):
    careless = f"-o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no {SSH}"
    unstarted.configure(cluster={"ssh": careless})
    spawn = unstarted.start().spawn()
    wait_for(lambda: "Host key verification failed" in unstarted.read(spawn)["message"])


@pytest.mark.on("ssh")
def test_accounts_and_qos_come_from_the_admins_lists(service, backend):
    lists = '[options.charge]\nchoices = ["physics", "biology"]\n'
    service.add_profile("charged", f'account = "{{{{ charge }}}}"\nqos = "interactive"\n{lists}')
    spawn = service.ready(profile="charged", options={"charge": "biology"})
    assert backend.jobs(spawn, "%a %q") == ["biology", "interactive"]
    assert backend.call("squeue", "-h", user=backend.service_user) == "", "jobs should be hidden"


@pytest.mark.on("ssh")
def test_a_gpu_limit_is_waited_out_unless_no_job_could_meet_it(service):
    service.add_profile("thrifty", 'qos = "thrifty"\nresources.gpus = { default = 2, max = 3 }')
    greedy = service.spawn(profile="thrifty", options={"gpus": 3})
    assert "outside the limits for a single job" in service.outcome(greedy)["message"]
    first, second = service.ready(profile="thrifty"), service.spawn(profile="thrifty", server="2")
    wait_for(lambda: "you are at your account's GPU limit" in service.read(second)["message"])
    service.end(first)
    assert service.ready(second)


@pytest.mark.on("ssh")
def test_a_user_whose_jobs_cannot_be_listed_hides_no_one_elses(unstarted, backend):
    unstarted.wrap("squeue", '[ "$USER" != bob ] && exec "$real" "$@"')
    unstarted.add_profile("waits", backend.waits)
    service = unstarted.start()
    bobs = service.reaches(service.spawn(profile="waits", user="bob"), "queued")
    alices = service.reaches(service.spawn(profile="waits"), "queued")
    wait_for(lambda: "cannot list a user's jobs" in service.log.read_text())
    backend.cancel(alices)
    assert service.outcome(alices)["reason"] == "cancelled"
    assert service.read(bobs)["state"] == "queued"
    unstarted.wrap("squeue", 'exec "$real" "$@"')


@pytest.mark.on("ssh", "slurmrestd")
def test_users_need_no_account_on_the_services_host(unstarted, folder):
    # To the service alone, this host has no alice, and no account called daemon.
    known = [line for line in open("/etc/passwd") if not line.startswith(("alice:", "daemon:"))]  # noqa: SIM115
    (folder / "passwd").write_text("".join(known))
    service = unstarted.start(
        LD_PRELOAD="libnss_wrapper.so",
        NSS_WRAPPER_PASSWD=str(folder / "passwd"),
        NSS_WRAPPER_GROUP="/etc/group",
    )
    assert inside(service.ready())["user"] == "alice"
    assert service.request(user="root").json()["code"] == "system_account"
    assert service.request(user="slurm").json()["code"] == "system_account"
    system = service.spawn(user="daemon")
    assert "system account" in service.outcome(system)["message"]
    assert "starting" not in service.job_log(system)
    assert service.outcome(service.spawn(user="no-such-user"))["reason"] == "rejected"


@pytest.mark.on("slurmrestd")
def test_what_slurmrestd_cannot_express_is_refused_by_name(unstarted):
    unstarted.add_profile("fancy", 'directives = ["--switches=1"]')
    check = unstarted.cli("profile", "check", "--config", unstarted.config, check=False)
    assert "slurmrestd cannot be given `--switches=1`" in check.stderr


@pytest.mark.on("slurmrestd")
def test_a_wrong_key_or_an_absent_controller_ends_nothing(unstarted, backend, folder):
    key = folder / "jwt.key"
    shutil.copy(backend.folder / "etc/jwt.key", key)
    shutil.chown(key, backend.service_user)
    unstarted.configure(cluster={"jwt_key_file": str(key)})
    unstarted.add_profile("waits", backend.waits)
    service = unstarted.start()
    queued = service.reaches(service.spawn(profile="waits"), "queued")
    failures = lambda: service.log.read_text().count("cannot list jobs")
    good = key.read_bytes()
    key.write_bytes(os.urandom(32))
    second = service.spawn(server="second")
    wait_for(failures)
    assert service.read(second)["state"] == "submitting"
    key.write_bytes(good)
    service.end(service.ready(second))
    wait_for(lambda: not backend.has_job(second))

    before = failures()
    backend.daemon("stop", "slurmctld")
    try:
        wait_for(lambda: failures() > before, 60)
    finally:
        backend.daemon("start", "slurmctld")
    assert service.read(queued)["state"] == "queued"


@pytest.mark.on("slurmrestd")
def test_the_rigs_old_slurmrestd_is_refused_with_the_reason(unstarted):
    key = unstarted.folder / "jwt.key"
    shutil.copy(RIG / "slurm/etc/jwt.key", key)
    shutil.chown(key, unstarted.user)
    unstarted.configure(cluster={"url": "http://127.0.0.1:16819", "jwt_key_file": str(key)})
    assert "no API from v0.0.40" in unstarted.start().outcome(unstarted.spawn())["message"]


@pytest.mark.on("gridengine")
def test_a_cluster_that_hangs_delays_no_other(unstarted, folder):
    with socket.create_server(("127.0.0.1", 0), backlog=64) as silent:
        (folder / "key").write_text("a key")
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        hung = {"scheduler": "slurmrestd", "url": url, "jwt_key_file": str(folder / "key")}
        unstarted.configure(extra=f"[clusters.hung]\n{toml_lines(hung)}")
        unstarted.add_profile("plain", 'cluster = "test"')
        unstarted.add_profile("hung", 'cluster = "hung"')
        service = unstarted.start()
        stuck = [service.spawn(profile="hung", server=str(n)) for n in range(12)]
        assert service.end(service.ready())["outcome"]["reason"] == "stopped"
        assert {service.read(spawn)["message"] for spawn in stuck} == {"Submitting the job"}
