"""HDFS, and any other file system that Hadoop's client is configured for."""

import os
import posixpath
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from softcanopy.core.files import PARTIAL_PREFIX, FileContent, join_chunks
from softcanopy.errors import InputError, RunError
from softcanopy.jobs.storage.hdfs_client import FileServerClient, JavaSession, PathNotFoundError
from softcanopy.jobs.storage.remote import DirectoryEntries, RemoteFile, RemoteStorage

_CHUNK_BYTES = 2**22
_PATH = "org.apache.hadoop.fs.Path"


class HadoopStorage(RemoteStorage):
    """A `Storage` whose operations are calls to Hadoop's FileSystem. Paths are never globs."""

    def __init__(self, client: FileServerClient) -> None:
        self._client = client

    def qualify_path(self, path: str) -> str:
        """Return the URI of `path`; a relative one starts at the user's home directory."""
        with self._access_path("resolve", path) as (_, file_system, java_path):
            uri = file_system.makeQualified(java_path).toUri()
            return f"{uri.getScheme()}://{uri.getAuthority() or ''}{uri.getPath()}"

    def resolve_path(self, path: str) -> str:
        path = super().resolve_path(path)
        scheme, _, authority, inner_path = path.split("/", 3)
        is_default = scheme == "hdfs:" and authority and authority in self._default_authorities
        return f"hdfs:///{inner_path}" if is_default else path

    def list_entries(self, path: str) -> DirectoryEntries | None:
        try:
            with self._access_path("list", path) as (_, file_system, java_path):
                if (size := _get_size(file_system.getFileStatus(java_path))) is not None:
                    return {"": size}
                statuses = file_system.listStatus(java_path)
                return {status.getPath().getName(): _get_size(status) for status in statuses}
        except PathNotFoundError:
            return None

    def read_range(self, path: str, start: int, length: int) -> bytes:
        with self._client.use_session(f"read {path}") as session:
            if not session.open_input or session.open_input[0] != path:
                with self._access_path("read", path) as (_, file_system, java_path):
                    session.open_input = (path, file_system.open(java_path))
            session.open_input[1].seek(start)
            content = session.read_stream(session.open_input[1], length)
        if len(content) < length:
            raise InputError(f"{path} changed during the run; run again once it is complete")
        return content

    def read_file(self, path: str) -> bytes | None:
        size = (self.list_entries(path) or {}).get("")
        return None if size is None else self.read_range(path, 0, size)

    def write_files(self, directory: str, files: Mapping[str, FileContent]) -> None:
        for name, content in files.items():
            self.write_chunks(f"{directory}/{PARTIAL_PREFIX}", [join_chunks(content)])
            self.move_path(f"{directory}/{PARTIAL_PREFIX}", f"{directory}/{name}")

    def write_chunks(self, path: str, chunks: Iterable[bytes]) -> None:
        """Create or overwrite a file and its parent directories, without atomicity."""
        with self._access_path("write", path) as (session, file_system, java_path):
            stream = file_system.create(java_path)
            for chunk in chunks:
                session.write_stream(stream, chunk)
            stream.close()

    def upload_directory(self, local_directory: str, directory: str) -> None:
        self.make_private_directory(directory)
        for path in filter(Path.is_file, Path(local_directory).rglob("*")):
            with path.open("rb") as file:
                chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
                self.write_chunks(f"{directory}/{path.relative_to(local_directory)}", chunks)

    def download_directory(self, directory: str, local_directory: str) -> None:
        os.makedirs(local_directory)
        for name, size in (self.list_entries(directory) or {}).items():
            source = RemoteFile(f"{directory}/{name}", size or 0, self)
            with source.open() as stream, open(f"{local_directory}/{name}", "wb") as file:
                shutil.copyfileobj(stream, file, _CHUNK_BYTES)

    def make_private_directory(self, directory: str) -> None:
        self.make_directories(posixpath.dirname(directory))
        self._make_directory(directory, "700")

    def make_directories(self, *directories: str) -> None:
        for directory in directories:
            self._make_directory(directory, "777")  # Hadoop applies its umask

    def move_path(self, source: str, target: str) -> None:
        target_entries = self.list_entries(target)
        if target_entries is not None and "" not in target_entries:
            # An object store's rename was interrupted. Another would nest source in target.
            for name in self.list_entries(source) or {}:
                self.move_path(f"{source}/{name}", f"{target}/{name}")
            self.remove_paths([source])
            return
        self.remove_paths([target] if target_entries else [])  # a rename replaces no file
        self.make_directories(posixpath.dirname(target))
        with self._access_path("move", source) as (session, file_system, java_path):
            if not file_system.rename(java_path, session.get_class(_PATH)(target)):
                raise RunError(f"Hadoop cannot move {source} to {target}")

    def remove_paths(self, paths: Iterable[str]) -> None:
        for path in paths:
            with self._access_path("remove", path) as (_, file_system, java_path):
                if not file_system.delete(java_path, True) and file_system.exists(java_path):
                    raise RunError(f"Hadoop cannot remove {path}")

    def _make_directory(self, path: str, mode: str) -> None:
        with self._access_path("create", path) as (session, file_system, java_path):
            permission = session.get_class("org.apache.hadoop.fs.permission.FsPermission")(mode)
            if not file_system.mkdirs(java_path, permission):
                raise RunError(f"Hadoop cannot create {path}")

    @contextmanager
    def _access_path(self, verb: str, path: str) -> Iterator[tuple[JavaSession, Any, Any]]:
        """Yield the session, and Hadoop's FileSystem and Path for `path`."""
        with self._client.use_session(f"{verb} {path}") as session:
            previous_input, session.open_input = session.open_input, None
            if previous_input:  # this operation may replace its file
                previous_input[1].close()
            java_path = session.get_class(_PATH)(path)
            yield session, java_path.getFileSystem(session.configuration), java_path

    @cached_property
    def _default_authorities(self) -> tuple[str, ...]:
        """The spellings of the name node that hdfs:/// stands for."""
        try:
            authority = self.qualify_path("hdfs:///").split("/")[2].removesuffix(":8020")
        except RunError:  # the default file system is not HDFS
            return ()
        return (authority, f"{authority}:8020")


def _get_size(status: Any) -> int | None:
    return None if status.isDirectory() else int(status.getLen())
