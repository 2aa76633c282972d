"""Applications and loans as records of their own, and one spelling for each id."""

import json
import unicodedata
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

# A prediction's id has 36 characters, so max(id || x) finds the x of the newest prediction.
BUILD_THE_APPLICATIONS = """
    INSERT INTO credit_applications
        (external_id, subject_id, key_id, latest_id, approval_id, reviewed_id, declined_by_officer)
    SELECT
        p.external_id,
        substr(max(p.id || p.subject_id), 37),
        substr(min(p.id || k.id), 37),
        max(p.id),
        min(CASE WHEN coalesce(r.decision, p.decision) = 'approve' THEN p.id END),
        max(CASE WHEN r.superseded_by IS NULL THEN r.prediction_id END),
        coalesce(substr(max(r.prediction_id || r.decision), 37) = 'decline', false)
    FROM predictions p
    LEFT JOIN reviews r ON r.prediction_id = p.id
    LEFT JOIN api_keys k ON k.id = p.key_id AND k.role = 'score' AND k.revoked_at IS NULL
    WHERE p.external_id IS NOT NULL
    GROUP BY p.external_id
"""
LINK_THE_PREDICTIONS = """
    UPDATE predictions SET supersedes = sent.earlier
    FROM (
        SELECT id, lag(id) OVER (PARTITION BY external_id ORDER BY id) AS earlier
        FROM predictions WHERE external_id IS NOT NULL
    ) AS sent
    WHERE sent.id = predictions.id AND sent.earlier IS NOT NULL
"""
EMPTY_THE_QUEUE_OF_THE_SUPERSEDED = """
    UPDATE predictions SET queued = NULL
    WHERE queued IS NOT NULL
    AND id IN (SELECT supersedes FROM predictions WHERE supersedes IS NOT NULL)
"""
LINK_THE_REVIEWS = """
    UPDATE reviews SET
    superseded_by = (
        SELECT min(later.id) FROM predictions own
        JOIN predictions later ON later.external_id = own.external_id AND later.id > own.id
        LEFT JOIN reviews ruled ON ruled.prediction_id = later.id
        WHERE own.id = reviews.prediction_id
        AND (later.decision <> 'refer' OR ruled.prediction_id IS NOT NULL)
    ),
    decided_at = coalesce((
        SELECT own.created_at FROM predictions own
        WHERE own.id = reviews.prediction_id AND own.decision = reviews.decision
    ), created_at)
"""
# An outcome becomes its loan's first report. One that sat on a later prediction goes to the
# application's earliest approval, unless it sat on the approval of a second person with that id.
BUILD_THE_LOANS = """
    INSERT INTO reported_loans
        (id, added_in, identity, stored_at, prediction_id, is_pinned, reports)
    SELECT
        o.id, o.added_in, o.identity, o.stored_at,
        CASE WHEN approval.id < p.id AND NOT {shared} THEN approval.id ELSE o.prediction_id END,
        {shared},
        '[[' || CASE WHEN o.defaulted THEN 'true' ELSE 'false' END || ',null,'
            || coalesce('"' || o.as_of || '"', 'null') || ',"' || o.stored_at || '"]]'
    FROM outcomes o
    LEFT JOIN predictions p ON p.id = o.prediction_id
    LEFT JOIN reviews r ON r.prediction_id = p.id
    LEFT JOIN credit_applications a ON a.external_id = p.external_id
    LEFT JOIN predictions approval ON approval.id = a.approval_id
""".format(
    shared="coalesce(p.subject_id <> approval.subject_id"
    " AND coalesce(r.decision, p.decision) = 'approve', false)"
)
# PostgreSQL copies samples of each column into pg_stats, where erasure would not reach them.
# Queries are planned by the indexed ids, so those keep their statistics, and erasure renews them.
WITHOUT_STATISTICS = {
    "predictions": ("input", "answer"),
    "applicants": ("external_id", "decided_at", "credit_line", "fields"),
    "reviews": ("credit_line", "note", "reasons", "history"),
    "credit_applications": ("external_id", "subject_id"),
    "reported_loans": ("reports",),
    "versions": ("summary", "document"),
    "jobs": ("result", "problem"),
    "job_files": ("data",),
    "idempotency_keys": ("prediction_ids",),
}


def upgrade() -> None:
    _change_the_tables()
    for table in ("applicants", "outcomes"):
        _drop_unpublished_rows(table)
    renamed = _respell_ids()
    for statement in (
        LINK_THE_PREDICTIONS,
        EMPTY_THE_QUEUE_OF_THE_SUPERSEDED,
        LINK_THE_REVIEWS,
        BUILD_THE_APPLICATIONS,
        BUILD_THE_LOANS,
    ):
        op.execute(statement)
    op.drop_table("outcomes")
    _index_of_present("predictions_by_earlier", "predictions", "supersedes")
    _index_of_present("reviews_by_record", "reviews", "record_id")
    _index_of_present("reported_loans_by_prediction", "reported_loans", "prediction_id")
    op.create_index("reported_loans_by_identity", "reported_loans", ["identity"])
    _respell_loans(renamed)
    _date_corrected_reviews()


