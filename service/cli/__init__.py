"""The `creditline` command."""

import gc
import os

# NumPy reads this as it loads. The workers already fill the cores, and with one thread its sums
# come out the same on every machine.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main() -> None:
    # Collect garbage less often: modules, batches and files make many objects, but little garbage.
    gc.set_threshold(50_000)
    from service.cli.commands import creditline

    creditline(prog_name="creditline")
