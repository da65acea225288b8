"""What is free, why a job waits, what it got, and what sits idle."""

import re
import time
from datetime import datetime

import pytest
from playwright.sync_api import expect

from harness import wait_for
from harness.hub import run_cell
from harness.service import inside
from harness.toolkit import Toolkit

# Enough GPUs to fill a node, or all that fit the profile.
FULL_HOUSE = {
    "slurm24": ('gpu = { model = "A30", constraint = "nvidia_a30" }\n', 4, "all 4 A30 GPUs"),
    "htcondor": ('gpu.model = "A30"\n', 2, "all 2 A30 GPUs"),
    "gridengine": ("", 4, "all 4 GPUs"),
}


def form(service):
    return service.api("POST", "/form", json={"user": service.backend.user}).json()["html"]


def test_unknown_is_never_shown_as_zero(unstarted):
    unstarted.configure(
        cluster={"scheduler": "slurm", "bin_dir": "/no/such", "allow_own_account": False}
    )
    html = form(unstarted.start())
    assert "free GPUs unknown" in html and "data-room" not in html.split("<script>")[0]


@pytest.mark.on(*FULL_HOUSE)
def test_a_wait_for_busy_cards_is_told_in_plain_words(unstarted, backend):
    text, count, words = FULL_HOUSE[backend.name]
    profile = backend.profile.replace('"gpu"', '"gpu@@crc_gpu"')
    unstarted.write_profile("full", f'title = "Full"\n{profile}{text}resources.gpus = {count}')
    service = unstarted.start()
    service.ready(profile="full")
    waiting = service.spawn(profile="full", server="second")
    wait_for(lambda: f"{words} are in use" in service.read(waiting)["message"], 60)
    assert f"0 of {count} free" in form(service)


@pytest.mark.on("slurm24", "slurmrestd")
def test_the_schedulers_estimate_is_passed_on(service, backend):
    service.add_profile("waits", backend.waits)
    spawn = service.spawn(profile="waits")
    wait_for(lambda: "expects it to start within 1 hour" in service.read(spawn)["message"])


@pytest.mark.on("slurm24", "htcondor")
def test_the_jobs_own_cards_and_its_end_are_reported(service, folder, backend):
    toolkit = Toolkit(folder / "cuda")
    toolkit.report(percent=63)
    card = 'gpu.model = "A30"\n'
    service.add_profile("cuda", f'{toolkit.profile}{card}resources = {{ gpus = 2, time = "2h" }}')
    spawn = service.ready(profile="cuda")
    spawn = wait_for(lambda: (now := service.read(spawn))["hardware"]["cards"] and now)
    cards = [{"name": "NVIDIA A30", "memory_mb": 24576}] * 2
    assert spawn["hardware"] == {"cards": cards, "driver": "550.54.15", "toolkit": "12.4.1"}
    assert spawn["warnings"] == []
    assert spawn["usage"]["gpus"] == [{"percent": 63, "memory_mb": 6144}] * 2
    ends_at = inside(spawn)["env"]["GPUSPAWNER_ENDS_AT"]
    assert spawn["ends_at"].startswith(ends_at.rstrip("Z"))
    assert 7100 < datetime.fromisoformat(ends_at).timestamp() - time.time() <= 7200
    assert "tools:" not in service.job_log(spawn)


@pytest.mark.on("gridengine")
def test_what_is_amiss_is_told_in_a_sentence_and_fails_nothing(service, folder):
    toolkit = Toolkit(folder / "cuda", version="13.0.1")
    toolkit.report(name="Tesla V100-SXM2-32GB")
    # This Grid Engine grants no card by number, so the job is given the grant of one that does.
    grant = 'directives = ["-v SGE_HGR_gpu=1"]\nresources.gpus = 2\n'
    service.add_profile("amiss", toolkit.profile + grant)
    amiss, bare = service.spawn(profile="amiss"), service.spawn(server="bare")
    service.ready(amiss)
    message = wait_for(lambda: (now := service.read(amiss))["warnings"] and now["message"])
    assert "asked for 2 GPUs, but can see 1." in message
    assert "CUDA 13.0.1 cannot build for the V100" in message
    assert "CUDA 13 is too new for this node's driver (550)" in message
    assert "cannot build for the V100" in form(service)
    # This one has no nvidia-smi.
    assert (service.ready(bare)["hardware"]["cards"], service.read(bare)["warnings"]) == (None, [])


