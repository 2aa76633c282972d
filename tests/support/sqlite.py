"""Copies SQLite databases, which is much cheaper than migrating and training for each test."""

import secrets
import sqlite3
from contextlib import closing
from pathlib import Path

from service.workflows.installation import PRIVATE


def _path(url):
    return Path(url.removeprefix("sqlite:///"))


def is_new(url):
    return url.startswith("sqlite") and not _path(url).exists()


def copy(template_url, url):
    """The copy keeps the template's installation id, which a trained version refers to."""
    _path(url).touch(PRIVATE)
    with (
        closing(sqlite3.connect(_path(template_url))) as template,
        closing(sqlite3.connect(_path(url))) as target,
    ):
        template.backup(target)


def copy_as_new_installation(template_url, url):
    copy(template_url, url)
    with closing(sqlite3.connect(_path(url))) as connection, connection:
        ids = secrets.token_hex(16), secrets.token_hex(16)
        connection.execute("UPDATE state SET installation = ?, cache_token = ?", ids)
