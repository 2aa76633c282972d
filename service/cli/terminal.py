"""Prints results on stdout, and progress and remarks on stderr."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click
import msgspec

from service.cli.advice import advised, worded
from service.domain.advice import Advice, Remark
from service.domain.warnings import WarningMessage
from service.reports.wording import Table
from service.workflows.progress import NO_CALLBACK, ProgressCallback

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
# In a pipe, no line is folded.
_PIPE_WIDTH = 500


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def printable(text: str) -> str:
    """A user's text must not reach the terminal as an escape sequence."""
    return _CONTROL.sub("?", text)


def remark(*lines: Remark) -> None:
    for line in lines:
        click.echo(printable(worded(line) if isinstance(line, Advice) else line), err=True)


def json_text(result: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(result)) + b"\n"


def warning_lines(warnings: Iterable[WarningMessage]) -> list[str]:
    return [f"Warning ({x.code}): {advised(x.detail, x.advice)}" for x in warnings]


def show(result: object, *for_people: str | Table) -> None:
    """Prints the result as JSON if that was asked for, or if `for_people` is empty."""
    if wants_json() or not for_people:
        click.echo(json_text(result), nl=False)
        return
    for part in for_people:
        if isinstance(part, Table):
            _print_table(part)
        else:
            click.echo(printable(part))


def _print_table(table: Table) -> None:
    # Loaded here, so that `serve` never pays for it.
    import rich.box
    import rich.console
    import rich.table

    console = rich.console.Console(
        markup=False,
        emoji=False,
        highlight=False,
        width=None if sys.stdout.isatty() else _PIPE_WIDTH,
    )
    console.print(printable(table.title), style="bold")
    grid = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_header=bool(table.headers), show_edge=False
    )
    for index, header in enumerate(table.headers or ("", "")):
        grid.add_column(
            header, justify="left" if index < table.text_columns else "right", overflow="fold"
        )
    for row in table.rows:
        grid.add_row(*map(printable, row))
    if table.rows:
        console.print(grid)
    console.print(printable(table.note) + "\n" * bool(table.note), style="dim")


@contextmanager
def progress_bar(title: str) -> Iterator[ProgressCallback]:
    if not sys.stderr.isatty():
        yield NO_CALLBACK
        return
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=1)
        yield ProgressCallback(lambda share: bar.update(task, completed=share))
