"""A version's policy as SQL expressions. Each function names the code that it must agree with."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from service.domain.decisioning.credit_lines import LineLimits
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.out_of_distribution import OutOfDistributionCheck
from service.domain.decisioning.policy import CREDIT_LINE, GRADE, MOST_INTEREST_RATE, RATE, Grade
from service.domain.decisioning.policy_formulas import LineLimit
from service.domain.decisioning.rounding import PLACES
from service.domain.decisioning.scorecard import APPROVAL, LINE, RISK
from service.domain.formulas.sql import compared
from service.domain.formulas.sql_expressions import (
    NULL_NUMBER,
    NULL_TEXT,
    Operand,
    any_of,
    case,
    floor,
    in_pairs,
    is_in,
    is_null,
    named,
    nearest,
    sql,
)
from service.domain.formulas.tree import Formula
from service.domain.versions.sql_models import SqlModels, probability_of

# Stands for infinity, which the engines spell in different ways.
_NO_LIMIT = 1e300


class _Verdicts(NamedTuple):
    """Conditions, in which NULL counts as false."""

    declines: list[Operand]
    refers: list[Operand]


def policy_outputs(decider: Decider, models: SqlModels) -> dict[str, Operand]:
    """As `Underwriter` and `apply_hits`."""
    underwriter, known, hits = decider.underwriter, models.known, _Verdicts([], [])
    by_models = _model_verdicts(decider, models)
    known[GRADE], known[RATE], known[CREDIT_LINE] = NULL_TEXT, NULL_NUMBER, NULL_NUMBER
    if grades := underwriter.grades:
        known[GRADE] = named(_by_grade(grades, [x.name for x in grades], models), "grade")
        rates = [NULL_NUMBER if x.interest_rate is None else x.interest_rate for x in grades]
        known[RATE] = named(_by_grade(grades, rates, models), "interest_rate")
    if underwriter.rate:
        rate = sql("COALESCE(x, missing)", x=models.write(underwriter.rate), missing=NULL_NUMBER)
        rate = sql(f"CASE WHEN x BETWEEN 0 AND {MOST_INTEREST_RATE} THEN ABS(x) END", x=rate)
        known[RATE] = named(rate, "interest_rate")
        hits.refers.append(is_null(known[RATE]))
    line = _line(decider, models, hits) if underwriter.has_lines else NULL_NUMBER
    for rule in underwriter.rules:
        holds = named(models.write(rule.formula), "rule")
        (hits.declines if rule.rule.then == "decline" else hits.refers).append(holds)
        hits.refers.append(is_null(holds))
    verdicts = [
        (any_of(hits.declines), "decline"),
        (named(any_of([*_unfamiliar(decider, models)]), "is_unfamiliar"), "refer"),
        (any_of(by_models.declines), "decline"),
        (any_of([*by_models.refers, *hits.refers, compared(line, "=", 0.0)]), "refer"),
    ]
    decision = named(case(verdicts, "approve"), "decision")
    return {
        "decision": decision,
        "credit_line": case([(compared(decision, "!=", "decline"), line)]),
        "grade": known[GRADE],
        "interest_rate": known[RATE],
    }


def _model_verdicts(decider: Decider, models: SqlModels) -> _Verdicts:
    """As `Approval` and `Risk`."""
    verdicts, policy = _Verdicts([], [not decider.can_approve]), decider.scorecard.policy
    if approval := decider.scorecard.approval:
        score, line = models.outputs[APPROVAL.output], approval.calibration
        log_odds = sql("slope * x + start", slope=line.slope, x=score, start=line.offset)
        probability = models.known["model.approval_probability"] = probability_of(log_odds)
        if decider.approval in decider.deciding_models:
            if band := policy.refer_between:
                verdicts.declines.append(compared(probability, "<", band[0]))
                verdicts.refers.append(compared(probability, "<=", band[1]))
            elif policy.cutoff is None:
                verdicts.declines.append(compared(score, "<=", 0.0))
            else:
                verdicts.declines.append(compared(probability, "<", policy.cutoff))
    if (risk := decider.risk) and risk.is_deciding:
        verdicts.declines.append(compared(models.outputs[RISK.output], ">", risk.declines_above))
        verdicts.refers.append(compared(models.outputs[RISK.output], ">", risk.approves_up_to))
    return verdicts


def _unfamiliar(decider: Decider, models: SqlModels) -> Iterator[Operand]:
    """As `OutOfDistributionCheck`, without the findings that are only warnings."""
    if decider.scorecard.policy.unfamiliar == "score":
        return
    fields, is_by_risk = (
        [*decider.schema.columns.values()],
        decider.deciding_models == [decider.risk],
    )
    check = OutOfDistributionCheck(decider.scorecard, decider.schema, is_by_risk)
    loans = check.loans if is_by_risk else None
    for seen in filter(None, (check.applicants, loans)):
        yield from (is_null(models.column(fields[n].name)) for n in seen.never_missing.nonzero()[0])
        for index, is_unseen in seen.unseen:
            field = fields[index]
            values = [
                field.values[n] if field.values else n for n in is_unseen.nonzero()[0].tolist()
            ]
            yield is_in(models.column(field.name), values)
    for op, ends in (("<", loans.low), (">", loans.high)) if loans else ():
        yield from (
            models.test(fields[n].name, op, ends[n]) for n in np.isfinite(ends).nonzero()[0]
        )
    if loans and decider.approval and check.least_score is not None:
        yield compared(models.outputs[APPROVAL.output], "<", check.least_score)


def _by_grade(grades: Sequence[Grade], values: Sequence[Operand], models: SqlModels) -> Operand:
    tests = (compared(models.outputs[RISK.output], "<=", x.up_to) for x in grades[:-1])
    return case(zip(tests, values[:-1], strict=True), values[-1])


def _line(decider: Decider, models: SqlModels, hits: _Verdicts) -> Operand:
    """As `LineLimits`, in ticks. Adds to `hits`, and sets the line that rules read."""
    limits, rounding, least = decider.limits, decider.limits.rounding, decider.limits.least_ticks
    undecided: list[Operand] = []

    def applied(limit: LineLimit, ticks: Formula, idle: float) -> Operand:
        found = models.write(ticks)
        if limit.when:
            undecided.append(is_null(holds := models.write(limit.when)))
            found = case([(holds, found)], idle)
        undecided.append(is_null(found))
        return sql("COALESCE(x, idle)", x=found, idle=idle)

    def down_to(step: int, ticks: Operand) -> Operand:
        steps = floor(sql("x / step", x=ticks, step=step))
        return sql("n * step", n=steps, step=step) if step > 1 else ticks

    def down_to_step(ticks: Operand) -> Operand:
        return down_to(rounding.unit, down_to(rounding.step, ticks))

    caps = [named(applied(*x, _NO_LIMIT), "cap") for x in limits.cap_ticks]
    stated: list[Operand] = [min(limits.most_ticks, _NO_LIMIT)]
    if grades := decider.underwriter.grades:
        stated.append(_by_grade(grades, limits.by_grade.clip(max=_NO_LIMIT).tolist(), models))
    allowed, asked, starts = _least([*stated, *caps]), [], []
    if requested := decider.schema.document.requested:
        given = _ticks_in(models.column(requested), 0.0, limits)
        asked.append(named(sql("COALESCE(x, idle)", x=given, idle=_NO_LIMIT), "requested"))
    if decider.scorecard.line:
        start = _ticks_in(models.outputs[LINE.output], 0.5 / 10**PLACES, limits)
        if requested and not limits.starts_from_model:
            start = case([(is_null(models.column(requested)), start)], _NO_LIMIT)
        starts.append(start)
    amounts = [least, down_to_step(_least([allowed, *asked, *starts]))]
    for pair in limits.floor_ticks:
        wanted = down_to(rounding.unit, _least([applied(*pair, -_NO_LIMIT), *asked]))
        hits.refers.append(is_above := sql("x > most AND x > 0", x=wanted, most=allowed))
        amounts.append(case([(is_above, down_to_step(allowed))], wanted))
    ticks = in_pairs(lambda a, b: sql("CASE WHEN a > b THEN a ELSE b END", a=a, b=b), amounts)
    amount = sql(
        "CASE WHEN x < most THEN x / one END", x=ticks, most=_NO_LIMIT / 2, one=rounding.one
    )
    line = named(amount, "credit_line")
    too_low = [compared(x, "<", least) for x in (*asked, *caps) if least]
    hits.declines.extend(too_low)
    hits.refers.extend(undecided)
    models.known[CREDIT_LINE] = case([(any_of([*too_low, *undecided]), None)], line)
    return line


def _least(numbers: Sequence[Operand]) -> Operand:
    return in_pairs(lambda a, b: sql("CASE WHEN a < b THEN a ELSE b END", a=a, b=b), numbers)


def _ticks_in(amount: Operand, slack: float, limits: LineLimits) -> Operand:
    """As `Rounding.ticks_in`."""
    n = nearest(sql("x * one", x=amount, one=(one := limits.rounding.one)))
    template = "CASE WHEN n / one - x > slack THEN n - 1 ELSE n END"
    return sql(template, n=n, one=one, x=amount, slack=slack)
