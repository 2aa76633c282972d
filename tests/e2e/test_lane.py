"""A busy connection's requests take a shortcut, which must change nothing that a client sees."""

import time
from contextlib import closing

import pytest

from service.server.lane import plain_request
from service.store.database import Database
from tests.support.api import APPLICANT, WEAK
from tests.support.wire import Wire, request

ONE = "/v1/predictions"


def took_the_lane(reply):
    return "Server" not in reply.headers


@pytest.fixture
def url(new_database):
    return new_database("sqlite")


@pytest.fixture
def server(serve, url):
    return serve(url, "--workers=1").with_small_book()


def through_the_lane(wire, *arguments):
    """On a slow machine the connection may have gone idle in between."""
    for _ in range(20):
        wire.post(f"{ONE}?record=false", APPLICANT)
        if took_the_lane(reply := wire.post(*arguments)):
            return reply
    raise AssertionError("no request took the lane")


def test_the_lane_answers_refuses_and_retries_as_a_thread_does(server):
    reader = {"Authorization": f"Bearer {server.key('read')}"}
    cases = [
        (f"{ONE}?explain=true", WEAK, {"Idempotency-Key": "a"}),
        (f"{ONE}/batch", {"applicants": [WEAK, APPLICANT]}, {"Idempotency-Key": "b"}),
        (ONE, APPLICANT, {"Idempotency-Key": "a"}),
        (ONE, {"annual_income": -1}, {}),
        (ONE, APPLICANT, {"Authorization": "Bearer nobody"}),
        (ONE, APPLICANT, reader),
        (ONE, APPLICANT, {"Content-Type": "text/plain"}),
    ]
    with closing(Wire(server)) as wire:
        for path, body, headers in cases:
            usual = server.http.post(path, json=body, headers=headers | {"Connection": "close"})
            quick = through_the_lane(wire, path, body, headers)
            assert (quick.status_code, quick.json()) == (usual.status_code, usual.json())
    assert len(server.everything(ONE)) == 3


def test_pipelined_split_and_other_requests_go_back_to_gunicorn_whole(server):
    with closing(Wire(server)) as wire:
        good, weak = request(ONE, APPLICANT), request(ONE, WEAK)
        through_the_lane(wire, ONE, APPLICANT)
        wire.send(good + weak + good[:-5])
        assert [wire.reply().json()["decision"] for _ in range(2)] == ["approve", "decline"]
        wire.send(good[-5:])
        assert wire.reply().json()["decision"] == "approve"
        assert (
            len(wire.post(f"{ONE}/batch", {"applicants": [WEAK] * 500}).json()["predictions"])
            == 500
        )
        assert wire.post("/v1/admin/rollback", {}).status_code == 409


@pytest.mark.parametrize(
    "header",
    [
        b"Transfer-Encoding: chunked",
        b"Content-Length: 2",
        b"Connection: close",
        b"Expect: 100-continue",
        b"A_b: c",
        b" folded",
        b"A : b",
        b"A: b\nC: d",
    ],
)
def test_anything_unusual_is_left_to_gunicorns_parser(header):
    plain = request(ONE, {})
    assert plain_request(plain)
    assert not plain_request(plain.replace(b"Host: x", b"Host: x\r\n" + header))


def test_a_commit_that_waits_holds_up_no_other_connection(server, url):
    with closing(Wire(server)) as waiting, closing(Wire(server)) as other:
        through_the_lane(other, ONE, APPLICANT)
        through_the_lane(waiting, ONE, APPLICANT)
        with Database(url).turn_to_write():
            waiting.send(request(ONE, APPLICANT))
            # A request that came in the same round would rightly wait for that round's commit.
            time.sleep(0.1)
            for _ in range(3):
                assert other.post(f"{ONE}?record=false", APPLICANT).status_code == 200
        assert waiting.reply().json()["recorded"]
