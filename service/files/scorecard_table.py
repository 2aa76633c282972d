"""Writes a points scorecard as a table, with all that is needed to redo a probability."""

from collections.abc import Iterator

from msgspec.structs import fields

from service.domain.versions.points import PointsBin, PointsScorecard
from service.files.writer import OutputColumn, TableFormat, type_for, write_table

_OF_A_BIN = {x.name: type_for(x.type) for x in fields(PointsBin) if x.name != "curves"}
# These are filled in on the first row only, whose `points` are the base points.
_SCALE = ("scale_points", "scale_odds", "scale_pdo")
_OF_THE_CARD = ("model", *_SCALE, "warning")


def write_scorecard(card: PointsScorecard, form: TableFormat) -> Iterator[bytes]:
    curves = sorted({name for field in card.fields for x in field.bins for name in x.curves})
    names = ["field", *_OF_A_BIN, *curves, "formula", "missing_codes", *_OF_THE_CARD]
    warning = " ".join(x.detail for x in card.warnings) or None
    heading = zip(
        _OF_THE_CARD, (card.model, card.points, card.odds, card.pdo, warning), strict=True
    )
    rows = [{"bin": "base points", "kind": "base", "points": card.base_points, **dict(heading)}]
    for field in card.fields:
        codes = "; ".join(map(str, field.missing_codes)) or None
        own = {"field": field.field, "formula": field.formula, "missing_codes": codes}
        rows += [
            own | {name: getattr(x, name) for name in _OF_A_BIN} | x.curves for x in field.bins
        ]
    types = _OF_A_BIN | dict.fromkeys([*curves, *_SCALE], "float64")
    # Only a category's value is escaped wherever a reader could take it for something else.
    columns = [OutputColumn(x, types.get(x, "string"), is_copied=x != "value") for x in names]
    return write_table(columns, [[[row.get(name) for row in rows] for name in names]], form)
