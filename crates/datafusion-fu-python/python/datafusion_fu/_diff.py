"""How two tables differ."""

from typing import NamedTuple

from . import _native
from ._report import Report
from ._result import Result
from ._values import Node, count_of


class Options(NamedTuple):
    key: list[Node] | None
    ignore: list[str]
    tolerance: Node | None
    relative_tolerance: Node | None
    rename: list[tuple[str, str]]
    trim: list[str] | None
    ignore_case: list[str] | None
    empty_as_null: list[str] | None
    as_text: list[str] | None
    ignore_types: bool


class Diff:
    """The numbers of a comparison. `report` and `rows` read the tables again."""

    unchanged: int
    changed: int
    added: int
    """Rows that only the new table has."""
    missing: int
    """Rows that only the old table has."""
    repeated_keys: int
    changed_columns: dict[str, int]
    """For each column, the rows in which it has changed."""
    schema_changes: dict[str, str]
    """For each column, `added`, `missing` or `retyped`."""

    def __init__(self, native: _native.Diff, names: tuple[str, str], has_stream: bool) -> None:
        self._native, self._names, self._has_stream = native, names, has_stream
        self._reports: dict[int, Report] = {}
        totals = map(native.total, ["unchanged", "changed", "added", "missing", "duplicate_key"])
        self.unchanged, self.changed, self.added, self.missing, self.repeated_keys = totals
        fields = native.by_field()
        self.changed_columns = {field: rows for change, field, rows in fields if change == "changed"}
        self.schema_changes = {
            field: change.removeprefix("field_") for change, field, _ in fields if change != "changed"
        }

    def matches(self) -> bool:
        """Whether the tables have the same columns and rows."""
        return self._native.matches()

    def report(self, examples: int = 3) -> Report:
        """What `dfu diff` prints, with this many rows for each kind of difference."""
        examples = count_of("report: examples", examples, most=2**16 - 1)
        if examples not in self._reports:
            self._reports[examples] = Report._of(self._native.report(self._names, examples))
        return self._reports[examples]

    def rows(self) -> Result:
        """A row for each difference, as `table_diff` gives them."""
        return Result(self._native.rows(), self._has_stream)

    def summary(self) -> Result:
        """The numbers, as `diff_summary` gives them."""
        return Result(self._native.summary())

    def __bool__(self) -> bool:
        raise TypeError("a Diff is neither true nor false; call its matches()")

    def __repr__(self) -> str:
        counts = f"{self.unchanged} unchanged, {self.changed} changed, {self.added} added, {self.missing} missing"
        return f"<Diff: {counts}" + (f", schema {self.schema_changes}>" if self.schema_changes else ">")

    def _repr_html_(self) -> str | None:
        return None if self._has_stream else self.report()._repr_html_()
