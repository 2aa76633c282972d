"""The command line, inside this process."""

import json
import shlex

from click.testing import CliRunner

from service.cli.commands import creditline


class Command:
    def __call__(self, line, status=0, **details):
        result = CliRunner().invoke(
            creditline, shlex.split(line), catch_exceptions=False, **details
        )
        assert result.exit_code == status, result.output
        return result

    def json(self, line, **details):
        return json.loads(self(f"{line} --json", **details).stdout)

    def fails(self, line, **details):
        result = self(line, 1, **details)
        assert not result.stdout
        return result.stderr
