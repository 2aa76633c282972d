import pytest

from tests.support.visitor import Visitor


@pytest.fixture
def lender(new_api):
    """Uses only SQLite, for tests that do not depend on the database."""
    return new_api().with_small_book()


@pytest.fixture
def admin(lender):
    return Visitor(lender)
