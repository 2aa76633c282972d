"""A version's points scorecard, as a page and as a file."""

from functools import partial

from flask import request
from msgspec.structs import asdict

from service.console.pages import (
    PageResponse,
    installation,
    refusals,
    render,
    route,
    table_download,
)
from service.domain.validation import load_as
from service.domain.versions.points import Scale, points_scorecard
from service.reports.points_tables import how_to_score, points_tables
from service.workflows.versions.catalog import export_scorecard, version_named


@route("GET", "/versions/<name>/scorecard", "read")
def show_scorecard(name: str) -> PageResponse:
    version, usual = installation().cache.version(version_named(name)), asdict(Scale())
    page = {"version": version, "usual": usual}
    with refusals() as form:
        form.suggest(usual)
        scale = load_as(Scale, form.numbers(*usual))
        form.check()
        card = points_scorecard(version, scale)
        if request.args.get("format"):
            export = partial(export_scorecard, installation(), card)
            return table_download(f"scorecard-{card.version}", export)
        tables = list(points_tables(card))
        return render("scorecard.html", **page, card=card, how=how_to_score(card), tables=tables)
    return render("scorecard.html", **page)
