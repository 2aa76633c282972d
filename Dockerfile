ARG BASE=python:3.13-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY migrations migrations
COPY service service
RUN python3 -m venv /opt/creditline && /opt/creditline/bin/pip install --no-cache-dir .

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home creditline && install -d -o creditline /data
COPY --from=build /opt/creditline /opt/creditline
ENV PATH=/opt/creditline/bin:$PATH
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/ready')"]
CMD ["creditline", "serve", "--host", "0.0.0.0"]
