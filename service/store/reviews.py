"""Officers' reviews. They are read with their predictions."""

import sqlalchemy as sa

from service.domain.deciding.review import Review
from service.store.database import Connection
from service.store.tables import predictions, reviews

_c = reviews.c
COLUMNS = [column for column in _c if column.name in Review.__struct_fields__]


def put(connection: Connection, prediction_id: str, review: Review, key_id: str) -> None:
    row = {column.name: getattr(review, column.name) for column in COLUMNS}
    connection.execute(reviews.delete().where(_c.prediction_id == prediction_id))
    connection.execute(reviews.insert().values(prediction_id=prediction_id, key_id=key_id, **row))
    unqueued = predictions.update().values(queued=None)
    connection.execute(unqueued.where(predictions.c.id == prediction_id))


def author_key(connection: Connection, prediction_id: str) -> str | None:
    key_id: str | None = connection.scalar(
        sa.select(_c.key_id).where(_c.prediction_id == prediction_id)
    )
    return key_id


def any_later(connection: Connection, external_id: str, prediction_id: str) -> bool:
    """Whether a later prediction of the application has a review."""
    later = (predictions.c.external_id == external_id) & (predictions.c.id > prediction_id)
    query = sa.select(_c.prediction_id).select_from(predictions.join(reviews)).where(later)
    return connection.scalar(query.limit(1)) is not None
