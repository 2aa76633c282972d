import numpy as np
import pytest

from tests.support.tables import AMOUNTS, APPROVED, DEFAULTED, ROWS, as_csv, drawn, either

PROTECTED = """white black applicant_age custage DAYS_BIRTH CODE_GENDER is_female MaritalStatus
sexo edad estado_civil raza nacionalidad idade gênero raça cor âge sexe situation_familiale
nationalité Alter Geschlecht Familienstand Staatsangehörigkeit Konfession Schwerbehinderung"""
LATER = """amount_disbursed DisbursementGross balance principal_paid total_pymnt ChgOffPrinGr
recoveries int_rate loan_grade monto_desembolsado saldo_devedor Restschuld approved_by_score"""
LABELS = """rownames Unnamed:_0 FranchiseCode NAICS ZIP postal_code código_postal PLZ
account_no"""
FACTS = """account_age average_balance black_listed previous_defaults cb_person_default_on_file
credit_card_balance number_of_dependents total_credit_limit years_in_city ingresos Einkommen"""


def proposed(propose, headers):
    random = np.random.default_rng(0)
    columns = {header: random.integers(1, 9000, ROWS) for header in headers.split()}
    return propose({"id": range(ROWS), "approved": APPROVED} | columns)


def test_protected_traits_are_monitored_in_each_language(propose):
    fields = proposed(propose, PROTECTED).fields
    assert [name for name, spec in fields.items() if spec.get("use") != "monitor"] == ["income"]
    assert len(fields) == len(PROTECTED.split()) + 1


@pytest.mark.parametrize(
    "values",
    [("M", "F"), ("Mujer", "Hombre"), ("White", "Black", "Other"), ("ledig", "verheiratet")],
)
def test_values_reveal_a_trait_whatever_the_header(propose, values):
    assert propose({"v1": drawn(*values)}).fields["v1"]["use"] == "monitor"


@pytest.mark.parametrize("headers", [LATER, LABELS], ids=["later events", "ids and codes"])
def test_later_events_and_ids_are_left_out_with_a_reason(propose, headers):
    found = proposed(propose, headers)
    assert list(found.fields) == ["income"]
    assert all(" is left out: " in found.line_on(header) for header in headers.split())


def test_facts_with_headers_like_excluded_ones_are_scored(propose):
    fields = proposed(propose, FACTS).fields
    assert [spec.get("use") for spec in fields.values()] == [None] * (len(FACTS.split()) + 1)


@pytest.mark.parametrize(
    ("values", "why"),
    [
        (either(APPROVED & (AMOUNTS > 5000), AMOUNTS, ""), "only approved rows have it"),
        (either(APPROVED, AMOUNTS, 0), "tells approvals from declines 100.0%"),
        (either(APPROVED, "", drawn("a", "b")), "only declined rows have it"),
        (either(APPROVED, "k", "l"), "tells approvals from declines 100.0%"),
        (DEFAULTED * 90 + AMOUNTS % 7, "tells defaults from good loans"),
        (AMOUNTS * 0.75, "explains 100.0% of the lines"),
        (drawn("31/12/2020", "5 Jan 2021"), "holds dates"),
    ],
)
def test_a_column_is_left_out_for_its_values_whatever_its_header(propose, values, why):
    targets = {"approved": APPROVED, "default": DEFAULTED, "limit": AMOUNTS}
    found = propose({"xx": values} | targets)
    assert (list(found.fields), why in found.line_on("xx")) == (["income"], True)


def test_a_bureaus_score_that_all_but_decides_is_kept_with_a_caution(propose):
    found = propose({"fico": APPROVED * 200 + AMOUNTS % 97, "approved": APPROVED})
    assert "is scored" in found.line_on("fico") and "100.0% of the time" in found.line_on("fico")


