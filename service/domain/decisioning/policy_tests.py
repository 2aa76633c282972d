"""Runs the tests that a policy carries."""

from typing import NamedTuple

from service.domain.decisioning.decider import Decider
from service.domain.decisioning.decision import Decision
from service.domain.decisioning.policy import PolicyTest
from service.domain.decisioning.policy_keys import settings_of
from service.domain.schema.matrix import matrix_of
from service.domain.text import listed, quoted
from service.domain.validation import invalid

TEST_FAILED = "policy_test_failed"


class PolicyTestResult(NamedTuple):
    test: PolicyTest
    decision: Decision
    # None if the test passed.
    failure: str | None


def run_tests(decider: Decider) -> list[PolicyTestResult]:
    if not (tests := decider.scorecard.policy.tests):
        return []
    decisions = decider.decide(matrix_of(decider.schema, [test.applicant for test in tests]))
    return [PolicyTestResult(t, x, _failure(t, x)) for t, x in zip(tests, decisions, strict=True)]


def check_tests_pass(decider: Decider) -> None:
    results = enumerate(run_tests(decider))
    if failures := {f"tests.{index}": [x.failure] for index, x in results if x.failure}:
        raise invalid(failures, TEST_FAILED)


def _failure(test: PolicyTest, decision: Decision) -> str | None:
    codes, differences = [reason.code for reason in decision.reasons], []
    for _, key, expected, _ in settings_of(test.expect):
        if key != "reasons" and (found := getattr(decision, key)) != expected:
            differences.append(f"{key} is {quoted(found)}, not {quoted(expected)}")
        elif key == "reasons" and not ({*expected} <= {*codes} if expected else not codes):
            differences.append(
                f"reasons are {listed(codes) or 'none'}, not {listed(expected) or 'none'}"
            )
    return f"The test {quoted(test.name)} fails: {'; '.join(differences)}." if differences else None
