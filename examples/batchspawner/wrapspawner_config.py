"""The same under wrapspawner's ProfilesSpawner, whose own list is then the dropdown."""

from pathlib import Path

from batchspawner import BatchSpawnerRegexStates

c = get_config()  # noqa: F821
load_subconfig(str(Path(__file__).with_name("jupyterhub_config.py")))  # noqa: F821

c.JupyterHub.spawner_class = "wrapspawner.ProfilesSpawner"
# Where no listed key is chosen. wrapspawner's default would run the notebook on the hub's machine.
c.ProfilesSpawner.child_class = BatchSpawnerRegexStates
c.ProfilesSpawner.profiles = [
    # The key is the name of one of the service's profiles,
    ("NVIDIA A30", "a30", BatchSpawnerRegexStates, {}),
    ("NVIDIA V100", "v100", BatchSpawnerRegexStates, {}),
    # unless the entry has a script that makes the choices.
    ("Two A30s", "pair", BatchSpawnerRegexStates, {"batch_script": "profile=a30\ngpus=2"}),
]
