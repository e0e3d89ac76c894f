"""The `dfu` command."""

import os
import signal
import sys
from typing import NoReturn

from . import _native


def main() -> NoReturn:
    # dfu handles Ctrl-C itself, and would pass it on to Python's handler.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os._exit(_native.main(["dfu", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
