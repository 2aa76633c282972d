"""What to tell a person whose file shows nothing, or not everything, to learn."""

from collections.abc import Iterator

from service.domain.checks import shown
from service.domain.schema.vocabulary import is_applicants_fact, says, words
from service.files.proposal.grounds import gives_away
from service.files.proposal.labels import likely_options, option, worded
from service.files.proposal.roles import Roles, is_target_like
from service.files.proposal.survey import FEW_VALUES, Column
from service.files.proposal.traits import protected_trait

_MOST_NAMED = 4
_LABELS = ("approved", "defaulted")


def is_loan_amount(column: Column) -> bool:
    is_named = says(column.header, "loan_amount", "asked") or says(column.header, "asked", "line")
    return is_named and column.is_numeric and len(column.spellings) > 1


def _unlikeliness(column: Column) -> tuple[int, bool, int]:
    """A target tends to have two values, a bare name such as Card, and the last place."""
    return len(column.spellings), not says(column.header, "neutral"), -column.position


def on_likely_targets(free: list[Column], roles: Roles, must_find: bool) -> Iterator[str]:
    """`free` are the columns that have no role."""
    few = [x for x in free if x.header and 1 < len(x.spellings) <= FEW_VALUES]
    likely = [x for x in few if is_target_like(x)]
    if must_find and not likely:
        likely = [x for x in few if len(x.spellings) <= 5 and not is_applicants_fact(x.header)]
    found = {name: role for name, role in roles.items() if name in _LABELS}
    likely = [x for x in likely if not (protected_trait(x) or gives_away(x, found))]
    for column in sorted(likely, key=_unlikeliness)[:_MOST_NAMED]:
        spoken_of = [name for name in _LABELS if worded(column, name)] or _LABELS
        if wanted := [name for name in spoken_of if name not in roles]:
            shares, *options = likely_options(column, wanted)
            yield f"A likely target is {shown(column.header)}. {shares}"
            yield from (f"  {line}" for line in options)
    if must_find and not likely:
        yield "To name a target, give --approved COLUMN=VALUE or --defaulted COLUMN=VALUE."


def on_missing_targets(free: list[Column], roles: Roles) -> Iterator[str]:
    free = [x for x in free if x.header and x.filled and not protected_trait(x)]
    if "approved" not in roles:
        yield "No column looks like the decision, so that will not be learned."
    yield from on_likely_targets(free, roles, must_find=roles.keys().isdisjoint(_LABELS))
    if "credit_line" not in roles:
        amounts = [x for x in free if x.is_numeric and len(x.spellings) > 2]
        likely = list(filter(is_loan_amount, amounts))
        likely += [x for x in amounts if words("line").occur_in(x.header) and x not in likely]
        if not likely and roles.keys().isdisjoint(_LABELS):
            likely = [x for x in reversed(amounts) if not is_applicants_fact(x.header)]
        options = " or ".join(option("line", x) for x in likely[:_MOST_NAMED]) or "--line COLUMN"
        yield (
            "No column looks like the credit line, so that will not be learned. "
            f"If one is what was granted, give {options}."
        )
