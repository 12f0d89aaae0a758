"""The storage for bare paths and file:// URIs."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
lazy import fcntl

from softcanopy.core.files import PARTIAL_PREFIX, FileContent, write_atomically
from softcanopy.errors import InputError
from softcanopy.jobs.storage.base import to_local_path
from softcanopy.tables.sources import Source, expand_paths


class LocalStorage:
    def resolve_path(self, path: str) -> str:
        return os.path.realpath(to_local_path(path))

    def list_sources(self, paths: Sequence[str]) -> Sequence[Source]:
        # Tasks need absolute paths, but the working directory's name must not be read as a glob.
        files = expand_paths(map(to_local_path, paths))
        return [type(file)(os.path.abspath(file.path), file.size) for file in files]

    def list_directory(self, directory: str) -> list[str] | None:
        if not os.path.isdir(directory):
            return [""] if os.path.lexists(directory) else None
        with os.scandir(directory) as entries:
            return sorted(
                entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries
            )

    def read_file(self, path: str) -> bytes | None:
        return Path(path).read_bytes() if os.path.isfile(path) else None

    def write_files(self, directory: str, files: Mapping[str, FileContent]) -> None:
        """A new directory is filled under a temporary name, so that it appears complete."""
        target = Path(directory)
        if is_new := not target.is_dir():
            target = target.with_name(PARTIAL_PREFIX)
            self.remove_paths([str(target)])
            target.mkdir(parents=True)
        for name, content in files.items():
            write_atomically(target / name, content)
        if is_new:
            target.rename(directory)

    def move_path(self, source: str, target: str) -> None:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.rename(source, target)

    def remove_paths(self, paths: Iterable[str]) -> None:
        for path in paths:
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                Path(path).unlink(missing_ok=True)

    @contextmanager
    def lock_directory(self, directory: str) -> Iterator[None]:
        try:
            os.makedirs(directory, exist_ok=True)
            descriptor = os.open(directory, os.O_RDONLY)
        except OSError as error:
            raise InputError(
                f"cannot create {directory}: {error.strerror}; change `out=`"
            ) from None
        try:
            if not os.access(directory, os.W_OK):
                raise InputError(f"cannot write to {directory}; change `out=`")
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another run is writing to {directory}; change `out=`") from None
            yield
        finally:
            os.close(descriptor)
