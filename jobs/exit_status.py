"""Process behavior of the command line and the job scripts: signals, errors and exit status."""

import logging
import os
import re
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from softcanopy.core.formatting import format_parameters, use_parameter_formatter
from softcanopy.errors import DiskFullError, InputError, RunError
from softcanopy.jobs.flags import format_flag

_PROPERTY_OPTION = r"(?:-D|--?cmdenv|--jobconf|--conf)"


def run_with_exit_status(function: Callable[[], None], resume_hint: str = "") -> int:
    """Call `function`; return 0 on success, 2 for bad usage or input, and 1 for other failures."""
    sys.stderr = sys.stderr or open(os.devnull, "w")  # None if the descriptor was closed
    try:
        with handle_termination(signal.default_int_handler), use_parameter_formatter(format_flag):
            function()
        sys.stdout.flush()
    except InputError as error:
        return _report_error(str(error), 2)
    except KeyboardInterrupt:
        return _report_error(f"interrupted{resume_hint}", 1)
    except BrokenPipeError:  # the reader of standard output, such as `head`, has exited
        _discard_output(sys.stdout)
        return 1
    except DiskFullError as error:
        return _report_error(f"{error}{resume_hint}", 1)
    except (RunError, OSError) as error:
        return _report_error(str(error), 1)
    except MemoryError:
        return _report_error("out of memory; lower k or --threads, or use fewer columns", 1)
    finally:
        write_diagnostic("")  # a failed flush at exit would change the status
    return 0


@contextmanager
def handle_termination(handler: Callable[[int, Any], Any]) -> Iterator[None]:
    """Install `handler` for SIGTERM and SIGHUP where they would end the process without cleanup."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGTERM, signal.SIGHUP] if is_main_thread else []
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def write_diagnostic(text: str, stream: TextIO | None = None) -> None:
    """Write to standard error. If that fails, discard this and all later diagnostics."""
    stream = stream or sys.stderr
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:
        _discard_output(stream)


def write_warning(message: str) -> None:
    write_diagnostic(f"warning: {escape_unprintable(format_parameters(message))}\n")


def configure_logging(level: int | None) -> None:
    """Send mrjob's log from `level` up to standard error, redacted; None turns it off."""
    handler = logging.StreamHandler() if level else logging.NullHandler()
    handler.addFilter(_redact_record)
    logger = logging.getLogger("mrjob")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(level or logging.INFO)


def redact_properties(arguments: list[str]) -> list[str]:
    """Mask the values of job properties and environment variables in a command line."""
    redacted = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        option = "" if re.fullmatch(_PROPERTY_OPTION, previous) else _PROPERTY_OPTION
        redacted.append(re.sub(rf"(?s)^({option}=?+[^=]+=).*", r"\1***", argument))
    return redacted


def escape_unprintable(text: str) -> str:
    """Escape control characters, so that text from the input cannot control the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _redact_record(record: logging.LogRecord) -> bool:
    """mrjob logs each command as "> command". Its other debug records dump the configuration."""
    if not (message := record.getMessage()).startswith("> "):
        return record.levelno > logging.DEBUG
    record.msg, record.args = f"> {shlex.join(redact_properties(shlex.split(message[2:])))}", ()
    return True


def _discard_output(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _report_error(message: str, status: int) -> int:
    with use_parameter_formatter(format_flag):
        write_diagnostic(f"softcanopy: error: {escape_unprintable(format_parameters(message))}\n")
    return status
