"""Sends steady traffic to a server, and keeps the reply to each request."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from tests.support.api import APPLICANT, eventually
from tests.support.wire import Wire


class Load:
    """Clients that send requests without pause, each with its own idempotency key."""

    def __init__(self):
        self.answered, self.failed = {}, {}

    def ask(self, client, name):
        applicant, headers = APPLICANT | {"external_id": name}, {"Idempotency-Key": name}
        try:
            reply = client.post("/v1/predictions", json=applicant, headers=headers)
        except (httpx.TransportError, OSError) as error:
            self.failed[name] = error
        else:
            (self.answered if reply.status_code == 200 else self.failed)[name] = reply

    @contextmanager
    def on(self, server):
        stop, names = threading.Event(), itertools.count()

        def keep_asking(client):
            while not stop.is_set():
                self.ask(client, f"L{next(names)}")

        # Some requests come in one packet, and some with the body apart from the headers.
        clients = [server.http] * 3 + [Wire(server) for _ in range(3)]
        threads = [threading.Thread(target=keep_asking, args=[client]) for client in clients]
        for thread in threads:
            thread.start()
        try:
            self.wait_for_successes()
            yield self
        finally:
            stop.set()
            for thread in threads:
                thread.join()
            for wire in clients[3:]:
                wire.close()

    def wait_for_successes(self):
        target = len(self.answered) + 60
        eventually(lambda: len(self.answered) >= target)

    def check_nothing_is_lost_or_doubled(self, server):
        first = {name: reply.json()["id"] for name, reply in self.answered.items()}
        stored = {item["external_id"]: item["id"] for item in server.everything("/v1/predictions")}
        assert first.items() <= stored.items()
        for name in [*list(first)[-50:], *list(self.failed)[:100]]:
            self.ask(server.http, name)
            assert self.answered[name].json()["id"] == stored.setdefault(
                name, self.answered[name].json()["id"]
            )
        assert len(server.everything("/v1/predictions")) == len(stored)

    def check_failures_are_retryable(self):
        assert {
            (reply.status_code, reply.headers["Retry-After"]) for reply in self.failed.values()
        } == {(503, "2")}


DECISIONS = [
    ("POST", "/v1/predictions", APPLICANT),
    ("POST", "/v1/predictions?explain=true", APPLICANT),
    ("POST", "/v1/predictions/batch", {"applicants": [APPLICANT] * 200}),
]
OTHERS = [
    ("GET", "/health/ready", None),
    ("GET", "/v1/applicants", None),
    ("GET", "/v1/applicants?format=csv", None),
    ("GET", "/v1/monitoring", None),
    ("GET", "/v1/models/1/compare/1", None),
    ("PATCH", "/v1/applicants/1", {"approved": True}),
    ("POST", "/v1/admin/keys", {"role": "read", "name": "new"}),
]


def all_at_once(api, requests, apart_seconds=0):
    """Sends the (method, path, body) requests concurrently, and returns the replies."""

    def send(index):
        time.sleep(index * apart_seconds)
        method, path, body = requests[index]
        return api.http.request(method, path, json=body)

    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(send, range(len(requests))))
