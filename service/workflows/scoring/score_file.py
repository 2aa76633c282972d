"""Decides on every applicant in a file."""

from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from service.domain.access import Caller
from service.domain.book.imports import ReadOptions
from service.domain.decisioning.application import ANOTHER_PERSON
from service.domain.decisioning.prediction import Prediction
from service.domain.schema.bins import Profile
from service.domain.schema.fields import IDS, Schema
from service.files.headers import APPLICANTS
from service.files.reader import Reader, Rows
from service.workflows.book import schema as schemas
from service.workflows.installation import Installation
from service.workflows.progress import ProgressCallback
from service.workflows.scoring.predict import predict
from service.workflows.scoring.request import PredictionRequest
from service.workflows.scoring.submissions import known_subjects


def _greatest(profile: Profile | None) -> float:
    return max(abs(profile.min or 0), abs(profile.max or 0)) if profile else 0


class ScoredFile:
    """Checks the whole file when it is made, so that a bad row means nothing is recorded."""

    def __init__(
        self,
        installation: Installation,
        path: Path,
        options: ReadOptions,
        version: int | None,
        record: bool,
        on_checked: Callable[[Reader], None],
    ) -> None:
        """`on_checked` is called with the reader once every row is checked."""
        # One version answers the whole file, even if another is promoted meanwhile.
        self._version = installation.cache.number(version)
        self._installation, self._record = installation, record
        self.is_trial = bool(record and version and installation.cache.is_retired(version))
        trained, current = installation.cache.version(self._version), schemas.current(installation)
        # An import may have settled the scale of a field's percentages since the training.
        own = trained.schema.with_key(
            "percent",
            {
                name: spec.percent or current.fields[name].percent
                for name, spec in trained.schema.fields.items()
                if name in current.fields
            },
        )
        extra = {n: replace(spec, required=False) for n, spec in current.document.fields.items()}
        headers = (current.document.columns or {}) | (own.columns or {})
        schema = Schema(replace(own, fields=extra | own.fields, derived=None, columns=headers))
        self._names = [*IDS, *schema.fields]
        checking = Reader(path, schema, options, APPLICANTS)
        self.rows = 0
        # Hashes of the ids, which take less memory than the ids would.
        self._subject_of: dict[int, int] = {}
        for rows in checking:
            self.rows += len(rows.numbers)
            if record and rows.values.keys() >= {*IDS}:
                self._check_people(rows, checking)
        on_checked(checking)
        if checking.errors.bad_rows:
            raise checking.refusal("Nothing was scored. Correct the file.")
        checking.new_scales(lambda name: _greatest(trained.profile.get(name)))
        self.notes, self.table = checking.notes, checking.table
        self._reader = Reader(path, schema, options, APPLICANTS)

    def _check_people(self, rows: Rows, reader: Reader) -> None:
        named = [x for x in zip(rows.numbers, *map(rows.column, IDS), strict=True) if all(x)]
        with self._installation.database.read() as connection:
            known = known_subjects(connection, [name for _, name, _ in named])
        for number, name, subject in named:
            owner = self._subject_of.setdefault(hash(name), hash(known.get(name, subject)))
            if owner != hash(subject):
                reader.errors.reject(number, "external_id", name, ANOTHER_PERSON)

    def decide(
        self, caller: Caller, callback: ProgressCallback, explain: bool
    ) -> Iterator[tuple[Rows, list[Prediction]]]:
        done = 0
        for rows in self._reader:
            applicants = rows.as_objects(self._names)
            request = PredictionRequest(
                caller, applicants, self._version, explain, self._record, is_trial=self.is_trial
            )
            yield rows, predict(self._installation, request)
            done += len(rows.numbers)
            callback.progress(done / self.rows)