def _change_the_tables() -> None:
    op.add_column("predictions", sa.Column("trial", sa.Boolean))
    op.add_column("predictions", sa.Column("supersedes", KEY))
    op.add_column("reviews", sa.Column("superseded_by", KEY))
    op.add_column("reviews", sa.Column("decided_at", sa.Text))
    op.add_column(
        "state", sa.Column("allowed_versions", sa.Text, nullable=False, server_default="[]")
    )
    op.add_column("state", sa.Column("erasures", sa.Integer, nullable=False, server_default="0"))
    op.create_table(
        "credit_applications",
        sa.Column("external_id", KEY, primary_key=True),
        sa.Column("subject_id", KEY),
        sa.Column("key_id", sa.Text),
        sa.Column("latest_id", KEY),
        sa.Column("approval_id", KEY),
        sa.Column("reviewed_id", KEY),
        sa.Column("declined_by_officer", sa.Boolean, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "reported_loans",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("added_in", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("replaced_in", sa.Integer),
        sa.Column("identity", KEY, nullable=False),
        sa.Column("stored_at", sa.Text, nullable=False),
        sa.Column("prediction_id", KEY),
        sa.Column("is_pinned", sa.Boolean, nullable=False),
        sa.Column("reports", sa.Text, nullable=False),
    )
    op.create_table("erased_ids", sa.Column("digest", KEY, primary_key=True))
    for table, columns in (
        WITHOUT_STATISTICS.items() if op.get_bind().dialect.name != "sqlite" else ()
    ):
        for column in columns:
            # Setting a column's type again drops the samples that were taken already.
            kind = {"credit_line": "double precision", "data": "bytea"}.get(column, "text")
            if table != "credit_applications":
                op.execute(f"ALTER TABLE {table} ALTER COLUMN {column} TYPE {kind}")
            op.execute(f"ALTER TABLE {table} ALTER COLUMN {column} SET STATISTICS 0")


def _index_of_present(name: str, table: str, column: str) -> None:
    present = sa.text(f"{column} IS NOT NULL")
    op.create_index(name, table, [column], sqlite_where=present, postgresql_where=present)


def _run(statement: str, **values: object) -> Any:
    return op.get_bind().execute(sa.text(statement), values)


def _drop_unpublished_rows(table: str) -> None:
    """What an import that was killed left behind, and what a finished one replaced."""
    published = "(SELECT published_import FROM state)"
    _run(f"DELETE FROM {table} WHERE added_in > {published} OR replaced_in <= {published}")
    _run(f"UPDATE {table} SET replaced_in = NULL WHERE replaced_in IS NOT NULL")


def _normal(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _normal_identity(identity: str) -> str:
    return "id:" + _normal(identity[3:]) if identity.startswith("id:") else identity


def _streamed(table: str, column: str) -> Iterator[Any]:
    query = sa.text(f"SELECT id, {column} FROM {table} WHERE {column} IS NOT NULL")
    yield from op.get_bind().execute(query.execution_options(yield_per=5000))


def _misspelt_identities(table: str) -> list[Any]:
    return sorted(tuple(x) for x in _streamed(table, "identity") if x[1] != _normal_identity(x[1]))


def _respell_ids() -> dict[str, str]:
    """Returns the new identity of each record that had to change its own."""
    for table in ("predictions", "applicants"):
        for column in ("external_id", "subject_id"):
            rows = _streamed(table, column)
            if odd := [{"id": key, "x": _normal(x)} for key, x in rows if x != _normal(x)]:
                respelt = sa.text(f"UPDATE {table} SET {column} = :x WHERE id = :id")
                op.get_bind().execute(respelt, odd)
    renamed = {}
    for key, old in _misspelt_identities("applicants"):
        new, taken = (
            _normal_identity(old),
            "SELECT 1 FROM applicants WHERE identity = :new AND id <> :id",
        )
        # Two records may turn out to have one id. Both stay, and spaces keep their keys apart.
        while _run(taken, new=new, id=key).first():
            new += " "
        _run("UPDATE applicants SET identity = :new WHERE id = :id", new=new, id=key)
        renamed[old] = new
    return renamed


def _respell_loans(renamed: dict[str, str]) -> None:
    """A loan that only a record tells of follows it. Two loans of one application become one."""
    moves = _misspelt_identities("reported_loans")
    for key, _ in moves:
        _run("UPDATE reported_loans SET identity = '' WHERE id = :id", id=key)
    select = "SELECT id, prediction_id, reports FROM reported_loans WHERE "
    for key, old in moves:
        own = _run(select + "id = :id", id=key).one()
        new = (not own.prediction_id and renamed.get(old)) or _normal_identity(old)
        if twin := _run(select + "identity = :new", new=new).first():
            _run("DELETE FROM reported_loans WHERE id = :id", id=key)
            # Neither is on a prediction after the approval, so the later one is the nearer to it.
            _run(
                "UPDATE reported_loans SET reports = :both, prediction_id = :later WHERE id = :id",
                both=json.dumps(json.loads(twin.reports) + json.loads(own.reports)),
                later=max(twin.prediction_id or "", own.prediction_id or "") or None,
                id=twin.id,
            )
        else:
            _run("UPDATE reported_loans SET identity = :new WHERE id = :id", new=new, id=key)


def _date_corrected_reviews() -> None:
    """A verdict dates from the first ruling that gave it."""
    corrected = (
        "SELECT prediction_id, decision, decided_at, history FROM reviews WHERE history <> '[]'"
    )
    for key, decision, moment, history in _run(corrected).all():
        first = min(
            [moment, *(x["created_at"] for x in json.loads(history) if x["decision"] == decision)]
        )
        _run(
            "UPDATE reviews SET decided_at = :first WHERE prediction_id = :id", first=first, id=key
        )
