"""Counts the cores that this process may use, allowing for a CPU quota.

`os.cpu_count` ignores quotas. `loky.cpu_count` reads only the root control group, so it misses the
quota of a systemd service, or of a container that sees the host's groups.
"""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# The files that hold a quota and its period, by folder: cgroup v2 first, then v1.
_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def usable_cores(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min([cores or 1, *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    """Yields the quotas of this process's control group and its parents, in whole cores."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, group = line.split(":", 2)
        for controller in _QUOTA_FILES.keys() & controllers.split(","):
            own = Path(group.lstrip("/"))
            for folder in (root / "sys/fs/cgroup" / controller / x for x in (own, *own.parents)):
                # A group with no quota says "max" or -1, or lacks the files.
                with suppress(OSError, ValueError):
                    texts = ((folder / name).read_text() for name in _QUOTA_FILES[controller])
                    quota, period = map(int, " ".join(texts).split())
                    if quota > 0:
                        yield math.ceil(quota / period)
