"""Advises the user which options to give when a proposal lacks an id or a target."""

from collections.abc import Collection, Iterator, Mapping

from service.domain.advice import ANY_COLUMN, Advice, ColumnOption, Remark
from service.domain.schema.vocabulary import is_applicants_fact, is_understood, says, words
from service.domain.text import listed, quoted
from service.files.proposal.column_summary import FEW_VALUES, Column
from service.files.proposal.exclusion_reasons import leak_reason
from service.files.proposal.labels import advice_for, word_labels
from service.files.proposal.roles import OPTIONS, ROLE_TITLES, Role, Roles, is_target_like

_LISTED = 4
_LABELS: tuple[ColumnOption, ...] = ("approved", "defaulted")


def is_loan_amount(column: Column) -> bool:
    is_named = says(column.header, "loan_amount", "asked") or says(column.header, "asked", "line")
    return is_named and column.is_numeric and len(column.spellings) > 1


def _target_rank(column: Column) -> tuple[int, bool, int]:
    """A target tends to have two values, a bare name such as Card, and the last position."""
    return len(column.spellings), not says(column.header, "neutral"), -column.position


def suggest_targets(free: list[Column], roles: Roles, must_find: bool) -> Iterator[Remark]:
    """Suggests likely targets among `free`, the columns that have no role."""
    few = [x for x in free if x.header and 1 < len(x.spellings) <= FEW_VALUES]
    likely = [x for x in few if is_target_like(x)]
    if must_find and not likely:
        likely = [x for x in few if len(x.spellings) <= 5 and not is_applicants_fact(x.header)]
    found: Roles = {name: role for name, role in roles.items() if name in _LABELS}
    likely = [x for x in likely if not (x.protected_trait or leak_reason(x, found))]
    for column in sorted(likely, key=_target_rank)[:_LISTED]:
        suggested = [name for name in _LABELS if word_labels(column, name)] or _LABELS
        if not (wanted := [name for name in suggested if name not in roles]):
            continue
        counts, header = column.spellings.most_common(), quoted(column.header)
        shares = listed((f"{quoted(x)} in {count / column.filled:.0%}" for x, count in counts), 6)
        yield f"A likely target is {header}. It holds {shares}."
        for name in wanted:
            by_words = [value for value, label in word_labels(column, name).items() if label]
            # Without such words, approvals are taken to be common and defaults to be rare.
            values = by_words or [counts[0 if name == "approved" else -1][0]]
            purpose = f"If {listed(map(quoted, values))} under {header} means {name}"
            yield advice_for(purpose, name, column, values)
    if must_find and not likely:
        yield from (Advice(f"To name {ROLE_TITLES[x]}", x, "COLUMN=VALUE") for x in _LABELS)


def offer_candidates(candidates: Mapping[str, list[Role]]) -> Iterator[Remark]:
    for name, found in candidates.items():
        headers = listed(quoted(role.column.header) for role in found)
        yield f"Each of {headers} could be {ROLE_TITLES[name]}, so none is taken."
        for column, _, labels in found:
            purpose = f"To take {quoted(column.header)} as {ROLE_TITLES[name]}"
            yield advice_for(
                purpose, OPTIONS[name], column, (x for x, y in (labels or {}).items() if y)
            )


def _role_advice(name: str, columns: list[Column]) -> list[Advice]:
    title, option = ROLE_TITLES[name], OPTIONS[name]
    found = [advice_for(f"If {quoted(x.header)} is {title}", option, x) for x in columns[:_LISTED]]
    return found or [Advice(f"If a column is {title}", option, ANY_COLUMN)]


def suggest_roles(free: list[Column], roles: Roles, tied: Collection[str]) -> Iterator[Remark]:
    free = [x for x in free if x.header and x.filled and not x.protected_trait]
    known = {*roles, *tied} | ({"defaulted"} if "default_date" in roles else set())
    if "external_id" not in known:
        ids = [
            x
            for x in free
            if x.could_be_an_id and not (is_understood(x.header) or says(x.header, "name"))
        ]
        yield (
            "The book has no id, so no later file can correct a record or give its outcome. "
            "An id must be named before the first import."
        )
        yield from _role_advice("external_id", ids)
    if "approved" not in known:
        yield "No column looks like the decision, so that will not be learned."
    if not tied:
        yield from suggest_targets(free, roles, must_find=known.isdisjoint(_LABELS))
    if "credit_line" not in known:
        amounts = [x for x in free if x.is_numeric and len(x.spellings) > 2]
        likely = list(filter(is_loan_amount, amounts))
        likely += [x for x in amounts if words("line").occur_in(x.header) and x not in likely]
        if not likely and known.isdisjoint(_LABELS):
            likely = [x for x in reversed(amounts) if not is_applicants_fact(x.header)]
        yield "No column looks like the credit line, so that will not be learned."
        yield from _role_advice("credit_line", likely)
