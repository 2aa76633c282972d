"""The model card: one page for a validator, which needs no other file and no network."""

from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from service.domain.checks import Json
from service.domain.deciding.decider import Decider
from service.reports import model_charts, version_tables

TEMPLATES = jinja2.PackageLoader("service.reports")
STYLES = files("service.reports") / "static"


def version_view(decider: Decider) -> Json:
    """What the template `version.html` shows, on the card and in the console."""
    version = decider.version
    return {
        "version": version,
        "method": version_tables.approval_method(version),
        "data": version_tables.data_table(version),
        "policy": version_tables.policy_table(version),
        "charts": list(model_charts.fit_charts(decider)),
        "figures": [*version_tables.approval_tables(version), *version_tables.line_tables(version)],
        "fields": [
            (table, list(model_charts.effect_charts(decider, name)))
            for name, table in version_tables.field_tables(version).items()
        ],
        "terms": list(version_tables.term_tables(version)),
        "groups": list(
            version_tables.group_tables(version["report"]["groups"], decider.schema.currency)
        ),
    }


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(loader=TEMPLATES, autoescape=True, trim_blocks=True)
    return environment.get_template("card.html")


def model_card(decider: Decider) -> str:
    style = Markup((STYLES / "report.css").read_text("utf-8"))
    return _template().render(version_view(decider), style=style, unfolded=True)
