"""The lending example of the Decision Model and Notation standard, as a policy on no model.

Its figures are those of the standard's compatibility kit (dmn-tck/tck, `0004-lending`, CC BY-SA).
It scores age and marital status, which a real lender may not do.
"""

import random

_MONEY = {"type": "number", "min": 0}
SCHEMA = {
    "fields": {
        name: spec | {"use": "rules"}
        for name, spec in {
            "age": {"type": "integer", "min": 18},
            "marital_status": {"type": "category", "values": ["single", "married"]},
            "employment": {
                "type": "category",
                "values": ["unemployed", "student", "self-employed", "employed"],
            },
            "existing_customer": {"type": "boolean"},
            "income": _MONEY,
            "expenses": _MONEY,
            "repayments": _MONEY,
            "bureau_score": {"type": "integer"},
            "bankrupt": {"type": "boolean"},
            "product": {"type": "category", "values": ["standard", "special"]},
            "amount": _MONEY,
            "rate": {"type": "number", "min": 0},
            "months": {"type": "integer", "min": 1},
        }.items()
    },
    "requested": "amount",
}


def _by_bureau_score(high_under, medium_up_to):
    return (
        f"CASE WHEN bureau_score < {high_under} THEN 'high' "
        f"WHEN bureau_score <= {medium_up_to} THEN 'medium' ELSE 'low' END"
    )


POLICY = {
    "otherwise": "approve",
    "values": {
        "score": """
            CASE WHEN age <= 21 THEN 32 WHEN age <= 25 THEN 35 WHEN age <= 35 THEN 40
                 WHEN age <= 49 THEN 43 ELSE 48 END
            + CASE marital_status WHEN 'single' THEN 25 ELSE 45 END
            + CASE employment WHEN 'unemployed' THEN 15 WHEN 'student' THEN 18
                              WHEN 'self-employed' THEN 36 ELSE 45 END""",
        "risk": f"""
            CASE WHEN existing_customer AND score <= 100 THEN {_by_bureau_score(580, 600)}
                 WHEN existing_customer THEN {_by_bureau_score(590, 615)}
                 WHEN score < 120 THEN {_by_bureau_score(590, 610)}
                 WHEN score <= 130 THEN {_by_bureau_score(600, 625)}
                 ELSE 'very low' END""",
        "payment": "PAYMENT(amount, rate / 12, months)",
        "installment": "payment + CASE product WHEN 'standard' THEN 20 ELSE 25 END",
        "affordable": """
            (income - expenses - repayments)
            * CASE risk WHEN 'high' THEN 0.6 WHEN 'medium' THEN 0.7 ELSE 0.8 END > installment""",
    },
    "rules": [
        {"id": name, "when": when, "then": then, "reason": reason}
        for name, when, then, reason in [
            ("unaffordable", "NOT affordable", "decline", "Income is too low for the installment"),
            ("bankrupt", "bankrupt", "decline", "Bankruptcy"),
            ("high_risk", "risk = 'high'", "refer", "The risk is high"),
            ("low_score", "bureau_score < 580", "refer", "The bureau score is low"),
        ]
    ],
}

KIT_CASE = {
    "age": 35,
    "marital_status": "married",
    "employment": "employed",
    "existing_customer": True,
    "income": 6000,
    "expenses": 2000,
    "repayments": 0,
    "bureau_score": 649,
    "bankrupt": False,
    "product": "standard",
    "amount": 350_000,
    "rate": 0.0395,
    "months": 360,
}


def synthetic_applicants(count):
    draw = random.Random(0)
    categories = {name: x["values"] for name, x in SCHEMA["fields"].items() if "values" in x}
    return [
        {
            **{name: draw.choice(values) for name, values in categories.items()},
            "age": draw.randint(18, 70),
            "existing_customer": draw.random() < 0.5,
            "income": round(draw.uniform(2000, 9000), 2),
            "expenses": round(draw.uniform(500, 2500), 2),
            "repayments": draw.choice([0, 150, 420.5]),
            "bureau_score": draw.randint(540, 760),
            "bankrupt": draw.random() < 0.03,
            "amount": 1000 * draw.randint(10, 300),
            "rate": draw.randint(250, 900) / 10_000,
            "months": draw.choice([120, 180, 240, 360]),
        }
        for _ in range(count)
    ]
