"""Decides from names and contents whether softcanopy or Mahout wrote a file."""

import re
from collections.abc import Sequence

from softcanopy.core.files import PARTIAL_PREFIX
from softcanopy.errors import InputError
from softcanopy.jobs.storage.base import Storage, is_local_path
from softcanopy.models.files import REQUIRED_KEYS, is_model_file
from softcanopy.tables.sources import Source

REPORT_FILE = "report.html"
STATE_FILE = "_state.json"

_HEAD_BYTES = 2**15
_REMOTE_SAMPLE_COUNT = 2
# Markers, checksums and incomplete uploads, which hold no results.
_MARKER_NAME = re.compile(rf"{PARTIAL_PREFIX}.*|_SUCCESS|\..+\.crc|\.DS_Store|.+\._COPYING_")
_DATA_NAME = re.compile(
    rf"part-(?:[mr]-)?[\d_-]+(?:\.csv|\.parquet)?|part-randomSeed|_policy|{STATE_FILE}"
)
_SIGNATURE = re.compile(
    rb'\{"id": \d+, "n": '  # cluster lines
    rb'|\{"format": \d+, "version": '  # a checkpoint
    rb"|row,(?:.*,)?cluster,membership\b"  # clusteredPoints
    rb"|SEQ.{0,300}org\.apache\.mahout\.clustering\.",
    re.DOTALL,
)


def check_file_ownership(storage: Storage, path: str) -> None:
    """Raise InputError if the file at `path` exists, and is not a model, sample or report."""
    content = storage.read_file(path)
    if content is not None and not _is_result_file(path.rpartition("/")[2], content):
        raise _build_ownership_error(path)


def check_part_ownership(storage: Storage, paths: Sequence[str]) -> None:
    """Raise InputError unless `paths`, the entries of result directories, are all results.

    Every name is checked. On remote storage, where a read may start a JVM, only the contents of
    the first and last few files are.
    """
    data_paths = [path for path in paths if not _MARKER_NAME.fullmatch(path.rpartition("/")[2])]
    for path in data_paths:
        if not _DATA_NAME.fullmatch(path.rpartition("/")[2]):
            raise _build_ownership_error(path)
    if data_paths and not is_local_path(data_paths[0]):
        del data_paths[_REMOTE_SAMPLE_COUNT:-_REMOTE_SAMPLE_COUNT]
    for source in storage.list_sources(data_paths) if data_paths else ():
        if source.size and not _is_result_part(source):
            raise _build_ownership_error(source.path)


def _is_result_file(name: str, content: bytes) -> bool:
    if name not in REQUIRED_KEYS:
        return b">Made by softcanopy " in content or bool(_SIGNATURE.match(content))
    return is_model_file(name, content)


def _is_result_part(source: Source) -> bool:
    head = source.read_range(0, _HEAD_BYTES)
    if head.startswith(b"PAR1"):
        length = int.from_bytes(source.read_range(max(source.size - 8, 0), 4), "little")
        footer = source.read_range(max(source.size - 8 - length, 0), min(length, source.size))
        # In the footer's Thrift encoding, a column name follows its length.
        return all(name in footer for name in (b"\x03row", b"\x07cluster", b"\x0amembership"))
    has_long_header = head.startswith(b"row,") and b"\n" not in head and len(head) == _HEAD_BYTES
    return has_long_header or bool(_SIGNATURE.match(head))


def _build_ownership_error(path: str) -> InputError:
    return InputError(f"softcanopy did not write {path}, and will not replace it; move it first")
