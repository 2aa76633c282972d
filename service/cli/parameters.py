"""What commands start from: the installation, the operator, files, and shared options."""

import getpass
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

import click

from service.cli.terminal import remark
from service.domain.access import COMMAND_LINE, Caller
from service.domain.errors import Invalid
from service.domain.structs import Json
from service.domain.validation import Noted, load_as
from service.files.reader import Reader
from service.files.rejects import write_rejects
from service.files.temp_file import scratch_file
from service.files.writer import TableFormat
from service.settings import read_settings
from service.workflows.access.users import read_user
from service.workflows.change_request import ChangeRequest
from service.workflows.installation import Installation, open_installation
from service.workflows.preconditions import live_is
from service.workflows.versions.catalog import version_named

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_SQLITE_SIGNATURE = b"SQLite format 3\0"
_BESIDE_A_DATABASE = re.compile(r"(-wal|-shm|-journal|\.\w+\.lock)$")


def installation() -> Installation:
    """Opens the database on the first call, and closes it when the command ends."""
    ctx = click.get_current_context()
    if "installation" not in ctx.meta:
        ctx.meta["installation"] = open_installation(read_settings())
        ctx.call_on_close(ctx.meta["installation"].database.close)
    return cast("Installation", ctx.meta["installation"])


def operator() -> Caller:
    """Whoever can open the database is an admin already."""
    name = str(os.getuid())
    with suppress(KeyError, OSError):
        name = getpass.getuser()
    caller = Caller(COMMAND_LINE, f"cli:{name}", "admin")
    if (email := click.get_current_context().meta.get("user")) is not None:
        user = read_user(installation(), email)
        caller = caller._replace(name=f"{caller.name}, as {user.label}", user=user)
        caller.require("admin")
    return caller


def change_request(expect_live: int | None = None) -> ChangeRequest:
    return ChangeRequest(installation(), operator(), precondition=live_is(expect_live))


def _as_regular_file(ctx: click.Context, parameter: click.Parameter, path: Path) -> Path:
    """The readers go over a file more than once, which a pipe does not allow."""
    if str(path) != "-" and path.is_file():
        return path
    if path.is_dir():
        raise click.BadParameter(
            f'{path} is a folder. Join its files first. For Parquet, run: python -c "import '
            "pyarrow.parquet as p; p.write_table(p.read_table('FOLDER'), 'joined.parquet')\""
        )
    copy = ctx.with_resource(scratch_file())
    with click.open_file(path, "rb") as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return copy


file_argument = click.argument(
    "file",
    type=click.Path(exists=True, allow_dash=True, path_type=Path),
    callback=_as_regular_file,
)


def _no_database(ctx: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """Runs before the database is opened, since closing any handle drops SQLite's locks."""
    if path and (main := Path(_BESIDE_A_DATABASE.sub("", str(path.resolve())))).is_file():
        with main.open("rb") as file:
            if file.read(len(_SQLITE_SIGNATURE)) == _SQLITE_SIGNATURE:
                raise Invalid("bad_output", f"{path} belongs to a database. Choose another name.")
    return path


_written_file = partial(
    click.option, type=click.Path(dir_okay=False, path_type=Path), callback=_no_database
)
output_option = _written_file("--output", "-o", help="Write to this file.")


def version_argument(name: str = "version", **details: Any) -> Decorator:
    return click.argument(
        name, callback=lambda ctx, parameter, text: version_named(text), **details
    )


@contextmanager
def destination(path: Path | None) -> Iterator[BinaryIO]:
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with path.open("wb") as file:
            yield file


def check_is_another_file(output: Path | None, file: Path) -> None:
    if output and output.exists() and output.samefile(file):
        raise Invalid("bad_output", "The output would overwrite the input. Choose another name.")


def format_of(output: Path | None) -> TableFormat:
    return "parquet" if output and output.suffix.lower() == ".parquet" else "csv"


def save_rejects(path: Path | None, reader: Reader) -> None:
    if path:
        with destination(path) as file:
            file.writelines(write_rejects(reader, format_of(path)))
        if reader.errors.bad_rows:
            remark(f"Wrote the invalid rows to {path}.")
    elif reader.errors.has_unnamed_rows:
        remark("To list every invalid row, give --rejects FILE.")


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


expect_live_option = click.option(
    "--expect-live",
    type=click.IntRange(0),
    metavar="N",
    help="Change nothing unless version N is live. 0 stands for none.",
)
user_option = partial(
    click.option,
    "--user",
    metavar="EMAIL",
    expose_value=False,
    callback=lambda ctx, parameter, email: ctx.meta.update(user=email),
    help="The admin user to act as. That user cannot then approve what this makes.",
)
note_option = click.option(
    "--note",
    default="",
    callback=lambda ctx, parameter, text: load_as(Noted, {"note": text}).note,
    help="Why, for the record.",
)
encoding_option = click.option("--encoding", help="The file's encoding, such as windows-1250.")
format_options = _together(
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="Day or month first."),
    click.option("--percent", type=click.Choice(["fraction", "points"]), help="12% as 0.12 or 12."),
    click.option("--sheet", help="The workbook's sheet to read."),
    encoding_option,
)
reading_options = _together(
    click.option("--map", multiple=True, metavar="COLUMN=FIELD", help="Read a column as a field."),
    click.option("--ignore-unknown", is_flag=True, help="Skip columns that the schema lacks."),
    format_options,
)
rejects_option = _written_file(
    "--rejects", help="Write every invalid row, with its cause, to this CSV or Parquet file."
)
import_options = _together(
    click.option("--dry-run", is_flag=True, help="Check and count, but store nothing."),
    click.option("--skip-invalid", is_flag=True, help="Leave bad rows out, and import the rest."),
    click.option(
        "--correct", is_flag=True, help="Replace the history of each loan that FILE names."
    ),
    click.option("--as-of", metavar="DATE", help="The day of each outcome that has no date."),
    click.option(
        "--status", multiple=True, metavar="WORD=yes|no", help="What a word under defaulted means."
    ),
    rejects_option,
    reading_options,
)


def given(options: Json) -> Json:
    return {name: value for name, value in options.items() if value is not None}
