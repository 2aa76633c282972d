"""Officers' reviews. They are read with their predictions."""

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import asdict

from service.domain.deciding.review import Review
from service.store.database import Connection
from service.store.paging import fetch
from service.store.tables import predictions, reviews

_c = reviews.c
COLUMNS = [column for column in _c if column.name in Review.__struct_fields__]


class Origin(Struct, frozen=True):
    """The key that wrote a review as it stands, and the historical record that the review made."""

    key_id: str | None
    record_id: int | None


def put(connection: Connection, prediction_id: str, review: Review, origin: Origin) -> None:
    row = {column.name: getattr(review, column.name) for column in COLUMNS} | asdict(origin)
    connection.execute(reviews.delete().where(_c.prediction_id == prediction_id))
    connection.execute(reviews.insert().values(prediction_id=prediction_id, **row))
    unqueued = predictions.update().values(queued=None)
    connection.execute(unqueued.where(predictions.c.id == prediction_id))


def origin(connection: Connection, prediction_id: str) -> Origin:
    query = sa.select(_c.key_id, _c.record_id).where(_c.prediction_id == prediction_id)
    return fetch(connection, query, Origin)[0]


def any_later(connection: Connection, external_id: str, prediction_id: str) -> bool:
    """Whether a later prediction of the application has a review."""
    later = (predictions.c.external_id == external_id) & (predictions.c.id > prediction_id)
    query = sa.select(_c.prediction_id).select_from(predictions.join(reviews)).where(later)
    return connection.scalar(query.limit(1)) is not None
