"""Renders the model card and the oversight report as pages that need no other file."""

from importlib.resources import files

import jinja2
from markupsafe import Markup

TEMPLATES = jinja2.PackageLoader("service.reports")
STYLES = files("service.reports") / "static"

_ENVIRONMENT = jinja2.Environment(loader=TEMPLATES, autoescape=True, trim_blocks=True)
# Advice names a control or an option, and these pages have neither.
_ENVIRONMENT.filters["advised"] = lambda facts, advice: facts


def standalone_page(template: str, **context: object) -> str:
    style = Markup((STYLES / "report.css").read_text("utf-8"))
    return _ENVIRONMENT.get_template(template).render(context, style=style)
