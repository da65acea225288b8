# A demo cluster: JupyterHub, the service, and Slurm with fake GPUs. See docs/docker.md.
#   docker compose -f docker/compose.yaml up --build
# Every secret is made at the first start, and kept in a volume.
x-demo: &demo
  build:
    context: ..
    dockerfile: docker/Dockerfile
    target: demo
  init: true

services:
  slurm:
    <<: *demo
    hostname: slurm
    command: [/etc/gpuspawner/start, slurm]
    volumes: [munge:/run/munge, slurm:/var/lib/slurm, home:/home]
    healthcheck:
      test: [CMD, sinfo]
      interval: 5s

  service:
    <<: *demo
    user: gpuspawner
    command: [/etc/gpuspawner/start, service]
    volumes: [munge:/run/munge, state:/var/lib/gpuspawner, token:/srv/token, home:/home]
    ports: ["127.0.0.1:8642:8642"]
    healthcheck:
      test: [CMD, gpuspawner, health, --config, /etc/gpuspawner/gpuspawner.toml]
      interval: 5s
    depends_on:
      slurm: {condition: service_healthy}

  hub:
    <<: *demo
    user: gpuspawner
    command: [/etc/gpuspawner/start, hub]
    volumes: [hub:/srv/hub, "token:/srv/token:ro"]
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      service: {condition: service_healthy}

volumes:
  home:
  hub:
  munge:
  slurm:
  state:
  token:
