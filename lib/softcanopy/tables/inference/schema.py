"""Infer the single table that the input files form, from the preview of each."""

import re
from collections.abc import Sequence
from dataclasses import replace

from softcanopy.core.formatting import format_list
from softcanopy.core.parallel import map_in_order
from softcanopy.core.schema import ColumnRole, FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.tables.arrow import unpack_columns
from softcanopy.tables.categories import collect_categories
from softcanopy.tables.formats.registry import read_preview
from softcanopy.tables.inference.column_roles import (
    ColumnSelection,
    infer_text_column,
    select_columns,
)
from softcanopy.tables.inference.feature_columns import set_features
from softcanopy.tables.inference.partitions import add_partition_columns, remove_partition_names
from softcanopy.tables.inference.preview import ColumnPreview, FilePreview, find_column_indices
from softcanopy.tables.inference.transposition import build_transposed_preview
from softcanopy.tables.layout import ReadOptions
from softcanopy.tables.reader import read_file
from softcanopy.tables.sources import Source

type _AlignedPreview = tuple[FilePreview, list[int | None]]  # with each column's index in the file

_TOTAL_PREVIEW_BYTES = 4 * 2**20
_PREVIEW_BYTES = range(2**11, 2**18)
_SAMPLE_CELLS = 100_000
_MAX_NOTES = 5


def infer_schema(
    sources: Sequence[Source],
    options: ReadOptions,
    expected_features: tuple[str, ...] | None = None,
    match_by_name: bool = True,
) -> Schema:
    """Infer the format, the columns and their roles.

    `expected_features` are a stored model's. They are matched by name if `match_by_name` and the
    input has a header, and otherwise by position.
    """
    previews = _read_previews(sources, options)
    first, ignored = previews[0].layout, options.ignore
    for layout in (preview.layout for preview in previews):
        if layout.format != first.format:
            raise InputError(
                f"{layout.path} is {layout.format}, but {first.path} is {first.format}; "
                "give files of one format"
            )
    options = remove_partition_names(options, first)
    if previews[0].vector_roles is None:
        schema = _infer_table_schema(previews, sources, options, expected_features, match_by_name)
    else:
        schema = _infer_vector_schema(previews, options, expected_features)
    return add_partition_columns(schema, ignored)


