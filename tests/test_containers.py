"""Notebooks in a real Apptainer container."""

import tempfile
from pathlib import Path

import pytest

from harness import is_alive, wait_for
from harness.hub import run_cell
from harness.service import inside, shell

APPTAINER = "/opt/gpuspawner-rig/apptainer"


def in_container(backend, image=f"{APPTAINER}/image"):
    # HTCondor would send the image with the job.
    site = 'directives = ["transfer_container = false"]\n' * (backend.name == "htcondor")
    return site + f'cuda = {{ container = "{image}", prologue = "PATH={APPTAINER}/path:$PATH" }}\n'


@pytest.fixture
def storage():
    """Somewhere that the site binds into every container."""
    with tempfile.TemporaryDirectory(dir=APPTAINER) as path:
        Path(path).chmod(0o777)
        yield Path(path)


@pytest.mark.on("slurm", "gridengine", "htcondor")
def test_a_job_runs_in_its_image_with_its_variables_and_storage(service, backend, storage):
    service.add_profile("image", f'storage = "{storage}/{{{{ user }}}}"\n{in_container(backend)}')
    value = "a,b 'c' $(d)\n€"
    spawn = service.ready(profile="image", env={"VALUE": value})
    seen = inside(spawn)
    assert shell(spawn, "ls /in-the-image; echo saved >~/notes") == "/in-the-image\n"
    assert (seen["env"]["VALUE"], backend.gpus(spawn, seen["env"])) == (value, 1)
    assert seen["cwd"] == seen["env"]["HOME"] == f"{storage}/alice"
    assert service.end(spawn)["outcome"]["reason"] == "stopped"
    assert (storage / "alice/notes").read_text() == "saved\n"
    wait_for(lambda: not backend.has_job(spawn))


@pytest.mark.on("slurm", "htcondor")
def test_a_missing_image_is_named(service, backend):
    service.add_profile(
        "image", "storage = '/home/alice'\n" + in_container(backend, "/no/such/image")
    )
    assert "/no/such/image" in service.outcome(service.spawn(profile="image"))["message"]


@pytest.mark.on("slurm")
def test_a_kernel_runs_in_the_container_and_ends_with_it(hub, service, backend):
    service.add_profile("plain", in_container(backend))
    hub.start().launch()
    code = "import os; print(os.path.exists('/in-the-image'), os.getpid())"
    is_inside, pid = run_cell(hub.kernel(), code).split()
    assert is_inside == "True" and is_alive(pid)
    hub.server_api("DELETE")
    wait_for(lambda: not is_alive(pid))


@pytest.mark.on("htcondor")
def test_a_container_whose_home_would_vanish_is_refused(service, backend):
    service.write_profile("careless", f'title = "t"\n{in_container(backend)}')
    check = service.cli("profile", "check", "--config", service.config, check=False)
    assert "saved notebooks would vanish" in check.stderr
    wait_for(lambda: service.get("/profiles/careless").ok)
    assert (
        "saved notebooks would vanish"
        in service.outcome(service.spawn(profile="careless"))["message"]
    )
