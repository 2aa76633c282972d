"""Decide on every applicant in a file."""

from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from service.domain.access import Caller
from service.domain.book.imports import ReadOptions
from service.domain.deciding.prediction import Prediction
from service.domain.schema.document import SchemaDocument
from service.domain.schema.fields import IDS, Schema
from service.files.headers import APPLICANTS
from service.files.reader import Reader, Rows
from service.workflows.book import schema as schemas
from service.workflows.installation import Installation
from service.workflows.scoring.predict import predict
from service.workflows.scoring.request import PredictionRequest
from service.workflows.watcher import Watcher


class ScoredFile:
    """Checks the whole file when it is made, so that a bad row means nothing is recorded."""

    def __init__(
        self,
        installation: Installation,
        path: Path,
        options: ReadOptions,
        version: int | None,
        review: Callable[[Reader], None],
    ) -> None:
        """`review` sees the reader once every row is checked."""
        # One version answers the whole file, even if another is promoted meanwhile.
        self._version = installation.cache.number(version)
        self._installation = installation
        own = installation.cache.version(self._version).schema
        current = schemas.current(installation).document
        extra = {name: replace(spec, required=False) for name, spec in current.fields.items()}
        headers = (current.columns or {}) | (own.columns or {})
        schema = Schema(
            SchemaDocument(currency=own.currency, fields=extra | own.fields, columns=headers)
        )
        self._names = [*IDS, *schema.fields]
        checking = Reader(path, schema, options, APPLICANTS)
        self.rows = sum(len(rows.numbers) for rows in checking)
        review(checking)
        if checking.faults.bad_rows:
            raise checking.refusal("Nothing was scored. Correct the file.")
        self.notes, self.table = checking.notes, checking.table
        self._reader = Reader(path, schema, options, APPLICANTS)

    def decide(
        self, caller: Caller, watcher: Watcher, explain: bool, record: bool
    ) -> Iterator[tuple[Rows, list[Prediction]]]:
        done = 0
        for rows in self._reader:
            applicants = rows.as_objects(self._names)
            request = PredictionRequest(caller, applicants, self._version, explain, record)
            yield rows, predict(self._installation, request)
            done += len(rows.numbers)
            watcher.progress(done / self.rows)
