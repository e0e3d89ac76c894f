"""From Arrow to the frames of libraries that may not be installed."""

import importlib
from collections.abc import Callable
from typing import Any

from ._errors import ExecutionError


def library(name: str, method: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise ModuleNotFoundError(f"{method}() needs {name}; run: pip install {name}", name=name) from None


def _each_column(table: Any, convert: Callable[[Any], Any]) -> dict[str, Any]:
    columns = {}
    for name in table.column_names:
        try:
            columns[name] = convert(table[name])
        except (ArithmeticError, NotImplementedError, TypeError, ValueError) as error:
            problem = f"the column {name!r} of type {table[name].type} does not fit Python's types ({error})"
            raise ExecutionError(f"{problem}; CAST it to VARCHAR, or call arrow()") from error
    return columns


def to_tuples(table: Any) -> list[tuple[Any, ...]]:
    return list(zip(*_each_column(table, lambda column: column.to_pylist()).values(), strict=True))


def to_pandas(table: Any, pandas: Any, pyarrow: Any) -> Any:
    """As `table.to_pandas()`, which would round whole numbers beside a NULL to floats."""

    def convert(column: Any) -> Any:
        types = pyarrow.types
        if types.is_nested(column.type):
            return pandas.Series(column.to_pylist(), dtype=object)
        if column.null_count and (types.is_integer(column.type) or types.is_boolean(column.type)):
            masked = pandas.array(pyarrow.array([], column.type).to_numpy(zero_copy_only=False)).dtype
            return column.to_pandas(types_mapper=lambda _: masked)
        return column.to_pandas()

    # Arrow's memory is read-only, and a frame is there to be edited.
    return pandas.DataFrame(_each_column(table, convert), index=pandas.RangeIndex(table.num_rows), copy=True)
