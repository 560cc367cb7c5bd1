"""The command line, run inside the test's process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from alir.cli.entry import execute


@dataclass
class Done:
    status: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()

    @property
    def json(self):
        return json.loads(self.out)


def command(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline=""), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = execute([str(argument) for argument in arguments])
    out.flush()
    assert "Traceback" not in err.getvalue()
    return Done(status, out.buffer.getvalue(), err.getvalue())


def cli(folder, *arguments):
    return command("-C", folder.path, *arguments)
