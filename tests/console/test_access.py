import re

import pytest

from tests.support.api import ADMIN_KEY


def token_in(page):
    return re.search(r'name="form_token" value="(\w+)"', page.text)[1]


def sign_in(api, key):
    api.http.cookies.clear()
    return api.http.post(
        "/sign-in", data={"key": key, "form_token": token_in(api.http.get("/sign-in"))}
    )


def pages(api, method):
    for rule in api.app.url_map.iter_rules():
        if (
            method in rule.methods
            and rule.endpoint.count(".") == 2
            and "sign_in" not in rule.endpoint
        ):
            yield re.sub("<[^>]+>", "1", rule.rule)


def test_every_page_needs_a_session_even_with_a_key(live):
    for method in ("GET", "POST"):
        replies = [live.http.request(method, path) for path in pages(live, method)]
        assert {reply.headers.get("Location") for reply in replies} == {"/sign-in"}


def test_every_form_refuses_another_site(live):
    cookie = sign_in(live, ADMIN_KEY).headers["Set-Cookie"]
    assert ("HttpOnly" in cookie, "SameSite" in cookie, ADMIN_KEY in cookie) == (True, True, False)
    home = live.http.get("/")
    assert home.headers["Content-Security-Policy"].startswith("default-src 'none'")
    for path in [*pages(live, "POST"), "/sign-in", "/sign-out"]:
        assert live.http.post(path, data={"form_token": "0" * 64}).status_code == 403
        foreign = {"Sec-Fetch-Site": "cross-site"}
        assert (
            live.http.post(path, data={"form_token": token_in(home)}, headers=foreign).status_code
            == 403
        )


@pytest.mark.parametrize(
    ("role", "allowed"), [("read", set()), ("officer", {"/try", "/decisions/1/review"})]
)
def test_roles_hold_as_in_the_api(live, role, allowed):
    assert sign_in(live, live.key("score")).status_code == 403
    sign_in(live, live.key(role))
    form = {"form_token": token_in(live.http.get("/"))}
    assert {
        p for p in pages(live, "POST") if live.http.post(p, data=form).status_code != 403
    } == allowed


def test_revoking_the_key_or_signing_out_ends_the_session(live):
    key = live.post("/v1/admin/keys", {"role": "read", "name": "auditor"}, 201)
    sign_in(live, key["key"])
    assert live.http.get("/").status_code == 200
    live.call("DELETE", f"/v1/admin/keys/{key['id']}", status=204)
    assert live.http.get("/").status_code == 303
    sign_in(live, ADMIN_KEY)
    live.http.post("/sign-out", data={"form_token": token_in(live.http.get("/"))})
    assert live.http.get("/").status_code == 303


@pytest.mark.parametrize("value", ["1\r2", "1" * 140_000], ids=["two lines", "very long"])
def test_the_policy_form_refuses_what_is_no_list(live, value):
    sign_in(live, ADMIN_KEY)
    condition = {"field": "years_in_job", "op": "in", "value": value}
    form = {f"rule.0.when.0.{key}": text for key, text in condition.items()}
    form |= {"rule.0.id": "a", "rule.0.then": "refer", "form_token": token_in(live.http.get("/"))}
    assert live.http.post("/policy", data=form).status_code == 422


def test_the_cookie_is_secure_behind_a_proxy_that_speaks_https(new_api):
    http = new_api().http
    replies = [http.get("/sign-in", headers={"X-Forwarded-Proto": x}) for x in ("http", "https")]
    assert ["Secure" in reply.headers["Set-Cookie"] for reply in replies] == [False, True]
