"""JupyterHub's side of gpuspawner: `c.JupyterHub.spawner_class = "gpuspawner"`."""

from .spawner import GPUSpawner

__all__ = ["GPUSpawner"]

GPUSpawner.follow_from_startup()
