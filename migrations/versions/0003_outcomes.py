"""How loans turned out."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "outcomes",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("added_in", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("replaced_in", sa.Integer),
        sa.Column("identity", KEY, nullable=False),
        sa.Column("stored_at", sa.Text, nullable=False),
        sa.Column("defaulted", sa.Boolean, nullable=False),
        sa.Column("as_of", sa.Text),
        sa.Column("prediction_id", KEY),
        sa.Column("from_book", sa.Boolean, nullable=False),
    )
    op.create_index("outcomes_by_identity", "outcomes", ["identity"])
    linked = sa.text("prediction_id IS NOT NULL")
    op.create_index(
        "outcomes_by_prediction",
        "outcomes",
        ["prediction_id"],
        sqlite_where=linked,
        postgresql_where=linked,
    )
    op.add_column(
        "state", sa.Column("last_outcome_id", sa.BigInteger, nullable=False, server_default="0")
    )
