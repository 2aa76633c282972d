"""PyArrow, loaded on first use.

PyArrow is large and starts threads. So a server must not load it before it forks, or in a worker
that decides. Only commands, the trainer and the worker pools read and write tables.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["arrow_csv", "pa", "pc", "pq"]


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, member: str) -> Any:
        setattr(self, member, found := getattr(import_module(self._name), member))
        return found


if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv as arrow_csv
    import pyarrow.parquet as pq
else:
    pa, pc, arrow_csv, pq = (
        _LazyModule(f"pyarrow{x}") for x in ("", ".compute", ".csv", ".parquet")
    )
