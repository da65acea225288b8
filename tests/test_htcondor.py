"""What is particular to HTCondor, on the real one."""

import os

import pytest

from harness import wait_for
from harness.service import inside, shell

pytestmark = pytest.mark.on("htcondor")


def test_cards_are_picked_and_counted_by_model_capability_and_memory(unstarted):
    wishes = {
        "model": ('gpu.model = "gtx1080"', "GPU-c108", 2),
        "capability": ("gpu.min_capability = 7.5", "GPU-a300", 2),
        "memory": ('gpu.min_memory = "30G"', "GPU-b100", 2),
    }
    for name, (text, _, _) in wishes.items():
        unstarted.add_profile(name, text)
    service = unstarted.start()
    spawns = {name: service.spawn(profile=name, server=name) for name in wishes}
    for name, (_, card, _) in wishes.items():
        assert inside(service.ready(spawns[name]))["env"]["CUDA_VISIBLE_DEVICES"].startswith(card)
    free = lambda name: service.get(f"/profiles/{name}").json()["availability"]
    wait_for(lambda: free("plain") == {"free": 3, "total": 6})
    assert all(free(name) == {"free": 1, "total": total} for name, (_, _, total) in wishes.items())


def test_a_card_that_the_pool_lacks_is_refused_at_once(service, backend):
    service.add_profile("h100", 'gpu.model = "H100"')
    spawn = service.spawn(profile="h100")
    assert "no machine in the pool has 1 GPU, model H100" in service.outcome(spawn)["message"]
    assert not backend.has_job(spawn)


def test_a_held_job_is_explained_and_removed(unstarted, backend):
    unstarted.configure(cluster={"launcher": "/bin/true"})
    unstarted.add_profile(
        "held",
        'directives = ["periodic_hold = true", "periodic_hold_reason = \\"no quota\\""]\n'
        + backend.waits,
    )
    spawn = unstarted.start().spawn(profile="held")
    assert "put on hold (no quota)" in unstarted.outcome(spawn)["message"]
    assert not backend.has_job(spawn)


def test_an_evicted_notebook_is_preempted_and_does_not_run_again(service, backend):
    spawn = service.ready()
    backend.call("condor_vacate_job", spawn["job"]["id"])
    wait_for(lambda: service.outcome(spawn)["reason"] == "preempted")
    wait_for(lambda: not backend.has_job(spawn))


def test_htcondor_keeps_the_time_limit_if_the_launcher_does_not(service, backend):
    service.add_profile("brief", 'resources.time = "15s"')
    spawn = service.ready(profile="brief")
    shell(spawn, f"kill -STOP $(cut -d' ' -f4 /proc/{inside(spawn)['pid']}/stat)")
    assert service.outcome(spawn, 90)["reason"] == "time_limit"


def test_a_user_cannot_point_the_hub_at_another_host(service, backend):
    service.add_profile("forged", "directives = ['+StartdIpAddr = \"<127.0.0.7:1>\"']")
    assert service.ready(profile="forged")["endpoint"]["host"] == "127.0.0.1"


@pytest.mark.on("htcondor-transfer")
def test_without_shared_storage_a_profile_must_say_where_files_go(service, backend):
    service.write_profile("careless", 'title = "t"')
    check = service.cli("profile", "check", "--config", service.config, "careless", check=False)
    assert "saved notebooks would vanish" in check.stderr

    service.write_profile("scratch", 'title = "t"\nephemeral = true')
    wait_for(lambda: service.get("/profiles/scratch").ok)
    form = service.api("POST", "/form", json={"user": backend.user}).json()["html"]
    assert "Files are not kept here" in form
    spawn = service.ready(profile="scratch")
    seen = inside(spawn)
    assert seen["cwd"] == seen["env"]["HOME"] == seen["env"]["_CONDOR_SCRATCH_DIR"]
    launcher = shell(spawn, f"readlink /proc/$(cut -d' ' -f4 /proc/{seen['pid']}/stat)/exe")
    assert os.path.dirname(launcher) == seen["cwd"]


def test_a_banner_in_place_of_the_queue_ends_nothing(unstarted, backend, folder):
    unstarted.wrap("condor_q", f'echo Welcome; [ -e {folder}/broken ] || exec "$real" "$@"')
    unstarted.add_profile("waits", backend.waits)
    spawn = unstarted.start().reaches(unstarted.spawn(profile="waits"), "queued")
    (folder / "broken").touch()
    wait_for(lambda: "condor_q listed no jobs" in unstarted.log.read_text())
    assert unstarted.read(spawn)["state"] == "queued"
    (folder / "broken").unlink()
    assert unstarted.end(spawn)["outcome"]["reason"] == "stopped"


def test_a_machine_that_the_survey_leaves_out_is_asked_for_by_name(unstarted):
    unstarted.wrap("condor_status", '[[ $2 == TotalGpus* ]] || exec "$real" "$@"')
    assert unstarted.start().ready()["endpoint"]["host"] == "127.0.0.1"


def test_a_job_is_seen_to_be_gone_without_condor_history(unstarted, backend, folder):
    unstarted.wrap("condor_history", "")
    (folder / "bin/condor_history").unlink()
    unstarted.add_profile("waits", backend.waits)
    spawn = unstarted.start().reaches(unstarted.spawn(profile="waits"), "queued")
    backend.cancel(spawn)
    assert unstarted.outcome(spawn)["reason"] == "cancelled"
