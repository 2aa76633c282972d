"""Pages to print or to file, which need no other file and no network."""

from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

TEMPLATES = jinja2.PackageLoader("service.reports")
STYLES = files("service.reports") / "static"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(loader=TEMPLATES, autoescape=True, trim_blocks=True)
    # Advice names a control or an option, and these pages have none.
    environment.filters["advised"] = lambda facts, advice: facts
    return environment


def standalone_page(template: str, **context: object) -> str:
    style = Markup((STYLES / "report.css").read_text("utf-8"))
    return _environment().get_template(template).render(context, style=style)
