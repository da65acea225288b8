"""The admins' console."""

import re

import pytest
import requests
from playwright.sync_api import expect

from harness import wait_for
from harness.hub import PASSWORD, run_cell

SERVICE_TOKEN = "a-service-token-for-tests"


def start_with_console(hub, service, extra=""):
    """As docs/console.md sets it up, with bob as the admin."""
    (service.folder / "console.token").write_text(SERVICE_TOKEN + "\n")
    service.configure({"hub.url": hub.url, "hub.token_file": "console.token"})
    service.start()
    hub.start(f"""
c.Authenticator.admin_users = {{"bob"}}
c.JupyterHub.services.append({{
    "name": "gpuspawner", "url": "{service.url}", "api_token": "{SERVICE_TOKEN}",
    "oauth_no_confirm": True,
}})
{extra}""")
    return f"{hub.url}/services/gpuspawner/admin"


def sign_in_through_hub(page, url, user):
    page.set_default_timeout(30_000)
    page.goto(url)
    page.get_by_role("link", name="Sign in with JupyterHub").click()
    page.fill("[name=username]", user)
    page.fill("[name=password]", PASSWORD)
    page.click("#login_submit")


def sign_in_with_token(page, service):
    page.set_default_timeout(30_000)
    page.goto(f"{service.url}/admin")
    page.get_by_label("Admin token").fill(service.new_token("admin", "ada"))
    page.keyboard.press("Enter")
    page.get_by_role("heading", name="Profiles").wait_for()


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


@pytest.fixture(autouse=True)
def patient_expectations():
    expect.set_options(timeout=20_000)


@pytest.mark.on("slurm")
def test_an_admin_adds_a_card_and_restores_a_revision_while_it_is_in_use(
    hub, unstarted, backend, page
):
    (unstarted.folder / "profiles").chmod(0o777)
    console = start_with_console(hub, unstarted)
    sign_in_through_hub(page, console.removesuffix("admin"), "bob")
    page.get_by_role("link", name="New profile").click()
    page.get_by_label("Name", exact=True).fill("v100")
    page.get_by_label("Title").fill("V100")
    page.get_by_label("Queue", exact=True).fill("submit-gpu")
    page.get_by_label("Node feature").fill("tesla_V100")
    page.get_by_label("Run time: value").fill("10:00")
    expect(page.locator("#checks")).to_contain_text("10m0s or 10h0m")
    page.get_by_label("Run time: value").fill("10m")
    expect(page.locator("#preview")).to_contain_text("--time=00:10:00")
    press(page, "Save")
    expect(page.locator("#checks")).to_contain_text("no node in an open queue has such a card")
    page.get_by_label("Node feature").fill("Tesla_v100")
    press(page, "Save")
    page.get_by_role("link", name="V100", exact=True).click()
    page.get_by_label("Title").fill("Two V100s")
    page.get_by_label("GPUs: value").fill("2")
    press(page, "Save")

    alice = page.context.browser.new_page()
    hub.log_in(alice)
    alice.get_by_label("GPU", exact=True).select_option("v100")
    expect(alice.locator("[name=profile] option:checked")).to_contain_text("Two V100s")
    alice.get_by_role("button", name="Start").click()
    wait_for(lambda: hub.servers().get("", {}).get("ready"), seconds=90)
    alice.close()
    kernel = hub.kernel()
    run_cell(kernel, "import os; kept = os.environ['CUDA_VISIBLE_DEVICES']")

    page.get_by_role("link", name="History of v100").click()
    expect(page.locator("article").first).to_contain_text("bob (hub)")
    expect(page.locator("ins").first).to_have_text('+title = "Two V100s"')
    page.get_by_role("button", name="Restore revision").click()
    expect(page.get_by_role("link", name="V100", exact=True)).to_be_visible()
    assert unstarted.get("/profiles/v100").json()["resources"]["gpus"] == 1
    assert run_cell(kernel, "print(kept)") == "0,1\n"
    assert backend.jobs(hub.spawns()[0], "%N %T") == ["gpu-v100", "RUNNING"]


