"""A stand-in CUDA toolkit, with a stand-in nvidia-smi in it."""

import json
import shutil
from pathlib import Path


class Toolkit:
    def __init__(self, root, version="12.4.1"):
        self.root = root
        (root / "bin").mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(__file__).parent / "nvidia-smi", root / "bin")
        (root / "version.json").write_text(json.dumps({"cuda": {"version": version}}))
        self.profile = f'cuda.root = "{root}"\n'
        self.report()

    def report(self, percent=0, name="NVIDIA A30", driver="550.54.15"):
        self.say(f"{name},{driver},{percent}")

    def say(self, state):
        (self.root / "bin/draft").write_text(f"{state}\n")
        (self.root / "bin/draft").rename(self.root / "bin/state")
