"""Dedup, sessionize, sample, diff and explain tables in files and frames, on Apache DataFusion.

Each function here runs on one shared connection. `connect` gives another.
"""

import atexit as _atexit

from . import _native
from . import testing as testing
from ._connection import Connection as Connection
from ._connection import connect as connect
from ._connection import shared as _shared
from ._diff import Diff as Diff
from ._errors import Error as Error
from ._errors import ExecutionError as ExecutionError
from ._errors import FileError as FileError
from ._errors import FileWarning as FileWarning
from ._errors import MemoryLimitError as MemoryLimitError
from ._errors import QueryError as QueryError
from ._incremental import Incremental as Incremental
from ._incremental import Run as Run
from ._report import Report as Report
from ._result import Result as Result
from ._shared_jobs import *
from ._tables import Stream as Stream
from ._tables import Table as Table
from ._tables import stream as stream
from ._values import Expr as Expr
from ._values import expr as expr
from ._why import Step as Step
from ._why import Why as Why

__version__ = _native.VERSION

sql = _shared.sql
diff = _shared.diff
why = _shared.why
incremental = _shared.incremental
published = _shared.published
gc = _shared.gc

_atexit.register(_native.shut_down)
