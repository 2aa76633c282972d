"""The console without a browser: its pages as text, and its forms as a browser would send them."""

import html
import re
from html.parser import HTMLParser

import httpx

from tests.support.api import ADMIN_KEY


class _Forms(HTMLParser):
    def __init__(self):
        super().__init__()
        self.by_button, self._form, self._open, self._text = {}, None, None, ""

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name, kind = given.get("name"), given.get("type")
        if tag == "form":
            self._form = given, {}
        elif tag == "input" and kind != "file" and (kind != "checkbox" or "checked" in given):
            value = given.get("value", "on")
            self._form[1][name] = value if kind == "hidden" else re.sub("[\r\n]", "", value)
        elif tag in ("select", "textarea", "button"):
            self._open, self._text = given, ""
        elif tag == "option" and ("selected" in given or self._open["name"] not in self._form[1]):
            self._form[1][self._open["name"]] = given["value"]

    def handle_data(self, text):
        self._text += text

    def handle_endtag(self, tag):
        if tag == "textarea":
            text = self._text.removeprefix("\n")
            self._form[1][self._open["name"]] = re.sub(r"\r\n?|\n", "\r\n", text)
        elif tag == "button":
            self.by_button.setdefault(self._text, (*self._form, self._open))


class Page:
    def __init__(self, http, reply):
        self._http, self.status, self.url, self.html = (
            http,
            reply.status_code,
            reply.url,
            reply.text,
        )
        main = self.html.partition('<main id="main">')[2]
        self.text = " ".join(html.unescape(re.sub("<[^>]+>", " ", main)).split())
        errors = re.findall(r'class="invalid[^"]*" id="([^"]+?)(?:\.message)?"[^>]*>([^<]*)', main)
        self.errors = {name: html.unescape(text) for name, text in errors}
        parser = _Forms()
        parser.feed(self.html)
        self._forms = parser.by_button

    def values(self, button):
        return self._forms[button][1]

    def press(self, button, values=()):
        assert button in self._forms, self.text
        form, controls, pressed = self._forms[button]
        for name in dict(values):
            assert f'name="{name}"' in self.html, name
        sent = controls | {name: str(value) for name, value in dict(values).items()}
        sent |= {pressed["name"]: pressed["value"]} if "name" in pressed else {}
        address = self.url.join(pressed.get("formaction") or form.get("action") or str(self.url))
        if form.get("method") == "post":
            return Page(self._http, self._http.post(address, data=sent))
        return Page(self._http, self._http.get(address, params=sent))

    def follow(self, words):
        address = html.unescape(re.search(rf'href="([^"]*)">{re.escape(words)}', self.html)[1])
        return Page(self._http, self._http.get(address))


class Visitor:
    def __init__(self, api, key=ADMIN_KEY):
        self.http = httpx.Client(
            transport=httpx.WSGITransport(api.app) if hasattr(api, "app") else None,
            base_url=api.http.base_url,
            follow_redirects=True,
            timeout=60,
            trust_env=False,
            # Each request to a server may then reach another worker.
            limits=httpx.Limits(max_keepalive_connections=0),
        )
        self.open("/").press("Sign in", {"key": key})

    def open(self, path):
        return Page(self.http, self.http.get(path))

    def upload(self, content, button="Check the file"):
        token = self.open("/data").values(button)
        files = {"file": content.encode() if isinstance(content, str) else content}
        return Page(self.http, self.http.post("/data/uploads", data=token, files=files))
