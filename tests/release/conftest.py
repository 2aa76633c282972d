import pytest

from tests.support import release


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """Each release's `creditline`, by its commit."""
    return {x: release.unpack(tmp_path_factory.mktemp(x), x) for x in release.COMMITS}


@pytest.fixture(params=release.COMMITS)
def commit(request):
    return request.param


@pytest.fixture
def released(programs, commit):
    return programs[commit]
