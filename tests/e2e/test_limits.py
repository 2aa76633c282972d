"""The manual's table of limits is true, for a server with little memory."""

import pytest

from service.domain import limits
from tests.support.at_limits import CASES, cap

# These leave the schema, the policy and the live version as they were.
SHARING = ("ADDRESS", "HEADER", "APPLICANT", "JSON", "BATCH_ROWS", "PAGE", "NUMBER", "ID", "NOTE")
SHARING += ("FILE_COLUMNS", "CELL", "ROW", "ITERATIONS", "RULES", "FIELDS", "DECLARED", "CATEGORY")
# tests/files/test_limits.py passes the limits of a large file, without sending one.
LARGE_FILES = ("FILE_BYTES", "FILE_ROWS", "WORKBOOK")
GROUPS = {"most": [name for name in CASES if name.startswith(SHARING)]}
GROUPS |= {x: [x] for x in CASES if not x.startswith(SHARING + LARGE_FILES)}


def test_every_limit_has_a_case():
    assert set(CASES) == {name for name in vars(limits) if name.isupper()} - {"MEGABYTE"}


@pytest.mark.parametrize("group", GROUPS)
def test_a_limit_can_be_reached_and_not_passed(group, serve, new_database):
    server = serve(new_database("sqlite"), "--workers=1", limited=cap(1024, seconds=60))
    server.with_small_book()
    for name in GROUPS[group]:
        limit, case = getattr(limits, name), CASES[name]
        refusal = case.use(server, limit + 1)
        assert (name, refusal.is_client_error) == (name, True)
        assert refusal.json()["detail"]
        if not case.is_slow:
            reply = case.use(server, limit)
            assert reply.is_success, (name, reply.text)
