"""Times the oversight report and monitoring on a year with a million decisions."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks.bulk import timed
from benchmarks.common import creditline, empty_database, print_table, synthetic_book
from service.domain.access import Caller
from service.settings import Settings
from service.workflows.change_request import ChangeRequest
from service.workflows.installation import open_installation
from service.workflows.scoring.predict import predict
from service.workflows.scoring.request import PredictionRequest
from service.workflows.scoring.reviews import record_review
from tests.support.server import CREDITLINE

BATCHES, BATCH, FIELDS = 1000, 1000, 20
YEAR_NANOSECONDS = 365 * 86_400 * 10**9
REVIEW = {"decision": "approve", "credit_line": 900}
MONITORED = {
    "age": {"type": "number", "use": "monitor"},
    "sex": {"type": "category", "values": ["f", "m"], "use": "monitor"},
}


def fill(url: str) -> None:
    """Records a batch every nine hours. In each, 50 are sent again and 10 are reviewed."""
    opened, rng = open_installation(Settings(url)), np.random.default_rng(1)
    officer, started = Caller("benchmark", "officer", "admin"), time.time_ns() - YEAR_NANOSECONDS
    for batch in range(BATCHES):
        values = np.exp(rng.normal(size=(BATCH, FIELDS)) / 2) * 10.0 ** (np.arange(FIELDS) % 5)
        rows = [
            {f"x{n}": x for n, x in enumerate(row)}
            | {"external_id": f"A{batch * (BATCH - 50) + at}"}
            | {"age": int(rng.integers(18, 90)), "sex": "fm"[at % 2]}
            for at, row in enumerate(values.round(2).tolist())
        ]
        with patch("time.time_ns", return_value=started + batch * YEAR_NANOSECONDS // BATCHES):
            predictions = predict(opened, PredictionRequest(officer, rows))
        for prediction in [x for x in predictions if x.decision == "refer"][:10]:
            record_review(ChangeRequest(opened, officer), str(prediction.id), REVIEW)
    opened.database.close()


def measure(kind: str, folder: Path) -> list[list[str]]:
    schema = synthetic_book(book := folder / "book.csv", 20_000, FIELDS)
    with empty_database(kind) as url:
        creditline(url, "schema", "set", "-", given={"fields": schema["fields"] | MONITORED})
        creditline(url, "import", book)
        creditline(url, "policy", "set", "-", given={"refer_between": [0.3, 0.7]})
        creditline(url, "train")
        fill(url)
        tasks = (
            ["report", "--since", "2020-01-01", "--output", folder / "report.html"],
            ["monitor", "--since", "2020-01-01"],
            ["monitor"],
        )
        found = [timed(url, CREDITLINE, *task) for task in tasks]
    assert "1,000,000" in (folder / "report.html").read_text("utf-8")
    return [[f"{seconds:.1f}", f"{megabytes:,.0f}"] for seconds, megabytes in found]


def main() -> None:
    with TemporaryDirectory() as folder:
        sqlite, postgresql = (measure(kind, Path(folder)) for kind in ("SQLite", "PostgreSQL"))
    names = ("The year's report", "The year's monitoring", "Monitoring of 30 days")
    headers = ["", "SQLite, s", "SQLite, MB", "PostgreSQL, s", "PostgreSQL, MB"]
    print_table(headers, [[n, *a, *b] for n, a, b in zip(names, sqlite, postgresql, strict=True)])


if __name__ == "__main__":
    main()
