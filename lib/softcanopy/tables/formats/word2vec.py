"""Word vectors as text: word2vec's and fastText's, which start with their shape, and GloVe's.

Any token may be a word, so quotes, comments and labels of totals have no special meaning.
"""

import re
from dataclasses import replace

from softcanopy.core.schema import WHITESPACE, ColumnRole
from softcanopy.tables.formats import text
from softcanopy.tables.formats.base import OpenFile
from softcanopy.tables.inference.preview import ColumnPreview, FilePreview
from softcanopy.tables.inference.totals import is_summary_label

_SHAPE = r"\d+ (\d+) *(?:\r\n?|\n)"
_ROW = r"([^ \t]+)((?: -?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)++) ?"
_MIN_GLOVE_SIZE = 25

read_blocks = text.read_blocks


def can_read(file: OpenFile) -> bool:
    shape = re.match(_SHAPE, content := file.first_text)
    # The last line is empty or incomplete.
    lines = re.split("[\r\n]+", content[shape.end() if shape else 0 :])[:-1][:200]
    rows = [row for line in lines if (row := re.fullmatch(_ROW, line))]
    if not rows or not any("." in row[2] for row in rows):
        return False
    size = rows[0][2].count(" ")
    if shape:
        return size == int(shape[1]) > 1
    if len(rows) < len(lines) or not any(row[1].isalpha() for row in rows):
        return False
    # A narrow table has words only if the rules of delimited text would lose one of them.
    has_special_word = any(row[1][0] == "#" or is_summary_label(row[1]) for row in rows[1:-1])
    is_regular = all(row[2].count(" ") == size for row in rows) and "." in rows[0][2]
    return is_regular and (size >= _MIN_GLOVE_SIZE or has_special_word)


def read_preview(file: OpenFile) -> FilePreview:
    head = text.read_head(file)
    shape = re.match(_SHAPE, content := head.chunk.decode())
    first_row = content[shape.end() if shape else 0 :].encode().lstrip(b"\r\n").splitlines()[:1]
    if not first_row:
        return FilePreview(head.layout, empty=True)
    dialect = replace(
        head.layout.dialect,
        delimiter=WHITESPACE,
        quoting="none",
        has_comments=False,
        keep_totals=True,
        skip_lines=head.layout.dialect.skip_lines + bool(shape),
    )
    width = int(shape[1]) + 1 if shape else len(first_row[0].split())
    preview = FilePreview.from_matrix(replace(head.layout, dialect=dialect), width)
    names = ("word" if shape else preview.layout.names[0], *preview.layout.names[1:])
    columns = (ColumnPreview(names[0], ColumnRole.NAME, named=False), *preview.columns[1:])
    return replace(preview, layout=replace(preview.layout, names=names), columns=columns)