@pytest.mark.parametrize("hub", [5], indirect=True, ids=["hub5"])
def test_only_the_hubs_admins_get_in_and_only_until_they_log_out(hub, unstarted, page):
    everyone = '{"name": "user", "scopes": ["self", "access:services"]}'
    console = start_with_console(hub, unstarted, f"c.JupyterHub.load_roles.append({everyone})")
    sign_in_through_hub(page, console, hub.user)
    expect(page.get_by_role("alert")).to_contain_text("for the hub's admins")
    page.goto(f"{hub.url}/hub/logout")
    sign_in_through_hub(page, f"{console}/clusters", "bob")
    expect(page.get_by_role("heading", name="Clusters")).to_be_visible()

    page.goto(f"{hub.url}/hub/home")
    assert page.evaluate("url => fetch(url).then(reply => reply.status)", console) == 403
    page.goto(f"{hub.url}/hub/logout")
    wait_for(lambda: "sign-in" in page.goto(console).url)
    assert SERVICE_TOKEN not in unstarted.log.read_text()


def test_pages_need_a_session_and_forms_its_csrf_token(service):
    admin, browser = f"{service.url}/admin", requests.Session()
    sign_in = lambda token, **more: browser.post(f"{admin}/sign-in", {"token": token, **more})
    assert [sign_in(token).status_code for token in ("nonsense", service.token)] == [403, 403]
    for path in ("", "/new", "/history", "/profiles/plain", "/spawns", "/spawns/x", "/clusters"):
        assert "/admin/sign-in" in browser.get(admin + path).url

    home = sign_in(service.new_token("admin", "ada"), next="@elsewhere.invalid")
    assert home.url == admin and "default-src 'none'" in home.headers["Content-Security-Policy"]
    csrf = re.search(r'name="csrf" value="(\w+)"', home.text)[1]
    edit = {"name": "new", "text": 'title = "Precious"', "action": "save"}
    for path in ("/new", "/profiles/plain/delete", "/profiles/plain/history", "/spawns/x/stop"):
        assert browser.post(admin + path, edit | {"csrf": csrf[::-1]}).status_code == 403

    (service.folder / "profiles").chmod(0o555)
    assert browser.post(f"{admin}/new", edit | {"csrf": csrf}).status_code == 403
    assert "Read-only" in browser.get(admin).text and "New profile" not in browser.get(admin).text
    (service.folder / "profiles").chmod(0o755)
    service.cli("token", "revoke", "--config", service.config, "ada")
    late = browser.post(f"{admin}/new", edit | {"csrf": csrf})
    assert late.status_code == 401 and "Precious" in late.text
    foreign = browser.post(f"{admin}/new", edit, headers={"Sec-Fetch-Site": "cross-site"})
    assert foreign.status_code == 401 and "Precious" not in foreign.text
    assert service.get("/profiles/new").status_code == 404


def test_the_console_edits_and_stops_and_shows_markup_as_text(service, page):
    requested, complaints = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("dialog", lambda dialog: dialog.accept())
    sign_in_with_token(page, service)
    service.write_profile("odd", '"<i>key</i>" = 1')
    expect(page.locator("#profiles")).to_contain_text("unknown key <i>key</i>")

    page.get_by_role("link", name="Duplicate plain").click()
    page.get_by_label("Title").fill('"><i>copy</i>')
    press(page, "TOML")
    page.get_by_label("The profile's file").fill("# mine\n" + page.input_value("[name=text]"))
    press(page, "Form")
    press(page, "Save")
    page.get_by_role("link", name='"><i>copy</i>').click()
    file = service.folder / "profiles/plain-copy.toml"
    assert file.read_text().startswith("# mine\n")
    service.write_profile("plain-copy", 'title = "Theirs"\n')
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text('-title = "Theirs"')
    assert "Theirs" in file.read_text()
    press(page, "Delete")
    assert not file.exists()

    page.get_by_role("link", name="Spawns").click()
    spawn = service.ready(server="<i>lab</i>")
    expect(page.locator("tbody")).to_contain_text("<i>lab</i>")
    page.get_by_role("link", name="Clusters").click()
    expect(page.locator("main")).to_contain_text("1 ready")
    page.get_by_role("link", name="Spawns").click()
    page.get_by_label("Search spawns").fill("%")
    expect(page.locator("#spawns")).to_contain_text("No live spawn matches")
    page.get_by_label("Search spawns").fill(spawn["job"]["id"])
    page.get_by_role("link", name=spawn["user"]).click()
    expect(page.locator("#log")).to_contain_text("the stand-in is starting")
    press(page, "Stop")
    expect(page.locator(".timeline li").last).to_contain_text("ended")
    assert service.outcome(spawn)["message"] == "Stopped by an admin."
    assert all(url.startswith(service.url) for url in requested)
    assert not [text for text in complaints if "Content Security Policy" in text]
