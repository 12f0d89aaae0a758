"""The file operations that the driver needs of a file system."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from softcanopy.core.files import FileContent
from softcanopy.tables.sources import Source

LOCAL_SCHEME = "file"


class Storage(Protocol):
    """A file system. Paths are resolved, and joined with "/"."""

    def resolve_path(self, path: str) -> str:
        """Return the canonical form of a user's path, so that paths can be compared."""

    def list_sources(self, paths: Sequence[str]) -> Sequence[Source]:
        """Return the data files that the files, directories and globs in `paths` match."""

    def list_directory(self, directory: str) -> list[str] | None:
        """Return the entries' names, with "/" after each subdirectory's.

        The result is None if the path does not exist, and [""] if it is a file.
        """

    def read_file(self, path: str) -> bytes | None:
        """Return the file's content, or None if it does not exist."""

    def write_files(self, directory: str, files: Mapping[str, FileContent]) -> None:
        """Write `files` in order, each atomically, creating `directory` if needed."""

    def move_path(self, source: str, target: str) -> None:
        """Move a file or a directory. Repeating an interrupted move must complete it."""

    def remove_paths(self, paths: Iterable[str]) -> None:
        """Remove files and directory trees, ignoring those that do not exist."""

    def lock_directory(self, directory: str) -> AbstractContextManager[None]:
        """Create `directory`, and raise InputError if another run holds its lock."""


def get_scheme(path: str) -> str:
    """Return a URI's scheme, such as "hdfs" or "s3", or "file" for a bare path."""
    name, separator, _ = path.partition("://")
    return name.lower() if separator and name.isalnum() else LOCAL_SCHEME


def is_local_path(path: str) -> bool:
    return get_scheme(path) == LOCAL_SCHEME


def to_local_path(path: str) -> str:
    return path.removeprefix("file://")
