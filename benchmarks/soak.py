"""Runs every kind of work on one service for minutes, while killing its processes at random."""

import argparse
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

import httpx
import psutil

from benchmarks.common import print_table
from tests.support.api import ADMIN_KEY, APPLICANT, WEAK
from tests.support.postgres import Postgres, free_port
from tests.support.server import Server

DECIDERS, IMPORT_ROWS = 4, 2_000
# Nothing is killed in this last share of the run, so that a memory leak would show.
CALM_SHARE = 0.3


class Soak:
    def __init__(self, url: str, folder: str, postgres: Postgres | None) -> None:
        self._url, self._folder, self._postgres, self._port = url, folder, postgres, free_port()
        self._random, self._names, self.ended = random.Random(0), count(), threading.Event()
        self.server = self._start()
        self._http = httpx.Client(
            base_url=self.server.url,
            headers={"Authorization": f"Bearer {ADMIN_KEY}"},
            timeout=120,
            trust_env=False,
        )
        self.done, self.errors = Counter[str](), list[str]()
        self.decided: dict[str, tuple[str, str]] = {}
        self.reviewed: dict[str, int] = {}
        self._referrals: list[str] = []

    def _start(self) -> Server:
        folder = Path(mkdtemp(dir=self._folder))
        return Server(self._url, folder, f"--port={self._port}").__enter__()

    def send(self, method: str, path: str, **details: object) -> httpx.Response:
        """Sends the request, and repeats it with the same idempotency key until it is answered."""
        key = {"Idempotency-Key": f"key {next(self._names)}"} | details.pop("headers", {})
        while True:
            with suppress(httpx.TransportError):
                reply = self._http.request(method, path, headers=key, **details)
                if reply.status_code != 503:
                    if reply.is_error and reply.status_code != 409:
                        self.errors.append(f"{method} {path}: {reply.text}")
                    return reply
            self.done["Requests sent again"] += 1
            time.sleep(0.2)

    def decide(self) -> None:
        name = f"D{next(self._names)}"
        applicant = self._random.choice([APPLICANT, WEAK]) | {"external_id": name}
        prediction = self.send("POST", "/v1/predictions", json=applicant).json()
        self.decided[name] = prediction["id"], prediction["decision"]
        if prediction["decision"] == "refer":
            self._referrals = [prediction["id"]]
        self.done["Decisions"] += 1

    def review(self) -> None:
        for referral in set(self._referrals) - self.reviewed.keys():
            review = {"decision": "approve", "credit_line": self._random.randrange(1000, 9000)}
            if self.send("POST", f"/v1/predictions/{referral}/review", json=review).is_success:
                self.reviewed[referral] = review["credit_line"]
                self.done["Reviews"] += 1

    def _result_of(self, job: httpx.Response) -> dict[str, object] | None:
        while not (job := self.send("GET", f"/v1/jobs/{job.json()['id']}")).json()["finished_at"]:
            time.sleep(0.2)
        return job.json()["result"]

    def import_book(self) -> None:
        """Each import gives all its records one new age, so that a partial import would show."""
        age = 18 + next(self._names) % 60
        rows = (f"\nI{n},{1000 * (n % 90)},3,3,500,{age},{n % 90 > 30}" for n in range(IMPORT_ROWS))
        book = f"external_id,{','.join(APPLICANT)},age,approved{''.join(rows)}"
        prefer = {"Prefer": self._random.choice(["respond-async", "wait"])}
        reply = self.send("POST", "/v1/applicants/import", content=book, headers=prefer)
        self.done["Imports"] += reply.status_code == 200 or bool(self._result_of(reply))

    def retrain(self) -> None:
        if result := self._result_of(self.send("POST", "/v1/admin/retrain")):
            path = f"/v1/admin/models/{result['model_version']}/promote"
            self.done["Retrains and promotions"] += self.send(
                "POST", path, json={"force": True}
            ).is_success

    def report(self) -> None:
        self.send("GET", self._random.choice(["/v1/monitoring", "/v1/models/1/compare/live"]))
        lines = self.send("GET", "/v1/applicants?format=csv").text.splitlines()
        age = lines[0].split(",").index("age")
        if len({line.split(",")[age] for line in lines if line.startswith("I")}) > 1:
            self.errors.append("An export mixed two imports.")
        self.done["Reports and exports"] += 1

    def kill(self) -> None:
        draw = self._random.random()
        if draw < 0.15:
            self.server.__exit__()
            self.server, victim = self._start(), "the whole service"
        elif draw < 0.3 and self._postgres:
            self._postgres.crash()
            self._postgres.start()
            victim = "PostgreSQL"
        else:
            with suppress(psutil.NoSuchProcess):
                self._random.choice(self.server.processes[1:]).kill()
            victim = "one process"
        self.done[f"Kills of {victim}"] += 1

    def repeat(self, work: Callable[[], None], pause: float) -> threading.Thread:
        def run() -> None:
            try:
                while not self.ended.wait(pause):
                    work()
            except Exception as error:
                self.errors.append(repr(error))

        (thread := threading.Thread(target=run)).start()
        return thread

    def megabytes(self, seconds: float) -> float:
        """Returns the median megabytes of the long-lived processes: gunicorn's and the trainer."""
        sizes, first = [], psutil.Process(self.server.process.pid)
        for _ in range(max(round(seconds), 1)):
            time.sleep(1)
            sizes.append(sum(x.memory_info().rss for x in (first, *first.children())) / 2**20)
        return median(sizes)

    def audit(self) -> dict[str, int]:
        stored = self.server.everything("/v1/predictions")
        found = {x["external_id"]: (x["id"], x["decision"]) for x in stored}
        lines = {x["id"]: x["final"]["credit_line"] for x in stored if x["review"]}
        return {
            "Decisions lost or changed": len(self.decided.items() - found.items()),
            "Decisions doubled": len(stored) - len(found),
            "Reviews lost or changed": len(self.reviewed.items() - lines.items()),
            "Other failures": len(self.errors),
        }


