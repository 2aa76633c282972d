from service.workflows.access import sessions
from tests.support.api import ADMIN_KEY


def test_a_session_lasts_twelve_hours(api, later):
    token = sessions.sign_in(api.installation, api.key("officer", "branch"))
    later(12 * 3600 - 60)
    assert sessions.signed_in(api.installation, token).name == "branch"
    later(120)
    assert sessions.signed_in(api.installation, token) is None


def test_signing_out_ends_only_that_session_and_no_token_is_stored(api):
    first, second = (sessions.sign_in(api.installation, ADMIN_KEY) for _ in range(2))
    assert second not in api.dump()
    assert sessions.signed_in(api.installation, first)
    sessions.sign_out(api.installation, first)
    assert [bool(sessions.signed_in(api.installation, x)) for x in (first, second)] == [False, True]
