"""An upload is cut off between two rows, so that the part received looks like a whole file."""

import itertools
import re
import socket
import struct

import httpx

from service.store import tables
from tests.support.api import ADMIN_KEY, APPLICANT, eventually
from tests.support.postgres import engine_of

# More than a part of a stored upload, and more than a form keeps in memory.
ROWS = "".join(f"\n{n:0200},1,1,1,1" for n in range(6000))
BOOK = f"external_id,{','.join(APPLICANT)}{ROWS}\n".encode()
IMPORT, AS_JOB = "/v1/applicants/import", {"Prefer": "respond-async"}


def form_token(server, path):
    return dict(re.findall(r'name="(form_token)" value="([^"]+)"', server.get(path))[:1])


def uploads(server):
    server.http.post("/sign-in", data=form_token(server, "/sign-in") | {"key": ADMIN_KEY})
    build, files = server.http.build_request, {"file": BOOK}
    for headers in ({}, AS_JOB):
        yield build("POST", IMPORT, content=BOOK, headers=headers)
        yield build("POST", IMPORT, files=files, headers=headers)
    yield build("POST", "/data/uploads", data=form_token(server, "/data"), files=files)


def cut(server, request, is_chunked, is_reset, name):
    body, headers = request.read(), httpx.Headers(request.headers)
    body = body[: body.rindex(b"\n0") + 1]
    headers.update({"X-Request-ID": name, "Expect": "100-continue"})
    if is_chunked:
        del headers["Content-Length"]
        headers["Transfer-Encoding"], body = "chunked", b"%x\r\n%b\r\n" % (len(body), body)
    lines = "".join(f"{key}: {value}\r\n" for key, value in headers.items())
    with socket.create_connection(("127.0.0.1", server.port), 30) as client:
        client.sendall(f"POST {request.url.path} HTTP/1.1\r\n{lines}\r\n".encode())
        # This shows that the route has accepted the request, and is reading its body.
        assert b"100 Continue" in client.recv(100)
        client.sendall(body)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_reset, 0))
    [line] = eventually(lambda: [x for x in server.log if x.get("request_id") == name])
    return line["status"]


def test_nothing_is_imported_queued_or_left_and_the_server_goes_on(serve, database_url):
    server = serve(database_url, workers=3)
    requests = list(uploads(server))
    cases = list(itertools.product(requests, (False, True), (False, True)))
    assert [cut(server, *case, f"cut-{n}") for n, case in enumerate(cases)] == [400] * len(cases)
    with engine_of(database_url).connect() as connection:
        for table in (tables.applicants, tables.jobs, tables.job_files):
            assert connection.execute(table.select()).all() == []
    eventually(lambda: not server.open_scratch_files())
    assert [x for x in server.log if x["level"] != "info"] == []
    assert server.finished(server.http.send(requests[3]).json())["result"]["created"] == 6000
    assert server.http.send(requests[4]).status_code == 303
    assert len(server.workers) == 3
