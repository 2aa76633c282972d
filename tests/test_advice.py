"""A message states facts, and each interface words the advice in its own way."""

import ast
import re
import shlex
from pathlib import Path
from typing import get_args

import click
import pytest

import service
from service.api import advice as of_api
from service.cli import advice as of_cli
from service.cli.commands import creditline
from service.console import advice as of_console
from service.domain.advice import Advice, Option
from tests.support import books
from tests.support.api import APPLICANT
from tests.support.visitor import Visitor

SOURCE = Path(service.__file__).parent
AMBIGUOUS = "external_id,annual_income\nA,31.415\n"
AS_A_JOB = {"status": 202, "headers": {"Prefer": "respond-async"}}


@pytest.fixture
def lender(new_api, command):
    """On the database that the command uses."""
    return new_api(f"sqlite:///{Path('creditline.db').resolve()}").with_small_book()


def test_no_message_names_a_flag_a_command_or_http():
    found = [
        (path.name, node.value)
        for folder in ("domain", "files", "workflows")
        for path in (SOURCE / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant)
        and re.search(r"--[a-z]|\s--$|over HTTP|`creditline ", str(node.value))
    ]
    assert found == []


def flags_of(command):
    if isinstance(command, click.Group):
        return {flag for inner in command.commands.values() for flag in flags_of(inner)}
    return {flag for parameter in command.params for flag in parameter.opts}


def test_each_interface_words_every_option_by_a_name_that_it_has(new_api):
    operations = [
        x for path in new_api().get("/openapi.json")["paths"].values() for x in path.values()
    ]
    parameters = {x["name"] for operation in operations for x in operation.get("parameters", ())}
    pages = "".join(x.read_text("utf-8") for x in (SOURCE / "console/templates").iterdir())
    labels = pages + str([*of_console.COLUMN_CONTROLS.values()])
    for option in get_args(Option):
        advice = Advice("To do it", option, "COLUMN")
        assert set(re.findall(r"--[a-z-]+", of_cli.worded(advice))) <= flags_of(creditline)
        assert set(re.findall(r"(\w+)=", of_api.worded(advice))) <= parameters
        named = re.findall("“(.*?)”", of_console.worded(advice))
        assert [x for x in named if x not in labels and x != "COLUMN"] == []


def test_a_columns_name_is_quoted_as_each_interface_needs():
    advice = Advice("To name it", "approved", value := "Officer's {call}=Yes")
    assert shlex.split(of_cli.worded(advice).removesuffix("."))[-2:] == ["--approved", value]
    assert of_api.worded(advice) == "To name it, send approved=Officer%27s%20%7Bcall%7D=Yes."
    assert of_console.worded(advice) == f"To name it, enter “{value}” under “The decision”."


def test_a_problem_is_worded_by_each_interface(lender, command):
    problem = lender.upload(AMBIGUOUS, status=422)
    assert problem["detail"].endswith("To read it as 31415, send decimal=comma.")
    assert problem["advice"][1] == {
        "purpose": "To read it as 31415",
        "option": "decimal",
        "value": "comma",
    }
    assert "as 31415, give --decimal comma." in command.fails("import -", input=AMBIGUOUS)
    assert "as 31415, set “Decimal mark” to “Comma”." in Visitor(lender).upload(AMBIGUOUS).text


def test_a_jobs_failure_keeps_its_advice_until_an_erasure(lender):
    job = lender.finished(lender.upload(AMBIGUOUS, **AS_A_JOB))
    assert job["error"].endswith("does not settle it.")
    assert [x["value"] for x in job["problem"]["advice"]] == ["point", "comma"]
    page = Visitor(lender).open(f"/jobs/{job['id']}")
    assert "as 31415, set “Decimal mark” to “Comma”." in page.text
    assert "as 31415" not in str(lender.get(f"/v1/jobs/{job['id']}", key=lender.key("officer")))
    lender.erase(external_id=books.small_book()[0]["external_id"])
    assert "as 31415" not in lender.dump()


def test_advice_on_bad_cells_comes_with_an_imports_result(lender, command):
    tape = f"external_id,defaulted\n{books.small_book()[0]['external_id']},Gone\n"
    job = lender.finished(lender.upload_outcomes(tape, "skip_invalid=true", **AS_A_JOB))
    assert [x["value"] for x in job["result"]["advice"]] == ["WORD=yes", "WORD=no"]
    assert "add it to the value map." in Visitor(lender).open(f"/jobs/{job['id']}").text
    assert (
        "give --status WORD=no." in command("outcomes import - --skip-invalid", input=tape).stderr
    )


def test_a_stored_warning_is_worded_by_each_interface(lender, command):
    schema = lender.get("/v1/schema")
    schema["fields"][next(iter(APPLICANT))]["unconfirmed"] = True
    lender.put("/v1/schema", schema)
    lender.retrain()
    [found] = [x for x in lender.get("/v1/models/2")["warnings"] if "advice" in x]
    [advice] = found["advice"]
    assert (found["code"], advice["option"]) == ("unconfirmed_fields", "confirm_fields")
    opening = f"{found['detail']} {advice['purpose']}, "
    assert f"{opening}run `creditline schema confirm`." in command("models show 2").stdout
    assert f"{opening}press “Confirm these fields”" in Visitor(lender).open("/versions/2").text
    card = lender.get("/v1/models/2/card")
    assert (found["detail"] in card, advice["purpose"] in card) == (True, False)
