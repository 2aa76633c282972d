from service.domain.access import Caller
from service.settings import Settings
from service.workflows.access import keys
from service.workflows.change_request import ChangeRequest
from service.workflows.installation import open_installation
from tests.support.api import ADMIN_KEY

OPERATOR = Caller("cli", "operator", "admin")


def test_a_first_admin_key_is_made_only_when_no_admin_could_get_in(database_url):
    opened = open_installation(Settings(database_url))
    request = ChangeRequest(opened, OPERATOR)
    keys.create_key(request, {"name": "shop", "role": "score"})
    admin = keys.authenticate(opened, keys.first_admin_key(request))
    assert (admin.role, keys.first_admin_key(request)) == ("admin", None)
    keys.revoke_key(request, admin.key_id)
    assert keys.first_admin_key(request)
    opened.database.close()


def test_revoking_again_keeps_the_first_date(api, later):
    path, dates = "/v1/admin/keys", []
    key = api.post(path, {"role": "read", "name": "auditor"}, 201)
    for _ in range(2):
        api.call("DELETE", f"{path}/{key['id']}", status=204)
        dates.append(api.get(path)["items"][0]["revoked_at"])
        later(3600)
    assert dates[0] == dates[1] is not None


def test_a_key_counts_only_as_a_bearer_token(api):
    for scheme, status in (("bearer", 200), ("Basic", 401)):
        api.get("/v1/schema", status, headers={"Authorization": f"{scheme} {ADMIN_KEY}"})
