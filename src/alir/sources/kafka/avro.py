"""Messages in Confluent's wire format: a zero byte, a schema's id in four, and one Avro value."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import pyarrow
from msgspec import Struct

from alir.core import sql
from alir.core.change import Columns
from alir.drivers.extras import need
from alir.engine.session import Session
from alir.formats.avro import arrow_table
from alir.formats.connect_types import ConnectType
from alir.formats.parquet import typed_cells
from alir.sources.kafka.registry import Registry, UnusableSchemaError
from alir.values.batch import LINE, PART, PROBLEM, RAW, Batch

_HEADER = 5
_CONNECT = {"int": "int32", "long": "int64", "enum": "string", "fixed": "bytes", "record": "struct"}
_MEANINGS = {
    "decimal": "org.apache.kafka.connect.data.Decimal",
    "date": "io.debezium.time.Date",
    "time-millis": "io.debezium.time.Time",
    "time-micros": "io.debezium.time.MicroTime",
    "timestamp-millis": "io.debezium.time.Timestamp",
    "timestamp-micros": "io.debezium.time.MicroTimestamp",
}


class Schema(Struct, frozen=True, eq=False):
    whole: Any
    """With the types that it refers to written out."""
    parsed: Any
    connect: bytes
    """For change events: the schema that Kafka Connect would have sent with them as JSON."""
    has_floats: bool

    def as_json(self, value: Any) -> str:
        """As Kafka Connect writes it: bytes in base64, and NaN as text."""
        return msgspec.json.encode(_finite(value) if self.has_floats else value).decode()


class Decoded(Struct, frozen=True):
    good: dict[Schema, list[tuple[int, Any]]]
    """Offsets and values."""
    bad: list[tuple[int, str, str]]
    """Offsets, bytes in hex, and problems."""


class AvroDecoder:
    def __init__(self, registry: str, *, events: bool) -> None:
        """For change `events`, values stay in the encodings of Kafka Connect."""
        self._registry, self._events = Registry(registry), events
        self._fastavro = need("fastavro", "avro")
        self._schemas: dict[bytes, Schema] = {}

    def rows(self, session: Session) -> "AvroRows":
        return AvroRows(session)

    def decode(self, offsets: Sequence[int], messages: Sequence[bytes]) -> Decoded:
        found, read = Decoded(defaultdict(list), []), self._fastavro.schemaless_reader
        unusable: dict[bytes, str] = {}
        for offset, message in zip(offsets, messages, strict=True):
            header = message[:_HEADER]
            if header not in self._schemas and header not in unusable:
                try:
                    self._schemas[header] = self._schema(header)
                except UnusableSchemaError as error:
                    unusable[header] = f"the message cannot be read, as {error}"
            if schema := self._schemas.get(header):
                stream = io.BytesIO(message[_HEADER:])
                try:
                    value = read(stream, schema.parsed)
                    if not stream.read(1):
                        found.good[schema].append((offset, value))
                        continue
                except Exception:  # Damaged bytes can make the decoder raise anything.
                    pass
            damaged = f"the message is damaged, or was not written with its schema id {int.from_bytes(header[1:])}"
            found.bad.append((offset, message.hex() or "(empty)", unusable.get(header, damaged)))
        return found

    def _schema(self, header: bytes) -> Schema:
        if len(header) < _HEADER or header[0]:
            raise UnusableSchemaError("it does not start with a zero byte and a schema id")
        id_ = int.from_bytes(header[1:])
        *referred, own = self._registry.schemas(id_)
        try:
            whole = _written_out(own, {_full_name(schema, ""): schema for schema in referred}, "")
            connect = msgspec.json.encode(_connect_type(whole, "", {})) if self._events else b""
            parsed = self._fastavro.parse_schema(_bare(whole) if self._events else whole)
            return Schema(whole, parsed, connect, re.search("'(float|double)'", str(whole)) is not None)
        except Exception as error:
            raise UnusableSchemaError(f"its schema id {id_} is not valid Avro ({error})") from None


def _full_name(schema: dict[str, Any], space: str) -> str:
    space = schema.get("namespace", space)
    return str(schema["name"] if "." in schema["name"] or not space else f"{space}.{schema['name']}")


def _written_out(schema: Any, referred: dict[str, Any], space: str) -> Any:
    """Avro defines a named type where it is first used."""
    if isinstance(schema, list):
        return [_written_out(each, referred, space) for each in schema]
    if isinstance(schema, str):
        name = _full_name({"name": schema}, space)
        return _written_out(referred.pop(name), referred, "") if name in referred else schema
    space = _full_name(schema, space).rpartition(".")[0] if "fields" in schema else space
    parts = ("type", "fields", "items", "values")
    return {key: _written_out(part, referred, space) if key in parts else part for key, part in schema.items()}


def _bare(schema: Any) -> Any:
    if isinstance(schema, dict):
        return {key: _bare(part) for key, part in schema.items() if key != "logicalType"}
    return list(map(_bare, schema)) if isinstance(schema, list) else schema


def _connect_type(schema: Any, field: str, named: dict[str, ConnectType]) -> ConnectType:
    if isinstance(schema, list):
        types = [_connect_type(each, field, named) for each in schema if each != "null"]
        return types[0] if len(types) == 1 else ConnectType(field=field)
    if isinstance(schema, str):
        known = named.get(schema.rpartition(".")[2]) or ConnectType(_CONNECT.get(schema, schema))
        return msgspec.structs.replace(known, field=field)
    own = {"scale": schema.get("scale"), "connect.decimal.precision": schema.get("precision")}
    found = ConnectType(
        _CONNECT.get(schema["type"], schema["type"]),
        field,
        schema.get("connect.name") or _MEANINGS.get(schema.get("logicalType")),
        schema.get("connect.parameters") or own,
        [_connect_type(each["type"], each["name"], named) for each in schema.get("fields", ())],
        _connect_type(schema["items"], "", named) if "items" in schema else None,
    )
    named[schema.get("name", "").rpartition(".")[2]] = found
    return found


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


class AvroRows:
    """Decoded values, in a scratch table for each schema."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._tables: dict[Schema, tuple[str, Columns]] = {}

    def add(self, schema: Schema, part: int, values: Sequence[tuple[int, Any]]) -> list[tuple[int, str, str]]:
        """Returns those that the schema's own types do not hold, as `Decoded.bad` does."""
        offsets, records = zip(*values, strict=True)
        try:
            table = arrow_table(schema.whole, records)
        except (ValueError, OverflowError):
            if half := len(values) // 2:
                return self.add(schema, part, values[:half]) + self.add(schema, part, values[half:])
            return [(offsets[0], schema.as_json(records[0]), "the message has a value that its schema does not allow")]
        with self._session.arrow(table.append_column(LINE, pyarrow.array(offsets, pyarrow.int64()))) as view:
            columns = self._session.columns(f"FROM {view}")[:-1]
            aliases = "".join(f"c{index}, " for index in range(len(columns)))
            query = f"SELECT *, CAST({part} AS BIGINT) AS {PART} FROM {view} t({aliases}{LINE})"
            if schema in self._tables:
                self._session.append(self._tables[schema][0], query)
            else:
                self._tables[schema] = self._session.scratch(query).sql, columns
        return []

    def batches(self) -> Iterator[Batch]:
        for table, columns in self._tables.values():
            cells = typed_cells(columns)
            fields = ", ".join(f"{sql.name(cell.name)}: c{index}" for index, cell in enumerate(cells))
            raw = f"CAST(to_json({{{fields}}}) AS VARCHAR) AS {RAW}, CAST(NULL AS VARCHAR) AS {PROBLEM}"
            yield Batch(f"(SELECT *, {raw} FROM {table})", cells)
