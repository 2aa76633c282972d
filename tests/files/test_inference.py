import pytest

from tests.support import books


@pytest.mark.parametrize("name", books.NAMES)
def test_a_proposed_schema_works_unedited_on_each_public_book(name, command):
    path = books.csv_path(name)
    command("schema set -", input=command(f"schema infer {path}").stdout)
    assert command.json(f"import {path}")["created"] == len(path.read_text().splitlines()) - 1
    assert command.json("train")["promoted"]


def test_the_proposal_finds_roles_types_codes_and_protected_columns(new_api):
    header = "Application No;Customer ID;Name;Decision date;Gender;Years at address;"
    header += "Income;Inquiries;Home;Phone;Result note;Status;Credit limit"
    rows = [
        f"{n:05};C{n // 2};Person {n};{n % 28 + 1}.03.2024;{'FM'[n % 2]};{n % 9},5;"
        f"{n + 20}.000,00 €;"
        f"{-999 if n == 3 else n % 4};{['Own', 'rent', 'own', ''][n % 4]};"
        f"{'YN'[n % 2]};;{['Approved', 'Declined'][n % 2]};{500 + n}"
        for n in range(40)
    ]
    reply = new_api().post("/v1/schema/infer", content="\n".join([header, *rows]))
    schema, fields = reply["schema"], reply["schema"]["fields"]
    assert schema["currency"] == "EUR"
    assert schema["columns"] == {
        "Application No": "external_id",
        "Customer ID": "subject_id",
        "Name": None,
        "Decision date": "decided_at",
        "Result note": None,
        "Status": "approved",
        "Credit limit": "credit_line",
    }
    assert [spec["type"] for spec in fields.values()] == [
        "category",
        "number",
        "number",
        "integer",
        "category",
        "boolean",
    ]
    assert fields["years_at_address"]["features"] == ["< 1", "> 5"]
    assert fields["inquiries"]["missing_codes"] == [-999]
    assert (len(fields["home"]["values"]), fields["home"]["required"]) == (2, False)
    assert fields["gender"]["use"] == "monitor"
    assert any("gender looks like sex" in note for note in reply["notes"])


def test_the_proposal_leaves_out_what_is_no_ground_for_a_decision(new_api):
    rows = [
        f"{n},A{n},{10001 + n % 3},{5550000000 + 37 * n},{'JK'[n % 2]},ok,{900 + n},{'YN'[n % 2]}"
        for n in range(40)
    ]
    content = "\n".join(["#,App #,ZIP,Phone,Loan officer,Notes,Income,Approved", *rows])
    reply = new_api().post("/v1/schema/infer", content=content + "\nTotal,,,,,,36780,")
    assert reply["schema"]["fields"] == {"income": {"type": "number", "label": "Income"}}
    assert reply["schema"]["columns"]["App #"] == "external_id"
    assert any("No column looks like the credit line" in note for note in reply["notes"])
