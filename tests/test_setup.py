"""`init` and `doctor`."""

import json
import os
import shutil
import signal
import stat
import subprocess

import pytest

from harness import GPUSPAWNER, REPOSITORY, WITH_CLUSTERS, free_port, is_listening, run, wait_for
from harness.service import STAND_IN


def init(folder, *flags, path="", env=(), **options):
    config = folder / "etc/gpuspawner.toml"
    command = [GPUSPAWNER, "init", "--config", config, "--host", "127.0.0.1", *flags]
    return run(*command, env=dict(env, PATH=path), umask=0o077, **options)


def doctor(service, *flags):
    return run(GPUSPAWNER, "doctor", "--config", service.config, *flags, check=False)


def trial(service, *flags, hub=None):
    hub = hub or f"http://127.0.0.1:{free_port()}"
    return doctor(service, "--user", service.backend.user, "--hub", hub, *flags)


def graded(done, grade):
    """The subjects of that grade, each with what was seen and the line after."""
    lines = done.stdout.splitlines()
    return {
        line[6:].split(":")[0]: " ".join(lines[at : at + 2])
        for at, line in enumerate(lines)
        if line.startswith(grade)
    }


def test_init_without_a_scheduler_overwrites_nothing(folder):
    assert "No scheduler" in init(folder).stdout
    config = folder / "etc/gpuspawner.toml"
    assert run(GPUSPAWNER, "profile", "check", "--config", config).stdout == "gpu: ok\n"
    config.unlink()
    token = (folder / "etc/hub.token").read_text()
    again = init(folder, check=False)
    assert again.returncode and "profiles exists" in again.stderr
    assert not config.exists() and (folder / "etc/hub.token").read_text() == token


def test_a_failed_init_leaves_nothing(folder):
    assert "--bin-dir" in init(folder, "--bin-dir", folder, check=False).stderr
    (folder / "file").touch()
    assert "cannot make" in init(folder, "--state-dir", folder / "file/state", check=False).stderr
    assert [path.name for path in folder.iterdir()] == ["file"]


@pytest.mark.on("slurm")
def test_from_init_through_doctor_to_a_job_under_a_hub_managed_service(
    folder, unstarted, hub, backend
):
    conf = f"{backend.folder}/etc/slurm.conf"
    said = init(folder, path=f"{backend.folder}/bin", env={"SLURM_CONF": conf}).stdout
    assert f'Environment="SLURM_CONF={conf}"' in (folder / "etc/gpuspawner.service").read_text()
    assert "Found slurm, with 12 GPUs" in said
    assert f"gpuspawner ALL=(ALL, !root) NOPASSWD: {GPUSPAWNER} as-user\n" in said
    etc = folder / "etc"
    assert stat.S_IMODE((etc / "hub.token").stat().st_mode) == 0o600
    assert {path.stem for path in (etc / "profiles").iterdir()} == {"a30", "gtx1080", "v100"}
    v100 = (etc / "profiles/v100.toml").read_text()
    assert 'type = "tesla"' in v100 and "gpus = { default = 1, max = 4 }" in v100
    if shutil.which("systemd-analyze"):
        verified = run("systemd-analyze", "verify", etc / "gpuspawner.service")
        assert "gpuspawner.service" not in verified.stderr

    service = unstarted
    service.config, service.token = etc / "gpuspawner.toml", (etc / "hub.token").read_text().strip()
    for file in (service.config, etc / "jupyterhub_config.py"):
        text = file.read_text().replace(":8642", f":{service.port}")
        file.write_text(text.replace(":8643", f":{service.launcher_port}"))
    example = REPOSITORY / "examples/hub-managed/jupyterhub_config.py"
    hub.start(
        f"import os; os.environ['GPUSPAWNER_CONFIG'] = '{service.config}'\n"
        f"load_subconfig('{example}')"
    )
    wait_for(lambda: is_listening(service.port))

    done = trial(service, "--profile", "v100", hub=hub.direct_url)
    assert done.returncode == 0, done.stdout + done.stderr
    passed = graded(done, "ok")
    on_node = {f"node, {what}" for what in ("launcher", "service", "port", "hub", "Jupyter")}
    assert on_node <= passed.keys() and "gpu-v100" in passed["job"]
    assert "Submitting" in done.stderr or "gpu-v100" in done.stderr

    spawn = service.ready(profile="a30", command=STAND_IN)
    assert spawn["job"]["node"] == "gpu-a30" and service.end(spawn)["state"] == "ended"
    hub.stop()
    wait_for(lambda: not is_listening(service.port))


@pytest.mark.on("slurm")
def test_doctor_names_each_fault_with_its_remedy(unstarted):
    service = unstarted
    assert doctor(service).returncode == 0
    service.add_profile("absent", service.backend.rejected[0])
    service.add_profile("typo", "qeueu = 'x'")
    service.add_profile("old", "gpu.model = 'V100'\ncuda.modules = ['cuda/13.0']")
    service.add_profile("resting", f"disabled = 'Repairs'\n{service.backend.rejected[0]}")
    (service.folder / "state/signing.key").chmod(0o644)
    done = doctor(service)
    failed = graded(done, "FAIL")
    assert done.returncode == 1
    assert failed.keys() == {"keys", "profile absent", "profile typo", "profile old"}
    assert "chmod go=" in failed["keys"] and service.backend.rejected[1] in failed["profile absent"]

    service.configure(cluster={"bin_dir": str(service.folder)})
    assert "`bin_dir`" in graded(doctor(service), "FAIL")["cluster test, commands"]

    # The sudoers rule names the program by its path.
    service.configure()
    other = shutil.copy(GPUSPAWNER, service.folder)
    for flags in ([], ["--user", "alice"]):
        done = run(other, "doctor", "--config", service.config, *flags, check=False)
        assert f"NOPASSWD: {other} as-user" in graded(done, "FAIL")["cluster test, sudo"]


