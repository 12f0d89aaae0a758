"""The output directory: locking, checkpoints, and the replacement of earlier results.

A run does not modify earlier results until its own are complete. If the directory holds any, the
run writes to a staging subdirectory and publishes it at the end. A journal makes publishing
idempotent, so the next run completes a publish that was interrupted at any point.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from softcanopy.core.files import PARTIAL_PREFIX, FileContent
from softcanopy.errors import InputError, RunError
from softcanopy.jobs.artifacts.ownership import (
    REPORT_FILE,
    STATE_FILE,
    check_file_ownership,
    check_part_ownership,
)
from softcanopy.jobs.storage.base import Storage
from softcanopy.jobs.storage.registry import StorageRegistry
from softcanopy.models.data_sample import DATA_SAMPLE_FILE
from softcanopy.models.files import MODEL_FILE

POINTS_DIRECTORY = "clusteredPoints"
_STAGING, _WORK = "_softcanopy_next", "_softcanopy_work"
_JOURNAL = "_journal.json"  # the names of the earlier results that remain to be removed
_CLUSTERS = re.compile(r"clusters-(\d+)(-final)?/")
_RESULT_PARENT = re.compile(rf"(.+)/(?:{POINTS_DIRECTORY}|clusters-\d+(?:-final)?)(?:/|$)")
_OTHER_RESULTS = (f"{POINTS_DIRECTORY}/", MODEL_FILE, DATA_SAMPLE_FILE, REPORT_FILE, "_policy")


class OutputDirectory:
    """The directory that a run writes to.

    Attributes
    ----------
    path : str
        The resolved path of the directory.
    root : str
        Where this run writes: `path`, or the staging directory within it.
    saved_state : dict or None
        The contents of the checkpoint that the run resumes from.
    finished : bool
        Whether that checkpoint is the final one.
    """

    def __init__(self, storage: Storage, path: str, writes_model: bool = True) -> None:
        self.storage, self.path = storage, storage.resolve_path(path)
        self.root, self.work_directory = self.path, f"{self.path}/{_WORK}"
        self.saved_state: dict[str, Any] | None = None
        self.finished = False
        self._staging = f"{self.path}/{_STAGING}"
        self._writes_model = writes_model
        self._has_checkpoint = False
        self._verified_paths: set[str] = set()

    @contextmanager
    def open(
        self, input_paths: Iterable[str], overwrite: bool, resume: bool
    ) -> Iterator[OutputDirectory]:
        """Lock the directory, and publish the results if the `with` block succeeds.

        `input_paths` are the resolved paths of all that the run reads.
        """
        initial_names = check_output_path(self.storage, self.path, overwrite or resume)
        with self.storage.lock_directory(self.path):
            if initial_names is None and self.storage.list_directory(self.path):
                raise InputError(f"another run has written to {self.path}; change `out=`")
            for path in input_paths:
                if is_result_path(path, self.path):
                    raise InputError(f"this run reads {path}, and would replace it; change `out=`")
            self._prepare_root(overwrite, resume)
            try:
                yield self
            except BaseException:
                with suppress(OSError, RunError):
                    self._clean_after_failure(is_new=initial_names is None)
                raise
            self._publish_results()

    def write_clusters(
        self, iteration: int, lines: Iterable[bytes], state: FileContent, final: bool = False
    ) -> None:
        """Write clusters-N. The state file comes last, and marks the directory as complete."""
        files: dict[str, FileContent] = {"part-00000": lines, STATE_FILE: state}
        directory = f"{self.root}/clusters-{iteration}"
        self.storage.write_files(f"{self.work_directory}/final" if final else directory, files)
        if final:
            self.storage.move_path(f"{self.work_directory}/final", f"{directory}-final")
        self._has_checkpoint = True
        if final and iteration:
            self.remove_clusters(iteration)

    def remove_clusters(self, iteration: int) -> None:
        self.storage.remove_paths([f"{self.root}/clusters-{iteration}"])

    def restart_run(self) -> None:
        """Discard the checkpoint and any staged results; the published results stay."""
        self.saved_state, self.finished, self._has_checkpoint = None, False, False
        self.storage.remove_paths(self._find_entries(_STAGING))
        self.root = self._staging if self._list_results(self.path) else self.path

    def _prepare_root(self, overwrite: bool, resume: bool) -> None:
        is_staged = bool(self._find_entries(_STAGING))
        if is_staged and (journal := self.storage.read_file(f"{self._staging}/{_JOURNAL}")):
            self._apply_journal(json.loads(journal))
        self._check_replaceable()
        stale_paths = self._find_entries(_WORK, PARTIAL_PREFIX)
        if resume:
            if is_staged and self._list_results(self._staging):
                self.root = self._staging
            else:
                stale_paths += self._find_entries(_STAGING)
            stale_paths += self._load_checkpoint()
        if self.saved_state is None:
            if self._list_results(self.path) and not overwrite and not is_staged:
                raise InputError(
                    f"{self.path} holds results but no run to resume; add `overwrite=True`"
                )
            self.restart_run()
        self.storage.remove_paths(stale_paths)

    def _load_checkpoint(self) -> list[str]:
        """Load the last complete clusters directory; return the incomplete results after it."""
        names = self._list_results(self.root)
        matches = filter(None, map(_CLUSTERS.fullmatch, names))
        stale_paths = []
        for match in sorted(matches, key=lambda match: (int(match[1]), match[2] or ""))[::-1]:
            directory = _join_path(self.root, match[0])
            if (state := self.storage.read_file(f"{directory}/{STATE_FILE}")) is None:
                stale_paths.append(directory)
                continue
            try:
                self.saved_state = json.loads(state)
            except ValueError:
                raise InputError(
                    f"{directory}/{STATE_FILE} is damaged; start again with `overwrite=True`"
                ) from None
            self._has_checkpoint, self.finished = True, bool(match[2])
            if self.finished:
                return [directory.removesuffix("-final")] if int(match[1]) else []
            return stale_paths + [_join_path(self.root, n) for n in names if n in _OTHER_RESULTS]
        return []

    def _check_replaceable(self) -> list[str]:
        """Return the names of the published results, after checking that this run may replace
        them. Files that an earlier call verified are not read again."""
        names, part_paths = self._list_results(self.path), []
        if not self._writes_model and (others := set(names) - {f"{POINTS_DIRECTORY}/"}):
            raise InputError(
                f"{self.path} holds another run's {max(others)}, which assign does not replace; "
                "change `out=`"
            )
        for name in names:
            path = _join_path(self.path, name)
            if name.endswith("/"):
                part_paths += [
                    f"{path}/{entry}" for entry in self.storage.list_directory(path) or []
                ]
            elif path not in self._verified_paths:
                check_file_ownership(self.storage, path)
                self._verified_paths.add(path)
        check_part_ownership(self.storage, [p for p in part_paths if p not in self._verified_paths])
        self._verified_paths.update(part_paths)
        return names

    def _publish_results(self) -> None:
        self.storage.remove_paths([self.work_directory])
        if self.root == self._staging:
            # The final clusters go first and arrive last: they stand for a complete result.
            obsolete_names = self._check_replaceable()[::-1]
            self.storage.write_files(self._staging, {_JOURNAL: json.dumps(obsolete_names).encode()})
            self._apply_journal(obsolete_names)
            self.root = self.path

    def _apply_journal(self, obsolete_names: list[str]) -> None:
        """Replace the earlier results with the staged ones. Safe to repeat after an interruption:
        the journal is emptied before the first move, and a move never loses a file."""
        if obsolete_names:
            self.storage.remove_paths(
                _join_path(self.path, name) for name in _select_results(obsolete_names)
            )
            self.storage.write_files(self._staging, {_JOURNAL: b"[]"})
        for name in self._list_results(self._staging):
            self.storage.move_path(_join_path(self._staging, name), _join_path(self.path, name))
        self.storage.remove_paths([self._staging])

    def _clean_after_failure(self, is_new: bool) -> None:
        """Keep the checkpoints; without any, restore the directory's state before the run."""
        paths = [self.work_directory, *self._find_entries(PARTIAL_PREFIX)]
        if not self._has_checkpoint and self.root == self._staging:
            paths.append(self._staging)
        elif not self._has_checkpoint:
            paths += [_join_path(self.root, name) for name in self._list_results(self.root)]
        self.storage.remove_paths(paths)
        if is_new and self.storage.list_directory(self.path) == []:
            self.storage.remove_paths([self.path])

    def _list_results(self, directory: str) -> list[str]:
        return _select_results(self.storage.list_directory(directory) or [])

    def _find_entries(self, *stems: str) -> list[str]:
        """Return the paths of the entries whose name, less any suffix, is in `stems`."""
        names = self.storage.list_directory(self.path) or []
        return [_join_path(self.path, name) for name in names if re.split("[./]", name)[0] in stems]


