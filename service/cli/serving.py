"""Commands that run the service: serve, trainer, demo and backup."""

import socket
from pathlib import Path

import click
import orjson

from service.cli.parameters import change_request, installation
from service.cli.terminal import remark, show
from service.domain.book.synthetic import SAMPLE_APPLICANT
from service.domain.errors import Conflict
from service.server.cores import usable_cores
from service.workflows import demo
from service.workflows.access import keys
from service.workflows.backup import back_up


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=8000, type=click.IntRange(0, 65535), show_default=True)
@click.option("--workers", type=click.IntRange(1, 256), help="Default: one a core, 4 at most.")
@click.option("--demo", "with_demo", is_flag=True, help="Start with a synthetic book and model.")
@click.option("--no-trainer", is_flag=True, help="Leave jobs to `creditline trainer`.")
def serve(host: str, port: int, workers: int | None, with_demo: bool, no_trainer: bool) -> None:
    """Run the API, the console and a trainer."""
    opened = installation()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        advice = "Choose another --host or --port."
        raise Conflict("cannot_listen", f"Cannot listen: {error.strerror}. {advice}") from None
    name = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    url = f"http://{name}:{listener.getsockname()[1]}"
    if key := keys.first_admin_key(change_request()):
        click.echo(f"Admin key (shown only once): {key}")
    if with_demo:
        try:
            click.echo(_demo_invitation(_install_demo(), url))
        except Conflict as conflict:
            remark(conflict.detail)
    click.echo(f"Creditline is at {url}")

    from service import logs
    from service.server.serve import run

    logs.configure(opened.settings.log_level)
    run(opened, listener, workers or min(usable_cores(), 4), with_trainer=not no_trainer)


@click.command()
def trainer() -> None:
    """Run only the jobs, for a deployment that serves elsewhere."""
    from service import logs
    from service.server.trainer import Trainer

    logs.configure(installation().settings.log_level)
    Trainer(installation()).run()


def _install_demo() -> str:
    """Returns a new key, since the last one cannot be shown again."""
    demo.install(change_request())
    return keys.create_key(change_request(), demo.KEY).key


def _demo_invitation(key: str, url: str) -> str:
    return (
        "The demo's book is synthetic. While `creditline serve` runs, ask for a decision:\n\n"
        f"curl {url}/v1/predictions -H 'Authorization: Bearer {key}' "
        f"-H 'Content-Type: application/json' -d '{orjson.dumps(SAMPLE_APPLICANT).decode()}'\n\n"
        f"The same key signs in to the console at {url}/ as an officer.\n"
        "To upload a book or edit the policy, sign in with the admin key."
    )


@click.command("demo")
@click.option("--remove", is_flag=True, help="Delete all that is synthetic, and the demo's keys.")
def demo_command(remove: bool) -> None:
    """Fill an empty database with a synthetic book, and train on it."""
    if remove:
        removed = demo.remove(change_request())
        show({"removed": removed}, f"Removed {removed:,} synthetic records.")
    else:
        key = _install_demo()
        show({"key": key}, _demo_invitation(key, "http://127.0.0.1:8000"))


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Copy a SQLite database, even while it serves."""
    back_up(installation(), file)
    show({"file": str(file)}, f"Copied the database to {file}.")
