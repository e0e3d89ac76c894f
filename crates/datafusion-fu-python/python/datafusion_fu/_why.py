"""Which steps of a query drop how many rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ._report import Report
from ._result import Result


class Step(NamedTuple):
    """A clause that can change the number of rows."""

    kind: str
    label: str
    description: str
    rows_in: int
    dropped: int
    rows_out: int


class Why:
    """What happens to the rows of a query's leftmost table. It prints as its report."""

    rows_in: int
    rows_out: int
    steps: list[Step]
    """From that table to the result, in the order in which SQL applies them."""
    verified: bool | None
    """With `verify=True`, whether the kept rows are exactly the query's."""

    def __init__(self, found: Mapping[str, Any]) -> None:
        self.rows_in, self.rows_out, self.verified = found["rows_in"], found["rows_out"], found["verified"]
        self.steps = [Step(**step) for step in found["steps"]]
        self._rows, self._report = Result(found["rows"]), Report._of(found["report"])

    def report(self) -> Report:
        """What `dfu why` prints."""
        return self._report

    def rows(self) -> Result:
        """A row for each step, those of joined tables too, with the reasons for its drops."""
        return self._rows

    def __repr__(self) -> str:
        return str(self._report)

    def _repr_html_(self) -> str:
        return self._report._repr_html_()
