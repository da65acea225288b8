"""The hub starts and stops the service, for a machine without systemd. Notebooks outlive both."""

import os
import sysconfig
from pathlib import Path

c = get_config()  # noqa: F821

CONFIG = Path(os.environ.get("GPUSPAWNER_CONFIG", "/etc/gpuspawner/gpuspawner.toml"))
# The lines that `gpuspawner init` wrote.
load_subconfig(str(CONFIG.with_name("jupyterhub_config.py")))  # noqa: F821

c.JupyterHub.services.append(
    {
        "name": "gpuspawner-serve",  # the admin console signs in as "gpuspawner"
        "command": [f"{sysconfig.get_path('scripts')}/gpuspawner", "serve", f"--config={CONFIG}"],
        "user": "gpuspawner",  # leave this out where the hub is not root
        "cwd": "/",
    }
)
