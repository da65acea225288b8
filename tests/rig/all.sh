#!/bin/bash
# Starts or ends every real scheduler that the tests use. Run as root on a disposable machine.
#   all.sh up | down
set -euo pipefail
cd "$(dirname "$0")"
action=${1:?up or down}

LAB_SCHED=batch_sched_delay=0 ./slurm.sh "$action"

if [[ $action == up ]]; then
    id gpuspawner &>/dev/null || useradd --system --no-create-home --shell /usr/sbin/nologin gpuspawner
    id homeless &>/dev/null || useradd --no-create-home homeless
fi
