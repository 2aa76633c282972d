"""Proposes a field for a column: its type, its values and its missing codes."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from service.domain.schema.document import FieldSpec, Percent
from service.domain.schema.vocabulary import normalised_words, says, words
from service.domain.text import folded, listed, quoted
from service.domain.validation import text_error
from service.files.cells import AMBIGUOUS_WORDS, without_decimals
from service.files.proposal.column_summary import FEW_VALUES, MOST_CATEGORIES, Column
from service.files.proposal.labels import boolean_labels, covers, needs_map, with_gaps
from service.learning.terms import plain


class ProposedField(NamedTuple):
    spec: FieldSpec
    # Sentences on the choices that a person should check.
    remarks: list[str]
    # Translates words that the reader would not know, such as S for yes or a range of numbers.
    value_map: Mapping[str, bool | float | None] | None = None


def is_count(header: str) -> bool:
    first, _, rest = normalised_words(header).partition(" ")
    return words("count").occur_in(header) or bool(rest and words("number_of").are(first))


def is_boolean(column: Column) -> bool:
    if column.is_numeric and (len(column.spellings) < 2 or is_count(column.header)):
        return False
    labels = boolean_labels(column)
    # One typing error makes a bad row, but `maybe` or `none` is a third value.
    others = [count for value, count in column.spellings.items() if value not in labels]
    has_third = max(others, default=0) > 2 or "none" in map(folded, column.gaps)
    return covers(labels, column) and not has_third


def values_among_gaps(column: Column) -> list[str]:
    """Returns values that only look missing: `none` among words, or NA among codes like EU."""
    are_codes = all(re.fullmatch(r"[A-Z]{2,5}", value) for value in column.spellings)
    found = {
        folded(word): word
        for word, _ in reversed(column.gaps.most_common())
        if folded(word) in AMBIGUOUS_WORDS
        and (folded(word) != "na" or (are_codes and word == "NA"))
    }
    return sorted(found.values())


def gaps_beside(column: Column, values: tuple[str, ...]) -> list[str]:
    """The spellings that are still read as no value when the field has these values."""
    kept = {folded(value) for value in values if not text_error(value)}
    return [word for word in column.gaps if folded(word) not in kept]


def number_field(column: Column, percent: Percent | None) -> ProposedField:
    header, percent = column.header, percent if column.units["%"] else None
    codes: tuple[int | str, ...] = (*column.missing_codes, *column.missing_words)
    is_residence = words("years").occur_in(header) and words("residence").occur_in(header)
    has_floor = column.is_never_negative and not words("signed").occur_in(header)
    spec = FieldSpec(
        "integer" if column.whole and is_count(header) and not column.ranges else "number",
        required=False if codes or column.gaps else None,
        min=0 if has_floor else None,
        missing_codes=codes or None,
        features=("< 1", "> 5") if is_residence and not words("earlier").occur_in(header) else None,
        percent="points" if any("%" in text for text in column.ranges) else percent,
    )
    remarks = [f"{listed(map(quoted, codes))} seems to mean no value."] * bool(codes)
    if middles := listed(f"{quoted(text)} as {plain(x)}" for text, x in column.ranges.items()):
        remarks.append(f"Ranges are read as numbers: {middles}.")
    return ProposedField(spec, remarks, column.ranges)


def _is_nominal(column: Column) -> bool:
    """Whether the numbers name categories: purpose 4 is not twice purpose 2."""
    is_named = words("code", "kind").occur_in(column.header) or says(column.header, "nominal")
    is_few = column.whole and len(column.spellings) <= FEW_VALUES
    return is_named and is_few and not is_count(column.header)


def field_for(column: Column, trait: str | None, percent: Percent | None) -> ProposedField:
    """Of the protected traits, only age is a quantity. Any other number there is a code."""
    could_be_codes = column.whole and len(column.spellings) <= MOST_CATEGORIES
    is_coded = trait not in (None, "age") and could_be_codes
    if is_boolean(column):
        labels = boolean_labels(column)
        value_map = with_gaps(labels, column) if needs_map(labels, "") else None
        found = ProposedField(FieldSpec("boolean", False if column.gaps else None), [], value_map)
    elif column.is_numeric and not (_is_nominal(column) or is_coded or (trait and column.ranges)):
        found = number_field(column, percent)
    else:
        kept_words = values_among_gaps(column)
        codes = map(without_decimals, column.spellings) if column.is_numeric else column.spellings
        values = tuple(sorted({*codes, *kept_words}))
        spec = FieldSpec("category", False if gaps_beside(column, values) else None, values=values)
        remarks = [f"{listed(map(quoted, kept_words))} is kept as a value."] * bool(kept_words)
        if column.numeric and (words_too := list(column.not_numbers)):
            remarks.append(f"It is a category, because {quoted(words_too[0])} is not a number.")
        found = ProposedField(spec, remarks)
    if dropped := [x for x in gaps_beside(column, found.spec.values or ()) if x.isalpha()]:
        found.remarks.append(f"{listed(map(quoted, dropped))} is read as no value.")
    return found
