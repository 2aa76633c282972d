"""Recognises a column that holds a trait that lending law protects."""

from service.domain.schema.vocabulary import says, words
from service.domain.text import folded
from service.files.proposal.column_summary import FEW_VALUES, Column

_TRAITS = ("age", "sex", "race", "national_origin", "religion", "marital_status", "disability")
_KNOWN_BY_VALUES = ("sex", "race", "marital_status", "religion")
_INITIALS_OF_SEX = ({"m", "f"}, {"h", "m"}, {"h", "f"}, {"m", "w"})


def _by_header(header: str, trait: str) -> bool:
    text = words("no_trait").cut_from(header)
    # An account has an age too.
    if trait == "age" and words("thing").occur_in(text) and not words("person").occur_in(text):
        return False
    return words(trait).occur_in(text) or says(text, trait, "person")


def _by_values(column: Column, trait: str) -> bool:
    if len(column.spellings) > FEW_VALUES:
        return False
    two_commonest = dict(column.spellings.most_common(2))
    if trait == "sex" and set(map(folded, two_commonest)) in _INITIALS_OF_SEX:
        return sum(two_commonest.values()) >= 0.9 * column.filled
    known = words(f"values_of_{trait}")
    counts = [count for value, count in column.spellings.items() if known.occur_in(value)]
    return sum(counts) > column.filled * (0.3 if len(counts) > 1 or trait != "race" else 0.6)


def protected_trait(column: Column) -> tuple[str, str] | None:
    """Returns the trait and the reason, such as "its header looks like sex"."""
    found = [(x, "its header looks") for x in _TRAITS if _by_header(column.header, x)]
    found += [(x, "its values look") for x in _KNOWN_BY_VALUES if _by_values(column, x)]
    return next(((trait, f"{sign} like {trait.replace('_', ' ')}") for trait, sign in found), None)
