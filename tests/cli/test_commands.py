import csv
import html
import io
import json
import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.api import APPLICANT, WEAK
from tests.support.books import codes, small_book
from tests.support.server import CREDITLINE, environment

NEXT = "External ID;Annual income;years_in_residence;years_in_job;current_debt;Branch\n"
NEXT += '=1+1;"$62,000";6;4;9000;@north\n00042;14000;0;0;40000;south\n'


@pytest.fixture
def trained(command):
    Path("book.json").write_text(json.dumps(small_book()))
    assert "400 created" in command("import book.json").stdout
    assert "It is live." in command("train").stdout
    return command


@pytest.mark.slow
def test_versions_are_listed_shown_compared_promoted_and_rolled_back(trained):
    assert not trained.json("train --split latest --variant textbook --note '[bold]x'")["live"]
    assert "[bold]x" in trained("models list").stdout
    report = trained("models show 2").stdout
    for words in (
        "Confusion matrix",
        "Gini",
        "KS",
        "Brier",
        "by decile",
        "RMSE",
        "Baseline",
        "Hoeffding",
        "Effect on score",
        "not the risk of default",
    ):
        assert words in report
    assert "Total line granted" in trained("models compare 1 2").stdout
    assert "Version 2 is live" in trained("models promote 2").stdout
    assert trained.json("models rollback")["live_version"] == 1
    assert "rollback" in trained("models history").stdout
    assert "version from training" in trained("audit").stdout


def test_changes_can_be_guarded_and_a_period_reported(trained):
    policy = '{"line": {"max": 700}}'
    for line in ("policy set -", "models promote 1", "models rollback"):
        assert "Version 1 is live" in trained.fails(f"{line} --expect-live 7", input=policy)
    trained("policy set - --expect-live 1", input=policy)
    trained("models promote 2 --expect-live 1")
    assert "Version 3 is live" in trained("models promote 1 --keep-policy").stdout
    assert (
        "Warning (policy_dropped): This drops “Largest line”" in trained("models promote 1").stdout
    )
    trained("report --since 2020-01-01 --output report.html")
    assert "Version 3" in Path("report.html").read_text("utf-8")


def test_predict_writes_the_rows_with_their_decisions(trained):
    Path("next.csv").write_text(NEXT)
    assert "--ignore-unknown" in trained.fails("predict next.csv")
    one = "\n".join(Path("next.csv").read_text().splitlines()[:2])
    message = trained("predict - --ignore-unknown --no-record --output out.csv", input=one).stderr
    assert "Wrote 1 decision to" in message
    trained("predict next.csv --ignore-unknown --output out.csv")
    first, second = csv.DictReader(io.StringIO(Path("out.csv").read_text()))
    assert (first["External ID"], first["Branch"], first["decision"]) == (
        "'=1+1",
        "'@north",
        "approve",
    )
    assert (second["External ID"], second["model_version"], bool(second["reasons"])) == (
        "00042",
        "1",
        True,
    )
    assert "matches the record" in trained(f"replay {second['id']}").stdout
    rows = trained.json("predict next.csv --ignore-unknown --no-record")
    assert [(row["annual_income"], row["Branch"], row["id"]) for row in rows] == [
        (62000, "@north", None),
        (14000, "south", None),
    ]
    assert json.loads(trained("predict -", input=json.dumps(APPLICANT)).stdout)[
        "credit_line"
    ] == float(first["credit_line"])
    assert "row 2" in trained.fails(
        "predict -", input=json.dumps([WEAK, WEAK | {"current_debt": -1}])
    )
    assert len(trained("export predictions").stdout.splitlines()) == 4
    assert "Decision rates" in trained("monitor").stdout


def test_explain_adds_columns_that_add_up_to_the_score(trained):
    Path("next.csv").write_text(NEXT.replace("south", "NA"))
    written = trained("predict next.csv --ignore-unknown --explain").stdout
    _, row = csv.DictReader(io.StringIO(written))
    parts = [float(cell) for name, cell in row.items() if name.startswith("approval ")]
    assert sum(parts) == pytest.approx(float(row["approval_score"]))
    assert row["Branch"] == "NA"


def test_a_schema_for_another_book_gets_a_caution(trained):
    assert not trained("schema set -", input=trained("schema show").stdout).stderr
    other = json.dumps({"currency": "EUR", "fields": {"salary": {"type": "number"}}})
    remarks = trained("schema set -", input=other).stderr
    assert "not converted" in remarks and "annual_income" in remarks


def test_a_new_database_takes_the_schema_of_an_imported_version(trained, monkeypatch):
    schema = trained.json("schema show") | {"currency": "EUR"}
    trained("schema set -", input=json.dumps(schema))
    trained("train")
    trained("models export 2 --output model.json")
    monkeypatch.setenv("CREDITLINE_DATABASE_URL", "sqlite:///production.db")
    trained("models import model.json")
    assert trained.json("schema show") == schema


