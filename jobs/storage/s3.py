"""S3 storage through boto3. A directory is a key prefix, and a move is a copy and a delete."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any

from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError
from botocore.exceptions import ConnectionError as BotoConnectionError

from softcanopy.core.files import FileContent, join_chunks
from softcanopy.errors import InputError, RunError
from softcanopy.jobs.storage.remote import DirectoryEntries, RemoteStorage
from softcanopy.tables.sources import is_hidden

_DIRECTORY_MARKER_SUFFIX = "_$folder$"  # EMRFS marks a directory with this instead of "/"
_THREAD_COUNT = 8
_DELETE_BATCH_SIZE = 1000
_WORKING_PATH = re.compile(r"/_softcanopy_(work|next)(/|$)|/_lock-[^/]*/?$")
_ENCRYPTION_FIELDS = ("ServerSideEncryption", "SSEKMSKeyId", "BucketKeyEnabled")


@contextmanager
def translate_aws_errors(subject: str) -> Iterator[None]:
    """Convert boto3's exceptions to InputError or RunError, with `subject` as a prefix."""
    try:
        yield
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code")
        is_input_error = code in ("NoSuchBucket", "AccessDenied", "InvalidRequestException")
        raise (InputError if is_input_error else RunError)(f"{subject}: {error}") from None
    except (BotoCoreError, Boto3Error) as error:
        raise RunError(f"{subject}: {error}") from None


class ConnectionRetryPolicy:
    """Retries requests through a network outage of up to `timeout_seconds`.

    The clients share one deadline, so the cleanup after a longer outage fails without a delay.
    So does a run that has never received a response.
    """

    timeout_seconds = 600
    interval_seconds = 10

    def __init__(self) -> None:
        self._deadline: float | None = 0.0  # None while requests receive responses

    def register_client(self, client: Any) -> Any:
        client.meta.events.register("needs-retry", self._get_retry_delay)
        return client

    def _get_retry_delay(self, caught_exception: Exception | None, **_: object) -> int | None:
        if not isinstance(caught_exception, BotoConnectionError | HTTPClientError):
            self._deadline = None
            return None
        if self._deadline is None:
            self._deadline = time.monotonic() + self.timeout_seconds
        return self.interval_seconds if time.monotonic() < self._deadline else None