def soak(kind: str, seconds: float) -> dict[str, object]:
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        postgres = stack.enter_context(Postgres()) if kind == "PostgreSQL" else None
        run = Soak(postgres.url if postgres else f"sqlite:///{folder}/soak.db", folder, postgres)
        stack.callback(lambda: run.server.__exit__())
        rule = {"id": "r", "when": [{"field": "current_debt", "op": "<", "value": 20_000}]}
        run.server.with_small_book().set_policy({"rules": [rule | {"then": "refer"}]})
        works = [(run.decide, 0.01)] * DECIDERS
        works += [(run.review, 0.2), (run.import_book, 3), (run.retrain, 10), (run.report, 5)]
        threads = [run.repeat(*work) for work in works]
        calm_from = time.monotonic() + seconds * (1 - CALM_SHARE)
        while time.monotonic() < calm_from:
            time.sleep(random.uniform(2, 8))
            run.kill()
        _, earlier, later = (run.megabytes(seconds * CALM_SHARE / 3) for _ in range(3))
        run.ended.set()
        for thread in threads:
            thread.join()
        print(*run.errors[:10], sep="\n")
        memory = {
            "Memory in the second-to-last minute, MB": round(earlier),
            "Memory in the last minute, MB": round(later),
        }
        return dict(sorted(run.done.items())) | memory | run.audit()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="On each database.")
    seconds = parser.parse_args().minutes * 60
    sqlite, postgresql = (soak(kind, seconds) for kind in ("SQLite", "PostgreSQL"))
    rows = [[name, f"{sqlite.get(name, 0):,}", f"{x:,}"] for name, x in postgresql.items()]
    print_table(["", "SQLite", "PostgreSQL"], rows)
    if any(found[name] for found in (sqlite, postgresql) for name in list(found)[-4:]):
        raise SystemExit("Something was lost, doubled or refused.")


if __name__ == "__main__":
    main()
