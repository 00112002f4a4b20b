# From the repository's root:
#   docker build --file infra/Dockerfile --tag racksense:0.1.0 .
#   docker build --file infra/Dockerfile --tag racksense-agent:0.1.0 --target agent .

FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1 PATH=/opt/racksense/bin:$PATH
# Group 0 may write too: an agent that reads the kernel log runs as root, but can't override permissions.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp --shell /usr/sbin/nologin racksense \
    && install --directory --owner 10001 --group 0 --mode 0770 /var/lib/racksense \
    && python -m venv /opt/racksense
# Without a data_dir, racksense makes one in the working directory.
WORKDIR /tmp
ENTRYPOINT ["racksense"]

FROM base AS wheel
COPY README.md pyproject.toml /source/
COPY racksense /source/racksense
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM base AS agent
RUN --mount=source=infra/requirements-agent.txt,target=/requirements.txt \
    pip install --no-deps --requirement /requirements.txt
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-deps /wheel/*.whl
# NVIDIA's container runtime then adds the host's NVML library, and nothing of CUDA.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=utility
USER 10001:10001
CMD ["agent", "--data-dir", "/var/lib/racksense"]

FROM base AS server
RUN --mount=source=infra/requirements-server.txt,target=/requirements.txt \
    pip install --no-deps --requirement /requirements.txt
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-deps /wheel/*.whl
USER 10001:10001
CMD ["--help"]
