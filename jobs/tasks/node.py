"""The entry point of a task on a cluster, as the bundle's __main__.

    python softcanopy-bundle.zip ERROR_PREFIX JOB_SCRIPT ARGUMENT...

Hadoop keeps a task's traceback on the node, and EMR shows it minutes later, so a failing task
writes its error to a file for the driver. This module must run on Python 3.6 with no packages.
"""

import json
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import traceback
from urllib.parse import unquote

# An unbounded JVM reserves a quarter of the node's memory, which YARN counts against the task.
_JVM_OPTIONS = "-Xms32m -Xmx256m -XX:CompressedClassSpaceSize=96m -XX:ReservedCodeCacheSize=48m"
_ENVIRONMENT_HINT = "ship an environment with --environment"


def escape_glob(path: str) -> str:
    """Escape the characters that Hadoop's commands interpret as wildcards."""
    return re.sub(r"[\\*?[\]{}]", r"\\\g<0>", path)


def find_hadoop_program() -> str:
    homes = filter(None, map(os.environ.get, ("HADOOP_HOME", "HADOOP_COMMON_HOME")))
    directories = [f"{home}/bin" for home in homes] + os.get_exec_path()
    program = shutil.which("hadoop", path=os.pathsep.join(directories))
    if program is None:
        raise OSError("no hadoop command in HADOOP_HOME, HADOOP_COMMON_HOME or PATH")
    return program


def build_hadoop_environment() -> "dict[str, str]":
    """Return the environment variables for a `hadoop` command that a task starts."""
    environment = dict(os.environ, MALLOC_ARENA_MAX="1")
    options = environment.get("HADOOP_CLIENT_OPTS", "")
    environment["HADOOP_CLIENT_OPTS"] = f"{options} {_JVM_OPTIONS}"
    # Without Kerberos a task runs under YARN's own account, while the files are the job owner's.
    if "mapreduce_job_user_name" in environment:
        environment.setdefault("HADOOP_USER_NAME", environment["mapreduce_job_user_name"])
    return environment


def get_attempt_id() -> str:
    return os.environ["mapreduce_task_attempt_id"]


def _describe_error(error: Exception) -> "list[object]":
    """Return the arguments of a `TaskFailure`."""
    if type(error).__module__ == "softcanopy.errors":
        return [type(error).__name__, error.args]
    python = f"{sys.executable} on {socket.gethostname()}"
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        cause = f"a node lacks the Python package {package} ({python})"
        return ["RunError", [f"{cause}; {_ENVIRONMENT_HINT}, or install it on every node"]]
    return ["RunError", [f"a task failed ({python}): {type(error).__name__}: {error}"]]


def main() -> None:
    error_prefix, *sys.argv = sys.argv[1:]
    sys.path.append(os.getcwd())  # for modules that the user ships with --files
    try:
        if sys.version_info < (3, 15):
            fix = f"{_ENVIRONMENT_HINT}, or give --python-bin for 3.15 or later"
            raise RuntimeError(f"Python {sys.version.split()[0]} is too old; {fix}")
        runpy.run_path(sys.argv[0], run_name="__main__")
    except Exception as error:
        traceback.print_exc()
        report = json.dumps(_describe_error(error), default=str).encode()
        path = escape_glob(unquote(error_prefix) + get_attempt_id())
        command = [find_hadoop_program(), "fs", "-put", "-", path]
        subprocess.run(command, input=report, stdout=sys.stderr, env=build_hadoop_environment())
        sys.exit(1)


if __name__ == "__main__":
    main()
