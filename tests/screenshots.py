"""Retakes docs/images. It is no test, but uses their Slurm and hub: `pytest tests/screenshots.py`.

With SCREENSHOTS=FOLDER it also saves every page there, in light, dark and narrow.
"""

import os

import pytest

from harness import REPOSITORY, wait_for
from test_console import press, sign_in_through_hub, start_with_console

IMAGES = REPOSITORY / "docs/images"
SITE_LAUNCHER = "/opt/jupyter/bin/gpuspawner"
LOOKS = {"light": ("light", 1180), "dark": ("dark", 1180), "narrow": ("light", 390)}


def look(page, name):
    scheme, width = LOOKS[name]
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 760})


def capture(page, name, height=None, how="light"):
    if folder := os.environ.get("SCREENSHOTS"):
        for each in LOOKS:
            look(page, each)
            page.screenshot(path=f"{folder}/{name}-{each}.png")
    if height:
        look(page, how)
        area = {"x": 0, "y": 0, "width": LOOKS[how][1], "height": height}
        page.screenshot(path=IMAGES / f"{name}.png", clip=area)


@pytest.mark.on("slurm")
def test_take_screenshots(hub, unstarted, page):
    service = unstarted
    service.add_shipped_profiles()
    (service.folder / "profiles").chmod(0o777)
    console = start_with_console(hub, service)
    script = service.new_token("hub", "script")
    spawn = service.spawn(profile="a30", server="training", token=script)
    assert service.get(f"/spawns/{spawn['id']}?wait=60", token=script).json()["endpoint"]
    page.goto(console)
    capture(page, "sign-in")
    sign_in_through_hub(page, console, "bob")
    wait_for(
        lambda: (
            (free := service.get("/profiles/a30").json()["availability"])["free"] < free["total"]
        )
    )
    page.goto(console)
    capture(page, "console-profiles", 460)
    page.goto(f"{console}/spawns/{spawn['id']}")
    capture(page, "console-spawn", 484, "dark")

    # So that the job preview shows the path that a site would have.
    service.stop()
    service.config.write_text(service.config.read_text() + f'launcher = "{SITE_LAUNCHER}"\n')
    service.start()
    page.goto(console)
    page.get_by_role("link", name="Sign in with JupyterHub").click()
    page.get_by_role("heading", name="Profiles").wait_for()

    page.goto(f"{console}/profiles/a30")
    page.get_by_label("Toolkit folder").fill("/usr/local/cuda")
    page.get_by_label("Memory: or a list").fill("16G, 32G")
    press(page, "Check with the cluster")
    capture(page, "console-editor", 760)
    press(page, "Save")
    page.goto(f"{console}/profiles/a30")
    page.get_by_label("Run time: most").fill("10:00")
    press(page, "Save")
    page.get_by_label("Run time: most").scroll_into_view_if_needed()
    capture(page, "mistake")
    press(page, "TOML")
    capture(page, "toml")
    page.on("dialog", lambda dialog: dialog.accept())
    for name, path in {
        "history": "profiles/a30/history",
        "spawns": "spawns",
        "clusters": "clusters",
    }.items():
        page.goto(f"{console}/{path}")
        capture(page, name)

    user = page.context.browser.new_page(viewport={"width": 900, "height": 480})
    hub.log_in(user)
    dropdown = user.get_by_label("GPU", exact=True)
    dropdown.select_option("a30")
    user.screenshot(path=IMAGES / "dropdown.png")
