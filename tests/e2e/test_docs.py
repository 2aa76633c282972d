"""The manual's examples run, and it leaves nothing out."""

import dataclasses
import json
import os
import re
import subprocess
from pathlib import Path

import click
import pytest

from service.cli.commands import creditline
from service.domain import limits
from service.settings import Settings
from tests.support.api import ADMIN_KEY
from tests.support.postgres import Postgres, program, run, with_url
from tests.support.server import CREDITLINE, environment

ROOT = Path(__file__).parents[2]
MANUAL = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md"))
PAGES = ["README.md", "CHANGELOG.md", *MANUAL]


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)


# Another processor rounds differently in training, which moves a weight in its sixth digit.
TOLERANCE = 1e-5
DECIMAL = r"\d+\.\d+"


def is_printed(text, output):
    pattern = f"({DECIMAL})".join(map(re.escape, re.split(DECIMAL, text)))
    figures = pytest.approx([*map(float, re.findall(DECIMAL, text))], rel=TOLERANCE)
    return any([*map(float, x.groups())] == figures for x in re.finditer(pattern, output))


def rounded_like(shown, value):
    """The value, with as many decimals as the page shows."""
    if type(shown) is not float:
        return value
    return pytest.approx(round(value, len(str(shown).partition(".")[2])), rel=TOLERANCE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_the_examples_run_and_print_what_the_page_says(page, serve, new_database, tmp_path):
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    script, url = "".join(blocks(page, "sh")), new_database("sqlite")
    variables = environment(url) | {"PATH": f"{CREDITLINE.parent}:{os.environ['PATH']}"}
    if "curl" in script:
        variables |= {"URL": serve(url, "--demo").url, "KEY": ADMIN_KEY, "no_proxy": "*"}
    command = ["bash", "-e", "-c", script.replace("http://127.0.0.1:8000", "$URL")]
    run = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    output = run.stdout + run.stderr
    assert [text for text in blocks(page, "text") if not is_printed(text.strip(), output)] == []
    for shown in map(json.loads, blocks(page, "json")):
        reply = json.loads(run.stdout) | {name: shown[name] for name in ("id", "created_at")}
        assert {name: rounded_like(shown.get(name), x) for name, x in reply.items()} == shown


def leaves(command, words=()):
    if not isinstance(command, click.Group):
        yield " ".join(words), command
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, (*words, name))


def test_every_command_and_option_is_documented():
    for name, command in leaves(creditline):
        [row] = re.findall(
            rf"^\| `{name}[ `].*", text_of("docs/reference/commands.md"), re.MULTILINE
        )
        own = [option for option in command.params if isinstance(option, click.Option)]
        options = {flag for option in own for flag in (option.opts[0], *option.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", row)) == options - {"--json"}, name


def test_every_setting_limit_and_route_is_documented(new_api):
    page = text_of("docs/reference/operations.md")
    assert set(re.findall(r"^\| `CREDITLINE_(\w+)`", page, re.MULTILINE)) == {
        field.name.upper() for field in dataclasses.fields(Settings)
    }
    assert re.findall(r"\| ([\d,]+(?: MB)?) \|", page.partition("## Limits")[2]) == [
        f"{limit // limits.MEGABYTE:,} MB"
        if name.endswith("_BYTES") and limit >= limits.MEGABYTE
        else f"{limit:,}"
        for name, limit in vars(limits).items()
        if name.isupper() and name != "MEGABYTE"
    ]
    paths = [path for path in new_api().get("/openapi.json")["paths"] if not path.startswith("/v2")]
    assert [path for path in paths if f"{path}`" not in text_of("docs/reference/api.md")] == []


def links(page):
    """The file and the anchor of each link within the repository. The anchor may be empty."""
    path = ROOT / page
    return [
        ((path.parent / target if target else path).resolve(), anchor)
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page))
    ]


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", text_of(page), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.+)", prose.lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    assert [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []


def test_the_readme_links_to_every_page():
    linked = {target for target, _ in links("README.md")}
    assert [page for page in MANUAL if (ROOT / page).resolve() not in linked] == []


@pytest.mark.parametrize(
    "term", ["adverse action", "counterfactual", "vintage", "performance window"]
)
def test_a_search_for_a_standard_term_finds_a_reference_page(term):
    reference = [page for page in MANUAL if page.startswith("docs/reference/")]
    assert any(term in text_of(page).lower() for page in reference)


def test_the_backup_and_restore_under_compose(new_api, tmp_path):
    """There is no container here, so what would run in the database's runs beside its socket."""
    blocks = re.findall(r"```bash\n([^`]*db pg_[^`]*)```", text_of("docs/reference/operations.md"))
    docker = 'docker() { if [ "$2 $3 $4" = "exec -T database" ]; then shift 4; "$@"; fi; }'
    with Postgres() as postgres:
        run(postgres.url, "CREATE ROLE creditline LOGIN SUPERUSER")
        run(postgres.url, "CREATE DATABASE creditline OWNER creditline")
        path = f"{program('pg_dump').parent}:{os.environ['PATH']}"
        settings = {"PATH": path, "PGHOST": str(postgres.folder), "PGPORT": str(postgres.port)}

        def follow(*steps):
            script = "\n".join([docker, *steps])
            subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=settings, check=True)

        api = new_api(with_url(postgres.url, username="creditline", database="creditline"))
        kept = api.with_small_book().predict()
        follow(blocks[0])
        api.predict()
        api.installation.database.close()
        follow(blocks[0].splitlines()[0], blocks[1])
        assert [item["id"] for item in api.everything("/v1/predictions")] == [kept["id"]]
        api.retrain(promote=True)
