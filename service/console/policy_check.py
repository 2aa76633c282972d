"""The policy editor's check, which runs an unsaved policy on its tests and a sample applicant."""

import math
from functools import partial

import numpy as np

from service.console.applicant_text import applicant_text, read_applicant
from service.console.forms import Form
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.explanation import explain
from service.domain.decisioning.policy_tests import run_tests
from service.domain.decisioning.scorecard import Scorecard
from service.domain.schema.bins import Profile
from service.domain.schema.fields import Field, Schema
from service.domain.schema.matrix import matrix_of
from service.domain.structs import Json


def results(form: Form, schema: Schema, decider: Decider) -> Json:
    applicant = form.read("sample", partial(read_applicant, schema=schema))
    form.check()
    values = matrix_of(decider.schema, [applicant or {}])
    [decision] = explain(decider, values, decider.decide(values))
    return {"tests": run_tests(decider), "decision": decision, "scorecard": decider.scorecard}


def sample_text(schema: Schema, trained: Scorecard | None) -> str:
    """Returns a typical applicant. A field that nothing is known about has no value."""
    profiles = dict(trained.profile) if trained else {}
    requested = schema.document.requested
    if trained and trained.line and requested and not _was_seen(profiles.get(requested)):
        profiles[requested] = trained.line.profile
    fields = (field for field in schema.fields.values() if field.use != "monitor")
    return applicant_text({x.name: _typical(x, profiles.get(x.name)) for x in fields}, schema)


def _was_seen(profile: Profile | None) -> bool:
    return bool(profile and any(profile.counts[:-1]))


def _typical(field: Field, profile: Profile | None) -> object:
    """Returns the commonest value or the median, or else the first value or the middle one."""
    counts = profile.counts[:-1] if profile and _was_seen(profile) else ()
    if not field.is_numeric:
        return field.value_of(counts.index(max(counts)) if len(counts) == len(field.codes) else 0)
    middle = (field.min + field.max) / 2
    if profile and counts:
        median_bin = int(np.searchsorted(np.cumsum(counts), sum(counts) / 2))
        middle = (*profile.cuts, profile.max or 0)[median_bin]
    if not math.isfinite(middle):
        return None
    rounded = float(f"{round(middle) if field.type == 'integer' else middle:.3g}")
    return next((x for x in (rounded, middle) if not field.error(x)), None)
