"""The code obeys the glossary, and the manual's map of the code is true."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "service"


def declared_names(path):
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign):
            yield from map(ast.unparse, node.targets)


def test_each_type_in_the_glossary_is_declared_once():
    declared = Counter(name for path in SOURCE.rglob("*.py") for name in declared_names(path))
    types = re.findall(r"\| `(\w+)` \|$", (ROOT / "docs/glossary.md").read_text(), re.MULTILINE)
    assert len(types) > 40
    assert {name: declared[name] for name in types if declared[name] != 1} == {}


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_each_file_that_a_contributor_is_sent_to_exists(page):
    named = re.findall(r"`([a-z_/]+\.(?:py|html|toml))`", (ROOT / "docs" / page).read_text())
    present = [x.as_posix() for folder in (SOURCE, ROOT / "tests") for x in folder.rglob("*.*")]
    assert named
    assert [name for name in named if not any(x.endswith(f"/{name}") for x in present)] == []
