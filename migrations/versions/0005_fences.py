"""One token for caches, the promotion that a job was asked after, and a fence for old replicas."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

# Earlier releases do not check the revision once they run. Each of their writes either reads
# state.key_revision or names one of these columns, and so fails from now on.
RENAMED = (
    ("predictions", "key_id", "sender_key_id"),
    ("idempotency_keys", "expires", "expires_at"),
    ("api_keys", "secret_hash", "secret_digest"),
    ("sessions", "token_hash", "token_digest"),
    ("jobs", "attempts", "attempt_count"),
    ("job_files", "part", "part_number"),
    ("events", "id", "event_id"),
)
DATE_THE_OPEN_JOBS = """
    UPDATE jobs SET last_promotion = (
        SELECT coalesce(max(id), 0) FROM promotions WHERE promotions.at <= jobs.created_at
    )
    WHERE finished_at IS NULL
"""


def upgrade() -> None:
    for table, old, new in RENAMED:
        op.execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
    for counter in ("key_revision", "erasures"):
        op.execute(f"ALTER TABLE state DROP COLUMN {counter}")
    op.add_column("state", sa.Column("cache_token", sa.Text, nullable=False, server_default=""))
    op.execute(f"UPDATE state SET cache_token = '{secrets.token_hex(16)}'")
    op.add_column(
        "jobs", sa.Column("last_promotion", sa.Integer, nullable=False, server_default="0")
    )
    op.execute(DATE_THE_OPEN_JOBS)
