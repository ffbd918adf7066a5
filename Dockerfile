# Any Debian-like image with Python 3.11 or later and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# For a small image with no CUDA, give the address of PyTorch's index of CPU builds.
ARG TORCH_INDEX=""
ENV PATH=/opt/glassgraph/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt
WORKDIR /source
# The dependencies come first, so that a change to the source does not install them again.
COPY pyproject.toml constraints.txt ./
# pyproject.toml and constraints.txt hold the versions.
# hadolint ignore=DL3013
RUN python3 -m venv /opt/glassgraph \
    && if [ -n "$TORCH_INDEX" ]; then pip install --no-deps --index-url "$TORCH_INDEX" torch; fi \
    && python -c 'import tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
print(*p["dependencies"], *p["optional-dependencies"]["cluster"], sep="\n")' > /tmp/requirements.txt \
    && pip install --requirement /tmp/requirements.txt
COPY . .
RUN pip install --no-deps . && pip check

FROM ${BASE}
RUN useradd --uid 10001 --no-log-init --create-home glassgraph \
    && install -d -o glassgraph -g glassgraph /data
COPY --from=build /opt/glassgraph /opt/glassgraph
ENV PATH=/opt/glassgraph/bin:$PATH \
    GLASSGRAPH_HOME=/data \
    GLASSGRAPH_DATA=/data/datasets \
    GLASSGRAPH_DOWNLOADS=/data/downloads \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8050
HEALTHCHECK --start-period=60s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8050, timeout=5); c.request('GET', '/healthz'); exit(c.getresponse().read() != b'OK')"]
ENTRYPOINT ["glassgraph"]
CMD ["serve", "--host", "0.0.0.0"]