def test_a_model_and_its_policy_move_to_another_database(trained, monkeypatch):
    assert "Made version 2" in trained("policy set -", input='{"line": {"max": 700}}').stdout
    trained("models export 2 --output model.json")
    assert trained("models export 2 --format sql").stdout.startswith("SELECT")
    decides = trained("models export 2 --format sql --dialect spark --with-policy").stdout
    assert "`annual_income`" in decides and " AS decision," in decides
    assert "need --format sql" in trained("models export 2 --with-policy", status=2).stderr
    monkeypatch.setenv("CREDITLINE_DATABASE_URL", "sqlite:///production.db")
    assert "Not valid JSON" in trained.fails(
        "models import -", input=Path("model.json").read_text()[:900]
    )
    trained("models import model.json")
    assert trained.json("predict -", input=json.dumps(APPLICANT))["credit_line"] == 700


def test_keys_are_made_listed_and_revoked(command):
    secret = command("keys create --role score --name shop").stdout.strip()
    [key] = command.json("keys list")["items"]
    assert secret.encode() not in b"".join(file.read_bytes() for file in Path().iterdir())
    command(f"keys revoke {key['id']}")
    assert command.json("keys list")["items"][0]["revoked_at"]
    assert "no key" in command.fails("keys revoke nobody")


@pytest.mark.slow
def test_the_demo_is_marked_repeatable_and_gives_way_to_a_real_book(command):
    command("demo")
    command("demo")
    assert len(command.json("models list")["items"]) == 1
    assert codes(command.json("predict -", input=json.dumps(APPLICANT))["warnings"]) == {
        "demo_model"
    }
    command("import -", input=json.dumps(small_book()))
    assert codes(command.json("train --promote")["warnings"]) >= {"demo_records_ignored"}
    assert command.json("demo --remove") == {"removed": 3000}
    assert [bool(key["revoked_at"]) for key in command.json("keys list")["items"]] == [True, True]
    assert "book of its own" in command.fails("demo")


@pytest.mark.parametrize(
    ("line", "settings", "words"),
    [
        ("train", {}, "Import past applications first"),
        ("train --holdout 1", {}, "holdout"),
        ("models show 7", {}, "There is no version 7"),
        ("export applicants --output nowhere/out.csv", {}, "No such file"),
        ("models list", {"CREDITLINE_DATABASE_URL": "mysql://x/y"}, "must look like"),
        (
            "models list",
            {"CREDITLINE_DATABASE_URL": "sqlite:///nowhere/x.db"},
            "Check CREDITLINE_DATABASE_URL",
        ),
        ("models list", {"CREDITLINE_ADMIN_KEY": "short"}, "16 or more"),
        ("models list", {"CREDITLINE_ADMIN_KEY_FILE": "nowhere"}, "CREDITLINE_ADMIN_KEY_FILE"),
    ],
)
def test_a_failure_is_a_sentence(command, line, settings, words):
    assert words in command.fails(line, env=settings)


@pytest.mark.slow
def test_the_url_can_come_from_a_file_and_be_spelled_postgres(command, new_database):
    Path("url").write_text(new_database("postgresql").replace("postgresql:", "postgres:") + "\n")
    assert "pg_dump" in command.fails("backup copy.db", env={"CREDITLINE_DATABASE_URL_FILE": "url"})


@pytest.mark.parametrize(
    ("line", "title"),
    [("import book.json", b"Importing"), ("train", b"Training"), ("predict book.json", b"Scoring")],
)
@pytest.mark.slow
def test_progress_shows_on_a_terminal_and_not_in_a_pipe(trained, line, title):
    assert title.decode() not in trained(line).stderr
    screen, terminal = pty.openpty()
    settings, drawn = environment("sqlite:///creditline.db") | {"TERM": "xterm"}, b""
    with subprocess.Popen(
        [CREDITLINE, *line.split()], env=settings, stdout=subprocess.DEVNULL, stderr=terminal
    ):
        os.close(terminal)
        with suppress(OSError):
            while block := os.read(screen, 4096):
                drawn += block
    os.close(screen)
    assert title in drawn


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("", "wrong side of a margin (variant margin)"),
        ("--variant tuned", "Logistic regression by Newton's method, and not a perceptron"),
        ("--variant textbook --seed 7", "one misclassified record at a time, drawn by seed 7"),
        ("--variant pla --start zero", "starts from zero, and keeps its last weights"),
    ],
)
@pytest.mark.slow
def test_the_report_and_the_card_say_what_the_variant_is(trained, option, words):
    trained(f"train {option}")
    assert words in trained("models show 2").stdout
    assert words in html.unescape(trained("models card 2").stdout).partition("<h2>Method")[2]


@pytest.mark.slow
def test_the_demo_shows_repayment_and_comes_back_after_it_was_removed(command):
    for _ in range(2):
        command("demo")
        assert command.json("backtest --months 12")["defaults"] > 50
        assert command.json("models cutoffs live --margin 0.2")["margin"] == 0.2
        command("demo --remove")
        assert command.json("backtest")["loans"] == 0
        assert command("export outcomes").stdout.count("\n") == 1


def test_only_its_owner_can_read_a_database_or_a_backup(command):
    command("backup copy.db")
    assert {Path(name).stat().st_mode & 0o777 for name in ("creditline.db", "copy.db")} == {0o600}
