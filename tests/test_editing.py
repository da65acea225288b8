"""Changing profiles over REST, on disk and from the command line; and who may use them."""

import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
import tomllib

from harness import REPOSITORY, wait_for
from test_api import assert_refused

A30 = (REPOSITORY / "profiles/a30.toml").read_text()


class Profiles:
    """An admin's side of /profiles."""

    def __init__(self, service):
        self.service, self.folder = service, service.folder / "profiles"
        self.token = service.new_token("admin", "ada")

    def call(self, method, path, etag=None, toml=None, **options):
        headers = {"If-Match": etag, "Content-Type": toml and "application/toml"}
        data = toml and toml.encode()
        return self.service.api(
            method, f"/profiles/{path}", self.token, headers, data=data, **options
        )

    def history(self, name):
        return self.call("GET", f"{name}/revisions").json().get("items", [])

    def cli(self, *arguments, **options):
        return self.service.cli("profile", *arguments, name="ada", **options)


@pytest.fixture
def profiles(service):
    return Profiles(service)


def test_json_changes_values_and_keeps_the_files_comments_and_order(profiles):
    assert profiles.call("PUT", "a30", toml="\ufeff" + A30.replace("\n", "\r\n")).status_code == 201
    read = profiles.call("GET", "a30")
    body = read.json() | {"cluster": None}
    body["resources"]["memory"] = "32G"
    assert_refused(profiles.call("PUT", "a30", json=body), "if_match_required")
    saved = profiles.call("PUT", "a30", read.headers["ETag"], json=body)
    assert (profiles.folder / "a30.toml").read_text() == A30.replace('"16G"', '"32G"')
    assert saved.headers["ETag"] == profiles.call("GET", "a30").headers["ETag"]
    assert_refused(profiles.call("DELETE", "a30", read.headers["ETag"]), "profile_changed")
    assert_refused(profiles.service.api("PUT", "/profiles/b", json={"title": "b"}), "not_admin")
    assert_refused(profiles.call("PUT", "..%2Fout", json={"title": "t"}), "invalid_profile", "name")
    assert sorted(file.name for file in profiles.folder.iterdir()) == ["a30.toml", "plain.toml"]


def test_of_admins_who_save_at_once_one_wins(profiles):
    etag = profiles.call("GET", "plain").headers["ETag"]
    save = lambda n: profiles.call("PUT", "plain", etag, json={"title": f"by {n}"})
    with ThreadPoolExecutor(8) as pool:
        replies = sorted(pool.map(save, range(8)), key=lambda reply: reply.status_code)
    assert [reply.status_code for reply in replies] == [200] + [412] * 7
    assert replies[0].json()["title"] in (profiles.folder / "plain.toml").read_text()

    profiles.service.write_profile("plain", 'title = "Just now, on disk"')
    late = profiles.call("PUT", "plain", replies[0].headers["ETag"], json={"title": "late"})
    assert_refused(late, "profile_changed")


def test_every_mistake_is_given_with_its_key_and_line(profiles):
    text = 'title = ""\nqeue = "q"\ncluster = "x"\n[resources]\nmemory = 16\ntime = "10:00"\n'
    refused = profiles.call("PUT", "bad", toml=text)
    assert_refused(refused, "invalid_profile", "did you mean `queue`")
    assert [(mistake["line"], mistake["key"]) for mistake in refused.json()["mistakes"]] == [
        (1, "title"),
        (2, "qeue"),
        (3, "cluster"),
        (5, "resources.memory"),
        (6, "resources.time"),
    ]
    assert_refused(
        profiles.call("PUT", "bad", toml='title =\xa0"t"'), "invalid_profile", "no-break"
    )
    assert profiles.call("PUT", "first", json={"title": "1", "default": True}).ok
    second = profiles.call("PUT", "bad", json={"title": "2", "default": True})
    assert_refused(second, "invalid_profile", "first is the default")
    assert not (profiles.folder / "bad.toml").exists()
    assert_refused(profiles.call("PUT", "bad", json={"groups": [None]}), "invalid_request", "null")
    profiles.service.write_profile("second", 'title = "2"\ndefault = true')
    check = profiles.cli("check", "--config", profiles.service.config, check=False)
    assert "second.toml:2: default: first is the default" in check.stderr


