#!/bin/bash
# The default kernel after a set-up that changed Python: the set-up's Python if it can be one,
# or else Jupyter's, with the set-up's packages after its own.
jupyters_python=$1
shift
if python3 -c 'import ipykernel' 2>/dev/null; then
    exec python3 -m ipykernel_launcher "$@"
fi
exec "$jupyters_python" -E -c '
import os, runpy, sys
sys.path += filter(None, os.environ.get("PYTHONPATH", "").split(":"))
runpy.run_module("ipykernel_launcher", run_name="__main__", alter_sys=True)' "$@"
