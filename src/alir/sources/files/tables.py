"""Folders that are tables with a log. Their Parquet files also hold rows that were since changed or removed."""

import json
import posixpath
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from alir.core.errors import SourceError
from alir.drivers.extras import need
from alir.project.file_formats import name_pattern
from alir.project.file_settings import FileSettings
from alir.sources.files.storage import File, Storage

DELTA_LOG = "_delta_log"
_TABLE_FILE = name_pattern("parquet", "avro")
_NOT_READ = {
    (".hoodie",): "a Hudi table",
    ("data", "metadata"): "an Iceberg table",
    ("manifest", "schema", "snapshot"): "a Paimon table",
}
"""By the folders that each has at its top."""
_FEATURES = {"timestampNtz", "deletionVectors", "columnMapping", "v2Checkpoint", "vacuumProtocolCheck", "typeWidening"}
_OPTIONS = {"endpoint_override": "aws_endpoint_url", "region": "aws_region"}


class DeltaTable(Struct, frozen=True):
    """One version of a table."""

    version: int
    schema: Any
    """In Arrow."""
    schema_text: str
    files: list[File]
    """In the order of writing."""

    @property
    def columns(self) -> list[str]:
        """With their types, as they are stored in the position."""
        return [json.dumps([field["name"], field["type"]]) for field in json.loads(self.schema_text)["fields"]]


def read_log(storage: Storage, name: str, settings: FileSettings) -> DeltaTable:
    import pyarrow as pa

    deltalake, options = need("deltalake", "delta"), {}
    if not storage.local:
        from alir.sources.files.s3 import client_options

        given = client_options(settings)
        options = {theirs: given[ours] for ours, theirs in _OPTIONS.items() if ours in given}
        options["aws_allow_http"] = str(given.get("endpoint_override", "").startswith("http://")).lower()
    try:
        address = storage.location(name) if storage.local else f"s3://{storage.location(name)}"
        table = deltalake.DeltaTable(address, storage_options=options)
        _check_features(name, table)
        added = pa.RecordBatchReader.from_stream(table.get_add_actions(flatten=True)).read_all()
        schema = pa.schema(table.schema().to_arrow())
        keys = table.metadata().partition_columns
    except (deltalake.exceptions.DeltaError, OSError, ValueError) as error:
        raise SourceError(
            f"{name}: the Delta table's log could not be read ({str(error).strip().splitlines()[0][:300]}).\n"
            "  Nothing was loaded from this source. If it is being copied, run again; otherwise restore it."
        ) from None
    files = []
    if added.num_rows:
        values = [added[f"partition.{key}"].cast(pa.string()).to_pylist() for key in keys]
        listed = [added[column].to_pylist() for column in ("modification_time", "path", "size_bytes")]
        for written, path, size, *partition in sorted(zip(*listed, *values, strict=True), key=lambda row: row[:2]):
            # A clone of a table names that table's files in full.
            full = unquote(path).replace("s3a://", "s3://").removeprefix("file://").removeprefix("file:")
            full = full if "://" in full else posixpath.join(name, full)
            if full.startswith("s3://") == storage.local or (storage.local and "://" in full):
                raise SourceError(
                    f"{name}: the table's file {full} is in another kind of storage. Copy the table whole."
                )
            stamp = f"{size}:{written}"
            files.append(
                File(full, storage.location(full), size, stamp, None, tuple(zip(keys, partition, strict=True)))
            )
    return DeltaTable(table.version(), schema, table.schema().to_json(), files)


def _check_features(name: str, table: Any) -> None:
    features = set(table.protocol().reader_features or ())
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        feature, fix = "column mapping", "Write a copy of the table without delta.columnMapping.mode"
    elif unknown := sorted(features - _FEATURES):
        feature, fix = f"the feature {unknown[0]}", "Drop that feature from the table, or write a copy without it"
    elif "deletionVectors" in features and any(batch.num_rows for batch in table.deletion_vectors()):
        feature = "deletion vectors"
        fix = "Set delta.enableDeletionVectors = false on the table, and run REORG TABLE ... APPLY (PURGE)"
    else:
        return
    raise SourceError(
        f"{name} uses {feature}, which alir does not read.\n  Nothing was loaded from this source. {fix}."
    )


def check_outside_tables(storage: Storage, files: Sequence[File]) -> None:
    """Refuse files that a folder or a pattern found inside a table."""
    folders: dict[str, str] = {}
    for file in files:
        if not _TABLE_FILE.search(file.name) or (folder := posixpath.dirname(file.name)) in folders:
            continue
        if posixpath.basename(file.name).startswith("ducklake-"):
            raise _not_read(file.name, "a DuckLake table")
        while folder not in folders and folder != "s3:":
            folders[folder] = file.name
            folder = posixpath.dirname(folder)
    for folder, file_name in folders.items():
        if storage.existing([posixpath.join(folder, DELTA_LOG)]):
            raise SourceError(
                f"{file_name} is part of a Delta table, whose files also hold superseded rows.\n  Nothing was loaded "
                f'from this source. Give the table a source of its own, with path = "{folder or "."}".'
            )
        for tops, what in _NOT_READ.items():
            if all(storage.existing([posixpath.join(folder, top)]) for top in tops) and (
                "metadata" not in tops or _is_iceberg(storage, folder, file_name)
            ):
                raise _not_read(file_name, what)


def _is_iceberg(storage: Storage, folder: str, file_name: str) -> bool:
    """Many a project has folders named data and metadata."""
    inside = file_name.startswith((posixpath.join(folder, "data/"), posixpath.join(folder, "metadata/")))
    return inside and any(".metadata.json" in f.name for f in storage.matching(posixpath.join(folder, "metadata")))


def _not_read(name: str, what: str) -> SourceError:
    return SourceError(
        f"{name} is part of {what}, whose files also hold superseded rows. alir does not read that kind of table.\n"
        "  Nothing was loaded from this source. Export the table as Parquet or Delta, or narrow `path`."
    )
