import pytest

from tests.support.visitor import Visitor


@pytest.fixture
def lender(live_on_sqlite):
    """Uses only SQLite, for tests that do not depend on the database."""
    return live_on_sqlite


@pytest.fixture
def admin(lender):
    return Visitor(lender)
