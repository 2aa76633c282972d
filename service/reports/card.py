"""The model card: one page for a validator, which needs no other file and no network."""

from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from service.domain.deciding.decider import Decider
from service.domain.versions.version import ModelVersion
from service.reports import model_charts, version_tables, wording

TEMPLATES = jinja2.PackageLoader("service.reports")
STYLES = files("service.reports") / "static"


def version_view(version: ModelVersion) -> dict[str, object]:
    """What the template `version.html` shows, on the card and in the console."""
    decider = Decider(version)
    return {
        "version": version,
        "method": wording.approval_method(version.options),
        "data": version_tables.data_table(version),
        "policy": version_tables.policy_table(version),
        "charts": list(model_charts.fit_charts(version)),
        "figures": [*version_tables.approval_tables(version), *version_tables.line_tables(version)],
        "fields": [
            (table, list(model_charts.effect_charts(decider, name)))
            for name, table in version_tables.field_tables(version).items()
        ],
        "terms": list(version_tables.term_tables(version)),
        "groups": list(version_tables.group_tables(version.report.groups, decider.schema.currency)),
    }


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(loader=TEMPLATES, autoescape=True, trim_blocks=True)
    return environment.get_template("card.html")


def model_card(version: ModelVersion) -> str:
    style = Markup((STYLES / "report.css").read_text("utf-8"))
    return _template().render(version_view(version), style=style, unfolded=True)
