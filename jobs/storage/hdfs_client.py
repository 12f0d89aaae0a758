"""Hadoop's Java client, driven through py4j in one JVM that serves all file operations.

Unlike `hadoop fs`, this reads byte ranges, takes paths literally, and starts no JVM for each
operation. py4j listens on loopback only, and requires a token that only this process knows.
"""

import logging
import re
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from py4j.java_gateway import GatewayParameters, JavaClass, JavaGateway
from py4j.protocol import Py4JError, Py4JJavaError

from softcanopy.errors import InputError, RunError

logger = logging.getLogger("mrjob.hadoop")

_SERVER_ARGUMENTS = ("py4j.GatewayServer", "--die-on-broken-pipe", "--enable-auth", "0")
_EXIT_TIMEOUT_SECONDS = 10
_NOT_FOUND = re.compile(r"^FileNotFound|^ParentNotDirectory|is not a directory")
_INPUT_ERROR = re.compile(r"Permission denied|^AccessDenied|No FileSystem for scheme|a directory")

# py4j logs a traceback to the root logger before it raises an error, even for Ctrl-C.
logging.getLogger().addFilter(lambda record: record.module != "java_gateway")
logging.getLogger("py4j").addHandler(logging.NullHandler())


class PathNotFoundError(RunError):
    """The path of an operation does not exist."""


class JavaSession:
    """The Java classes and objects of one running JVM."""

    def __init__(self, gateway: Any, properties: Mapping[str, str], buffer_file: Any) -> None:
        self.open_input: tuple[str, Any] | None = None  # a path and its stream, for further reads
        self._gateway = gateway
        self.get_class("java.lang.System").setOut(self.get_class("java.lang.System").err)
        self._buffer_file = buffer_file  # carries file contents, which py4j would encode as text
        self._buffer_output = self.get_class("java.io.FileOutputStream")(buffer_file.name, True)
        self._copy_stream = self.get_class("org.apache.commons.io.IOUtils").copyLarge
        self.configuration = self.get_class("org.apache.hadoop.mapred.JobConf")()
        for name, value in properties.items():
            self.configuration.set(name, value)

    def get_class(self, name: str) -> Any:
        """Unlike `gateway.jvm`, this takes no round trip for each part of the name."""
        return JavaClass(name, self._gateway._gateway_client)

    def read_stream(self, stream: Any, length: int) -> bytes:
        """Read at most `length` bytes from a Java InputStream."""
        self._buffer_file.truncate(0)
        self._copy_stream(stream, self._buffer_output, 0, length)
        return Path(self._buffer_file.name).read_bytes()

    def write_stream(self, stream: Any, content: bytes) -> None:
        """Write `content` to a Java OutputStream."""
        Path(self._buffer_file.name).write_bytes(content)
        source = self.get_class("java.io.FileInputStream")(self._buffer_file.name)
        self._copy_stream(source, stream)
        source.close()

    def create_array(self, item: Any) -> Any:
        """Return a Java array that holds `item`, for a method with variable arguments."""
        array = self._gateway.new_array(self.get_class(item.getClass().getName()), 1)
        array[0] = item
        return array


class FileServerClient:
    """Starts the JVM on first use, and lends it to one thread at a time.

    Parameters
    ----------
    launcher : sequence of str
        A command that runs the class named after it, with Hadoop and py4j on the class path, such
        as ``["hadoop", "jar", "py4j.jar"]``.
    properties : mapping, optional
        Hadoop properties that override the site's configuration. They are set through py4j, since
        a command line would expose secrets.
    environment : mapping, optional
        The JVM's environment variables; by default those of this process.
    """

    def __init__(
        self,
        launcher: Sequence[str],
        properties: Mapping[str, str] | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._command = [*launcher, *_SERVER_ARGUMENTS]
        self._properties, self._environment = properties or {}, environment
        self._session: JavaSession | None = None
        self._lock, self._resources = threading.RLock(), ExitStack()

    @contextmanager
    def use_session(self, operation: str) -> Iterator[JavaSession]:
        """Yield the session; a Java exception becomes an error that names `operation`."""
        with self._lock:
            try:
                self._session = self._session or self._start_session()
                yield self._session
            except Py4JJavaError as error:
                raise _convert_exception(error.java_exception, operation) from None
            except (Py4JError, EOFError) as error:
                cause = self._read_last_message() or str(error).partition("\n")[0]
                self.close()
                raise RunError(f"Hadoop's client could not {operation}: {cause}") from None

    def close(self) -> None:
        """End the JVM. A later operation starts a new one."""
        self._session = None
        self._resources.close()

    def _start_session(self) -> JavaSession:
        self.close()  # an earlier start may have been interrupted
        enter_context = self._resources.enter_context
        self._stderr = enter_context(tempfile.TemporaryFile())
        buffer_file = enter_context(tempfile.NamedTemporaryFile(prefix="softcanopy-"))
        # In a session of its own, the JVM survives Ctrl-C and serves the cleanup.
        options = {"stdin": subprocess.PIPE, "stderr": self._stderr, "env": self._environment}
        process: Any = enter_context(start_process(self._command, **options))
        self._resources.callback(_stop_process, process)
        lines = (line.decode(errors="replace").strip() for line in process.stdout)
        # A vendor's script may print before the port does.
        if (port := next(filter(str.isdecimal, lines), None)) is None:
            raise EOFError("its JVM did not start")
        # Releasing each small Java object would double the round trips, and reads create none.
        parameters = GatewayParameters(
            port=int(port), auth_token=next(lines, ""), enable_memory_management=False
        )
        gateway = JavaGateway(gateway_parameters=parameters)
        self._resources.callback(gateway.shutdown)
        return JavaSession(gateway, self._properties, buffer_file)

    def _read_last_message(self) -> str:
        self._stderr.seek(0)
        lines = self._stderr.read().decode(errors="replace").splitlines()
        return next((line for line in lines[::-1] if line and not line[0].isspace()), "")


def start_process(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Log and start a `hadoop` command in a new session, with its output on a pipe."""
    logger.info("> %s", shlex.join(command))
    options.setdefault("stdin", subprocess.DEVNULL)
    try:
        return subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True, **options)
    except OSError as error:
        fix = "set HADOOP_HOME or give --hadoop-bin"
        raise InputError(f"cannot run {command[0]}: {error.strerror}; {fix}") from None


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    """The JVM exits when its standard input is closed."""
    try:
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=_EXIT_TIMEOUT_SECONDS)
    finally:
        process.kill()


def _convert_exception(exception: Any, operation: str) -> Exception:
    class_name, _, message = exception.toString().partition("\n")[0].partition(": ")
    description = f"{class_name.rpartition('.')[2]}: {message}"
    error_type = InputError if _INPUT_ERROR.search(description) else RunError
    return (PathNotFoundError if _NOT_FOUND.search(description) else error_type)(
        f"Hadoop cannot {operation}: {message or class_name}"
    )
