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
# http.client, because urllib would ask whatever http_proxy names.
HEALTHCHECK --interval=10s --timeout=10s --start-period=20s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8000'); c.request('GET', '/health/ready'); exit(c.getresponse().status != 200)"]
CMD ["creditline", "serve", "--host", "0.0.0.0"]
