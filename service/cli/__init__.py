"""The `creditline` command."""

import gc
import os

# Read when NumPy loads. The workers fill the cores, and one thread sums in one order anywhere.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main() -> None:
    from service.cli.commands import creditline

    # Batches and files make objects by the thousand, and no cycles to collect.
    gc.set_threshold(50_000)
    creditline(prog_name="creditline")
