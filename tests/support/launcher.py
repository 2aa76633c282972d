"""Runs `creditline` with some of its module constants replaced, such as its timeouts."""

import sys

_SCRIPT = """
import service.cli
from service.server import worker_pools
{patching}
# A pool's process is a new program, so it must apply the patches again.
worker_pools._START = {patching!r} + worker_pools._START
service.cli.main()
"""


def patched_creditline(patches):
    """Returns the command. `patches` maps dotted names under `service` to numbers or source code.

    The command fails if a name does not exist, so a rename cannot silently undo a patch.
    """
    lines = [f"patch('service.{name}', {value}).start()\n" for name, value in patches.items()]
    patching = "from unittest.mock import patch\n" + "".join(lines)
    return [sys.executable, "-P", "-c", _SCRIPT.format(patching=patching)]
