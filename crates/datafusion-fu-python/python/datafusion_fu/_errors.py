"""What the package raises."""


class Error(Exception):
    """Any failure of a call, with the message that `dfu` would print."""


class QueryError(Error):
    """The SQL, a name, a type or an argument is wrong."""


class FileError(Error):
    """A file or folder is missing, damaged or ambiguous, or cannot be written."""


class MemoryLimitError(Error):
    """The work needs more memory than the limit allows, and cannot spill."""


class ExecutionError(Error):
    """The query has failed on a value, or a reader has failed."""


class FileWarning(UserWarning):
    """Something about the files that may not be what was meant."""


for _own in (Error, QueryError, FileError, MemoryLimitError, ExecutionError, FileWarning):
    _own.__module__ = "datafusion_fu"
