"""A session, and the calls that are not table functions."""

import datetime
import os
from collections.abc import Callable, Mapping
from typing import Literal, TypeAlias

from . import _native, _values
from ._diff import Diff, Options
from ._errors import QueryError
from ._incremental import Incremental, Job
from ._jobs import Jobs
from ._result import Result
from ._tables import Table, scope
from ._values import Columns, Names, Node, Path, count_of, name_list, path_of, refusal, text_of
from ._why import Why

Params: TypeAlias = Mapping[str, object] | None
Amount: TypeAlias = object


class Connection(Jobs):
    """A session with its own tables, settings, threads and memory limit. Threads may share it."""

    def __init__(self, *, threads: int | None = None, memory_limit: str | int | None = None) -> None:
        threads = None if threads is None else count_of("connect: threads", threads, 1)
        self._native = _native.Connection(threads, None if memory_limit is None else str(memory_limit))

    def sql(self, query: str, /, *, params: Params = None, **tables: Table) -> Result:
        """Plans a query. Each keyword names a table for this call, and `params` has the value of each `$name`.

        Any other statement, such as `CREATE`, `SET` or `COPY`, runs at once. Of several statements,
        the last gives the result.
        """
        query, given = text_of("sql", query), scope(self._native, "sql", tables, params)
        return Result(self._native.sql(query, given), given.has_stream)

    def diff(
        self,
        old: Table,
        new: Table,
        /,
        *,
        key: Columns | None = None,
        ignore: Names = (),
        tolerance: Amount = None,
        relative_tolerance: Amount = None,
        rename: Mapping[str, str] | None = None,
        trim: Names | bool = False,
        ignore_case: Names | bool = False,
        empty_as_null: Names | bool = False,
        as_text: Names | bool = False,
        ignore_types: bool = False,
    ) -> Diff:
        """Compares two tables as `dfu diff` does. Without a `key`, whole rows are compared.

        A tolerance is a number, a duration, or a dict with one for each column. `trim`,
        `ignore_case`, `empty_as_null` and `as_text` take some columns, or True for all.
        """

        def some(name: str, value: Names | bool) -> list[str] | None:
            return None if value is True else [] if value is False else name_list(f"diff: {name}", value)

        def amount(name: str, value: Amount) -> Node | None:
            return None if value is None else _values.constant(f"diff: {name}", value)

        options = Options(
            key=None if key is None else list(_values.columns("diff: key", key).items),
            ignore=name_list("diff: ignore", ignore),
            tolerance=amount("tolerance", tolerance),
            relative_tolerance=amount("relative_tolerance", relative_tolerance),
            rename=[] if rename is None else _values.pair_list("diff: rename", rename),
            trim=some("trim", trim),
            ignore_case=some("ignore_case", ignore_case),
            empty_as_null=some("empty_as_null", empty_as_null),
            as_text=some("as_text", as_text),
            ignore_types=bool(ignore_types),
        )
        given = scope(self._native, "diff", {"old": old, "new": new})
        return Diff(self._native.diff(given, options), (_name(old, "old"), _name(new, "new")), given.has_stream)

    def why(
        self, query: str | Result, /, *, params: Params = None, examples: int = 3, verify: bool = False, **tables: Table
    ) -> Why:
        """Finds which joins and filters of a query drop how many rows, as `dfu why` does.

        `examples` is how many dropped rows to show for each step. `verify` also runs the query
        itself, and checks that its rows are the kept ones.
        """
        examples = count_of("why: examples", examples, most=2**16 - 1)
        if not isinstance(query, Result):
            sql, given = text_of("why", query), scope(self._native, "why", tables, params)
        elif tables or params:
            raise QueryError("why: a Result has its tables and parameters already; pass it alone")
        else:
            sql, given = None, scope(self._native, "why", {"query": query})
        return Why(self._native.why(sql, given, examples, bool(verify)))

    def incremental(
        self,
        query: str,
        /,
        *,
        state: Path,
        window: str | None = None,
        end: datetime.date | str | None = None,
        days_ago: int = 0,
        sources: Names = (),
        per_day: bool = False,
        on_missing: Literal["error", "skip"] = "error",
        require_marker: bool = False,
        max_days_per_run: int | None = None,
        fallback: Literal["error", "full"] = "error",
        params: Params = None,
        **tables: Table,
    ) -> Incremental:
        """A `GROUP BY` over folders of days, with the options of `dfu incremental`. Its `run` refreshes it."""

        def is_on(name: str, value: str, on: str) -> bool:
            if value not in ("error", on):
                raise refusal(f"incremental: {name}", f"'error' or {on!r}", value)
            return value == on

        job = Job(
            sql=text_of("incremental", query),
            state=path_of("incremental: state", state),
            window=None if window is None else text_of("incremental: window", window),
            end=None if end is None else str(end),
            days_ago=count_of("incremental: days_ago", days_ago),
            sources=name_list("incremental: sources", sources),
            per_day=bool(per_day),
            skips_missing=is_on("on_missing", on_missing, "skip"),
            requires_marker=bool(require_marker),
            max_days=None
            if max_days_per_run is None
            else count_of("incremental: max_days_per_run", max_days_per_run, 1),
            falls_back=is_on("fallback", fallback, "full"),
        )
        return Incremental(self._native, job, scope(self._native, "incremental", tables, params))

    def published(self, folder: Path, /) -> Result:
        """The newest result that an incremental run has published in `folder`."""
        return Result(self._native.published(path_of("published", folder)))

    def gc(
        self, folder: Path, /, *, keep_days: int = 7, keep_results: int = 3, grace_minutes: int = 60
    ) -> tuple[int, int]:
        """Deletes old incremental state and results, as `dfu incremental gc` does. Gives how many files and bytes."""
        days, results = count_of("gc: keep_days", keep_days), count_of("gc: keep_results", keep_results)
        return self._native.gc(path_of("gc", folder), (days, results, count_of("gc: grace_minutes", grace_minutes)))

    def _call(
        self,
        function: str,
        tables: Mapping[str, Table],
        **arguments: tuple[Callable[[str, object], Node], object, bool],
    ) -> Result:
        nodes = [
            (name, convert(f"{function}: {name}", value))
            for name, (convert, value, is_required) in arguments.items()
            if is_required or value is not None
        ]
        given = scope(self._native, function, tables)
        return Result(self._native.call(function, given, nodes), given.has_stream)


def connect(*, threads: int | None = None, memory_limit: str | int | None = None) -> Connection:
    """A session of its own.

    `threads` is by default the number of cores. `memory_limit` is in bytes or such as "2g", and by
    default 70% of what the process may use; past it, operators spill to disk.
    """
    return Connection(threads=threads, memory_limit=memory_limit)


def _name(table: Table, role: str) -> str:
    return os.fspath(table) if isinstance(table, (str, os.PathLike)) else role


shared = Connection()
