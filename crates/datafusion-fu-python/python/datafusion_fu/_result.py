"""The rows of a query."""

from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias

from . import _native
from ._frames import library, to_pandas, to_tuples
from ._report import in_notebook
from ._values import Names, Path, constant, count_of, name_list, path_of

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Mode: TypeAlias = Literal["overwrite", "overwrite_partitions", "append"]
Option: TypeAlias = str | int | bool | None

SHOWN_ROWS = 20


class Result:
    """A query that is planned. It runs each time that it is read, and can be a table in another."""

    def __init__(self, query: _native.Query, has_stream: bool = False) -> None:
        self._query = query
        self._has_stream = has_stream

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self._query.column_names()

    def arrow(self) -> "pyarrow.Table":
        """All rows, as a PyArrow table."""
        return self._table("arrow")

    def pl(self) -> "polars.DataFrame":
        """All rows, as a Polars frame."""
        frame: polars.DataFrame = library("polars", "pl").DataFrame(self._query.collect("pl"))
        return frame

    def df(self) -> "pandas.DataFrame":
        """All rows, as a pandas frame."""
        libraries = library("pandas", "df"), library("pyarrow", "df")
        return to_pandas(self._table("df"), *libraries)

    def fetchall(self) -> list[tuple[Any, ...]]:
        """All rows, as tuples of Python's values."""
        return to_tuples(self._table("fetchall"))

    def show(self, max_rows: int | None = SHOWN_ROWS) -> None:
        """Prints the first rows, or with `None` all of them."""
        print(self._text(None if max_rows is None else count_of("show: max_rows", max_rows)))

    def write_parquet(
        self, path: Path, *, partition_by: Names = (), mode: Mode | None = None, **options: Option
    ) -> int:
        """Writes a Parquet file or folder, as `COPY` does: all or nothing. Gives the number of rows.

        `mode` says what happens to the data in a folder, and `options` are those of `COPY`.
        """
        return self._write("PARQUET", path, partition_by, mode, options)

    def write_csv(self, path: Path, *, partition_by: Names = (), mode: Mode | None = None, **options: Option) -> int:
        """As `write_parquet`, for CSV."""
        return self._write("CSV", path, partition_by, mode, options)

    def write_json(self, path: Path, *, partition_by: Names = (), mode: Mode | None = None, **options: Option) -> int:
        """As `write_parquet`, with a JSON object on each line."""
        return self._write("JSON", path, partition_by, mode, options)

    def __arrow_c_schema__(self) -> object:
        return self._query.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._query.stream()

    def __repr__(self) -> str:
        if self._has_stream or not self.columns:
            return f"<Result of the columns {self.columns}>"
        return self._text(SHOWN_ROWS)

    def _repr_html_(self) -> str | None:
        if self._has_stream or not self.columns or self._query.is_plan():
            return None
        table, is_whole = self._query.table(SHOWN_ROWS, True)
        return in_notebook(table if is_whole else f"{table}<p>These are the first {SHOWN_ROWS} rows.</p>")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Result holds no rows, and cannot be pickled or copied; call its arrow(), pl() or df()")

    def _table(self, method: str) -> Any:
        return library("pyarrow", method).table(self._query.collect(method))

    def _text(self, max_rows: int | None) -> str:
        table, is_whole = self._query.table(max_rows, False)
        return table.rstrip("\n") if is_whole else f"{table}These are the first {max_rows} rows."

    def _write(self, kind: str, path: Path, partition_by: Names, mode: Mode | None, options: dict[str, Option]) -> int:
        call = f"write_{kind.lower()}"
        given = {name: own for name, own in {"mode": mode, **options}.items() if own is not None}
        texts = [(name, constant(f"{call}: {name}", own).text) for name, own in given.items()]
        return self._query.write(path_of(call, path), kind, name_list(f"{call}: partition_by", partition_by), texts)
