"""Each scheduler, as a test needs to see it from outside."""

import os
import pwd
import signal
from pathlib import Path

from . import REPOSITORY, WITH_CLUSTERS, is_alive, run

RIG = Path(os.environ.get("GPUSPAWNER_TEST_RIG", "/var/tmp/gpuspawner-rig"))


class Local:
    name = "local"
    user = "alice" if WITH_CLUSTERS else pwd.getpwuid(os.getuid()).pw_name
    service_user = None
    profile = ""
    has_queue = False

    def settings(self):
        return {"scheduler": "local", "allow_own_account": not WITH_CLUSTERS}

    def has_job(self, spawn):
        return is_alive(spawn["job"]["id"])

    def cancel(self, spawn):
        os.kill(int(spawn["job"]["id"]), signal.SIGTERM)


class Slurm:
    name = "slurm"
    user = "alice"
    service_user = "gpuspawner"
    has_queue = True
    profile = 'queue = "submit-gpu"\n'
    waits = 'directives = ["--begin=now+1hour"]\n'
    rejected = ('gpu.constraint = "no_such_card"\n', "Invalid feature specification")
    folder = RIG / "slurm"

    def settings(self):
        return {"scheduler": "slurm", "bin_dir": str(self.folder / "bin")}

    def call(self, program, *arguments, **options):
        return run(self.folder / "bin" / program, *arguments, **options).stdout

    def jobs(self, spawn, form="%i"):
        return self.call("squeue", "-h", "-n", f"gpuspawner-{spawn['id']}", "-o", form).split()

    def has_job(self, spawn):
        return bool(self.jobs(spawn))

    def cancel(self, spawn):
        self.call("scancel", spawn["job"]["id"])

    def let_start(self, spawn):
        self.call("scontrol", "update", f"JobId={spawn['job']['id']}", "StartTime=now")

    def daemon(self, action, name):
        rig = REPOSITORY / "tests/rig/slurm.sh"
        run(rig, action, name, env={**os.environ, "LAB_DIR": str(self.folder)})


BACKENDS = [Local(), Slurm()]
