"""Decides on every applicant in a file."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from service.domain.access import Caller
from service.domain.book.imports import ReadOptions
from service.domain.decisioning.application import ANOTHER_PERSON
from service.domain.decisioning.prediction import Prediction
from service.domain.schema.bins import Profile
from service.domain.schema.columns import Columns
from service.domain.schema.document import SchemaDocument
from service.domain.schema.fields import IDS, Schema
from service.domain.structs import Json
from service.files.headers import APPLICANTS
from service.files.reader import Reader, Rows
from service.files.temp_file import Spool
from service.workflows.book import schema as schemas
from service.workflows.installation import Installation
from service.workflows.progress import ProgressCallback
from service.workflows.scoring.predict import predict
from service.workflows.scoring.request import PredictionRequest
from service.workflows.scoring.routing import Routing
from service.workflows.scoring.submissions import known_subjects

_WHAT_IF_ROWS = 8_000


def _greatest(profile: Profile | None) -> float:
    return max(abs(profile.min or 0), abs(profile.max or 0)) if profile else 0


def _merged(own: SchemaDocument, *others: SchemaDocument) -> Schema:
    """Adds the others' fields, as optional, and their columns. The first to declare one wins."""
    for other in others:
        added = {n: replace(x, required=False) for n, x in other.fields.items()}
        # An import may have settled the scale of a field's percentages since the training.
        scales = {n: own.fields.get(n, x).percent or x.percent for n, x in added.items()}
        columns = (other.columns or {}) | (own.columns or {})
        own = replace(own, fields=added | own.fields, columns=columns).with_key("percent", scales)
    return Schema(replace(own, derived=None))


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
        # The same versions answer the whole file, even if another is promoted meanwhile.
        self._routing = Routing.of(installation.cache, version)
        self._installation, self._record = installation, record
        self.is_trial = bool(record and version and installation.cache.is_retired(version))
        deciding = [installation.cache.version(x) for x in self._routing.versions]
        trained, current = deciding[0], schemas.current(installation).document
        if installation.cache.state.second_approver:
            # One admin can edit the schema, so it must not change how a version reads a file.
            taken = {name for x in deciding for name in x.schema.fields}
            added = {n: x for n, x in current.fields.items() if n not in taken}
            current = SchemaDocument(fields=added)
        schema = _merged(*(x.schema for x in deciding), current)
        self.schema, self.reader = schema, (checking := Reader(path, schema, options, APPLICANTS))
        # Keeping the rows is quicker than reading them again, and the file could change meanwhile.
        self._checked = Spool[Rows]()
        self.rows = 0
        # Hashes of the ids, which take less memory than the ids would.
        self._subject_of: dict[int, int] = {}
        for rows in checking:
            self.rows += len(rows)
            self._checked.append(rows)
            if record and rows.values.keys() >= {*IDS}:
                self._check_people(rows, checking)
        on_checked(checking)
        if checking.errors.bad_rows:
            raise checking.refusal("Nothing was scored. Correct the file.")
        checking.new_scales(lambda name: _greatest(trained.profile.get(name)))
        self.notes = checking.notes
        self.deciders = [installation.cache.decider(x) for x in self._routing.versions]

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
        done, (version, test) = 0, self._routing
        # Recorded rows share a transaction. Explanations and the reasons of rules take memory.
        rules = max(len(x.underwriter.rules) for x in self.deciders)
        size = 1_000 if self._record or explain else _WHAT_IF_ROWS // (1 + rules // 25)
        for rows in (part for whole in self._checked for part in whole.parts(size)):
            applicants: Sequence[Json] = (
                rows.as_objects([*IDS, *self.schema.fields])
                if self._record
                else Columns(rows.values)
            )
            request = PredictionRequest(caller, applicants, version, explain, self._record)
            request = request._replace(is_trial=self.is_trial, challenger_test=test)
            yield rows, predict(self._installation, request)
            done += len(rows)
            callback.progress(done / self.rows)
