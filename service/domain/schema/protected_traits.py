"""Recognises a column or a field that holds a trait that lending law protects."""

from collections import Counter

from service.domain.schema.fields import Field
from service.domain.schema.vocabulary import says, words
from service.domain.text import folded

_TRAITS = ("age", "sex", "race", "national_origin", "religion", "marital_status", "disability")
_KNOWN_BY_VALUES = ("sex", "race", "marital_status", "religion")
_MOST_VALUES = 20
_INITIALS_OF_SEX = ({"m", "f"}, {"h", "m"}, {"h", "f"}, {"m", "w"})


def _by_header(header: str, trait: str) -> bool:
    text = words("no_trait").cut_from(header)
    # An account has an age too.
    if trait == "age" and words("thing").occur_in(text) and not words("person").occur_in(text):
        return False
    return words(trait).occur_in(text) or says(text, trait, "person")


def _by_values(spellings: Counter[str], filled: int, trait: str) -> bool:
    if len(spellings) > _MOST_VALUES:
        return False
    two_commonest = dict(spellings.most_common(2))
    if trait == "sex" and set(map(folded, two_commonest)) in _INITIALS_OF_SEX:
        return sum(two_commonest.values()) >= 0.9 * filled
    known = words(f"values_of_{trait}")
    counts = [count for value, count in spellings.items() if known.occur_in(value)]
    return sum(counts) > filled * (0.3 if len(counts) > 1 or trait != "race" else 0.6)


def protected_trait(header: str, spellings: Counter[str], filled: int) -> tuple[str, str] | None:
    """Returns the trait and the reason, such as "its header looks like sex"."""
    found = [(x, "its header looks") for x in _TRAITS if _by_header(header, x)]
    found += [(x, "its values look") for x in _KNOWN_BY_VALUES if _by_values(spellings, filled, x)]
    return next(((trait, f"{sign} like {trait.replace('_', ' ')}") for trait, sign in found), None)


def trait_of(field: Field) -> tuple[str, str] | None:
    """A field that the lender monitors counts too."""
    values = Counter(field.values)
    found = (protected_trait(x, values, len(values)) for x in (field.name, field.label))
    return next(filter(None, found), ("", "it is monitored") if field.is_monitored else None)
