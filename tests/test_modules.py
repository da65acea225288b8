"""Modules and prologues. They need a scheduler that runs the CUDA set-up."""

import pytest

from harness.service import inside

pytestmark = pytest.mark.on("gridengine")

SYSTEMS = {"modules": "/usr/share/modules/init/bash", "lmod": "/usr/share/lmod/lmod/init/bash"}


@pytest.mark.parametrize("system", SYSTEMS)
def test_modules_are_unloaded_and_loaded_in_order(service, folder, system):
    files = {
        "gcc/4": "setenv COMPILER old",
        "gcc/10": "conflict gcc\nsetenv COMPILER new",
        "cuda/12.4": "prereq gcc/10\nsetenv CUDA_HOME /opt/cuda/12.4",
    }
    for name, text in files.items():
        (folder / "modules" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "modules" / name).write_text(f"#%Module1.0\n{text}\n")
    # The prologue picks one of the two systems that are installed, and loads the site's default.
    service.add_profile(
        "modules",
        f"""
        options.toolkit.choices = ["12.4", "0.1"]
        [cuda]
        prologue = '''
        unset -f module ml; unset ${{!MODULE*}} ${{!LMOD*}} ${{!_ModuleTable*}} BASH_ENV
        . {SYSTEMS[system]}
        module use {folder}/modules && module load gcc/4
        '''
        unload = ["gcc", "never-loaded"]
        modules = ["gcc/10", "cuda/{{{{ toolkit }}}}"]
        env = {{ CHOSEN = "{{{{ toolkit }}}} $HOME" }}
        """,
    )
    missing = service.spawn(profile="modules", server="missing", options={"toolkit": "0.1"})
    env = inside(service.ready(profile="modules"))["env"]
    assert (env["LOADEDMODULES"], env["COMPILER"]) == ("gcc/10:cuda/12.4", "new")
    assert (env["CUDA_HOME"], env["CHOSEN"]) == ("/opt/cuda/12.4", "12.4 $HOME")
    assert ("LMOD_VERSION" in env) == (system == "lmod")
    assert "module cuda/0.1 could not be loaded" in service.outcome(missing)["message"]
    assert "cuda/0.1" in service.job_log(missing).split("gpuspawner: error")[0]


def test_the_set_up_is_in_no_argument_list(service):
    lines = ["[cuda]", "prologue = 'ps -ww -o args= $$'", 'env.LICENCE = "k3y-4711"']
    service.add_profile("keyed", "\n".join(lines))
    spawn = service.ready(profile="keyed")
    assert inside(spawn)["env"]["LICENCE"] == "k3y-4711"
    assert not [name for name in inside(spawn)["env"] if name.startswith("GPUSPAWNER_S")]
    assert "launch-command" in service.job_log(spawn) and "k3y" not in service.job_log(spawn)
