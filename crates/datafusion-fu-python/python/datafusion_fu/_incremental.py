"""A GROUP BY over a window of days that reads only what has changed."""

from typing import NamedTuple

from . import _native
from ._result import Result
from ._tables import Scope
from ._values import Path, path_of


class Job(NamedTuple):
    sql: str
    state: str
    window: str | None
    end: str | None
    days_ago: int
    sources: list[str]
    per_day: bool
    skips_missing: bool
    requires_marker: bool
    max_days: int | None
    falls_back: bool


class Run:
    """What came of a refresh."""

    is_complete: bool
    """False if it stopped at `max_days_per_run`. The next run goes on."""
    commit: int | None
    """The number under which the answer was published."""
    days_read: int
    days_reused: int
    days_left: int
    bytes_read: int

    def __init__(self, outcome: _native.Outcome) -> None:
        self._outcome, self.is_complete, self.commit = outcome, outcome.is_complete(), outcome.commit()
        self.days_read, self.days_reused, self.days_left, self.bytes_read, self._words = outcome.report()

    def result(self) -> Result:
        """The query's rows. It is an error if the run is not complete."""
        return Result(self._outcome.answer())

    def differences(self) -> Result:
        """The rows in which the result differs from the query run from scratch."""
        return Result(self._outcome.differences())

    def __repr__(self) -> str:
        return f"<Run: {self._words}>"


class Incremental:
    """A query over folders of days, and where its state is kept."""

    def __init__(self, connection: _native.Connection, job: Job, scope: Scope) -> None:
        self._connection, self._job, self._scope = connection, job, scope

    def run(self, *, publish: Path | None = None, force: bool = False, rebuild: bool = False) -> Run:
        """Reads the days that are new or changed.

        `publish` is a folder for the answer, and `force` replaces there the result of another query
        or of a later window. `rebuild` drops the cached state first.
        """
        folder = None if publish is None else path_of("run: publish", publish)
        return Run(self._connection.refresh(self._job, self._scope, (folder, bool(force), bool(rebuild))))

    def status(self) -> Result:
        """Each day of the window, as cached, new, changed or missing. It writes nothing."""
        return Result(self._connection.status(self._job, self._scope))