def check_output_path(storage: Storage, path: str, may_exist: bool) -> list[str] | None:
    """Return the entries of the output directory `path`; raise InputError if it is unusable."""
    if (names := storage.list_directory(path)) == [""]:
        raise InputError(f"{path} is a file; `out=` names a directory")
    if names is not None and not may_exist:
        raise InputError(
            f"{path} exists; add `overwrite=True` to replace the results in it, "
            "`resume=True` to continue an interrupted run, or change `out=`"
        )
    return names


def find_final_clusters(storage: Storage, path: str) -> str:
    """Return the final clusters directory of an output directory, or else the resolved `path`."""
    directory = storage.resolve_path(path)
    names = _select_results(storage.list_directory(directory) or [])
    final_names = [name for name in names if name.endswith("-final/")]
    return _join_path(directory, final_names[0]) if len(final_names) == 1 else directory


def is_result_path(path: str, directory: str) -> bool:
    """Return whether `path` is at or below a name that runs write in the output `directory`."""
    if not path.startswith(f"{directory}/"):
        return False
    name = path.removeprefix(f"{directory}/").partition("/")[0]
    return name in (_STAGING, _WORK, PARTIAL_PREFIX) or bool(_select_results([name, f"{name}/"]))


def find_output_paths(
    storages: StorageRegistry, paths: Sequence[str], arguments: Sequence[str], output: str
) -> set[str]:
    """Return those of the input files `paths` that are output of this run or of a finished one.

    `arguments` are the files, directories and globs that matched them, and `output` is this run's
    output directory; all are resolved. A result that an argument names explicitly remains input.
    """
    directories = {output}
    if not any(map(_RESULT_PARENT.match, arguments)):
        for directory in {match[1] for match in map(_RESULT_PARENT.match, paths) if match}:
            if find_final_clusters(storages.get_storage(directory), directory) != directory:
                directories.add(directory)
    found: set[str] = set()
    for directory in directories:
        inner_arguments = [a for a in arguments if f"{a}/".startswith(f"{directory}/")]
        if not any(is_result_path(argument, directory) for argument in inner_arguments):
            found.update(path for path in paths if is_result_path(path, directory))
        if directory == output and not inner_arguments:
            found.update(path for path in paths if path.startswith(f"{directory}/"))
    return found


def _select_results(names: Iterable[str]) -> list[str]:
    """Return the names of results among a directory's entries, with the final clusters last."""
    results = [name for name in names if name in _OTHER_RESULTS or _CLUSTERS.fullmatch(name)]
    return sorted(results, key=lambda name: name.endswith("-final/"))


def _join_path(directory: str, name: str) -> str:
    return f"{directory}/{name.rstrip('/')}"
