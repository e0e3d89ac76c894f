"""What the native module says while it works."""

import os
import sys
import time
import warnings
from types import FrameType

from ._errors import FileWarning

QUIET_SECONDS = 1.0


def warn(message: str) -> None:
    """Warns at the caller's line, however deep in the package this is."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FileWarning, stacklevel=level)


class ProgressLine:
    """One line on standard error that is redrawn, in a terminal or a notebook and nowhere else."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._width = 0
        in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        self._is_seen = in_notebook or bool(getattr(sys.stderr, "isatty", bool)())

    def update(self, work: str) -> None:
        seconds = time.monotonic() - self._started
        if self._is_seen and seconds > QUIET_SECONDS:
            self._draw(f"{seconds:.1f} s, {work}")

    def close(self) -> None:
        if self._width:
            self._draw("")
            print(end="\r", file=sys.stderr, flush=True)

    def _draw(self, text: str) -> None:
        print("\r" + text.ljust(self._width), end="", file=sys.stderr, flush=True)
        self._width = len(text)
