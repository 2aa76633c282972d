"""A decision worked out from a version's JSON by the manual's rules. It imports no service code."""

import math
import operator
from fractions import Fraction

TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
TESTS |= {"==": operator.eq, "!=": operator.ne, "in": lambda x, values: x in values}


def exact(x):
    if isinstance(x, list):
        return list(map(exact, x))
    return Fraction(str(x)) if type(x) in (int, float) else x


def values_of(schema, applicant):
    values = {}
    for name, field in schema["fields"].items():
        x = applicant.get(name)
        values[name] = None if x in field.get("missing_codes", []) else exact(x)
    for name, field in schema.get("derived", {}).items():
        a, b = (values[operand] for operand in field.get("ratio") or field["product"])
        unknown = a is None or b is None or ("ratio" in field and b == 0)
        values[name] = None if unknown else a / b if "ratio" in field else a * b
    return values


def feature(term, values):
    if term["kind"] == "intercept":
        return 1
    x = values[term["field"]]
    if x is None:
        return term["when_missing"]
    if term["kind"] == "missing":
        return 0
    if term["kind"] == "category":
        return x == term["value"]
    if term["kind"] == "step":
        return TESTS[term["op"]](x, exact(term["threshold"]))
    x = x if term.get("low") is None else max(x, term["low"])
    x = x if term.get("high") is None else min(x, term["high"])
    if term["kind"] == "log":
        return math.log(1 + x)
    return x - term["low"] if term["kind"] == "ramp" else x ** term.get("power", 1)


def parts(model, values):
    found = {}
    for term in model["terms"]:
        found[term["field"]] = found.get(term["field"], 0) + term["weight"] * feature(term, values)
    return found


def is_unfamiliar(version, values):
    schema = version["schema"]
    for name, field in (schema["fields"] | schema.get("derived", {})).items():
        if field.get("use", "score") == "score":
            counts = version["profile"][name]["counts"]
            if values[name] is None:
                if not counts[-1]:
                    return True
            elif "values" in field and not counts[field["values"].index(values[name])]:
                return True
    return False


def is_unlike_borrowers(version, values, score):
    borrowers, fields = version["risk"]["borrowers"], version["schema"]["fields"]
    for name, seen in borrowers["profile"].items():
        if (x := values[name]) is None:
            is_unusual = not seen["counts"][-1]
        elif name in borrowers["ranges"]:
            low, high = borrowers["ranges"][name]
            is_unusual = not low <= x <= high
        else:
            is_unusual = not seen["counts"][fields[name].get("values", [False, True]).index(x)]
        if is_unusual:
            return True
    least = borrowers["least_approval_score"]
    return least is not None and score < least


def _furthest_short(lead):
    return [name for name in sorted(lead, key=lead.get) if lead[name] < -1e-9][:4]


def score_reasons(version, values):
    model, policy = version["approval"], version["policy"]
    bar, cutoff = policy.get("refer_between", [0, policy.get("cutoff")])[1], 0
    if bar is not None:
        calibration = model["calibration"]
        cutoff = (math.log(bar / (1 - bar)) - calibration["offset"]) / calibration["slope"]
    bands = model["references"]
    reference = next((band for band in bands if band["from_score"] > cutoff), bands[-1])["fields"]
    own = parts(model, values)
    return _furthest_short({name: own[name] - reference[name] for name in reference})


def risk_reasons(version, values):
    model, limits = version["risk"], version["policy"]["risk"]
    bar = limits.get("refer_above", limits.get("decline_above"))
    bands, cutoff = model["references"], math.log(bar / (1 - bar))
    reference = next((band for band in bands if band["from_score"] < cutoff), bands[-1])["fields"]
    own = parts(model, values)
    return _furthest_short({name: reference[name] - own[name] for name in reference})


def strictest(verdicts):
    return next(name for name in ("decline", "refer", "approve") if name in verdicts)


def by_approval(policy, score, probability):
    if band := policy.get("refer_between"):
        return (
            "decline" if probability < band[0] else "approve" if probability > band[1] else "refer"
        )
    passes = probability >= policy["cutoff"] if "cutoff" in policy else score > 0
    return "approve" if passes else "decline"


def by_risk(limits, risk):
    if risk > limits.get("decline_above", 1):
        return "decline"
    return "refer" if risk > limits.get("refer_above", 1) else "approve"


def decide(version, applicant):
    """For a version with an approval model and a line model, and perhaps a risk model."""
    policy, values = version["policy"], values_of(version["schema"], applicant)
    score, estimate = (sum(parts(version[name], values).values()) for name in ("approval", "line"))
    calibration = version["approval"]["calibration"]
    probability = 1 / (1 + math.exp(-calibration["slope"] * score - calibration["offset"]))
    verdict, is_unusual = by_approval(policy, score, probability), is_unfamiliar(version, values)
    risk, grade = None, {}
    if version.get("risk"):
        risk = 1 / (1 + math.exp(-sum(parts(version["risk"], values).values())))
        grade = next((x for x in policy.get("grades", []) if risk <= x.get("up_to", 1)), {})
        if (limits := policy.get("risk", {})).get("replaces_approval"):
            verdict, is_unusual = (
                "approve",
                is_unusual or is_unlike_borrowers(version, values, score),
            )
        verdict = strictest({verdict, by_risk(limits, risk)})
    unfamiliar = policy.get("unfamiliar", "refer") == "refer" and is_unusual
    verdicts = {"refer" if unfamiliar else verdict}
    for rule in policy.get("rules", []):
        known = [test for test in rule["when"] if values[test["field"]] is not None]
        if all(TESTS[test["op"]](values[test["field"]], exact(test["value"])) for test in known):
            verdicts.add(rule["then"] if len(known) == len(rule["when"]) else "refer")
    terms = policy.get("line", {})
    unit, least = Fraction(1, 10 ** version["currency_digits"]), exact(terms.get("min", 0))
    most = exact(terms.get("max", max(version["line"]["largest"], least)))
    line = min(max(Fraction(f"{estimate:.9f}"), least), most, exact(grade.get("max_line", most)))
    for cap in terms.get("caps", []):
        if values[cap["field"]] is None:
            verdicts.add("refer")
            continue
        line = min(line, max(values[cap["field"]] * exact(cap["times"]), 0))
        if line < least:
            verdicts.add("decline")
    step = exact(terms.get("round_to", unit))
    line = float(max(line // step * step // unit * unit, least))
    if line == 0:
        verdicts.add("refer")
    decision = strictest(verdicts)
    return {
        "decision": decision,
        "credit_line": None if decision == "decline" else line,
        "approval_score": score,
        "approval_probability": probability,
        "line_estimate": estimate,
        "default_probability": risk,
        "grade": grade.get("name"),
        "interest_rate": grade.get("interest_rate"),
    }