def _read_previews(sources: Sequence[Source], options: ReadOptions) -> list[FilePreview]:
    """Return the previews of the files that have rows or a header."""
    size = max(_TOTAL_PREVIEW_BYTES // (len(sources) or 1), _PREVIEW_BYTES.start)
    previews, cell_count = [], 0
    for source in sources:
        if source.size:
            preview = read_preview(source, options, min(size, _PREVIEW_BYTES.stop))
            if options.transpose and not (preview.empty or preview.layout.transposed):
                stored = _infer_stored_schema(preview, source, options)
                preview = build_transposed_preview(stored, source)
            max_rows = max(5, _SAMPLE_CELLS // (preview.column_count or 1))
            rows = preview.rows[: max_rows if cell_count < _SAMPLE_CELLS else 0]
            cell_count += len(rows) * preview.column_count
            if not preview.empty or preview.titles:
                previews.append(replace(preview, rows=rows))
    if all(preview.empty for preview in previews):
        raise InputError(f"no rows of data in {format_list([source.path for source in sources])}")
    return previews


def _infer_stored_schema(preview: FilePreview, source: Source, options: ReadOptions) -> Schema:
    """The options that select columns refer to the transpose, not to the file as stored."""
    options = ReadOptions(missing=options.missing)
    if preview.vector_roles is None:
        return _infer_table_schema([preview], [source], options, None, True)
    return _infer_vector_schema([preview], options, None)


def _infer_vector_schema(
    previews: list[FilePreview], options: ReadOptions, expected_features: tuple[str, ...] | None
) -> Schema:
    first = previews[0]
    if options.columns or options.ignore or options.weights or options.categorical:
        raise InputError(
            f"{first.layout.path} holds whole vectors ({first.layout.format}), "
            "so `columns=`, `ignore=`, `categorical=` and `weights=` do not apply"
        )
    features = () if first.sparse else expected_features or first.layout.names
    for preview in previews:
        if features and not preview.sparse and preview.column_count != len(features):
            sizes = f"{preview.column_count} values, but {len(features)} are needed"
            raise InputError(f"{preview.layout.path} has vectors of {sizes}")
    roles = first.vector_roles or {}
    if options.label and options.label not in roles:
        raise InputError(f"`label=`: {first.layout.path} has no column {options.label!r}")
    files = tuple(preview.layout for preview in previews)
    return Schema(files, features, tuple(roles), roles, sparse=first.sparse, mahout=first.mahout)


def _infer_table_schema(
    previews: list[FilePreview],
    sources: Sequence[Source],
    options: ReadOptions,
    expected_features: tuple[str, ...] | None,
    match_by_name: bool,
) -> Schema:
    # Of the parts of a split file, only the first has the header.
    named = [preview for preview in previews if preview.titles]
    named = [preview for preview in named if not preview.empty] or named
    reference = (named or previews)[0]
    if reference.column_count < len(reference.layout.names):  # a column may be blank only here
        reference = max(named or previews, key=lambda preview: preview.column_count)
    aligned = [(preview, _align_columns(preview, reference)) for preview in previews]
    aligned = [(preview, indices) for preview, indices in aligned if not preview.empty]
    columns = _merge_columns(reference, aligned, options)
    selection = select_columns(
        reference.layout.path, columns, options, expected_features, match_by_name and bool(named)
    )
    roles = {i: role for i, role in selection.roles.items() if role != ColumnRole.BLANK}
    selection = replace(selection, roles=roles)
    features, encoding = [columns[i] for i in selection.features], selection.encoding
    decimal = _infer_shared_decimal(aligned, features)
    notes = [note for preview in previews for note in preview.notes]
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"and {len(notes) - _MAX_NOTES:,} more such notes"]
    schema = Schema(
        files=tuple(_build_layout(*file, columns, selection, options, decimal) for file in aligned),
        passthrough_columns=tuple(columns[i].name for i in roles),
        column_roles={columns[i].name: role for i, role in roles.items()},
        named=bool(named),
        notes=tuple(notes),
    )
    # A sparse block has neither weights nor encoded columns, and a dense model needs dense ones.
    if reference.sparse and not (expected_features or options.weights or encoding.categories):
        return replace(schema, sparse=True, named=False)
    path = reference.layout.path
    if encoding.categories and not expected_features:
        incomplete = set_features(schema, path, encoding, features, None)
        encoding = replace(encoding, categories=_read_categories(incomplete, sources, options))
    return set_features(schema, path, encoding, features, expected_features)


def _read_categories(
    schema: Schema, sources: Sequence[Source], options: ReadOptions
) -> dict[str, tuple[str, ...]]:
    """Read all of the input, since a category may first appear in the last row."""
    names = list(schema.categories)
    positions = [schema.feature_columns.index(name) for name in names]
    schema = replace(schema, passthrough_columns=tuple(names))
    by_path = {source.path: source for source in sources}
    layouts = (
        replace(
            layout,
            dialect=replace(layout.dialect, keep_totals=True),
            passthrough_columns=tuple(layout.features[position] for position in positions),
            empty_columns=(),
        )
        for layout in schema.files
    )
    parsers = (parse for file in layouts for parse in read_file(schema, file, by_path[file.path]))
    batches = map_in_order(lambda parse: unpack_columns(parse().passthrough_columns), parsers)
    return collect_categories(names, batches, options.missing)


def _align_columns(preview: FilePreview, reference: FilePreview) -> list[int | None]:
    """Return the index in `preview` of each reference column; None for a blank one."""
    names, expected = preview.layout.names, reference.layout.names
    indices: list[int | None]
    if preview.titles:
        indices = find_column_indices(expected, names)
    else:
        indices = [i if i < len(names) else None for i in range(len(expected))]
    absent = [expected[i] for i in range(reference.column_count) if indices[i] is None]
    extra = [names[i] for i in sorted(set(range(preview.column_count)).difference(indices))]
    if absent or extra:
        differences = [f"lacks {format_list(absent)}"] * bool(absent)
        differences += [f"adds {format_list(extra)}"] * bool(extra)
        raise InputError(
            f"the columns of {preview.layout.path} differ from those of {reference.layout.path}: "
            f"it {' and '.join(differences)}; give files with the same columns"
        )
    return indices


def _merge_columns(
    reference: FilePreview, aligned: list[_AlignedPreview], options: ReadOptions
) -> Sequence[ColumnPreview]:
    names = reference.layout.names
    if reference.columns:
        return [_merge_typed_column(name, index, aligned) for index, name in enumerate(names)]
    columns, sampled = [], [(preview.rows, indices) for preview, indices in aligned if preview.rows]
    for index, name in enumerate(names):
        cells = [
            row[file_index]
            for rows, indices in sampled
            if (file_index := indices[index]) is not None
            for row in rows
            if file_index < len(row)
        ]
        named = any(reference.titles[index : index + 1])
        column = infer_text_column(name, named, cells, options.missing)
        if not named and not "".join(cells).strip():
            column = replace(column, content=ColumnRole.BLANK)
        elif reference.titles and not named and index == 0 and not _has_fractions(column):
            column = replace(column, content=ColumnRole.INDEX)
        columns.append(column)
    return columns


def _merge_typed_column(name: str, index: int, aligned: list[_AlignedPreview]) -> ColumnPreview:
    found = [(file.layout.path, file.columns[indices[index] or 0]) for file, indices in aligned]
    filled = [(path, column) for path, column in found if column.content != ColumnRole.EMPTY]
    (first_path, first), *others = filled or found
    for path, column in others:
        if column.content != first.content:
            raise InputError(
                f"column {name!r} holds {column.content} in {path}, but {first.content} in "
                f"{first_path}; give files with the same columns"
            )
    is_mixed = len({column.storage_type for _, column in found}) > 1
    return replace(
        first,
        name=name,
        storage_type="mixed" if is_mixed else first.storage_type,
        is_single_precision=all(column.is_single_precision for _, column in filled),
    )


def _has_fractions(column: ColumnPreview) -> bool:
    return column.content == ColumnRole.NUMERIC and not all(map(str.isdecimal, column.sample()))


def _infer_shared_decimal(
    aligned: list[_AlignedPreview], features: Sequence[ColumnPreview]
) -> str | None:
    """Return the decimal mark for the files whose own previews show none."""
    layout = aligned[0][0].layout
    if marks := {preview.layout.dialect.decimal for preview, _ in aligned} - {None}:
        return marks.pop() if len(marks) == 1 else None
    if layout.dialect.delimiter == ";":  # in locales that use semicolons, 1.234 is often 1234
        for column in features:
            for cell in column.sample():
                if re.search(r"\d\.\d{3}", cell):
                    raise InputError(
                        f"{layout.path}: column {column.name!r} holds {cell!r}, whose point may "
                        'mark decimals or thousands; give `decimal="."` or `decimal=","`'
                    )
    return "." if layout.dialect.delimiter == "," else None


def _build_layout(
    preview: FilePreview,
    file_indices: list[int | None],
    columns: Sequence[ColumnPreview],
    selection: ColumnSelection,
    options: ReadOptions,
    decimal: str | None,
) -> FileLayout:
    layout, roles = preview.layout, selection.roles

    def locate_columns(indices: Sequence[int]) -> tuple[int, ...]:
        found = tuple(file_index for i in indices if (file_index := file_indices[i]) is not None)
        if len(found) < len(indices):
            raise InputError(f"{layout.path} lacks some of the columns of the other files")
        return found

    features, passthrough = locate_columns(selection.features), locate_columns(list(roles))
    names = list(layout.names)
    if not preview.titles:
        names[: len(columns)] = [column.name for column in columns[: len(names)]]
    empty = locate_columns([i for i, role in roles.items() if role == ColumnRole.EMPTY])
    blank = set(range(len(names))).difference(features, passthrough)
    numeric = locate_columns([i for i in roles if columns[i].content == ColumnRole.NUMERIC])
    return replace(
        layout,
        dialect=replace(
            layout.dialect, decimal=layout.dialect.decimal or decimal, missing=options.missing
        ),
        names=tuple(names),
        features=features,
        encoded_columns=selection.encoding.find_encoded_columns(features),
        passthrough_columns=passthrough,
        weights=None if selection.weights is None else file_indices[selection.weights],
        empty_columns=(*empty, *sorted(blank)),
        mixed_type_columns=locate_columns([i for i in roles if columns[i].storage_type == "mixed"]),
        min_cells=max(features + numeric) + 1,
    )