@pytest.mark.on("slurm")
@pytest.mark.parametrize("fault", ["launcher", "service", "set-up", "hub", "queue"])
def test_doctor_finds_from_a_real_job(unstarted, fault):
    service, subject = unstarted, f"node, {fault}"
    if fault == "launcher":
        service.configure(cluster={"launcher": "/no/such/gpuspawner"})
    elif fault == "service":
        service.configure(top={"launcher.url": f"https://127.0.0.1:{free_port()}"})
    elif fault == "set-up":
        service.add_profile("plain", "cuda.root = '/no/such/cuda'")
    elif fault == "queue":
        service.add_profile("plain", service.backend.waits)
        subject = "job"
    done = trial(service.start(), "--wait", "1s" if fault == "queue" else "1m")
    assert done.returncode == 1 and graded(done, "FAIL").keys() == {subject}, done
    admin = service.new_token("admin", "admin")
    [spawn] = service.get("/spawns", token=admin).json()["items"]
    wait_for(lambda: not service.backend.has_job(spawn))


@pytest.mark.on("slurm")
def test_doctor_tells_what_the_node_has_and_lacks(unstarted):
    service, tools = unstarted, unstarted.folder / "cuda/bin"
    tools.mkdir(parents=True)
    for name, script in {
        "nvcc": "echo release 12.4",
        "nvidia-smi": "echo no driver; exit 9",
    }.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    # A launcher with no Jupyter beside it, on a node whose name the resolver refuses by itself.
    launcher = shutil.copy(GPUSPAWNER, service.folder)
    service.configure(cluster={"launcher": launcher, "node_address": "x" * 64})
    service.add_profile("plain", f"cuda = {{ root = '{tools.parent}', env.PATH = '{tools}' }}")
    done = trial(service.start())
    failed = graded(done, "FAIL")
    assert failed.keys() == {"node, port", "node, hub", "node, Jupyter", "node, GPU"}, done
    assert "no driver" in failed["node, GPU"] and "not found" in failed["node, Jupyter"]
    assert "release 12.4" in graded(done, "ok")["node, CUDA"]


@pytest.mark.on("slurm")
def test_an_interrupted_doctor_leaves_no_job_and_no_token(unstarted):
    service = unstarted
    service.add_profile("plain", service.backend.waits)
    admin = service.start().new_token("admin", "admin")
    command = [GPUSPAWNER, "doctor", "--config", service.config, "--user", "alice"]
    with subprocess.Popen([*command, "--hub", service.url]) as process:
        [spawn] = wait_for(lambda: service.get("/spawns?state=queued", token=admin).json()["items"])
        process.send_signal(signal.SIGINT)
    assert process.returncode == 1 and not service.backend.has_job(spawn)
    tokens = json.loads(
        run(GPUSPAWNER, "token", "list", "--json", "--config", service.config).stdout
    )
    assert [bool(t["revoked_at"]) for t in tokens if t["name"].startswith("doctor-")] == [True]


@pytest.mark.on("ssh")
def test_doctor_looks_behind_ssh_and_warns_of_hidden_jobs(unstarted, backend):
    done = doctor(unstarted)
    assert done.returncode == 0 and "cluster test, sudo" in graded(done, "ok"), done
    assert "operator" in graded(done, "warn")["cluster test, queue"]
    unstarted.configure(cluster={"ssh": f"-p {free_port()} {backend.ssh}"})
    assert "host key" in graded(doctor(unstarted), "FAIL")["cluster test, shell"]


@pytest.mark.on("slurm")
def test_doctor_tries_a_profile_that_the_user_may_have(unstarted):
    unstarted.add_profile("bobs", 'users = ["bob"]\ndefault = true')
    unstarted.add_profile("groups", 'groups = ["physics"]')
    assert "the profile plain" in graded(trial(unstarted.start()), "ok")["job"]
    assert "the profile groups" in graded(trial(unstarted, "--profile", "groups"), "ok")["job"]


@pytest.mark.on("htcondor", "gridengine")
def test_the_starter_profiles_run_on_other_schedulers(folder, unstarted, backend):
    assert f"Found {backend.name}" in init(folder, "--bin-dir", backend.folder / "bin").stdout
    starters = list((folder / "etc/profiles").iterdir())
    kinds, most = {"htcondor": (3, 2), "gridengine": (1, 4)}[backend.name]
    assert [f"max = {most} }}" in starter.read_text() for starter in starters] == [True] * kinds
    (folder / "profiles/plain.toml").unlink()
    for starter in starters:
        unstarted.write_profile(starter.stem, starter.read_text())
    assert doctor(unstarted).returncode == 0
    done = trial(unstarted.start())
    assert graded(done, "FAIL").keys() == {"node, hub"} and "node, port" in graded(done, "ok"), done


@pytest.mark.skipif(not WITH_CLUSTERS, reason="needs scripts/test --clusters")
def test_the_sudoers_example_parses():
    visudo = shutil.which("visudo", path=f"{os.defpath}:/usr/sbin")
    assert "parsed OK" in run(visudo, "-cf", REPOSITORY / "examples/sudoers").stdout
