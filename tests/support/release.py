"""A released commit as a program to run, and what it means for a reply to have been kept."""

import csv
import io
import json
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

FIRST, LATEST = COMMITS = ("0460b62", "323da13")
NO_HISTORY = "needs the released commits: clone the repository with its history"

_LAUNCHER = """#!{python}
import os, sys
sys.path.insert(0, {folder!r})
# For the processes that it starts.
os.environ["PYTHONPATH"] = {folder!r}
import service.cli
assert service.cli.__file__.startswith({folder!r})
service.cli.main()
"""


def unpack(folder, commit=LATEST):
    """Returns the release's `creditline`, which runs on this environment's libraries."""
    archive = subprocess.run(
        ["git", "archive", commit, "service", "migrations"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip(NO_HISTORY)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    program = folder / "creditline"
    program.write_text(_LAUNCHER.format(python=sys.executable, folder=str(folder)))
    program.chmod(0o755)
    return program


def content_of(media_type, text):
    """What a program would read. Pages for people may be reworded, so they give nothing."""
    if "json" in media_type:
        return json.loads(text)
    if media_type.startswith("text/csv"):
        # By place, so that a new column may come only after the released ones.
        rows = csv.DictReader(io.StringIO(text))
        return [{f"{at} {name}": x for at, (name, x) in enumerate(row.items())} for row in rows]
    if "version=" in media_type:
        return dict.fromkeys(line for line in text.splitlines() if line.startswith("# TYPE credit"))
    return None if media_type.startswith("text/html") else text


_LONG_NUMBER = re.compile(r"(\d+\.\d{8,}(?:e-\d+)?)")


def _split(text):
    """SQL or a cell of CSV, with the computed numbers in it as floats."""
    return [float(x) if place % 2 else x for place, x in enumerate(_LONG_NUMBER.split(text))]


def broken(released, today, corrected=(), place="", rounding=0.0):
    """Each place where today's value lacks or alters the released one. Keys may be added.

    `corrected` holds patterns of the places where the released value was wrong. `rounding` is
    the share by which two floats may differ.
    """
    is_whole = type(released) is float and type(today) is int
    is_withheld = today is None and place.endswith("/mean_line") and "groups/" in place
    if type(released) is not type(today) and not (is_whole or is_withheld):
        yield f"{place}: {released!r} became {today!r}"
    elif any(re.search(pattern, place) for pattern in corrected):
        return
    elif isinstance(released, dict):
        for key, inner in released.items():
            if key in today:
                yield from broken(inner, today[key], corrected, f"{place}/{key}", rounding)
            else:
                yield f"{place}/{key} is gone"
    elif isinstance(released, list) and len(released) == len(today):
        for index, pair in enumerate(zip(released, today, strict=True)):
            yield from broken(*pair, corrected, f"{place}/{index}", rounding)
    elif isinstance(released, str) and released.startswith('{"'):
        # A tensor carries an object as JSON text.
        yield from broken(json.loads(released), json.loads(today), corrected, place, rounding)
    elif type(released) is float and math.isclose(
        released, today, rel_tol=rounding, abs_tol=rounding / 1000
    ):
        return
    elif rounding and isinstance(released, str) and _LONG_NUMBER.search(released):
        yield from broken(_split(released), _split(today), corrected, place, rounding)
    elif released != today:
        yield f"{place}: {released!r} became {today!r}"
