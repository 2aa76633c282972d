"""A warning: something that a person should know, but that refuses nothing."""

from service.domain.checks import Json


def warning(code: str, detail: str, field: str | None = None) -> Json:
    return {"code": code, "field": field, "detail": detail}
