"""Assertions on tables, for pytest and unittest."""

from typing import Any

from ._connection import shared
from ._diff import Diff
from ._tables import Table


def assert_equal(got: Table, want: Table, /, **options: Any) -> None:
    """Fails with the report of `diff` unless the tables have the same columns and rows, in any order.

    It takes the options of `diff`. With a `key`, the report shows which values differ.
    """
    __tracebackhide__ = True
    changes = shared.diff(want, got, **options)
    if not changes.matches():
        report = Diff(changes._native, ("want", "got"), changes._has_stream).report()
        raise AssertionError(f"{report}\n\nAdded rows are only in got, and missing rows only in want.")
