"""Decide on every applicant in a file."""

from collections.abc import Iterator
from pathlib import Path

from service.domain.checks import Json
from service.domain.roles import Caller
from service.domain.schema.fields import IDS, Schema
from service.files.reader import Reader, Rows
from service.workflows.book import schema as schemas
from service.workflows.installation import Installation
from service.workflows.scoring.predict import predict
from service.workflows.scoring.request import PredictionRequest
from service.workflows.watcher import Watcher


class ScoredFile:
    """Checks the whole file when it is made, so that a bad row means nothing is recorded."""

    def __init__(
        self, installation: Installation, path: Path, options: Json, version: int | None
    ) -> None:
        # One version answers the whole file, even if another is promoted meanwhile.
        self._version = installation.cache.number(version)
        self._installation = installation
        own = installation.cache.decider(self._version).schema.document
        current = schemas.current(installation).document
        extra = {name: spec | {"required": False} for name, spec in current["fields"].items()}
        headers = current.get("columns", {}) | own.get("columns", {})
        schema = Schema({"fields": extra | own["fields"], "columns": headers})
        self._names = [*IDS, *schema.fields]
        checking = Reader(path, schema, options, outcomes=False)
        self.rows = sum(len(rows.numbers) for rows in checking)
        if checking.faults.bad_rows:
            raise checking.faults.refusal("Nothing was scored. Correct the file.")
        self.notes, self.table = checking.notes, checking.table
        self._reader = Reader(path, schema, options, outcomes=False)

    def decide(
        self, caller: Caller, watcher: Watcher, explain: bool, record: bool
    ) -> Iterator[tuple[Rows, list[Json]]]:
        done = 0
        for rows in self._reader:
            applicants = rows.as_objects(self._names)
            request = PredictionRequest(caller, applicants, self._version, explain, record)
            yield rows, predict(self._installation, request)
            done += len(rows.numbers)
            watcher.progress(done / self.rows)
