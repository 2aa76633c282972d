from functools import partial

import pytest

from service.console.three_way_merge import Merge


def rules(**limits):
    def when(values):
        return [{"field": f, "op": ">", "value": x} for f, x in zip("xy", values, strict=True)]

    return {"rules": [{"id": name, "when": when(values)} for name, values in limits.items()]}


def grades(**rates):
    return {"grades": [{"name": name, "interest_rate": rate} for name, rate in rates.items()]}


def band(*ends):
    return {"refer_between": list(ends)}


def values(**formulas):
    return {"values": formulas}


def limits(kind, **amounts):
    return {"line": {kind: [{"id": name, "amount": x} for name, x in amounts.items()]}}


def expecting(**lines):
    return {"tests": [{"name": name, "expect": {"credit_line": x}} for name, x in lines.items()]}


def field(**spec):
    return {"fields": {"debt": spec}}


@pytest.mark.parametrize(
    ("base", "one", "other", "merged"),
    [
        (band(0.3, 0.7), band(0.2, 0.7), band(0.3, 0.8), band(0.2, 0.8)),
        ({}, {"line": {"max": 9}}, {"line": {"min": 1}}, {"line": {"min": 1, "max": 9}}),
        ({"cutoff": 0.5}, {"cutoff": 0.6}, {"cutoff": 0.6}, {"cutoff": 0.6}),
        (rules(a=(1, 1), b=(1, 1)), rules(a=(2, 1), b=(1, 1)), rules(a=(1, 1)), rules(a=(2, 1))),
        (rules(a=(1, 1), b=(1, 1)), rules(b=(1, 1)), rules(b=(2, 1)), rules(b=(2, 1))),
        (grades(A=1, C=3), grades(B=1, C=3), grades(B=1, C=4), grades(B=1, C=4)),
        (grades(A=1, C=3), grades(A=1, B=2, C=3), grades(A=1, C=4), grades(A=1, B=2, C=4)),
        ({}, values(a="1"), values(b="2"), values(a="1", b="2")),
        *(
            (of(a=1, b=1), of(a=2, b=1), of(a=1, b=2), of(a=2, b=2))
            for of in (values, expecting, partial(limits, "caps"), partial(limits, "floors"))
        ),
        (field(), field(label="Debt"), field(min=0), field(label="Debt", min=0)),
    ],
)
def test_independent_edits_both_stay(base, one, other, merged):
    for mine, theirs in ((one, other), (other, one)):
        assert (Merge(base, mine, theirs).document, Merge(base, mine, theirs).conflicts.rows) == (
            merged,
            [],
        )


@pytest.mark.parametrize(
    ("base", "one", "other", "title", "shown"),
    [
        (band(0.3, 0.7), band(0.2, 0.7), band(0.1, 0.7), "Refer from probability", "0.1"),
        (band(0.3, 0.7), {}, band(0.3, 0.8), "Referral band", "0.3 and 0.8"),
        (rules(a=(1, 1)), rules(a=(2, 1)), rules(a=(1, 3)), "Rule a", "x > 1 and y > 3"),
        (rules(a=(1, 1)), rules(b=(1, 1)), rules(a=(1, 3)), "Rule a", "y > 3"),
        ({}, rules(a=(1, 1)), rules(a=(1, 3)), "Rule a", "y > 3"),
        (values(a="1"), values(a="2"), values(a="3"), "Value a", "3"),
        (expecting(a=1), expecting(a=2), expecting(a=3), "Test a", "credit line: 3"),
        (grades(A=1), {}, grades(A=2), "Grade A", "interest rate: 2"),
        ({"line": {"max": 5}}, {}, {"line": {"max": 7}}, "Largest line", "7"),
        (field(), {"fields": {"owed": {}}}, field(min=0), "Field debt", "min: 0"),
    ],
)
def test_edits_to_one_thing_are_a_conflict_with_both_values(base, one, other, title, shown):
    [(name, theirs, mine)] = Merge(base, one, other).conflicts.rows
    assert (name, shown in theirs, Merge(base, one, other).document) == (title, True, one)
    assert Merge(base, other, one).conflicts.rows == [(title, mine, theirs)]


@pytest.mark.parametrize(
    ("base", "renamed", "other", "title", "shown"),
    [
        (rules(a=(1, 1)), rules(b=(1, 1)), {}, "Rule a", "Removed"),
        (
            rules(a=(1, 1)),
            rules(b=(1, 1)),
            rules(c=(1, 3)),
            "Rule a",
            "id: c, when: x > 1 and y > 3",
        ),
        (grades(A=1, C=3), grades(b=1, C=3), grades(C=3), "Grade A", "Removed"),
        (field(), {"fields": {"b": {}}}, {"fields": {"owed": {"min": 0}}}, "Field debt", "owed"),
    ],
)
def test_renaming_what_the_other_removes_or_renames_is_a_conflict(
    base, renamed, other, title, shown
):
    [(name, theirs, mine)] = Merge(base, renamed, other).conflicts.rows
    assert (name, shown in theirs, "renamed to b" in mine) == (title, True, True)
    assert Merge(base, other, renamed).conflicts.rows == [(title, mine, theirs)]
