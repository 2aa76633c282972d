import pytest

from service.domain.errors import Invalid
from service.files.proposal.roles import ROLE_TITLES
from tests.support.tables import AMOUNTS, APPROVED, DEFAULTED, ROWS, drawn, either

YES_NO = either(APPROVED, "Y", "N")


@pytest.mark.parametrize(
    ("header", "name", "yes", "no", "is_mapped"),
    [
        ("Loan_Status", "approved", "Y", "N", False),
        ("Resultado", "approved", "Aprobado", "Rechazado", False),
        ("aprovado", "approved", "S", "N", True),
        ("Décision", "approved", "Accordé", "Refusé", False),
        ("Genehmigt", "approved", "ja", "nein", False),
        ("deny", "approved", "no", "yes", True),
        ("BAD", "defaulted", "1", "0", False),
        ("default.payment.next.month", "defaulted", "1", "0", False),
        ("not.fully.paid", "defaulted", "1", "0", False),
        ("repaid", "defaulted", "0", "1", True),
        ("Risk", "defaulted", "bad", "good", True),
        ("MIS_Status", "defaulted", "CHGOFF", "P I F", True),
        ("inadimplente", "defaulted", "sim", "não", False),
        ("Kreditausfall", "defaulted", "J", "N", True),
    ],
)
def test_targets_are_recognised_the_right_way_round(propose, header, name, yes, no, is_mapped):
    meaning = {"field": name, "values": {yes: True, no: False}} if is_mapped else name
    assert propose({header: either(APPROVED, yes, no)}).columns == {header: meaning}


def test_an_undecided_application_has_no_decision_and_a_running_loan_is_good(propose):
    found = propose({"Decision": drawn("Approved", "Denied", "Withdrawn", "unknown")})
    values = {"Approved": True, "Denied": False, "Withdrawn": None, "unknown": None}
    assert found.columns["Decision"]["values"] == values
    values = {"Sold: Charged Off": True, "Paid": False, "Current": False, "Late (9 days)": False}
    values["Late (121+ days)"] = True
    found = propose({"Status": ["Charged Off: Settled", *drawn(*values)[1:]]})
    assert found.columns["Status"]["values"] == values


@pytest.mark.parametrize(
    ("header", "yes", "no"),
    [
        ("loan_status", "1", "0"),
        ("action_taken", "1", "3"),
        ("TARGET", "yes", "no"),
        ("My card", "a", "b"),
    ],
)
def test_an_ambiguous_target_is_offered_with_an_option_that_works(propose, header, yes, no):
    columns = {"owner": drawn("yes", "no"), header: either(APPROVED, yes, no)}
    found = propose(columns)
    assert all(x is None or x in found.fields for x in found.columns.values())
    value = next(x.value for x in found.advice if x.option == "approved")
    assert value == f"{header}={yes}"
    assert "is taken as the decision" in propose(columns, approved=value).line_on(header)


def test_options_name_columns_and_the_values_that_mean_yes(propose):
    columns = {
        "a=b": drawn("1", "2", "3.0", "pending"),
        "End": drawn("x, y", "z"),
        "n": range(ROWS),
    }
    found = propose(
        columns | {"L": AMOUNTS}, approved="a=b=1, 3", defaulted="end=X, Y", line="L", id="n"
    )
    assert found.columns == {
        "a=b": {
            "field": "approved",
            "values": {"1": True, "2": False, "3.0": True, "pending": None},
        },
        "End": {"field": "defaulted", "values": {"x, y": True, "z": False}},
        "n": "external_id",
        "L": "credit_line",
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"approved": "denied=no"}, 'exactly one of "income", "deny"'),
        ({"approved": "deny=nope"}, 'never holds "nope"'),
        ({"approved": "deny"}, 'which of "Y", "N" mean approved'),
        ({"line": "deny"}, "holds no amounts"),
        ({"id": "deny", "approved": "deny=N"}, "has one role"),
        ({"decided_at": "deny"}, "holds no dates"),
        ({"skip": ("nope",)}, "exactly one of"),
        ({"currency": "dollars"}, "a code such as USD"),
    ],
)
def test_an_option_that_does_not_fit_says_why(propose, options, words):
    with pytest.raises(Invalid, match=words):
        propose({"deny": YES_NO}, **options)


