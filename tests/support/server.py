"""Runs `creditline serve` in a process group of its own."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.api import ADMIN_KEY, Api, eventually
from tests.support.launcher import patched_creditline

CREDITLINE = Path(sys.executable).with_name("creditline")
NO_MOUNTS = "needs the right to mount a small file system"


def environment(url, **settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("CREDITLINE_")}
    if "PYTEST_CURRENT_TEST" in inherited:
        paths = [str(Path(__file__).with_name("not_installed")), inherited.get("PYTHONPATH")]
        inherited["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    chosen = {"database_url": url, "admin_key": ADMIN_KEY} | settings
    return inherited | {f"CREDITLINE_{name.upper()}": str(value) for name, value in chosen.items()}


class Server(Api):
    def __init__(
        self,
        url,
        folder,
        *arguments,
        program=CREDITLINE,
        workers=2,
        preexec_fn=None,
        patches=None,
        **settings,
    ):
        """`preexec_fn` runs in the new process, before the program. See `launcher` on `patches`."""
        command = patched_creditline(patches) if patches else [program]
        command += ["serve", "--port=0", *[f"--workers={workers}"] * bool(workers), *arguments]
        self.folder = folder
        self._out, self._log = folder / "stdout", folder / "stderr"
        with self._out.open("wb") as out, self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                env=environment(url, **settings) | {"TMPDIR": str(folder)},
                cwd=folder,
                stdout=out,
                stderr=log,
                start_new_session=True,
                preexec_fn=preexec_fn,
            )

    def __enter__(self):
        def announced():
            assert self.process.poll() is None, self._log.read_text()
            return re.search(r"is at (http://127.0.0.1:(\d+))\n", self.printed)

        try:
            found = eventually(announced)
            self.url, self.port = found[1], int(found[2])
            super().__init__(base_url=self.url)
            self.get("/health/ready")
        except BaseException:
            self.kill()
            raise
        return self

    @property
    def printed(self):
        return self._out.read_text()

    @property
    def log(self):
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]

    def pids(self, event):
        return [line["pid"] for line in self.log if line["event"] == event]

    @property
    def workers(self):
        booted = (re.match(r"Booting worker with pid: (\d+)", line["event"]) for line in self.log)
        return [int(match[1]) for match in booted if match]

    @property
    def processes(self):
        first = psutil.Process(self.process.pid)
        return [first, *first.children(recursive=True)]

    @property
    def pools(self):
        return [x for pid in self.workers for x in psutil.Process(pid).children()]

    def megabytes(self):
        """Returns the resident size of each process, by its id."""
        sizes = {}
        for process in self.processes:
            with suppress(psutil.Error):
                sizes[process.pid] = process.memory_info().rss / 2**20
        return sizes

    def open_scratch_files(self):
        found = []
        for file in (file for x in self.processes for file in Path(f"/proc/{x.pid}/fd").glob("*")):
            with suppress(OSError):
                if int(file.name) > 2 and (link := file.readlink()).is_relative_to(self.folder):
                    found.append(link)
        return found

    def kill(self):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __exit__(self, *exc_info):
        self.http.close()
        self.kill()
