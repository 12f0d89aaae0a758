"""File contents, and atomic writes to the local file system."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PARTIAL_PREFIX = "_softcanopy_partial"

# A large file is an iterator of chunks, so that it is never in memory whole.
type FileContent = bytes | Iterable[bytes | memoryview]


def join_chunks(content: FileContent) -> bytes:
    """Return `content` as bytes. Unlike `bytes.join`, this does not keep the chunks too."""
    if isinstance(content, bytes):
        return content
    buffer = io.BytesIO()
    buffer.writelines(content)
    return buffer.getvalue()


@contextmanager
def open_atomically(path: str | os.PathLike[str], mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the block raises no exception.

    `mode` is the permission mask before the umask. An `OSError` without a file name, such as
    that of a full disk, is given `path` as its file name.
    """
    temporary_path = Path(path).with_name(f"{PARTIAL_PREFIX}.{os.urandom(6).hex()}")
    try:
        with open(temporary_path, "xb", opener=lambda p, flags: os.open(p, flags, mode)) as file:
            yield file
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            error.filename = os.fspath(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: str | os.PathLike[str], content: FileContent, mode: int = 0o666) -> None:
    with open_atomically(path, mode) as file:
        file.writelines([content] if isinstance(content, bytes) else content)
