"""The `creditline` command."""

import os

# Read when NumPy loads. The workers fill the cores, and one thread sums in one order anywhere.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main() -> None:
    from service.cli.commands import creditline

    creditline(prog_name="creditline")