@pytest.mark.on("htcondor")
def test_only_a_measured_rest_counts_as_idle(hub, service, folder):
    toolkit = Toolkit(folder / "cuda")
    toolkit.report(percent=80)
    service.add_profile("brief", f'{toolkit.profile}gpu.model = "A30"\nidle_limit = "4s"')
    hub.start().launch(profile="brief")
    path = f"/spawns/{hub.spawns()[0]['id']}"

    def outlasts_the_limit():
        deadline = time.monotonic() + 7
        while time.monotonic() < deadline:
            assert service.get(path).json()["state"] == "ready"
            time.sleep(0.2)

    outlasts_the_limit()
    toolkit.report(percent="[N/A]")
    outlasts_the_limit()
    toolkit.say("Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error")
    outlasts_the_limit()
    # A kernel that is busy, and says nothing, with cards that rest.
    state = toolkit.root / "bin/state"
    state.chmod(0o666)
    cell = f"open('{state}', 'w').write('NVIDIA A30,550.54.15,0'); import time; time.sleep(8)"
    assert run_cell(hub.kernel(), f"_ = {cell}; print('done')") == "done\n"

    assert wait_for(lambda: service.get(path).json()["outcome"])["reason"] == "idle"
    assert "both idle for 4 seconds" in form(service)
    metrics = service.http("GET", "/metrics").text
    assert 'gpuspawner_spawns_ended_total{cluster="test",reason="idle"} 1' in metrics
    assert 'gpuspawner_scheduler_call_seconds_count{cluster="test",call="submit"} 1' in metrics


@pytest.mark.on("slurm24")
def test_bob_gets_the_a30s_that_alice_left_idle(hub, unstarted, page):
    unstarted.add_shipped_profiles()
    toolkit = Toolkit(unstarted.cuda)
    toolkit.report(percent=90)
    shipped = (unstarted.folder / "profiles/a30.toml").read_text()
    unstarted.write_profile("a30", f'idle_limit = "4s"\n{shipped}')
    service = unstarted.start()
    # Jupyter's folders are the first user's, so each user gets their own.
    hub.start(
        """
for name, path in list(c.Spawner.environment.items()):
    c.Spawner.environment[name] = lambda spawner, path=path: f"{path}-{spawner.user.name}"
"""
        + hub.own_proxy
    )
    hub.launch(profile="a30", gpus=4)
    wait_for(lambda: "0 of 4 free" in form(service))
    assert 'gpus_held{cluster="test",profile="a30"} 4' in service.http("GET", "/metrics").text

    hub.log_in(page, "bob")
    page.wait_for_url("**/hub/spawn*")
    page.goto("about:blank")
    page.goto(f"{hub.url}/hub/spawn#profile=a30&gpus=2")
    expect(page.get_by_label("GPUs")).to_have_value("2")
    chosen = page.locator("[name=profile] option:checked")
    expect(chosen).to_have_text("NVIDIA A30 · 24 GB · 0 of 4 free")
    expect(page.get_by_text("both idle for 4 seconds")).to_be_visible()
    page.get_by_role("button", name=re.compile("Use .*, which is free")).click()
    expect(chosen).not_to_contain_text("A30")
    expect(page.locator("#gpuspawner-crowded")).to_be_hidden()

    page.select_option("[name=profile]", "a30")
    expect(page.locator("#gpuspawner-crowded")).to_contain_text("No node has 2 such GPUs free")
    page.get_by_role("button", name="Start").click()
    why = re.compile("all 4 A30 GPUs are in use.*is free now")
    expect(page.locator("#progress-message")).to_have_text(why, timeout=60_000)

    toolkit.report(percent=0)
    bobs, alices = hub.spawns()
    assert service.outcome(alices)["reason"] == "idle"
    toolkit.report(percent=90)
    page.locator(".jp-LauncherCard").first.wait_for()
    assert service.read(bobs)["job"]["node"] == "gpu-a30"

    page.goto(f"{service.url}/admin/sign-in")
    page.fill("[name=token]", hub.admin)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="GPU use").click()
    expect(page.get_by_role("row", name="a30")).to_contain_text(
        re.compile(r"\d+ %.*4 seconds", re.S)
    )
    page.goto(f"{service.url}/admin/spawns/{alices['id']}")
    # 90 % is at height 10.
    assert " 10.0" in page.locator(".plot .busy").get_attribute("d")


@pytest.mark.on("slurm24")
def test_an_nvidia_smi_that_cannot_be_killed_is_not_joined_by_more(service, folder):
    toolkit, calls, stuck = Toolkit(folder / "cuda"), folder / "calls", folder / "stuck"
    calls.touch()
    calls.chmod(0o666)
    # The subshell outlives the signal, as a process in a wedged driver does.
    hang = f"[ ! -e {stuck} ] || (echo $$ >>{calls}; while [ -e {stuck} ]; do sleep 0.1; done)"
    program = toolkit.root / "bin/nvidia-smi"
    program.write_text(program.read_text().replace("\n", f"\n{hang}\n", 1))
    service.add_profile("wedged", f'idle_limit = "4s"\n{toolkit.profile}')
    toolkit.report(percent=50)
    spawn = service.ready(profile="wedged")
    wait_for(lambda: service.read(spawn)["usage"])
    stuck.touch()
    wait_for(lambda: not service.read(spawn)["usage"])
    # Another notebook's samples are the clock.
    sound = Toolkit(folder / "sound")
    service.add_profile("sound", f'idle_limit = "4s"\n{sound.profile}')
    other = service.ready(profile="sound", server="other")
    for percent in (61, 62, 63):
        sound.report(percent=percent)
        wait_for(lambda wanted=f"'percent': {percent}": wanted in str(service.read(other)["usage"]))
    assert len(calls.read_text().split()) == 1
    stuck.unlink()
    wait_for(lambda: service.read(spawn)["usage"])
