"""Two replicas on one PostgreSQL, asked for conflicting things at the same moment."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from tests.support.api import APPLICANT
from tests.support.scorecards import rule

ROUNDS = 5


class Replicas:
    def __init__(self, servers):
        self.servers, self.first = servers, servers[0]

    def race(self, *requests, headers=None):
        """Each is a method, a path and a body. They go to the replicas in turn."""
        start = threading.Barrier(len(requests))

        def send(index):
            method, path, body = requests[index]
            start.wait()
            reply = self.servers[index % 2].http.request(method, path, json=body, headers=headers)
            assert reply.status_code < 500, reply.text
            return reply.status_code, reply.json()

        with ThreadPoolExecutor(len(requests)) as pool:
            return list(pool.map(send, range(len(requests))))

    @property
    def live(self):
        [number] = {server.get("/v1/models/live")["version"] for server in self.servers}
        return number


@pytest.fixture
def replicas(serve, new_database):
    url = new_database("postgresql")
    return Replicas([serve(url).with_small_book(), serve(url, "--no-trainer")])


def test_promotions_rollbacks_and_policies(replicas):
    api = replicas.first
    api.retrain(promote=True)
    for turn in range(ROUNDS):
        api.set_policy(policy := rule(("current_debt", ">", 1e5 + turn)))
        expected = f"?expect_live={replicas.live}"
        *switches, (saved, draft) = replicas.race(
            ("POST", f"/v1/admin/models/1/promote{expected}", {"keep_policy": True}),
            ("POST", f"/v1/admin/models/2/promote{expected}", None),
            ("POST", f"/v1/admin/rollback{expected}", None),
            ("POST", f"/v1/admin/rollback{expected}", None),
            ("PUT", f"/v1/policy{expected}", {"cutoff": 0.7}),
        )
        [winner] = [reply for status, reply in switches if status == 200]
        assert [x["code"] for status, x in switches if status != 200] == ["live_changed"] * 3
        assert winner["live_version"] == replicas.live
        assert (switches[0][0] == 200) == (api.get("/v1/policy") == policy)
        if saved == 200:
            based_on = api.get(f"/v1/models/{draft['model_version']}")["based_on"]
            assert based_on == winner["previous_version"]

        api.set_policy({"cutoff": 0.6})
        steps = len(api.everything("/v1/promotions"))
        retried = [("POST", "/v1/admin/rollback", None)] * 4
        replies = replicas.race(*retried, headers={"Idempotency-Key": f"turn {turn}"})
        assert replies == [(200, replies[0][1])] * 4
        assert len(api.everything("/v1/promotions")) == steps + 1
    history = api.everything("/v1/promotions")
    assert all(later["previous_version"] == x["version"] for later, x in pairwise(history))


def test_reviews_resends_and_erasure(replicas):
    api = replicas.first
    api.set_policy({"refer_between": [0, 1]})
    for turn in range(ROUNDS):
        sent = APPLICANT | {"external_id": (name := f"A{turn}")}
        replicas.race(*[("POST", "/v1/predictions", sent)] * 4)
        [referral] = api.everything("/v1/predictions", awaiting_review=True, external_id=name)
        path = f"/v1/predictions/{referral['id']}"
        lines = [{"decision": "approve", "credit_line": 1000 + n} for n in range(4)]
        replies = replicas.race(*[("POST", f"{path}/review", body) for body in lines])
        assert sorted(status for status, _ in replies) == [200, 409, 409, 409]
        replicas.race(*[("PUT", f"{path}/review", body) for body in lines])
        review, [record] = (
            api.get(path)["review"],
            api.everything("/v1/applicants", external_id=name),
        )
        assert (len(review["history"]), record["credit_line"]) == (4, review["credit_line"])

        again = api.predict(sent)
        replicas.race(
            ("POST", f"/v1/predictions/{again['id']}/review", lines[0]),
            ("POST", "/v1/admin/erase", {"external_id": name, "force": True}),
            ("PUT", f"{path}/review", lines[1]),
        )
        for listed in ("applicants", "predictions"):
            assert api.everything(f"/v1/{listed}", external_id=name) == []
    report = api.get("/v1/monitoring")
    assert (report["awaiting_review"], report["rates"][0]["reviewed"]) == (0, 0)
