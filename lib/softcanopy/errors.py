"""Errors that users can act on. The command line prints them without a traceback."""


class InputError(ValueError):
    """Invalid parameters or input (exit status 2). The message names the cause and the fix."""


class LineError(InputError):
    """An invalid line of a text file.

    `line` counts from 1 at byte `offset`, where the reader's split began: a task cannot know
    how many lines precede its split, so the driver adds that count.
    """

    def __init__(self, path: str, line: int, reason: str, offset: int = 0) -> None:
        super().__init__(path, line, reason, offset)
        self.path, self.line, self.reason, self.offset = path, line, reason, offset

    def __str__(self) -> str:
        after = f" after byte {self.offset}" if self.offset else ""
        return f"{self.path}, line {self.line}{after}: {self.reason}"


class RunError(RuntimeError):
    """A failure that the input did not cause (exit status 1), such as a failed job."""


class DiskFullError(RunError):
    """A write failed for lack of space. The run can be resumed once there is some."""


class TooManyCanopiesError(InputError):
    """The thresholds produce more than `max_canopies` canopies."""


class ClusteringWarning(UserWarning):
    """The result is valid, but probably not useful, as when centers have merged."""
