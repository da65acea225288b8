"""The command of every job in the comparison: Jupyter, after a note of where it will listen."""

import json
import os
import sys
import time
from pathlib import Path
from urllib.parse import urlparse

if __name__ == "__main__":
    # batchspawner would have it listen on every interface.
    url = urlparse(os.environ["JUPYTERHUB_SERVICE_URL"])
    os.environ["JUPYTERHUB_SERVICE_URL"] = url._replace(netloc=f"127.0.0.1:{url.port}").geturl()
    server = os.environ["JUPYTERHUB_SERVER_NAME"]
    draft = Path(sys.argv[0]).with_name(f"{server}.draft")
    facts = {"at": time.time(), "port": url.port, "pid": os.getpid(), "env": dict(os.environ)}
    draft.write_text(json.dumps(facts))
    draft.rename(draft.with_suffix(".json"))
    if server.startswith("failing"):
        sys.exit("This Jupyter fails on purpose.")

    from jupyterhub.singleuser import main

    sys.exit(main())
