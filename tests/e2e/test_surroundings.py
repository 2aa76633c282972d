"""Decisions continue despite full disks, stalled logs, slow clients, heavy reports and proxies."""

import dataclasses
import json
import os
import re
import resource
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import pytest

from service.domain import limits
from service.server.worker_pools import MAX_WAITING
from service.settings import Settings
from tests.support.api import ADMIN_KEY, APPLICANT, eventually
from tests.support.load import DECISIONS, Load, all_at_once
from tests.support.postgres import free_port
from tests.support.proxies import nginx
from tests.support.server import NO_MOUNTS, Server
from tests.support.wire import Wire, request

ROOT = Path(__file__).parents[2]
BOOK = "external_id," + ",".join(APPLICANT) + "".join(f"\nP{n},1,1,1,1" for n in range(30_000))


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip(NO_MOUNTS)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    with suppress(OSError), (folder / "filler").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def decisions_counted(server):
    counts = re.findall(r"^creditline_decisions_total{.*} (\S+)", server.get("/metrics"), re.M)
    return sum(map(float, counts))


def test_the_disk_of_logs_and_temporary_files_fills(small_disk, new_database):
    with Server(new_database("sqlite"), small_disk, workers=1) as server:
        server.with_small_book().upload(json.dumps(APPLICANT))
        [worker] = server.workers
        fill(small_disk)
        assert server.upload(BOOK, status=503)["code"] == "disk_full"
        os.kill(worker, 9)
        eventually(lambda: worker not in server.megabytes())
        assert all(x.is_success for x in all_at_once(server, DECISIONS))
        assert decisions_counted(server) == 202


def test_the_disk_of_sqlite_fills_and_is_freed(small_disk, serve):
    server = serve(f"sqlite:///{small_disk}/creditline.db").with_small_book()
    with Load().on(server) as load:
        fill(small_disk)
        eventually(lambda: len(load.failed) > 20)
        server.predict(query="record=false")
        (small_disk / "filler").unlink()
        load.wait_for_successes()
    load.check_failures_are_retryable()
    load.check_nothing_is_lost_or_doubled(server)


def test_metrics_count_each_decision_once_and_outlive_workers_and_a_cleaner(serve, new_database):
    server = serve(new_database("sqlite")).with_small_book()
    workers = server.workers
    with Load().on(server) as load:
        pass
    for name in list(load.answered)[:20]:
        load.ask(server.http, name)
    assert decisions_counted(server) == len(load.answered)
    shutil.rmtree(server.folder)
    for worker in workers:
        os.kill(worker, 9)
    eventually(lambda: not set(workers) & set(server.megabytes()))
    server.batch([APPLICANT] * 3)
    assert decisions_counted(server) == len(load.answered) + 3


def test_a_reader_of_the_log_that_stalls_holds_nothing_up(new_database, tmp_path):
    os.mkfifo(tmp_path / "stderr")
    pipe = os.open(tmp_path / "stderr", os.O_RDONLY | os.O_NONBLOCK)
    with Server(new_database("sqlite"), tmp_path, "--workers=1") as server:
        server.with_small_book()
        with closing(Wire(server)) as wire:
            # Far more than a pipe holds.
            assert all(wire.post("/v1/predictions", APPLICANT).is_success for _ in range(600))
        text = b""
        while text.count(b'"/v1/predictions"') < 600:
            server.get("/health/live")
            text += os.read(pipe, 1 << 20)
    os.close(pipe)
    assert all(map(json.loads, text.split(b"\n")[:-1]))


def few_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


def test_many_idle_and_slow_clients_under_a_limit_of_1024_files(serve, new_database):
    # No slow client is dropped during the test, so decisions cannot simply wait for that.
    patches = {"server.serve.STALL_SECONDS": 600, "api.uploads._WAIT_SECONDS": 600}
    server = serve(new_database("sqlite"), "--workers=1", preexec_fn=few_files, patches=patches)
    server.with_small_book()
    slow = [request(path, APPLICANT)[:-3] for path in ("/v1/predictions", "/v1/applicants/import")]
    for count, sent in ((700, b""), *((450, begun) for begun in slow)):
        with ExitStack() as stack:
            for _ in range(count):
                client = socket.create_connection(("127.0.0.1", server.port))
                stack.enter_context(client).sendall(sent)
            asked = [*DECISIONS, ("GET", "/health/ready", None)]
            assert {x.status_code for x in all_at_once(server, asked * 2)} == {200}
    assert len(server.workers) == 1


