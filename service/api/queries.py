"""Query parameters that several routes share."""

from marshmallow import validate

from service.domain import ids, limits
from service.domain.validation import Text, ValidationSchema, Whole, choice
from service.files.writer import MEDIA_TYPES

LIST_FORMAT = choice(
    "json", *MEDIA_TYPES, metadata={"description": "A file holds every match, unpaged."}
)


class ExpectedLive(ValidationSchema):
    expect_live = Whole(
        validate=validate.Range(0, 2**31 - 1),
        metadata={"description": "Change nothing unless this version is live. 0 stands for none."},
    )


class _Paged(ValidationSchema):
    limit = Whole(load_default=100, validate=validate.Range(1, limits.PAGE_ROWS))


class PagedByNumber(_Paged):
    cursor = Whole(validate=validate.Range(0, 2**31 - 1))


class PagedByLongNumber(_Paged):
    cursor = Whole(validate=validate.Range(0, limits.NUMBER))


class PagedById(_Paged):
    cursor = Text(
        validate=validate.Regexp(ids.PATTERN, error="Must be the `next` of an earlier page.")
    )
