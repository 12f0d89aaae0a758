"""The interface between the driver and the engines that run its jobs."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, Protocol, Self

from softcanopy.core.dataset import Dataset, Scan, check_row_count
from softcanopy.core.schema import Schema
from softcanopy.errors import LineError
from softcanopy.jobs.options import RunOptions
from softcanopy.jobs.storage.base import is_local_path
from softcanopy.jobs.storage.registry import StorageRegistry
lazy from softcanopy.jobs.tasks.scan import MRScan
lazy from softcanopy.pipeline.assign import Assignment

type JobSelector = Callable[[Scan[Any]], type[MRScan]]

_CHUNK_BYTES = 2**22
_MAX_REMOTE_OFFSET = 2**30  # beyond this, finding a line's number would delay the error too long


class PackedDataset(Dataset, Protocol):
    """The parsed input."""

    def assign(self, assignment: Assignment, directory: str) -> Any:
        """Write every row's assignment, and return the merged summary.

        `directory` appears, with its part files, only once it is complete. It must not exist,
        but a run can assign more than once.
        """


class Backend:
    """An engine. Leaving its `with` block releases whatever it created or started.

    Parameters
    ----------
    options : RunOptions
    select_job : callable, optional
        Returns the job that runs a scan; by default that is `MRScan`.
    script : MRScan, optional
        A job script that runs alone, and whose arguments then configure mrjob.
    """

    def __init__(
        self,
        options: RunOptions,
        select_job: JobSelector | None = None,
        script: MRScan | None = None,
    ) -> None:
        self.options, self.storages = options, StorageRegistry()
        self._select_job, self._script = select_job, script
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._resources.close()

    @cached_property
    def scratch(self) -> str:
        """An owner-only local directory for the small files that jobs are launched with."""
        directory = tempfile.mkdtemp(prefix="softcanopy-")
        self._resources.callback(shutil.rmtree, directory, ignore_errors=True)
        return directory

    def run_command[Result](
        self, command: Callable[[], Result], schema: Schema, output_path: str
    ) -> Result:
        """Call `command`, which reads the schema's files and writes to `output_path`.

        A Spark back end calls it inside its step, so `command` must be picklable.
        """
        return command()

    def pack_input(
        self, schema: Schema, work_directory: str, scan: Scan[Any] | None = None
    ) -> tuple[PackedDataset, Any]:
        """Parse the schema's files once.

        Parameters
        ----------
        schema : Schema
        work_directory : str
            A directory in OUT that the driver removes when the run ends.
        scan : Scan, optional
            Runs over the blocks as they are parsed, before their rows are numbered.

        Returns
        -------
        dataset : PackedDataset
        summary
            The result of `scan`; None if there is no scan, or no row.
        """
        raise NotImplementedError

    def release_input(self) -> None:
        """Allow the packed input to be deleted, as no further pass will read it."""

    def create_script_runner(self, scan: Scan[Any], schema: Schema, reports_failures: bool) -> Any:
        """Return an mrjob runner with which the script runs `scan` on the schema's files.

        With `reports_failures`, a task may output a `TaskFailure` instead of failing.
        """
        raise NotImplementedError

    def get_job_class(self, scan: Scan[Any]) -> type[MRScan]:
        return self._select_job(scan) if self._select_job else MRScan


def merge_part_summaries(
    assignment: Assignment, records: Iterable[tuple[int, Any]], dataset: Dataset
) -> Any:
    """Merge (part index, summary) records in part order, and check that they cover every row."""
    summaries = [summary for _, summary in sorted(records, key=lambda record: record[0])]
    check_row_count(sum(summary.row_count for summary in summaries), dataset)
    return assignment.merge(summaries)


@contextmanager
def resolve_line_numbers(storages: StorageRegistry | None = None) -> Iterator[None]:
    """Convert the line number of a `LineError` from its split's numbering to its file's."""
    try:
        yield
    except LineError as error:
        if not error.offset or (
            error.offset > _MAX_REMOTE_OFFSET and not is_local_path(error.path)
        ):
            raise
        (source,) = (storages or StorageRegistry()).list_sources([error.path])
        line_number, last_byte = error.line, b""
        with source.open() as stream:
            for start in range(0, error.offset, _CHUNK_BYTES):
                chunk = stream.read(min(_CHUNK_BYTES, error.offset - start))
                line_number += chunk.count(b"\n") + chunk.count(b"\r")
                line_number -= (last_byte + chunk).count(b"\r\n")
                last_byte = chunk[-1:]
        raise LineError(error.path, line_number, error.reason) from None
