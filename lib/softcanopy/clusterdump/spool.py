"""Group text by cluster, spilling to disk above `MAX_BUFFERED_BYTES`."""

import io
from collections import defaultdict
from collections.abc import Iterator
from typing import IO

MAX_BUFFERED_BYTES = 8 * 2**20


class Spool:
    """Each cluster's items, joined by `separator`. Add all of them before reading any."""

    def __init__(self, file: IO[bytes], separator: str) -> None:
        self._file, self._separator = file, separator
        self._buffers: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._buffered_bytes = 0
        self._spans: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)

    def __contains__(self, cluster: int) -> bool:
        return cluster in self._buffers or cluster in self._spans

    def add_item(self, cluster: int, item: str) -> None:
        data = (self._separator + item if cluster in self else item).encode()
        self._buffers[cluster] += data
        self._buffered_bytes += len(data)
        if self._buffered_bytes > MAX_BUFFERED_BYTES:
            for cluster_id, buffer in self._buffers.items():
                self._spans[cluster_id].append((self._file.seek(0, io.SEEK_END), len(buffer)))
                self._file.write(buffer)
            self._buffers.clear()
            self._buffered_bytes = 0

    def iter_chunks(self, cluster: int) -> Iterator[str]:
        for start, length in self._spans.get(cluster, ()):
            self._file.seek(start)
            yield self._file.read(length).decode()
        yield self._buffers.get(cluster, b"").decode()
