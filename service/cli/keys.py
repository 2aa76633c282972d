"""Commands for API keys."""

import click

from service.cli.parameters import change_request, installation
from service.cli.terminal import remark, show
from service.domain.access import PERMISSIONS
from service.reports.wording import Table, date_and_time
from service.store.paging import Page
from service.workflows.access import keys


@click.group("keys")
def keys_group() -> None:
    """API keys."""


@keys_group.command()
@click.option("--role", required=True, type=click.Choice(list(PERMISSIONS)))
@click.option("--name", required=True, help="Who holds it, as the audit log will say.")
def create(role: str, name: str) -> None:
    """Make a key, and print it once."""
    key = keys.create_key(change_request(), {"name": name, "role": role})
    remark(f"Made key {key.id}. Keep it now: only its hash is stored.")
    show(key, key.key)


@keys_group.command("list")
def list_keys() -> None:
    """List the keys, without their secrets."""
    found = keys.list_keys(installation())
    rows = [
        (key.id, key.name, key.role, date_and_time(key.created_at), date_and_time(key.revoked_at))
        for key in found
    ]
    table = Table("Keys", ("Id", "Name", "Role", "Made", "Revoked"), rows, text_columns=5)
    show(Page(found, None), table if found else "There are no stored keys.")


@keys_group.command()
@click.argument("key_id", metavar="ID")
def revoke(key_id: str) -> None:
    """Revoke a key. It stops working everywhere before this returns."""
    keys.revoke_key(change_request(), key_id)
    show({"id": key_id, "revoked": True}, f"Revoked key {key_id}.")
