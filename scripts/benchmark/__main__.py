import argparse
import os
import tempfile
from pathlib import Path

from . import compare, scale, tunnel

parser = argparse.ArgumentParser(prog="scripts/bench")
parser.add_argument("part", nargs="?", choices=["compare", "scale", "tunnel"], help="default: all")
parser.add_argument("--rounds", type=int, default=15, help="starts and stops of each kind")
parser.add_argument("--live", type=int, nargs="+", default=[50, 500, 5000], help="live spawns")
options = parser.parse_args()

with tempfile.TemporaryDirectory(prefix="gpuspawner-bench-", ignore_cleanup_errors=True) as scratch:
    os.chmod(scratch, 0o755)
    if options.part in (None, "compare"):
        compare.main(Path(scratch, "compare"), options.rounds)
    if options.part in (None, "scale"):
        scale.main(Path(scratch, "scale"), sorted(options.live))
    if options.part in (None, "tunnel"):
        tunnel.main(Path(scratch, "tunnel"))
