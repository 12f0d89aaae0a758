"""Mahout's dictionaries, which name the term behind each index of a vector."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

from softcanopy.core.limits import MAX_LINE_BYTES
from softcanopy.errors import InputError, LineError
from softcanopy.mahout.sequence_file import MAGIC, SequenceFile


def read_dictionary(parts: Iterable[tuple[str, BinaryIO]], kind: str = "text") -> dict[int, str]:
    """Map indices to terms, from (path, stream) pairs. `kind` is "text" or "sequencefile"."""
    readers = {"text": _read_text_entries, "sequencefile": _read_sequence_file_entries}
    if kind not in readers:
        raise InputError(f"`dictionary_type=` must be text or sequencefile, got {kind!r}")
    return dict(entry for path, stream in parts for entry in readers[kind](stream, path))


def _read_text_entries(stream: BinaryIO, path: str) -> Iterator[tuple[int, str]]:
    lines = iter(lambda: stream.readline(MAX_LINE_BYTES), b"")
    for number, line in enumerate(lines, 1):
        cells = line.strip(b"\r\n").rsplit(b"\t", 2)
        is_count = number == 1 and line.strip().isdigit()
        if len(cells) == 3 and cells[2].strip().isdigit() and len(cells[2]) < 20:
            yield int(cells[2]), cells[0].decode(errors="replace")
        elif number == 1 and line.startswith(MAGIC):
            raise InputError(f'{path} is a SequenceFile; add `dictionary_type="sequencefile"`')
        elif line.strip() and not is_count and not line.startswith(b"#"):
            raise LineError(path, number, "expected a term, a frequency and an index, between tabs")


def _read_sequence_file_entries(stream: BinaryIO, path: str) -> Iterator[tuple[int, str]]:
    file = SequenceFile(stream, path)
    file.require_values("IntWritable", "give a dictionary, such as seq2sparse's dictionary.file-0")
    for records in file:
        yield from zip(
            records.values.read_integers(">i4").tolist(), records.keys.read_texts(), strict=True
        )
