"""The real Slurm, with its own account of what happened."""

import os
import re
import time
from collections import defaultdict

from harness.backends import Slurm

from .meters import moment_when

QUERIES = r"REQUEST_(?:JOB_INFO|JOB_INFO_SINGLE|JOB_USER_INFO|NODE_INFO) .*?count:(\d+)"
SUBMITS_AND_STARTS = r"(?:submit_batch_job:|Allocate|Started) JobId=(\d+)"


class WatchedSlurm(Slurm):
    def __init__(self) -> None:
        self.moments: dict[str, list[float]] = defaultdict(list)

    def queries(self) -> int:
        """One for each squeue or sinfo so far."""
        return sum(map(int, re.findall(QUERIES, self.call("sdiag"))))

    def queued(self) -> list[str]:
        return self.call("squeue", "-h", "-u", self.user, "-t", "PENDING", "-o", "%i").split()

    def gone_at(self, job: str) -> float:
        return moment_when(lambda: not self.call("squeue", "-h", "-j", job))

    def watch_log(self) -> None:
        """Notes when each job is submitted and started, as the rig's log has no times."""
        with (self.folder / "log/slurmctld.log").open() as log:
            log.seek(0, os.SEEK_END)
            while True:
                for job in re.findall(SUBMITS_AND_STARTS, log.read()):
                    self.moments[job].append(time.time())
                time.sleep(0.005)

    def seconds_in_queue(self, job: str) -> float:
        submitted_at, started_at = self.moments[job]
        return started_at - submitted_at