@pytest.mark.on("slurm")
def test_the_cluster_is_asked_before_saving(unstarted, backend):
    (unstarted.folder / "profiles").chmod(0o777)
    profiles = Profiles(unstarted.start())
    review = profiles.call("POST", "a30/check", toml=A30).json()
    assert (review["mistakes"], review["objections"], review["unchecked"]) == ([], [], None)
    assert "#SBATCH --constraint=nvidia_a30" in review["preview"]
    for old, new, why in [
        ('max = "24h"', 'max = "300d"', "above the queue's limit"),
        ('"nvidia_a30"', '"nvidia_h900"', "has such a card"),
        ("[gpu]", 'directives = ["--reservation=none"]\n[gpu]', "the scheduler rejects"),
        ('"/usr/local/cuda"', '"/opt/cuda-10.2"', "CUDA 11.0 or newer"),
    ]:
        text = A30.replace(old, new)
        assert_refused(profiles.call("PUT", "a30", toml=text), "profile_cannot_run", why)
    forced = profiles.call("PUT", "a30?force=true", toml=text)
    assert forced.status_code == 201 and why in forced.json()["warnings"][0]


@pytest.mark.on("slurm")
def test_a_cluster_that_refuses_the_services_account_holds_up_no_edit(unstarted, backend, folder):
    (folder / "profiles").chmod(0o777)
    (folder / "bin").mkdir()
    for program in ("sinfo", "squeue", "scontrol"):
        (folder / "bin" / program).symlink_to(backend.folder / "bin" / program)
    refusal = "allocation failure: Invalid account or account/partition combination specified"
    (folder / "bin/sbatch").write_text(f"#!/bin/sh\ncat >/dev/null; echo {refusal} >&2; exit 1\n")
    (folder / "bin/sbatch").chmod(0o755)
    unstarted.configure(cluster={"bin_dir": str(folder / "bin")})
    saved = Profiles(unstarted.start()).call("PUT", "a30", toml=A30)
    assert saved.status_code == 201 and "No dry run" in saved.json()["warnings"][0], saved.text


def test_any_revision_can_be_restored_and_a_broken_file_outlasts_a_restart(profiles):
    service, title = profiles.service, lambda: profiles.call("GET", "plain").json()["title"]
    profiles.call("PUT", "plain", "*", json={"title": "Second"})
    for backup in ("plain.toml~", ".#plain.toml", "#plain.toml#", ".plain.toml.swp"):
        (profiles.folder / backup).write_text("not TOML")
    service.write_profile("plain", "title = ")
    wait_for(lambda: len(profiles.history("plain")) == 3, seconds=5)
    service.stop()
    service.start()
    assert title() == "Second"
    assert "gpuspawner_profiles_broken 1\n" in service.http("GET", "/metrics").text

    assert profiles.call("DELETE", "plain").status_code == 204
    history = profiles.history("plain")
    assert [(entry["author"], entry["action"], entry["broken"]) for entry in history] == [
        ("ada", "deleted", False),
        ("(on disk)", "edited", True),
        ("ada", "edited", False),
        ("(on disk)", "created", False),
    ]
    assert '-title = "plain"\n+title = "Second"' in history[2]["diff"]
    restore = lambda entry: profiles.call("POST", f"plain/revisions/{entry['number']}/restore")
    assert_refused(restore(history[1]), "invalid_profile")
    assert (restore(history[3]).status_code, title()) == (201, "plain")


def test_a_file_that_no_revision_holds_is_not_replaced(profiles, folder):
    latin = 'title = "Caf\xe9"\n'.encode("latin-1")
    (profiles.folder / "latin.toml").write_bytes(latin)
    assert_refused(profiles.call("PUT", "latin", "*", json={"title": "t"}), "read_only", "UTF-8")
    assert_refused(profiles.call("DELETE", "latin"), "read_only", "UTF-8")
    for how in ([], ["--json"]):
        assert "UTF-8" in profiles.cli("show", "latin", *how, check=False).stderr
    assert (profiles.folder / "latin.toml").read_bytes() == latin


def test_a_read_only_folder_is_left_alone(profiles):
    profiles.folder.chmod(0o555)
    assert_refused(profiles.call("PUT", "new", json={"title": "t"}), "read_only", "read-only")
    assert_refused(profiles.call("DELETE", "plain"), "read_only")
    profiles.folder.chmod(0o755)
    assert [file.name for file in profiles.folder.iterdir()] == ["plain.toml"]