def test_a_header_is_unconfirmed_unless_every_word_of_it_is_understood(propose):
    guesses = """wiek PrincipalWriteOffs LP_CustomerPayments BorrowerAPR GroupKey state home_state
    sba_appv LoanCurrentDaysDelinquent home_phone homeland residency Account region"""
    known = "annual_income Years_at_address debt_to_income_ratio number_of_dependents renda_mensal"
    fields = proposed(propose, f"{guesses} {known}").fields
    sure = [name for name, spec in fields.items() if not spec.get("unconfirmed")]
    assert sure == ["income", *known.lower().split()]


def test_codes_of_a_trait_are_a_category_and_an_age_is_a_number(propose):
    fields = propose({"race": drawn(1.0, 3.0, 5.0, 21.0), "age": drawn(20, 30, 44)}).fields
    assert (fields["race"]["values"], fields["age"]["type"]) == (["1", "21", "3", "5"], "number")


def test_words_with_a_few_numbers_are_a_category(propose):
    trend = [*range(31), *["rising", "steady", "falling"] * 1000]
    found = propose(as_csv({"income": range(len(trend)), "trend": trend})).fields["trend"]
    assert (found["type"], "rising" in found["values"]) == ("category", True)


def test_one_amount_with_a_sign_is_named_and_does_not_set_the_currency(propose):
    found = propose({"debt": ["€41,000", *AMOUNTS[1:]]})
    assert (found.currency, 'row 2 has "€41,000"' in found.notes[-1]) == ("USD", True)


@pytest.mark.parametrize(
    ("header", "values", "spec"),
    [
        ("dependents", drawn(0, 1, "3+"), {"type": "category", "values": ["0", "1", "3+"]}),
        ("inquiries", drawn(0, 1), {"type": "integer", "min": 0}),
        ("debt", drawn(-8000, 5, 900), {"type": "number"}),
        ("purpose", drawn(1, 2, 9), {"type": "category", "values": ["1", "2", "9"]}),
        ("guarantor", drawn("none", "parent"), {"type": "category", "values": ["none", "parent"]}),
        ("region", drawn("NA", "EU"), {"type": "category", "values": ["EU", "NA"]}),
        ("home", drawn("NA", "own", "Own"), {"type": "category", "required": False}),
        ("owner", drawn("oui", "non"), {"type": "boolean"}),
        ("plan", drawn("F", "N"), {"type": "category", "values": ["F", "N"]}),
        (
            "debt",
            drawn(5, 70, "Exempt"),
            {"required": False, "min": 0, "missing_codes": ["Exempt"]},
        ),
        ("debt", drawn(5, 70, 99999999, -1), {"min": 0, "missing_codes": [-1, 99999999]}),
        ("years_at_address", drawn(0.5, 7), {"min": 0, "features": ["< 1", "> 5"]}),
    ],
)
def test_a_column_gets_a_type_that_takes_all_its_values(propose, header, values, spec):
    found = propose({header: values})
    assert found.fields[header] | spec == found.fields[header]
    assert ("min" in spec) == ("min" in found.fields[header])
    assert not any("will not import" in note for note in found.notes)


def test_typos_among_numbers_are_named_with_the_remedy_and_never_taken_for_codes(propose):
    found = propose({"debt": ["12O00", "lots", "#REF!", *AMOUNTS[3:]]})
    assert found.fields["debt"] == {"type": "number", "min": 0}
    messages = " ".join(found.notes[-4:])
    assert all(x in messages for x in ('row 2 has "12O00", row 3 has "lots"', "#REF!"))
    assert "skip_invalid" in [x.option for x in found.advice]


@pytest.mark.parametrize(
    ("pattern", "currency"),
    [
        ("{} €", "EUR"),
        ("R$ {}", "BRL"),
        ("{} zł", "PLN"),
        ("KWD {}", "KWD"),
        ("{} MIL", "USD"),
        ("Rs. {}", "INR"),
        ("{} TL", "TRY"),
        ("C${}", "CAD"),
    ],
)
def test_the_currency_comes_from_the_cells_and_not_from_a_unit(propose, pattern, currency):
    found = propose({"debt": [pattern.format(x) for x in AMOUNTS]})
    assert (found.currency, "debt" in found.fields) == (currency, "MIL" not in pattern)
