from typing import NamedTuple

import pytest

from service.domain.book.imports import ProposalOptions
from service.domain.schema.validation import parse_schema
from service.domain.structs import as_json
from service.workflows.book import proposals
from tests.support.tables import INCOMES, as_csv


class Proposed(NamedTuple):
    fields: dict
    columns: dict
    currency: str
    notes: tuple
    advice: tuple
    requested: str | None

    def line_on(self, header):
        [line] = [note for note in self.notes if note.startswith(f'"{header}" ')]
        return line


@pytest.fixture
def propose(tmp_path):
    """Proposes a schema for a file's text, or for the given columns and a column of incomes."""

    def run(given, **options):
        text = given if isinstance(given, str) else as_csv({"income": INCOMES} | given)
        (path := tmp_path / "book.csv").write_text(text, "utf-8")
        proposal = proposals.propose(None, path, ProposalOptions(**options))
        parse_schema(schema := as_json(proposal.schema))
        return Proposed(
            schema["fields"],
            schema.get("columns", {}),
            schema["currency"],
            proposal.notes,
            proposal.advice,
            proposal.schema.requested,
        )

    return run
