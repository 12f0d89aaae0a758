"""Text helpers for messages, summaries and the report.

A message names a parameter in Python's syntax between backticks: `k=` or `scale="standard"`.
It is therefore a plain string, which can be stored or sent from a task. Code that displays a
message calls `format_parameters`, and the command line installs a formatter that shows flags.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

type ParameterFormatter = Callable[[str, str], str]  # (name, value as Python source or "")

_PARAMETER_PATTERN = re.compile(r"`([a-z][a-z0-9_]*)=([^`]*)`")
_parameter_formatter: ContextVar[ParameterFormatter] = ContextVar(
    "parameter_formatter", default="{}={}".format
)


def format_parameters(message: str) -> str:
    """Return `message` with each parameter reference spelled for the current interface."""
    formatter = _parameter_formatter.get()
    return _PARAMETER_PATTERN.sub(lambda match: formatter(match[1], match[2]), message)


@contextmanager
def use_parameter_formatter(formatter: ParameterFormatter) -> Iterator[None]:
    with _parameter_formatter.set(formatter):
        yield


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return text such as "1 row" or "1,200 rows"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_list(names: Sequence[str], max_count: int = 12) -> str:
    """Join the first `max_count` names, each truncated to 60 characters, and count the rest."""
    text = ", ".join(name[:60] for name in names[:max_count])
    return f"{text} and {len(names) - max_count:,} more" if len(names) > max_count else text


def format_value(value: float | str, digits: int = 5) -> str:
    """Return a number with `digits` significant digits, or a string unchanged."""
    return value if isinstance(value, str) else f"{value:.{digits}g}"
