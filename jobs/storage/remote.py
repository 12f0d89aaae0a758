"""What HDFS and S3 share: path resolution, input listing, locking and seekable files."""

import io
import os
import posixpath
import re
import secrets
import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from softcanopy.core.files import FileContent
from softcanopy.errors import InputError, RunError
from softcanopy.tables.sources import match_files

type DirectoryEntries = dict[str, int | None]  # each name's size; None for a subdirectory

_LOCK_NAME = re.compile(r"_lock-(?P<host>.*)-(?P<pid>\d+)-[0-9a-f]{8}")
_HEAD_BYTES = 2**16
_PREFETCH_FILE_COUNT = 256
_THREAD_COUNT = 8
_held_locks: set[str] = set()


class RemoteStorage:
    """The base of each `Storage` whose paths are URIs."""

    def list_entries(self, path: str) -> DirectoryEntries | None:
        """Return a directory's entries, {"": size} for a file, or None if `path` is absent."""
        raise NotImplementedError

    def read_range(self, path: str, start: int, length: int) -> bytes:
        """Return `length` bytes from offset `start`. The range lies within the file."""
        raise NotImplementedError

    def read_file(self, path: str) -> bytes | None:
        raise NotImplementedError

    def write_files(self, directory: str, files: Mapping[str, FileContent]) -> None:
        raise NotImplementedError

    def make_directories(self, *directories: str) -> None:
        raise NotImplementedError

    def upload_directory(self, local_directory: str, directory: str) -> None:
        """Copy a local directory, following links, to a new owner-only directory."""
        raise NotImplementedError

    def download_directory(self, directory: str, local_directory: str) -> None:
        """Copy a directory of files to a new local directory."""
        raise NotImplementedError

    def move_path(self, source: str, target: str) -> None:
        raise NotImplementedError

    def remove_paths(self, paths: Iterable[str]) -> None:
        raise NotImplementedError

    def resolve_path(self, path: str) -> str:
        scheme, _, rest = path.partition("://")
        authority, _, inner_path = rest.partition("/")
        return f"{scheme.lower()}://{authority}/{posixpath.normpath('/' + inner_path).strip('/')}"

    def list_sources(self, paths: Sequence[str]) -> Sequence[RemoteFile]:
        file_sizes = {
            file_path: size
            for path in paths
            for file_path, size in self._match_files(self.resolve_path(path)).items()
        }
        heads = _HeadCache(self, file_sizes)
        return [RemoteFile(path, size, self, heads) for path, size in file_sizes.items()]

    def _match_files(self, pattern: str) -> dict[str, int]:
        """Return the size of each matching file. Only directories that can match are listed."""
        root = "/".join(pattern.split("/")[:3])
        listings: dict[str, DirectoryEntries | None] = {}
        sizes: DirectoryEntries = {}

        def list_names(path: str) -> list[str] | None:
            # The matcher also probes for table logs in every ancestor, even above `root`.
            parent, _, name = path.rpartition("/")
            is_absent = name not in (listings.get(parent) or [name])
            if path not in listings and not is_absent and f"{path}/".startswith(f"{root}/"):
                listings[path] = self.list_entries(f"{root}/" if path == root else path)
                for name, size in (listings[path] or {}).items():
                    sizes[f"{path}/{name}".rstrip("/")] = size
            return _format_names(listings.get(path))

        return {path: sizes[path] or 0 for path in match_files(pattern, list_names)}

    def list_directory(self, directory: str) -> list[str] | None:
        names = _format_names(self.list_entries(directory))
        return names and [name for name in names if not _LOCK_NAME.match(name)]

    def read_files(self, directory: str, prefix: str) -> Iterator[bytes]:
        """Yield, in name order, the files of `directory` whose names start with `prefix`."""
        for name, size in sorted((self.list_entries(directory) or {}).items()):
            if size and name.startswith(prefix):
                yield self.read_range(f"{directory}/{name}", 0, size)

    @contextmanager
    def lock_directory(self, directory: str) -> Iterator[None]:
        """Each run creates its lock and then lists the others, so two runs cannot both succeed.

        The lock of a killed run is recognized as stale only on the same host.
        """
        if directory.endswith("/"):
            raise InputError(f"{directory} is the root of a file system; change -o")
        name = f"_lock-{_get_host_name()}-{os.getpid()}-{secrets.token_hex(4)}"
        _held_locks.add(name)
        try:
            self.make_directories(f"{directory}/{name}")
            for lock in map(_LOCK_NAME.fullmatch, self.list_entries(directory) or {}):
                if lock and lock[0] != name:
                    _check_lock_is_stale(lock, directory)
                    self.remove_paths([f"{directory}/{lock[0]}"])
            yield
        except BaseException:
            with suppress(InputError, RunError):  # report the first error
                self.remove_paths([f"{directory}/{name}"])
            raise
        finally:
            _held_locks.discard(name)
        self.remove_paths([f"{directory}/{name}"])


@dataclass(frozen=True, eq=False)
class RemoteFile:
    """A seekable `Source` on a remote storage."""

    path: str
    size: int
    storage: RemoteStorage
    heads: _HeadCache | None = None

    def open(self) -> BinaryIO:
        return cast(BinaryIO, io.BufferedReader(_RangeReader(self), _HEAD_BYTES))

    def read_range(self, start: int, length: int) -> bytes:
        if (end := min(start + length, self.size)) <= start:
            return b""
        if self.heads and end <= _HEAD_BYTES:
            return self.heads.get_head(self.path)[start:end]
        return self.storage.read_range(self.path, start, end - start)


class _RangeReader(io.RawIOBase):
    def __init__(self, file: RemoteFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        content = self._file.read_range(self._position, len(buffer))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


class _HeadCache:
    """Schema inference opens files in order, so a miss prefetches the next files' first bytes."""

    def __init__(self, storage: RemoteStorage, file_sizes: dict[str, int]) -> None:
        self._storage, self._file_sizes = storage, file_sizes
        self._heads: dict[str, bytes] = {}

    def get_head(self, path: str) -> bytes:
        if path not in self._heads:
            paths = [path for path, size in self._file_sizes.items() if size]
            batch = paths[paths.index(path) :][:_PREFETCH_FILE_COUNT]
            with ThreadPoolExecutor(_THREAD_COUNT) as pool:
                self._heads = dict(zip(batch, pool.map(self._read_head, batch), strict=True))
        return self._heads[path]

    def _read_head(self, path: str) -> bytes:
        return self._storage.read_range(path, 0, min(self._file_sizes[path], _HEAD_BYTES))


def _format_names(entries: DirectoryEntries | None) -> list[str] | None:
    if entries is None:
        return None
    return sorted(name + "/" * (size is None) for name, size in entries.items())


def _get_host_name() -> str:
    return re.sub(r"[^\w.-]", "", socket.gethostname())


def _check_lock_is_stale(lock: re.Match[str], directory: str) -> None:
    if lock["host"] != _get_host_name() or _is_lock_held(lock[0], int(lock["pid"])):
        raise InputError(
            f"another run is writing to {directory}; change -o, or if process "
            f"{lock['pid']} on {lock['host']} has ended, remove {directory}/{lock[0]}"
        )


def _is_lock_held(name: str, process_id: int) -> bool:
    if process_id == os.getpid():
        return name in _held_locks
    try:
        with suppress(PermissionError):
            os.kill(process_id, 0)
    except ProcessLookupError:
        return False
    return True
