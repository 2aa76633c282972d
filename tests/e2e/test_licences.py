"""The manual names each package that the service runs on whose terms go beyond a notice."""

import re
import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PERMISSIVE = re.compile(
    r"(MIT|ISC|0BSD|BSD(-[23]-Clause)?|Apache(-2.0| Software)|PSF-2.0|Zlib|CC0-1.0)( License)?"
)


def installed(requirements, extras=()):
    for wanted in map(Requirement, requirements or ()):
        if not wanted.marker or any(wanted.marker.evaluate({"extra": x}) for x in ("", *extras)):
            yield (package := distribution(wanted.name))
            yield from installed(package.requires, wanted.extras)


def licence_of(package):
    stated = package.metadata
    kinds = [x for x in stated.get_all("Classifier", ()) if x.startswith("License ::")]
    classified = " AND ".join(x.rpartition(":: ")[2] for x in kinds)
    return stated.get("License-Expression") or classified or stated.get("License") or "unstated"


def test_the_manual_gives_every_licence_that_is_not_plainly_permissive():
    section = (ROOT / "docs/reference/operations.md").read_text().partition("## Licences")[2]
    listed = dict(re.findall(r"^\| `([\w-]+)` \| (.*?) \|", section, re.M))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    packages = {canonicalize_name(x.name): x for x in installed(project["dependencies"])}
    assert listed.keys() <= packages.keys()
    for name, package in packages.items():
        terms = re.split(r" AND | OR ", re.sub("[()]", "", licence := licence_of(package)))
        if not all(map(PERMISSIVE.fullmatch, terms)):
            # Older releases spell the same licence in other ways.
            is_exact = package.metadata.get("License-Expression")
            assert listed.get(name) == licence if is_exact else name in listed, (name, licence)
        # A wheel's metadata says nothing of the shared libraries in it.
        bundled = {x.name for x in package.files if x.parts[0].endswith(".libs")}
        assert not bundled or name in listed, (name, bundled)
