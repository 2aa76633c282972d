"""Reads the audit log, which says who changed what."""

from functools import partial

from service.store import audit
from service.workflows.installation import reading
from service.workflows.preconditions import WATCHED

audit_log = reading(audit.page)
actors_and_actions = reading(audit.actors_and_actions)
# The id for `unchanged_since`. Read it before reading what a page shows.
last_watched_id = partial(reading(audit.last_id), actions=WATCHED)
