"""From Arrow to the frames of libraries that may not be installed."""

import importlib
from typing import Any


def library(name: str, method: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise ModuleNotFoundError(f"{method}() needs {name}; run: pip install {name}", name=name) from None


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

    columns = {name: convert(table[name]) for name in table.column_names}
    return pandas.DataFrame(columns, index=pandas.RangeIndex(table.num_rows), copy=False)
