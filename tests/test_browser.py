"""What a researcher sees, in Chromium."""

import pytest
from playwright.sync_api import expect

from harness import wait_for

CELL = "import os; e = os.environ; print(e['USER'], e['CUDA_VISIBLE_DEVICES'], e['CUDA_ROOT'])"


@pytest.mark.on("slurm")
def test_alice_picks_two_v100s_and_runs_a_cell(hub, unstarted, backend, page):
    unstarted.add_shipped_profiles()
    service = unstarted.start()
    hub.start().log_in(page)
    page.get_by_label("GPU", exact=True).select_option("v100")
    page.get_by_label("GPUs").select_option("2")
    page.get_by_role("button", name="Start").click()

    page.locator(".jp-LauncherCard[data-category=Notebook]").first.click()
    page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
    page.locator(".jp-Cell .cm-content").first.click()
    page.keyboard.insert_text(CELL)
    expect(page.locator(".jp-Cell .cm-content").first).to_have_text(CELL)
    page.keyboard.press("Shift+Enter")
    output = page.locator(".jp-OutputArea-output")
    expect(output).to_have_text(f"alice 0,1 {service.cuda}", timeout=60_000)
    (spawn,) = hub.spawns()
    assert backend.jobs(spawn, "%u %N %T") == ["alice", "gpu-v100", "RUNNING"]

    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{hub.url}/hub/home", wait_until="networkidle")
    page.click("#stop")
    in_use = lambda: backend.call("sinfo", "-h", "-n", "gpu-v100", "-O", "GresUsed:50")
    wait_for(lambda: "gpu:tesla:0" in in_use())

    wait_for(lambda: hub.servers() == {})
    page.goto(f"{hub.url}/hub/spawn")
    expect(page.get_by_label("GPU", exact=True)).to_have_value("v100")
    expect(page.get_by_label("GPUs")).to_have_value("2")


@pytest.mark.parametrize("hub", [5, 6], indirect=True, ids=["hub5", "hub6"])
def test_a_failure_shows_its_cause_and_log_and_markup_stays_text(hub, unstarted, page):
    unstarted.write_profile(
        "fails",
        'title = "<i>Fails</i>"\ndescription = "</template><i>no</i>"\n'
        "command = ['sh', '-c', 'echo \"<i>out of cheese</i>\"; echo the end; exit 2']",
    )
    unstarted.start()
    hub.start().log_in(page)
    page.select_option("[name=profile]", label="<i>Fails</i>")
    expect(page.locator("#gpuspawner-details")).to_contain_text("</template><i>no</i>")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("body")).to_contain_text("exited with code 2", timeout=60_000)
    expect(page.locator("body")).to_contain_text("<i>out of cheese</i>")
