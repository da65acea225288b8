# From the repository's root:  docker build -f docker/Dockerfile -t gpuspawner .
# With a wheel from scripts/release, `--build-context wheel=dist` skips the compiling.
# The last stage is the service. The demo stage is for compose.yaml.
ARG BASE=debian:bookworm-slim
ARG RUST=rust:1.95-bookworm

FROM ${RUST} AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
WORKDIR /src
COPY . .
RUN scripts/release

FROM scratch AS wheel
COPY --from=build /src/dist/ /

FROM ${BASE} AS python
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/* && python3 -m venv /opt/jupyter
COPY --from=wheel /*.whl /tmp/
RUN /opt/jupyter/bin/pip install --no-cache-dir --no-deps /tmp/*.whl

# What the demo's containers share: the same accounts, Slurm, and one Python environment.
FROM python AS demo
RUN groupadd --system --gid 990 gpuspawner && useradd --system --uid 990 --gid 990 gpuspawner \
    && useradd --create-home --shell /bin/bash alice && useradd --create-home --shell /bin/bash bob \
    && apt-get update \
    && apt-get install -y --no-install-recommends munge slurm-client slurmctld slurmd sudo \
    && rm -rf /var/lib/apt/lists/* /etc/munge/munge.key \
    && /opt/jupyter/bin/pip install --no-cache-dir /tmp/*.whl jupyterlab configurable-http-proxy \
    && install -d -m 700 -o gpuspawner /var/lib/gpuspawner /srv/hub /srv/token
ENV PATH=/opt/jupyter/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
COPY docker/demo/slurm.conf docker/demo/gres.conf /etc/slurm/
COPY docker/demo/ /etc/gpuspawner/
COPY profiles/*.toml /etc/gpuspawner/profiles/
COPY examples/sudoers /etc/sudoers.d/gpuspawner
# The nodes have no CUDA, but the profiles' set-up needs its folder.
RUN chmod 440 /etc/sudoers.d/gpuspawner && chmod -R a+rX /etc/gpuspawner /etc/slurm \
    && chown -R gpuspawner /etc/gpuspawner/profiles && mkdir -p /usr/local/cuda/bin

FROM ${BASE} AS service
RUN useradd --system --uid 990 --user-group gpuspawner \
    && install -d -m 700 -o gpuspawner /var/lib/gpuspawner && install -d /etc/gpuspawner
COPY --from=python /opt/jupyter/bin/gpuspawner /usr/local/bin/
COPY --chmod=644 docker/gpuspawner.toml /etc/gpuspawner/
USER 990
VOLUME /var/lib/gpuspawner
EXPOSE 8642 8643
HEALTHCHECK CMD ["gpuspawner", "health", "--config", "/etc/gpuspawner/gpuspawner.toml"]
ENTRYPOINT ["gpuspawner"]
CMD ["serve", "--config", "/etc/gpuspawner/gpuspawner.toml"]