def test_an_amount_that_declined_rows_have_is_the_one_asked_for(propose):
    found = propose("income,loan_amount,loan_status\n20000,40000,N\n35000,3500,Y\n")
    assert (found.columns, list(found.fields)) == (
        {"loan_status": "approved"},
        ["income", "loan_amount"],
    )
    granted = {"loan_amount": either(APPROVED, AMOUNTS, 0), "approved": YES_NO}
    assert propose(granted).columns == {"loan_amount": "credit_line"}
    assert propose({"loan_amount": AMOUNTS}).columns == {"loan_amount": "credit_line"}
    assert "loan_amount" in propose({"loan_amount": AMOUNTS, "default": DEFAULTED}).fields


def test_the_limit_is_the_line_beside_an_amount(propose):
    found = propose({"Loan amount": AMOUNTS, "Credit limit": AMOUNTS[::-1]})
    assert (found.columns, "loan_amount" in found.fields) == ({"Credit limit": "credit_line"}, True)


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("defaulted", {"default": DEFAULTED * 1, "loan_status": drawn("Charged Off", "Current")}),
        ("defaulted", {"Defaulted": YES_NO, "loan_status": drawn("Charged Off", "Current")}),
        ("approved", {"Decision": YES_NO, "Final status": drawn("Approved", "Denied")}),
        ("credit_line", {"Credit limit": AMOUNTS, "Amount granted": AMOUNTS[::-1]}),
    ],
)
def test_of_two_candidates_for_a_target_the_user_chooses(propose, name, columns):
    found = propose(columns)
    assert (found.columns, list(found.fields)) == (dict.fromkeys(columns), ["income"])
    offered = [x for x in found.advice if x.purpose.startswith("To take")]
    for header, advice in zip(columns, offered, strict=True):
        chosen = propose(columns, **{advice.option: advice.value})
        assert f"is taken as {ROLE_TITLES[name]}" in chosen.line_on(header)
        assert list(chosen.fields) == ["income"]


def test_a_bureaus_count_of_charge_offs_is_not_an_outcome(propose):
    found = propose({"chargeoff_within_12_mths": drawn(0, 1)})
    assert found.columns == {"chargeoff_within_12_mths": None}


@pytest.mark.parametrize("header", ["chg_off_date", "DefaultDate", "Date charged off"])
def test_the_dates_of_a_loan_and_of_its_default_are_recognised(propose, header):
    found = propose({"issue_d": drawn("Sep-2015"), header: either(DEFAULTED, "2016-03-09", "")})
    assert found.line_on("issue_d").startswith('"issue_d" is taken as the date of the decision')
    assert "is taken as the date of the default" in found.line_on(header)


def test_dates_that_stand_beside_good_loans_are_not_taken_for_their_defaults(propose):
    columns = {"Status": either(DEFAULTED, "Charged Off", "Fully Paid")}
    for where, meaning in (
        (DEFAULTED, "is taken as the date of the default"),
        (APPROVED, "is left out"),
    ):
        found = propose(columns | {"Default date": either(where, "2016-03-09", "")})
        assert meaning in found.line_on("Default date")


@pytest.mark.parametrize("header", ["Agreement", "File no", "SK_ID_CURR"])
def test_an_id_that_is_not_recognised_is_offered(propose, header):
    advice = propose({header: range(ROWS)}).advice
    assert header in [x.value for x in advice if x.option == "id"]


@pytest.mark.parametrize("header", ["LoanNr", "App #", "id", "Antragsnummer", "N° dossier"])
def test_an_id_that_comes_twice_is_still_the_id_and_its_row_is_named(propose, header):
    found = propose({header: [*range(500, 499 + ROWS), 500], "Customer ID": drawn("a", "b")})
    assert found.columns == {header: "external_id", "Customer ID": "subject_id"}
    assert found.notes[-1].endswith(f'this id too. (row {ROWS + 1} has "500")')
