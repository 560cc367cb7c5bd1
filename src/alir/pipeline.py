"""The public object."""

from contextlib import closing
from pathlib import Path

from alir.project.load import load_project
from alir.results import RunResult, VerifyResult
from alir.run.cycle import run_cycle
from alir.run.options import RunOptions
from alir.run.reading import Sources
from alir.run.verify import verify


class Pipeline:
    """A project folder. Each call reads the project anew and holds the warehouse only while it works."""

    def __init__(self, folder: str | Path = ".", *, wait: float = 60.0) -> None:
        self._folder = Path(folder).resolve()
        self._wait = wait

    def run(
        self,
        *names: str,
        full_refresh: bool = False,
        reconcile: bool = False,
        allow_deletes: bool = False,
        dry_run: bool = False,
    ) -> RunResult:
        options = RunOptions(names, full_refresh, reconcile, allow_deletes, dry_run, self._wait)
        with closing(Sources(load_project(self._folder))) as sources:
            return run_cycle(sources, options).result

    def verify(self, *names: str) -> VerifyResult:
        with closing(Sources(load_project(self._folder))) as sources:
            return verify(sources, names, self._wait)