def test_300_connections_are_queued_while_the_worker_is_busy(serve, new_database):
    server = serve(new_database("sqlite"), "--no-trainer", workers=1)
    worker = server.processes[1]
    with ExitStack() as stack:
        worker.suspend()
        address = ("127.0.0.1", server.port)
        clients = [stack.enter_context(socket.create_connection(address, 10)) for _ in range(300)]
        worker.resume()
        for client in clients:
            client.sendall(b"GET /health/live HTTP/1.1\r\nHost: x\r\n\r\n")
            assert client.recv(12) == b"HTTP/1.1 200"


def test_comparisons_queue_in_their_own_pool_and_delay_no_decision(serve, new_database):
    server, path = serve(new_database("sqlite"), "--workers=1"), "/v1/models/1/compare/1"
    expected = server.with_small_book().get(path)
    [process] = server.pools
    assert process.nice() > server.processes[0].nice()
    # Suspending the process simulates a long comparison.
    process.suspend()
    with ThreadPoolExecutor(64) as pool:
        asked = as_completed([pool.submit(server.http.get, path) for _ in range(MAX_WAITING + 3)])
        assert [next(asked).result().json()["code"] for _ in range(2)] == ["busy"] * 2
        assert server.pools == [process]
        server.predict(query="record=false")
        server.get("/health/ready")
        server.get("/v1/monitoring")
        process.kill()
        replies = [future.result().json() for future in asked]
    assert [x["code"] for x in replies if x != expected] == ["helper_died"]
    pools = server.pools
    os.kill(server.workers[0], 9)
    eventually(lambda: not any(x.is_running() and x.status() != "zombie" for x in pools))


def test_an_export_that_is_cut_short_does_not_look_whole(serve, new_database):
    server = serve(new_database("sqlite"), "--workers=1")
    server.upload(BOOK.replace("\nP", "\n" + "P" * 240))
    [importer] = server.pools
    with server.http.stream("GET", "/v1/applicants?format=csv") as reply:
        next(x for x in server.pools if x != importer).kill()
        with pytest.raises(httpx.TransportError):
            reply.read()


def test_no_copy_of_an_upload_outlives_a_kill(serve, new_database):
    server = serve(new_database("sqlite"))
    with closing(Wire(server)) as wire:
        wire.send(request("/v1/applicants/import", [APPLICANT])[:-3])
        server.upload(BOOK, status=202, headers={"Prefer": "respond-async"})
        eventually(lambda: server.pids("job started") and len(server.open_scratch_files()) >= 2)
        server.kill()
    assert {path.name for path in server.folder.iterdir()} == {"stdout", "stderr"}


def test_behind_the_manuals_nginx_a_refusal_arrives(serve, new_database):
    server = serve(new_database("sqlite")).with_small_book()
    [block] = re.findall(
        r"```nginx\n(.*?)```", (ROOT / "docs/reference/operations.md").read_text(), re.S
    )
    with (
        nginx(block, server) as url,
        httpx.Client(base_url=url, verify=False, trust_env=False, timeout=60) as client,
    ):
        client.headers["Content-Type"] = "application/json"
        large = bytes(limits.JSON_BYTES + 1)
        assert client.post("/v1/predictions", content=large).json()["code"] == "no_key"
        client.headers["Authorization"] = f"Bearer {ADMIN_KEY}"
        for path in ("/v1/predictions", "/v1/predictions/batch"):
            assert client.post(path, content=large).json()["code"] == "too_large"
        assert client.post("/v1/predictions", json=APPLICANT).json()["decision"] == "approve"


def test_a_container_with_one_core_and_a_proxy(new_database, tmp_path):
    def pinned():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    settings = {"http_proxy": f"http://127.0.0.1:{free_port()}"}
    files = "".join((ROOT / name).read_text() for name in ("Dockerfile", "docker-compose.yml"))
    [check] = set(re.findall(r'"python", "-c", "(.*)"]', files))
    with Server(new_database("sqlite"), tmp_path, workers=None, preexec_fn=pinned) as server:
        eventually(lambda: server.pids("trainer started"))
        command = [sys.executable, "-c", check.replace("8000", str(server.port))]
        assert subprocess.run(command, env=settings).returncode == 0
        assert len(server.workers) == 1
    assert subprocess.run(command, env=settings, capture_output=True).returncode


def test_compose_passes_on_every_setting_but_the_database():
    passed = re.findall(r"^ +CREDITLINE_(\w+):$", (ROOT / "docker-compose.yml").read_text(), re.M)
    assert {"DATABASE_URL", *passed} == {x.name.upper() for x in dataclasses.fields(Settings)}
