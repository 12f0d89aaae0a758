"""Files that have one point a column. Such a file is transposed in memory."""

from dataclasses import replace

from softcanopy.core.formatting import format_list
from softcanopy.core.schema import ColumnRole, FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.tables.inference.preview import ColumnPreview, FilePreview, make_column_names
from softcanopy.tables.reader import read_file
from softcanopy.tables.sources import Source
from softcanopy.tables.validation import check_width
from softcanopy.tables.writer import get_row_labels


def build_transposed_preview(stored: Schema, source: Source) -> FilePreview:
    """Describe the transpose of one file, whose schema as stored is `stored`.

    The stored row labels name the columns, and a stored header becomes the first column, `name`.
    """
    (layout,), path = stored.files, source.path
    if stored.sparse:
        raise InputError(f"`transpose=True` does not apply to the sparse vectors of {path}")
    labels: list[str] = []
    for block in (parse() for parse in read_file(stored, layout, source)):
        labels += get_row_labels(stored, block, range(block.row_count))
        check_width(f"the transpose of {path}", len(labels))
    has_titles = any(labels)
    titles = ["name"] * stored.named + labels
    names = make_column_names(titles, len(titles))
    columns = [
        ColumnPreview(
            name, ColumnRole.NUMERIC, has_titles, is_single_precision=stored.dtype == "float32"
        )
        for name in names
    ]
    if stored.named:
        columns[0] = ColumnPreview(names[0], ColumnRole.NAME)
    notes = stored.notes
    if len(stored.column_roles) > has_titles:
        notes += (f"{path}: these columns are not points: {format_list([*stored.column_roles])}",)
    transposed = FileLayout(path, layout.size, format=layout.format, names=names, transposed=True)
    return FilePreview(
        replace(transposed, stored_schema=stored),
        names if has_titles else (),
        len(names),
        tuple(columns),
        notes=notes,
    )
