"""Python's names and values as nodes, from which `syntax.rs` builds a syntax tree."""

import datetime
import decimal
import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from ._errors import QueryError

MAX_DIGITS = 76
MAX_NESTING = 100


class Expr(NamedTuple):
    """An SQL expression, where a plain string would be a name or a text."""

    sql: str


def expr(sql: str) -> Expr:
    """Marks `sql` as an expression, as in `key=expr("lower(email)")`."""
    return Expr(text_of("expr", sql))


Column: TypeAlias = str | Expr
Columns: TypeAlias = Column | Sequence[Column]
Names: TypeAlias = str | Sequence[str]
Path: TypeAlias = str | os.PathLike[str]


class Node(NamedTuple):
    # null, boolean, integer, text, bytes, interval, name, sql, list, tuple, struct, a struct's
    # field, or the SQL type that `text` is cast to.
    kind: str
    text: str = ""
    items: Sequence["Node"] = ()


def refusal(place: str, wanted: str, got: object) -> QueryError:
    shown = (
        repr(got) if isinstance(got, (str, bytes, int, float, type(None))) else f"a value of type {type(got).__name__}"
    )
    return QueryError(f"{place} takes {wanted}, got {shown[:200]}")


def text_of(place: str, value: object) -> str:
    if not isinstance(value, str):
        raise refusal(place, "a string", value)
    try:
        value.encode()
    except UnicodeEncodeError:
        raise refusal(place, "valid Unicode", value) from None
    return str.__str__(value)


def path_of(place: str, value: object) -> str:
    if not isinstance(value, (str, os.PathLike)):
        raise refusal(place, "a path", value)
    return text_of(place, os.fsdecode(value))


def count_of(place: str, value: object, least: int = 0, most: int = 2**31) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value.__index__() <= most:
        raise refusal(place, f"a whole number from {least} to {most}", value)
    return int(value.__index__())


def several(place: str, value: object, wanted: str) -> list[Any]:
    if isinstance(value, (str, Expr)):
        return [value]
    # A frame's column is iterable too, but its values are no names.
    if not isinstance(value, Iterable) or isinstance(value, Mapping) or hasattr(value, "__arrow_c_stream__"):
        raise refusal(place, wanted, value)
    return list(value)


def column(place: str, value: object) -> Node:
    if not isinstance(value, (str, Expr)):
        raise refusal(place, "a column's name, or expr(...)", value)
    return Node("sql", value.sql) if isinstance(value, Expr) else Node("name", text_of(place, value))


def columns(place: str, value: object) -> Node:
    items = several(place, value, "a column's name, expr(...) or a list of those")
    return Node("tuple", items=[column(place, item) for item in items])


def columns_per_table(place: str, value: object) -> Node:
    items = several(place, value, "a list with an item for each table")
    return Node("list", items=[columns(place, item) for item in items])


def labelled_columns(place: str, value: object) -> Node:
    if not isinstance(value, Mapping):
        raise refusal(place, "a dict from labels to columns or expr(...)", value)
    return Node("struct", items=[Node("field", text_of(place, k), [column(place, v)]) for k, v in value.items()])


def name_list(place: str, value: object) -> list[str]:
    return [text_of(place, item) for item in several(place, value, "a column's name or a list of names")]


def names(place: str, value: object) -> Node:
    return Node("list", items=[Node("text", name) for name in name_list(place, value)])


def names_or_all(place: str, value: object) -> Node:
    return constant(place, value) if isinstance(value, bool) else names(place, value)


def pair_list(place: str, value: object) -> list[tuple[str, str]]:
    if not isinstance(value, Mapping):
        raise refusal(place, "a dict from old names to new ones", value)
    return [(text_of(place, old), text_of(place, new)) for old, new in value.items()]


def name_pairs(place: str, value: object) -> Node:
    return Node("struct", items=[Node("field", old, [Node("text", new)]) for old, new in pair_list(place, value)])


def constant(place: str, value: Any, depth: int = 0) -> Node:
    if depth > MAX_NESTING:
        raise QueryError(f"{place} is nested more than {MAX_NESTING} deep; flatten it")
    # NumPy's values and arrays. Its times may come as a bare count of nanoseconds.
    if getattr(getattr(value, "dtype", None), "kind", "") in tuple("biufUO") and hasattr(value, "tolist"):
        value = value.tolist()
    match value:
        case None:
            return Node("null")
        case Expr():
            return Node("sql", value.sql)
        case bool():
            return Node("boolean", str(value).lower())
        case int() if -(2**63) <= value < 2**63:
            return Node("integer", str(int(value)))
        case int() | decimal.Decimal():
            return _decimal(place, decimal.Decimal(value))
        case float():
            return Node("DOUBLE", repr(float(value)))
        case str():
            return Node("text", text_of(place, value))
        case os.PathLike():
            return Node("text", path_of(place, value))
        case uuid.UUID():
            return Node("text", str(value))
        case bytes() | bytearray():
            return Node("bytes", value.hex())
        case datetime.datetime():
            return _timestamp(value)
        case datetime.date():
            return Node("DATE", value.isoformat())
        case datetime.time() if value.tzinfo is None:
            return Node("TIME", value.isoformat())
        case datetime.timedelta():
            nanoseconds = value // datetime.timedelta(microseconds=1) * 1000 + getattr(value, "nanoseconds", 0)
            if abs(nanoseconds) >= 2**63:
                raise QueryError(f"{place} takes a duration of under 292 years, got {value}; use an INTERVAL of days")
            return Node("interval", f"{nanoseconds} nanoseconds")
        case Mapping():
            fields = [Node("field", text_of(place, k), [constant(place, v, depth + 1)]) for k, v in value.items()]
            return Node("struct", items=fields)
        case list() | tuple() | set() | frozenset() | range():
            return Node("list", items=[constant(place, item, depth + 1) for item in value])
    raise refusal(place, "a number, string, bytes, date, time, duration, list, dict or None", value)


def _decimal(place: str, value: decimal.Decimal) -> Node:
    exponent = value.as_tuple().exponent
    scale = max(-exponent, 0) if isinstance(exponent, int) else MAX_DIGITS + 1
    digits = max(value.adjusted() + 1, 0) + scale
    if digits > MAX_DIGITS:
        raise QueryError(f"{place} takes a finite number of at most {MAX_DIGITS} digits, got {value:.3e}; pass a float")
    return Node(f"DECIMAL({max(digits, 1)}, {scale})", f"{value:f}")


def _timestamp(value: datetime.datetime) -> Node:
    text = value.isoformat()
    if text == "NaT":
        return Node("null")
    digits = 9 if getattr(value, "nanosecond", 0) else 6
    if (offset := value.utcoffset()) is None:
        return Node(f"TIMESTAMP({digits})", text)
    # An offset with seconds, as zones had before 1900 or so, is not read.
    has_seconds = offset % datetime.timedelta(minutes=1)
    return Node(f"TIMESTAMPTZ({digits})", value.astimezone(datetime.timezone.utc).isoformat() if has_seconds else text)
