"""Input files, and the expansion of directories and globs on any file system."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import BinaryIO, Protocol

from softcanopy.errors import InputError

# A directory's entries, with "/" after each subdirectory; [""] for a file; None for neither.
type DirectoryLister = Callable[[str], Sequence[str] | None]

WILDCARD = re.compile(r"[*?\[{]")
_ICEBERG_METADATA = re.compile(r"(v\d+|\d+-.*)(\.gz)?\.metadata\.json")
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")


class Source(Protocol):
    """One input file. Its stream is seekable, and a remote one is slow to read."""

    @property
    def path(self) -> str: ...

    @property
    def size(self) -> int: ...

    def open(self) -> BinaryIO: ...

    def read_range(self, start: int, length: int) -> bytes: ...


@dataclass(frozen=True)
class LocalFile:
    path: str
    size: int

    def open(self) -> BinaryIO:
        try:
            return open(self.path, "rb")
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None

    def read_range(self, start: int, length: int) -> bytes:
        with self.open() as stream:
            stream.seek(start)
            return stream.read(length)


def is_hidden(name: str) -> bool:
    """Apply Hadoop's rule for the markers, logs and checksums among data files."""
    return name.startswith(("_", "."))


def expand_paths(paths: Iterable[str | os.PathLike[str]]) -> list[LocalFile]:
    """Return the local files that files, directories and globs denote, in argument order."""
    files: dict[str, LocalFile] = {}
    try:
        for argument in paths:
            for path in match_files(os.fspath(argument), _list_local_directory):
                size = os.path.getsize(path)  # fails for a broken link
                if not os.path.isfile(path):
                    raise InputError(
                        f"{path} is a pipe or a device; input is read twice, so save it to a file"
                    )
                files.setdefault(os.path.realpath(path), LocalFile(path, size))
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    if len(files) > 1:  # the shell may have expanded a glob
        absolute_paths = [os.path.abspath(file.path) for file in files.values()]
        _reject_versioned_tables(absolute_paths, _list_local_directory)
    return list(files.values())


def _list_local_directory(path: str) -> list[str] | None:
    if not os.path.isdir(path or "."):
        return [""] if os.path.lexists(path) else None
    with os.scandir(path or ".") as entries:
        return [entry.name + "/" * entry.is_dir() for entry in entries]


def index_directories(file_paths: Iterable[str]) -> dict[str, list[str]]:
    """Index a flat listing, so that the result's `get` is a `DirectoryLister`."""
    entries: dict[str, set[str]] = defaultdict(set)
    for path in file_paths:
        entries[path], suffix = {""}, ""
        while "/" in path:
            path, _, name = path.rpartition("/")
            entries[path].add(name + suffix)
            suffix = "/"
    return {path: sorted(names) for path, names in entries.items()}


def match_files(path: str, list_directory: DirectoryLister) -> list[str]:
    """Return the sorted paths of the data files that a file, a directory or a glob denotes.

    An existing path is never a glob. A hidden name matches only a pattern that is hidden too.
    """
    if not path:  # as from an unset shell variable; its entries would be those of "/"
        raise InputError("an input path is empty; name a file, a directory or a glob")
    is_glob = list_directory(path) is None and WILDCARD.search(path)
    matches = set(_match_glob(path, list_directory)) if is_glob else {path}
    if not matches:
        raise InputError(f"no file matches {path}")
    files = sorted({file for match in matches for file in _walk_files(match, list_directory)})
    if not files and not is_glob and list_directory(path) is None:
        raise InputError(f"{path}: no such file or directory")
    if not files:
        raise InputError(f"{path} holds no files (names starting with _ or . are skipped)")
    if files != [path]:  # a file that is named explicitly is read wherever it is
        _reject_versioned_tables(files, list_directory)
    return files


def _match_glob(pattern: str, list_directory: DirectoryLister) -> Iterator[str]:
    if braces := _ALTERNATIVES.search(pattern):
        for alternative in braces[1].split(","):
            expanded = pattern[: braces.start()] + alternative + pattern[braces.end() :]
            yield from _match_glob(expanded, list_directory)
        return
    prefix = "".join(WILDCARD.split(pattern)[0].rpartition("/")[:2])
    segments = [segment for segment in pattern[len(prefix) :].split("/") if segment]
    segments += ["*"] * pattern.endswith("/")  # only a directory has entries
    yield from _match_segments(prefix, segments, list_directory)


def _match_segments(
    prefix: str, segments: list[str], list_directory: DirectoryLister
) -> Iterator[str]:
    """`prefix` ends with "/" if it is a directory, and is empty for the working directory."""
    if not segments:
        yield prefix
        return
    segment, *rest = segments
    if segment == "**":
        yield from _match_segments(prefix, rest or ["*"], list_directory)
    for entry in list_directory(prefix.rstrip("/") or prefix) or ():
        name = entry.rstrip("/")
        if name and fnmatchcase(name, segment) and (is_hidden(segment) or not is_hidden(name)):
            if entry != name or not rest:
                remaining = segments if segment == "**" else rest
                yield from _match_segments(prefix + entry, remaining, list_directory)


def _walk_files(path: str, list_directory: DirectoryLister) -> Iterator[str]:
    for entry in list_directory(path.rstrip("/") or path) or ():
        if not entry:
            yield path
        elif not is_hidden(entry):
            child = f"{path.rstrip('/')}/{entry}"
            yield from _walk_files(child, list_directory) if entry.endswith("/") else [child]


def _reject_versioned_tables(files: Sequence[str], list_directory: DirectoryLister) -> None:
    """Such a table keeps deleted and superseded rows in files that only its log identifies."""
    directories: set[str] = set()
    for path in files:
        while path.strip("/") and (path := path.rpartition("/")[0]) not in directories:
            directories.add(path)
    for directory in sorted(directories - {""} if files[0].startswith("/") else directories):
        try:
            kind = _detect_table_kind(directory, list_directory)
        except InputError, PermissionError:  # the user may read only the input itself
            continue
        if kind:
            raise InputError(
                f"{directory or '.'} is {kind} table, whose files include deleted and superseded "
                "rows; export its current snapshot as plain Parquet, for example with Spark's "
                "DataFrame.write.parquet, and give that directory"
            )


def _detect_table_kind(directory: str, list_directory: DirectoryLister) -> str | None:
    prefix = directory and f"{directory}/"
    if list_directory(f"{prefix}_delta_log") is not None:
        return "a Delta"
    if list_directory(f"{prefix}.hoodie") is not None:
        return "a Hudi"
    names = list_directory(f"{prefix}metadata") or ()
    return "an Iceberg" if any(map(_ICEBERG_METADATA.match, names)) else None