def test_the_json_schema_takes_the_shipped_profiles_and_no_misspelt_key(service):
    schema = service.http("GET", "/profile.schema.json").json()
    for file in (REPOSITORY / "profiles").rglob("*.toml"):
        jsonschema.validate(tomllib.loads(file.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError, match="memroy"):
        jsonschema.validate({"title": "t", "resources": {"memroy": "1G"}}, schema)


def test_the_service_decides_who_may_use_what(unstarted, backend):
    unstarted.add_profile("for-physics", 'groups = ["physics"]\norder = 2\ndefault = true')
    unstarted.add_profile("for-another", 'users = ["someone-else"]\norder = 3')
    unstarted.add_profile("repair", 'disabled = "Back on Monday"\norder = 1')
    service = unstarted.start()
    names = [profile["name"] for profile in service.get("/profiles").json()["items"]]
    assert names == ["repair", "for-physics", "for-another", "plain"]
    assert_refused(service.request(profile="for-physics", groups=["art"]), "profile_forbidden")
    assert_refused(service.request(profile="for-another"), "profile_forbidden")
    assert_refused(service.request(profile="repair"), "profile_disabled", "Back on Monday")
    assert service.spawn(profile=None)["profile"] == "plain"
    assert service.spawn(profile=None, server="2", groups=["physics"])["profile"] == "for-physics"

    form = lambda **more: service.api("POST", "/form", json={"user": backend.user, **more}).json()
    assert "for-" not in form()["html"] and "Back on Monday" in form()["html"]
    assert 'value="repair"' not in form()["html"]
    assert '"for-physics" selected' in form(groups=["physics"])["html"]


def test_limits_hold_under_requests_at_once(unstarted):
    unstarted.configure({"limits.spawns_per_user": 3, "limits.gpus_per_user": 4})
    unstarted.add_profile("range", "resources.gpus = { default = 2, min = 0, max = 8 }")
    service = unstarted.start()
    ask = lambda server, **options: service.request(profile="range", server=server, options=options)
    with ThreadPoolExecutor(8) as pool:
        replies = sorted(pool.map(ask, "abcdefgh"), key=lambda reply: reply.status_code)
    assert [reply.status_code for reply in replies] == [201] * 2 + [422] * 6
    assert_refused(replies[-1], "limit_reached", "4 GPUs")
    first = replies[0].json()
    assert (ask(first["server"]).status_code, ask("x", gpus=0).status_code) == (200, 201)
    assert_refused(ask("y", gpus=0), "limit_reached", "3 notebooks")
    service.end(service.ready(first))
    wait_for(lambda: ask("y").ok)
    html = service.api("POST", "/form", json={"user": first["user"], "profile": "range"}).json()
    assert 'value="4"' in html["html"] and 'value="5"' not in html["html"]


def test_profiles_can_be_managed_from_the_command_line(profiles, folder):
    file = folder / "card.toml"
    file.write_text('title = "One"\nresources.memroy = "1G"\n')
    for how in ([], ["--dry-run"]):
        refused = profiles.cli("apply", file, *how, check=False)
        assert refused.returncode and "card.toml:2: resources.memroy" in refused.stderr
    file.write_text('title = "One"\n')
    assert "Created card" in profiles.cli("apply", file).stdout
    shown = profiles.cli("show", "card")
    assert shown.stdout == file.read_text()
    file.write_text('title = "Two"\n')
    guard = ["--if-match", shown.stderr.split()[1]]
    assert '+title = "Two"' in profiles.cli("apply", file, *guard).stdout
    assert "has changed" in profiles.cli("delete", "card", *guard, check=False).stderr
    profiles.cli("delete", "card")
    assert "card" not in profiles.cli("list").stdout
    assert '-title = "One"' in profiles.cli("history", "card", "--diff").stdout
    first = json.loads(profiles.cli("history", "card", "--json").stdout)[-1]
    profiles.cli("restore", "card", first["number"])
    assert json.loads(profiles.cli("show", "card", "--json").stdout)["title"] == "One"


def test_a_blank_choice_takes_the_default_unless_it_is_on_offer(service):
    service.add_profile("p", "options = { a.choices = ['x', ''], b.choices = ['y', 'z'] }")
    chosen = service.spawn(profile="p", options={"a": "", "b": "", "gpus": ""})["options"]
    assert (chosen["a"], chosen["b"], chosen["gpus"]) == ("", "y", 1)
