"""Stock batchspawner, with the example configuration, in a real JupyterHub."""

import json

import pytest
import requests

from harness import GPUSPAWNER, REPOSITORY, run, wait_for
from harness.hub import PASSWORD, run_cell
from harness.service import STAND_IN, inside

EXAMPLES = REPOSITORY / "examples/batchspawner"
POLL_OFTEN = """
c.Spawner.poll_interval = 1
c.JupyterHub.log_level = "DEBUG"
c.JupyterHub.tornado_settings["slow_stop_timeout"] = 1
"""


def start(hub, example="jupyterhub_config.py", extra=""):
    return hub.start(f"load_subconfig({str(EXAMPLES / example)!r})\n{extra}")


def submit(service, script, check=True, **env):
    env = {
        "JUPYTERHUB_USER": service.backend.user,
        "GPUSPAWNER_REQUEST": json.dumps({"command": STAND_IN}),
        **env,
    }
    flags = ["--url", service.url, "--token-file", service.folder / "hub.token"]
    return run(GPUSPAWNER, "batch", *flags, "submit", input=script, env=env, check=check)


def test_the_three_commands(service):
    spawn = {"id": submit(service, "profile=\n", GREETING="a b").stdout.strip()}
    spawn = service.ready(spawn)
    status = lambda: service.cli("batch", "status", spawn["id"]).stdout
    assert status() == f"running 127.0.0.1 {spawn['endpoint']['port']}\n"
    env = inside(spawn)["env"]
    assert env["GREETING"] == "a b" and "GPUSPAWNER_REQUEST" not in env
    assert service.cli("batch", "status", spawn["id"], name="none").stdout.startswith("unknown ")

    for script, cause in [("user=bob", "no such option"), ("#!/bin/sh", "is not a choice")]:
        refused = submit(service, script, check=False)
        assert refused.returncode and cause in refused.stderr and not refused.stdout

    service.cli("batch", "cancel", spawn["id"])
    wait_for(lambda: status() == "ended Stopped on request.\n")
    assert service.cli("batch", "cancel", "0" * 16).returncode == 0


@pytest.mark.on("slurm")
def test_a_notebook_from_the_dropdown_outlives_outages_and_stops(hub, unstarted, page):
    unstarted.add_shipped_profiles()
    service = unstarted.start()
    start(hub, extra=POLL_OFTEN)
    page.goto(f"{hub.url}/hub/login?next=/hub/spawn")
    page.fill("[name=username]", hub.user)
    page.fill("[name=password]", PASSWORD)
    page.keyboard.press("Enter")
    page.select_option("select[name=profile]", "v100")
    page.select_option("select[name=gpus]", "2")
    with page.expect_navigation():
        page.click("#spawn_form [type=submit]")
    page.close()
    wait_for(lambda: hub.servers().get("", {}).get("ready"), 120)
    [spawn] = hub.spawns()
    assert (spawn["job"]["node"], spawn["options"]["gpus"]) == ("gpu-v100", 2)
    kernel = hub.kernel()
    facts = run_cell(kernel, "import os; print(os.environ['USER'], os.environ['CUDA_ROOT'])")
    assert facts.split() == [hub.user, str(service.cuda)]
    assert "--allow-root" in run_cell(kernel, "print(open(f'/proc/{os.getppid()}/cmdline').read())")

    token = run_cell(kernel, "print(os.environ['JUPYTERHUB_API_TOKEN'])").strip()
    route, headers = f"{hub.direct_url}/hub/api/batchspawner", {"Authorization": f"token {token}"}
    post = lambda body: requests.post(route, json=body, headers=headers, timeout=30).status_code
    port = spawn["endpoint"]["port"]
    bad = [{"batch_cancel_cmd": "true"}, {"port": port, "ip": "x"}, {"port": "1"}, [], {"port": 22}]
    assert [post(body) for body in bad] == [400] * len(bad)
    assert post({"port": port}) == 201
    assert hub.request("POST", "/hub/api/batchspawner", json={"port": port}).status_code == 403

    service.stop()
    hub.stop()
    start(hub, extra=POLL_OFTEN)
    polls = lambda: hub.log.read_text().count("Spawner querying job")
    before = polls()
    wait_for(lambda: polls() >= before + 3)
    assert hub.servers()[""]["ready"] and run_cell(kernel, "print(os.sep)") == "/\n"

    # The stop is kept until the service is back, and takes the token.
    (service.folder / "hub.token").write_text("stale")
    hub.request("DELETE", f"/hub/api/users/{hub.user}/server")
    assert hub.servers()[""]["pending"] == "stop"
    service.start().new_token("hub", "hub")
    wait_for(lambda: hub.servers() == {} and not service.backend.has_job(spawn))
    assert hub.spawns()[0]["outcome"]["reason"] == "stopped"


@pytest.mark.parametrize("hub", [5], indirect=True)
def test_options_change_neither_the_user_nor_the_command(hub, service):
    service.add_profile("usual", f"default = true\ncommand = {json.dumps(STAND_IN)}")
    start(hub)
    marker = service.folder / "notebooks/marker"
    options = {"username": "bob", "cmd": f"touch {marker}", "profile": "plain\nuser=bob"}
    refused = hub.server_api("POST", "other", json=options)
    assert "no such option" in refused.text + str(list(hub.progress("other")))
    assert hub.spawns() == [] and not marker.exists()

    hub.launch()
    [spawn] = hub.spawns()
    assert (spawn["profile"], inside(spawn)["user"]) == ("usual", hub.user)


@pytest.mark.on("slurm")
def test_under_wrapspawner(hub, unstarted):
    unstarted.add_shipped_profiles()
    service = unstarted.start()
    start(hub, "wrapspawner_config.py")
    hub.launch(profile="pair")
    [spawn] = hub.spawns()
    assert (spawn["job"]["node"], spawn["options"]["gpus"]) == ("gpu-a30", 2)
    hub.stop()
    start(hub, "wrapspawner_config.py")
    assert hub.request("GET", f"/user/{hub.user}/api/status").json()["started"]
    assert hub.server_api("DELETE").ok
    wait_for(lambda: hub.servers() == {} and not service.backend.has_job(spawn))

    refused = hub.server_api("POST", json={"profile": "unlisted"})
    assert "no profile called unlisted" in refused.text + str(list(hub.progress()))


@pytest.mark.on("slurm")
def test_a_start_that_the_service_has_forgotten_fails(hub, unstarted, backend, folder):
    unstarted.add_profile("plain", backend.waits)
    hub.admin = unstarted.new_token("admin", "observer")
    unstarted.cli("backup", "--config", unstarted.config, folder / "backup")
    service = unstarted.start()
    start(hub).server_api("POST")
    spawn = service.reaches(wait_for(hub.spawns)[0], "queued")
    service.stop()
    backend.cancel(spawn)
    service.cli("restore", "--config", service.config, folder / "backup")
    service.start()
    wait_for(lambda: not hub.servers())
