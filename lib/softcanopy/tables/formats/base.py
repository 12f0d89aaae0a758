"""The interface of a table format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from softcanopy.core.blocks import Block
from softcanopy.core.schema import FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.tables.inference.preview import FilePreview
from softcanopy.tables.layout import ReadOptions
from softcanopy.tables.sources import Source
from softcanopy.tables.streams import PeekableStream

type BlockParser = Callable[[], Block]


@dataclass(frozen=True)
class OpenFile:
    """An input file whose format and columns are being inferred."""

    source: Source
    stream: PeekableStream  # decompressed, and positioned at the start
    layout: FileLayout  # with the path, size, compression and format
    options: ReadOptions
    preview_bytes: int  # about how much text to read

    @property
    def first_text(self) -> str:
        """The first few thousand characters, for recognizing a text format."""
        text = self.stream.start.decode(self.options.encoding or "utf-8", errors="replace")
        return text.removeprefix("\ufeff")

    def reject_compression(self) -> None:
        """Raise an error for a compressed file, in a format whose reader must seek."""
        if self.layout.compression:
            raise InputError(
                f"{self.layout.path} is {self.layout.format} inside {self.layout.compression}; "
                "unpack it"
            )


class TableFormat(Protocol):
    """A module of this package. To add a format, write one and list it in `registry.FORMATS`."""

    def can_read(self, file: OpenFile) -> bool:
        """Return whether the file's first bytes or its name identify this format."""

    def read_preview(self, file: OpenFile) -> FilePreview:
        """Return the file's columns and the first values in them. The driver calls this."""

    def read_blocks(
        self, schema: Schema, layout: FileLayout, stream: Any, byte_range: range
    ) -> Iterator[BlockParser]:
        """Yield a parser for each block of a split. A task calls this; see `reader.read_blocks`."""
