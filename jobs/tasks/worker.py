"""A process that runs the tasks of -r local one after another, so that Python starts only once.

Each line of standard input is a request in JSON, and an empty line answers it. A task that fails
ends the process, with the traceback in the task's standard error file.
"""

import json
import os
import runpy
import sys


def main() -> None:
    with open(os.dup(0)) as requests, open(os.dup(1), "w", buffering=1) as responses:
        for request in requests:
            sys.argv, stream_paths, directory, environment = json.loads(request)
            for descriptor, path in enumerate(stream_paths):
                with open(path, "ab" if descriptor else "rb") as file:
                    os.dup2(file.fileno(), descriptor)
            sys.stdin, sys.path[0] = open(0, closefd=False), directory
            os.chdir(directory)
            os.environ.update(environment)
            runpy.run_path(sys.argv[0], run_name="__main__")
            sys.stdout.flush()
            sys.stderr.flush()
            print(file=responses)


if __name__ == "__main__":
    main()
