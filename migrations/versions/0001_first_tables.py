"""Records, schemas, versions, jobs, predictions, keys and the audit log."""

import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _required(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _partial_index(table: str, name: str, columns: list[str], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)


def upgrade() -> None:
    _create_models()
    _create_applicants()
    _create_predictions()
    _create_jobs()
    _create_access()


def _create_models() -> None:
    op.create_table(
        "schemas",
        sa.Column("id", sa.Integer, primary_key=True),
        _required("document"),
    )
    op.create_table(
        "versions",
        sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
        _required("summary"),
        _required("document"),
    )
    op.create_table(
        "promotions",
        sa.Column("id", sa.Integer, primary_key=True),
        _required("action"),
        sa.Column("version", sa.Integer, sa.ForeignKey("versions.version"), nullable=False),
        sa.Column("previous_version", sa.Integer),
        sa.Column("rolls_back_to", sa.Integer),
        _required("actor"),
        _required("at"),
    )
    state = op.create_table(
        "state",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        _required("installation"),
        sa.Column("live_version", sa.Integer, sa.ForeignKey("versions.version")),
        sa.Column("schema_id", sa.Integer, sa.ForeignKey("schemas.id")),
        sa.Column("first_policy", sa.Text),
        _required("key_revision", sa.Integer),
        _required("published_import", sa.Integer),
        _required("needs_sweep", sa.Boolean),
        _required("last_record_id", sa.BigInteger),
    )
    counters = {"key_revision": 0, "published_import": 0, "last_record_id": 0}
    row = {"id": 1, "installation": uuid.uuid4().hex, "needs_sweep": False, **counters}
    op.bulk_insert(state, [row])


def _create_applicants() -> None:
    op.create_table(
        "applicants",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("added_in", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("replaced_in", sa.Integer),
        _required("identity", KEY),
        _required("stored_at"),
        sa.Column("external_id", sa.Text),
        sa.Column("subject_id", KEY),
        sa.Column("decided_at", sa.Text),
        sa.Column("approved", sa.Boolean),
        sa.Column("credit_line", sa.Double),
        _required("fields"),
    )
    op.create_index("applicants_by_identity", "applicants", ["identity"])
    _partial_index("applicants", "applicants_by_subject", ["subject_id"], "subject_id IS NOT NULL")


def _create_predictions() -> None:
    op.create_table(
        "predictions",
        sa.Column("id", KEY, primary_key=True),
        _required("created_at"),
        _required("model_version", sa.Integer),
        _required("key_id"),
        sa.Column("external_id", KEY),
        sa.Column("subject_id", KEY),
        _required("decision", KEY),
        sa.Column("queued", sa.Boolean),
        sa.Column("input", sa.Text),
        sa.Column("answer", sa.Text),
    )
    op.create_index("predictions_by_version", "predictions", ["model_version", "decision", "id"])
    for name, column in (("external_id",) * 2, ("subject", "subject_id"), ("queue", "queued")):
        _partial_index(
            "predictions", f"predictions_by_{name}", [column, "id"], f"{column} IS NOT NULL"
        )
    op.create_table(
        "reviews",
        sa.Column("prediction_id", KEY, sa.ForeignKey("predictions.id"), primary_key=True),
        _required("decision"),
        sa.Column("credit_line", sa.Double),
        _required("note"),
        _required("officer"),
        _required("created_at"),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("key_id", KEY, primary_key=True),
        sa.Column("idempotency_key", KEY, primary_key=True),
        _required("request_hash"),
        _required("prediction_ids"),
        _required("expires", sa.Double),
    )
    op.create_index("idempotency_keys_by_expiry", "idempotency_keys", ["expires"])


def _create_jobs() -> None:
    op.create_table(
        "jobs",
        sa.Column("id", KEY, primary_key=True),
        _required("kind"),
        _required("status"),
        _required("options"),
        _required("progress", sa.Double),
        _required("attempts", sa.Integer),
        _required("lease_ends", sa.Double),
        sa.Column("result", sa.Text),
        sa.Column("problem", sa.Text),
        _required("key_id"),
        _required("created_by"),
        _required("created_at"),
        sa.Column("finished_at", sa.Text),
    )
    op.create_index("jobs_by_status", "jobs", ["status", "id"])
    op.create_table(
        "job_files",
        sa.Column("job_id", KEY, primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
        _required("data", sa.LargeBinary),
        _required("stored", sa.Double),
    )


def _create_access() -> None:
    op.create_table(
        "api_keys",
        sa.Column("id", KEY, primary_key=True),
        _required("name"),
        _required("role"),
        sa.Column("secret_hash", KEY, nullable=False, unique=True),
        _required("created_at"),
        sa.Column("revoked_at", sa.Text),
    )
    op.create_table(
        "sessions",
        sa.Column("token_hash", KEY, primary_key=True),
        _required("secret_hash"),
        _required("expires", sa.Double),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer, primary_key=True),
        _required("at"),
        _required("actor"),
        _required("key_id"),
        _required("action"),
        _required("detail"),
    )
