"""What a caller may pass as a table."""

import os
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

from . import _native
from ._errors import Error, ExecutionError, QueryError
from ._result import Result
from ._values import Node, constant, path_of, refusal, text_of

# Their rows are the caller's, and so outside the memory limit.
FRAMES = [("polars", "DataFrame"), ("pandas", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")]


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class Stream:
    """A table that is read as a query runs, and only once."""

    def __init__(self, source: ArrowStream) -> None:
        if not hasattr(source, "__arrow_c_stream__"):
            raise refusal("stream", "an object with __arrow_c_stream__", source)
        self._table = _native.Table.streamed("the stream", _open("the stream", source))


def stream(source: ArrowStream) -> Stream:
    """Has `source` read a batch at a time as a query runs, so that it need not fit in memory.

    Only one query can read it, once. A second reading is an error.
    """
    return Stream(source)


Table: TypeAlias = str | os.PathLike[str] | Result | Stream | ArrowStream
Source: TypeAlias = str | _native.Table | _native.Query

# A reader gives no rows the second time, and no error. This has what each one gave, or None if it
# was streamed or has failed.
_readers: "weakref.WeakKeyDictionary[Any, _native.Table | None]" = weakref.WeakKeyDictionary()


class Scope(NamedTuple):
    """The tables and parameters of one call."""

    tables: list[tuple[str, Source]]
    parameters: list[tuple[str, Node]]
    has_stream: bool


def scope(
    connection: _native.Connection, call: str, tables: Mapping[str, Table], params: Mapping[str, object] | None = None
) -> Scope:
    if not isinstance(params, Mapping | None):
        raise refusal(f"{call}: params", "a dict", params)
    values = [
        (text_of("params", name), constant(f"the parameter ${name}", own)) for name, own in (params or {}).items()
    ]
    sources = [(name, _source(connection, f"{call}: the table {name}", name, table)) for name, table in tables.items()]
    streams = (isinstance(own, Stream) or (isinstance(own, Result) and own._has_stream) for own in tables.values())
    return Scope(sources, values, any(streams))


def _is_a(value: object, library: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _is_reader(value: object) -> bool:
    is_one_shot = isinstance(value, Iterator) or hasattr(value, "read_next_batch")
    return is_one_shot and bool(type(value).__weakrefoffset__) and type(value).__hash__ is not None


def _source(connection: _native.Connection, place: str, name: str, table: Table) -> Source:
    match table:
        case str():
            return text_of(place, table)
        case os.PathLike():
            # It is a path even if the connection has a table of that name.
            path = path_of(place, table)
            return path if os.path.dirname(path) or "." in path else os.path.join(".", path)
        case Result():
            return table._query
        case Stream():
            return table._table
    if _is_a(table, "polars", "LazyFrame"):
        raise QueryError(f"{place} is a LazyFrame, which has no rows yet; call its collect()")
    if not hasattr(table, "__arrow_c_stream__"):
        raise refusal(place, "a path, a result, a frame or another object with __arrow_c_stream__", table)
    if _is_reader(table) and (rows := _readers.get(table)):
        return rows
    rows = connection.collect(name, _open(place, table), any(_is_a(table, *kind) for kind in FRAMES))
    if _is_reader(table):
        _readers[table] = rows
    return rows


def _open(place: str, table: Any) -> object:
    if _is_reader(table):
        if table in _readers:
            raise ExecutionError(f"{place} is a reader that was read before, and cannot start again; make a new one")
        _readers[table] = None
    # Polars would pass their addresses as bytes.
    if _is_a(table, "polars", "DataFrame") and (
        names := [name for name, own in table.schema.items() if own.is_object()]
    ):
        raise QueryError(f"{place} has Python objects in its column {names[0]!r}; convert or drop it")
    try:
        return (_snapshot(table) if _is_a(table, "pandas", "DataFrame") else table).__arrow_c_stream__()
    except Error:
        raise
    except Exception as error:
        raise QueryError(f"{place} cannot be read as Arrow: {error}") from error


def _snapshot(frame: Any) -> Any:
    """A copy of a pandas frame, whose own memory may be edited. An index with a name becomes a column."""
    named = [name for name in frame.index.names if name is not None]
    for name in named:
        if name in frame.columns and not frame.index.get_level_values(name).equals(
            sys.modules["pandas"].Index(frame[name])
        ):
            raise ValueError(f"its index and a column are both called {name!r}, and differ; rename one")
    named = [name for name in named if name not in frame.columns]
    return (frame.reset_index(named) if named else frame).reset_index(drop=True).copy()
