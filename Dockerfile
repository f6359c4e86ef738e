ARG BASE=python:3.11-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements/runtime.lock ./
RUN python -m venv --without-pip /opt/a2a-proxy \
 && python -m pip --python /opt/a2a-proxy install --require-hashes --only-binary :all: -r runtime.lock
COPY pyproject.toml README.md ./
COPY proxy proxy
RUN python -m pip --python /opt/a2a-proxy install --no-deps .

FROM ${BASE}
COPY --from=build /opt/a2a-proxy /opt/a2a-proxy
RUN install -d -o 65532 -g 65532 /var/lib/a2a-proxy /var/lib/a2a-archive
ENV PATH=/opt/a2a-proxy/bin:$PATH
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
WORKDIR /etc/a2a-proxy
EXPOSE 8080 9090
ENTRYPOINT ["a2a-proxy"]
CMD ["serve"]