class S3Storage(RemoteStorage):
    """The storage for s3://, s3a:// and s3n:// URIs; `client` is a boto3 S3 client.

    Removal deletes all versions of the files in `temporary_paths`, which the caller may extend,
    and in the working and staging directories. Other files keep their version history.
    """

    def __init__(self, client: Any, temporary_paths: Sequence[str] = ()) -> None:
        self._client, self._temporary_paths = client, temporary_paths

    def resolve_path(self, path: str) -> str:
        return super().resolve_path("s3://" + path.partition("://")[2]).rstrip("/")

    def get_bucket_region(self, path: str) -> str:
        """Return the region of the bucket of `path`."""
        bucket = _parse_uri(path)["Bucket"]
        with translate_aws_errors(path):
            headers = self._client.head_bucket(Bucket=bucket)["ResponseMetadata"]["HTTPHeaders"]
        return str(headers["x-amz-bucket-region"])

    def list_entries(self, path: str) -> DirectoryEntries | None:
        prefix = path.rstrip("/") + "/"
        entries: DirectoryEntries = {}
        for entry, size in self._list_objects(prefix, Delimiter="/").items():
            name = entry.removeprefix(prefix)
            directory_name = name.removesuffix(_DIRECTORY_MARKER_SUFFIX).removesuffix("/")
            entries[directory_name] = size if directory_name == name else None
        if entries:
            return {name: size for name, size in entries.items() if name}  # "" marks the directory
        siblings = self._list_objects(path, Delimiter="/")
        if path in siblings:
            return {"": siblings[path]}
        return {} if path + _DIRECTORY_MARKER_SUFFIX in siblings else None

    def read_file(self, path: str) -> bytes | None:
        exists = path in self._list_objects(path, Delimiter="/")
        return self._read_object(path, "") if exists else None

    def read_range(self, path: str, start: int, length: int) -> bytes:
        return self._read_object(path, f"bytes={start}-{start + length - 1}")

    def write_files(self, directory: str, files: Mapping[str, FileContent]) -> None:
        for name, content in files.items():
            with translate_aws_errors(directory):
                self._client.put_object(
                    **_parse_uri(f"{directory.rstrip('/')}/{name}"), Body=join_chunks(content)
                )

    def make_directories(self, *directories: str) -> None:
        for directory in directories:
            self.write_files(directory, {"": b""})

    def upload_directory(self, local_directory: str, directory: str) -> None:
        def upload_file(path: Path) -> None:
            with translate_aws_errors(directory):
                self._client.upload_file(
                    str(path), **_parse_uri(f"{directory}/{path.relative_to(local_directory)}")
                )

        _map_concurrently(
            upload_file, [path for path in Path(local_directory).rglob("*") if path.is_file()]
        )

    def download_directory(self, directory: str, local_directory: str) -> None:
        def download_file(path: str) -> None:
            with translate_aws_errors(path):
                self._client.download_file(
                    **_parse_uri(path), Filename=f"{local_directory}/{path.split('/')[-1]}"
                )

        os.makedirs(local_directory)
        _map_concurrently(download_file, self._list_files(directory))

    def move_path(self, source: str, target: str) -> None:
        def copy_object(path: str) -> None:
            with translate_aws_errors(path):
                # S3 would encrypt the copy with the bucket's default key.
                metadata = self._client.head_object(**_parse_uri(path))
                encryption = {name: metadata.get(name) for name in _ENCRYPTION_FIELDS}
                self._client.copy(
                    _parse_uri(path),
                    **_parse_uri(target + path.removeprefix(source)),
                    ExtraArgs={name: value for name, value in encryption.items() if value},
                )

        files = self._list_files(source)
        # Hidden files, such as _state.json, mark a directory as complete, so they are copied last.
        for is_marker_phase in (False, True):
            _map_concurrently(
                copy_object,
                [path for path in files if is_hidden(path.split("/")[-1]) == is_marker_phase],
            )
        self.remove_paths([source])

    def remove_paths(self, paths: Iterable[str]) -> None:
        for root in paths:
            object_paths = self._list_tree_objects(root)
            objects = [{"Key": _parse_uri(path)["Key"]} for path in object_paths]
            is_versioned = self._delete_objects(root, objects)
            if is_versioned and any(map(self._is_working_path, object_paths)):
                try:
                    self._delete_objects(root, self._list_working_versions(root))
                except (InputError, RunError) as error:
                    print(
                        f"warning: old versions of working files remain: {error}", file=sys.stderr
                    )

    def _delete_objects(self, root: str, objects: Iterable[dict[str, str]]) -> bool:
        """Delete `objects` from the bucket of `root`; return whether S3 added delete markers."""
        has_markers, bucket = False, _parse_uri(root)["Bucket"]
        for batch in batched(objects, _DELETE_BATCH_SIZE, strict=False):
            with translate_aws_errors(root):
                reply = self._client.delete_objects(Bucket=bucket, Delete={"Objects": batch})
            if failures := reply.get("Errors"):
                raise RunError(f"cannot remove {root}: {failures[0].get('Message')}")
            has_markers |= any(entry.get("DeleteMarker") for entry in reply["Deleted"])
        return has_markers

    def _list_working_versions(self, root: str) -> list[dict[str, str]]:
        """Return the versions of the working files in `root`, then their delete markers."""
        bucket, key = _parse_uri(root).values()
        with translate_aws_errors(root):
            paginator = self._client.get_paginator("list_object_versions")
            listing = paginator.paginate(Bucket=bucket, Prefix=key).build_full_result()
        return [
            {"Key": entry["Key"], "VersionId": entry["VersionId"]}
            for entry in [*listing.get("Versions", ()), *listing.get("DeleteMarkers", ())]
            if _is_within(entry["Key"].removesuffix(_DIRECTORY_MARKER_SUFFIX), key)
            and self._is_working_path(f"s3://{bucket}/{entry['Key']}")
        ]

    def _is_working_path(self, path: str) -> bool:
        path = path.removesuffix(_DIRECTORY_MARKER_SUFFIX)
        is_temporary = any(_is_within(path, root) for root in self._temporary_paths)
        return is_temporary or bool(_WORKING_PATH.search(path))

    def _list_files(self, root: str) -> list[str]:
        paths = self._list_tree_objects(root)
        return [path for path in paths if not path.endswith(("/", _DIRECTORY_MARKER_SUFFIX))]

    def _read_object(self, path: str, byte_range: str) -> bytes:
        with translate_aws_errors(path):
            reply = self._client.get_object(
                **_parse_uri(path), **({"Range": byte_range} if byte_range else {})
            )
            return bytes(reply["Body"].read())

    def _list_tree_objects(self, root: str) -> dict[str, int]:
        """Return the sizes of the objects at and below `root`, without listing sibling trees."""
        siblings = self._list_objects(root, Delimiter="/")
        root_objects = {
            path: siblings[path]
            for path in (root, root + _DIRECTORY_MARKER_SUFFIX)
            if path in siblings
        }
        return root_objects | self._list_objects(f"{root}/")

    def _list_objects(self, prefix: str, **options: str) -> dict[str, int]:
        bucket, key = _parse_uri(prefix).values()
        with translate_aws_errors(prefix):
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=bucket, Prefix=key, **options
            )
            listing = pages.build_full_result()
        sizes = {entry["Key"]: entry["Size"] for entry in listing.get("Contents", ())}
        sizes |= {entry["Prefix"]: 0 for entry in listing.get("CommonPrefixes") or ()}
        return {f"s3://{bucket}/{name}": size for name, size in sizes.items()}


def _is_within(path: str, root: str) -> bool:
    return f"{path}/".startswith(f"{root}/")


def _parse_uri(path: str) -> dict[str, str]:
    bucket, _, key = path.partition("://")[2].partition("/")
    return {"Bucket": bucket, "Key": key}


def _map_concurrently(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    pool = ThreadPoolExecutor(_THREAD_COUNT)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
