"""Whatever `Policy` declares is in the form, the table and the warning about dropped keys."""

import msgspec
import pytest

from service.domain.decisioning.policy import Policy
from service.domain.decisioning.policy_keys import keys_of
from service.domain.versions.changes import policy_warnings
from tests.support.api import APPLICANT
from tests.support.visitor import Visitor

SAVE = "Save and see the effect"
SAMPLES = {
    "probability": 0.25,
    "rate": 0.125,
    "money": 500,
    "multiple": 0.5,
    "flag": True,
    "text": "Sample",
    "band": [0.25, 0.75],
    "field": "current_debt",
    "numeric_field": "annual_income",
    "field_value": 40000,
    "formula": "0.125",
    "formulas": {"spare": "annual_income - current_debt"},
    "permission": False,
    "yes_or_no": False,
    "codes": ["Sample"],
    "applicant": APPLICANT,
}
ALWAYS = "current_debt >= 0"


def sample(keys):
    def value(key):
        if key.inner_keys:
            return sample(key.inner_keys) if key.kind == "section" else [sample(key.inner_keys)]
        return next(iter(key.choices)) if key.choices else SAMPLES[key.kind]

    return {key.name: value(key) for key in keys}


def paths(keys, prefix=()):
    for key in keys:
        if key.kind == "section":
            yield from paths(key.inner_keys, (*prefix, key.name))
        else:
            yield (*prefix, key.name), key


@pytest.fixture(params=["cutoff", "refer_between"])
def left_out(request):
    """These two exclude each other."""
    return request.param


@pytest.fixture
def policy(left_out):
    full = sample(key for key in keys_of(Policy) if key.name != left_out)
    # Some samples must fit the others. The rule refers, so that the test has a line to expect.
    full["grades"].append({"name": "Last"})
    full["rules"][0]["then"] = "refer"
    [cap], [floor], [test] = full["line"]["caps"], full["line"]["floors"], full["tests"]
    by_field = {name: cap.pop(name) for name in ("field", "times")}
    full["line"]["caps"] = [by_field, cap | {"amount": "900", "when": ALWAYS}]
    floor |= {"id": "Least", "when": ALWAYS}
    test["expect"] |= {"decision": "refer", "limited_by": "grades"}
    return full


def test_the_form_keeps_every_key(new_api, policy):
    lender = new_api().with_repaid_book()
    lender.set_policy(policy)
    page = Visitor(lender).open("/policy").press(SAVE, {"line.max": "9000"})
    page.press("Promote version 3")
    assert lender.get("/v1/policy") == policy | {"line": policy["line"] | {"max": 9000}}


def test_every_key_is_in_the_table_and_every_safeguard_is_missed(new_api, policy, left_out):
    lender = new_api().with_repaid_book()
    lender.set_policy(policy)
    page = Visitor(lender).open("/versions/2").text
    [dropped] = policy_warnings(msgspec.convert(policy, Policy), Policy(), is_an_edit=True)
    for _, key in (x for x in paths(keys_of(Policy)) if x[0] != (left_out,)):
        assert key.label in page
        name = key.label.lower() if key.kind in ("list", "formulas") else key.label
        assert (name in dropped.detail) == key.is_safeguard, name
