"""One run: read the sources, plan the models, commit everything at once, then publish."""

import time
from dataclasses import dataclass

from alir.engines.duckdb.warehouse import open_warehouse
from alir.results import RunResult, SourceRun
from alir.run.copies import apply_load, check_load
from alir.run.options import RunOptions
from alir.run.reading import Read, Reader, Sources, describe_failure


@dataclass(frozen=True)
class Cycle:
    result: RunResult
    more: bool
    """A source has rows waiting."""


def run_cycle(sources: Sources, options: RunOptions) -> Cycle:
    project = sources.project
    started = time.time()
    with open_warehouse(project, write=True, wait=options.wait) as warehouse:
        reader = Reader(project, warehouse, options)
        reads, results = {}, {}
        with reader.sharing():
            for name in project.sources:
                try:
                    reading = reader.reading(name)
                    load = sources[name].read(reading)
                    check_load(reading, load)
                    reads[name] = Read(reading, load, 0)
                except Exception as error:
                    old = warehouse.sources.get(name)
                    results[name] = SourceRun(
                        error=describe_failure(project, name, error), watermark=old and old.watermark
                    )
        with warehouse.session.transaction(keep=not options.dry_run):
            for name, read in reads.items():
                if not read.load.columns:
                    results[name] = SourceRun(reason=read.load.reason)
                    continue
                applied = apply_load(read.reading, read.load)
                results[name] = applied.result
                warehouse.save("source", {name: applied.record})
        for name, read in reads.items():
            if not options.dry_run:
                sources[name].committed(read.load)
        warehouse.drop_unused_stages()
        result = RunResult(not any(r.error for r in results.values()), results, {}, warnings=reader.warnings)
        warehouse.log_run(started, result.to_dict())
        return Cycle(result, any(read.load.more for read in reads.values()))
