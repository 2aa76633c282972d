"""Reviews with reasons and a history, and the outbox of webhooks."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
LINK_THE_RECORDS = """
    UPDATE reviews SET record_id = (
        SELECT max(applicants.id) FROM predictions JOIN applicants
        ON applicants.identity = coalesce(
            'id:' || predictions.external_id, 'review:' || predictions.id
        )
        WHERE predictions.id = reviews.prediction_id
    )
"""


def upgrade() -> None:
    for name in ("reasons", "history"):
        op.add_column("reviews", sa.Column(name, sa.Text, nullable=False, server_default="[]"))
    op.add_column("reviews", sa.Column("key_id", sa.Text))
    _name_the_authors()
    op.add_column("reviews", sa.Column("record_id", sa.BigInteger))
    op.execute(LINK_THE_RECORDS)
    op.create_index("reviews_by_time", "reviews", ["created_at"])
    op.create_index("predictions_by_key", "predictions", ["key_id", "id"])

    op.add_column(
        "state", sa.Column("sends_events", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("state", sa.Column("alarms", sa.Text, nullable=False, server_default="[]"))
    op.create_table(
        "events",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due", sa.Double, nullable=False),
    )
    op.create_index("events_by_due", "events", ["due", "id"])


def _name_the_authors() -> None:
    """Only the audit log knew which key made a review. Its author may correct it."""
    connection = op.get_bind()
    logged = "SELECT key_id, detail FROM audit WHERE action = 'prediction_reviewed'"
    if authors := [
        {"key_id": key_id, "id": json.loads(detail)["prediction_id"]}
        for key_id, detail in connection.execute(sa.text(logged))
    ]:
        naming = "UPDATE reviews SET key_id = :key_id WHERE prediction_id = :id"
        connection.execute(sa.text(naming), authors)
