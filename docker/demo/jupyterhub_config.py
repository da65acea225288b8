from pathlib import Path

c = get_config()  # noqa: F821

c.JupyterHub.spawner_class = "gpuspawner"
c.GPUSpawner.url = "http://service:8642"
c.GPUSpawner.token_file = "/srv/token/hub.token"
c.JupyterHub.cleanup_servers = False
c.JupyterHub.concurrent_spawn_limit = 0
c.JupyterHub.hub_ip = "0.0.0.0"
c.JupyterHub.hub_connect_ip = "hub"

c.JupyterHub.authenticator_class = "dummy"
c.DummyAuthenticator.password = Path("/srv/hub/password").read_text().strip()
c.Authenticator.allow_all = False
c.Authenticator.allowed_users = {"alice", "bob"}
