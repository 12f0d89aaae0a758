"""Write the rows of clusteredPoints as CSV or Parquet."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy import pyarrow.parquet as pq

from softcanopy.core.arrays import Bools, Floats, Ints
from softcanopy.core.blocks import Block
from softcanopy.core.schema import ColumnRole, Schema
from softcanopy.tables import arrow
from softcanopy.tables.arrow import Array, make_string_scalar

type EncodedRows = Any  # CSV lines in a buffer, or a pyarrow.RecordBatch for Parquet

_CSV_BATCH_ROWS = 2**12
_ROW_GROUP_BYTES = 2**25
_ARRAY_OVERHEAD_BYTES = 500
_MAX_COLUMN_CHUNKS = 20_000  # in one Parquet file

# Spreadsheets skip leading whitespace. A sign alone, such as a DNA strand, is not a formula.
_FORMULA = r"^\s*([=@]|[+-]\s*\S)"
_SIGNED_NUMBER = r"^ *[+-](\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)? *$"
_LABEL_ROLES = ColumnRole.LABEL, ColumnRole.ID, ColumnRole.NAME, ColumnRole.INDEX, ColumnRole.TEXT


class PointsWriter:
    """Encodes blocks on any thread, and writes the pieces in order.

    `membership_count` is k to write the membership in every cluster, and `top_count` is the
    number of best clusters to write for each row.
    """

    def __init__(
        self,
        schema: Schema,
        output_format: str = "csv",
        membership_count: int = 0,
        top_count: int = 0,
    ) -> None:
        self.output_format = output_format
        results = [
            "cluster",
            "membership",
            *(f"membership_{cluster}" for cluster in range(membership_count)),
            "distance",
            "outlier",
            *(
                f"top_{n}_{rank + 1}"
                for rank in range(top_count)
                for n in ("cluster", "membership")
            ),
        ]
        passthrough = rename_conflicts(schema.passthrough_columns, ["row", *results])
        self.names = ["row", *passthrough, *results]
        self._matrix_index = start = self.names.index("membership") + 1
        self._scalar_names = self.names[:start] + self.names[start + membership_count :]

    def format_header(self) -> bytes:
        cells = format_csv_cells(arrow.from_strings(self.names)).to_pylist()
        return ",".join(cells).encode() + b"\n"

    def encode(
        self,
        block: Block,
        rows: Ints | None,
        clusters: Ints,
        membership: Floats,
        memberships: Floats | None = None,
        *,
        distances: Floats | None = None,
        outliers: Bools | None = None,
        top_clusters: Ints | None = None,
        top_memberships: Floats | None = None,
    ) -> EncodedRows:
        """Encode one output row for each of `rows`, which index the block (None: each row once).

        The other arrays have one entry, or one row, for each output row. Cluster -1 and NaN give
        empty cells. By default `distance` is empty and `outlier` is false.
        """
        passthrough = arrow.unpack_columns(block.passthrough_columns)
        if rows is None:
            rows = np.arange(block.row_count)
        else:
            passthrough = [column.take(arrow.from_numpy(rows)) for column in passthrough]
        results = [
            clusters,
            membership,
            np.full(len(rows), np.nan) if distances is None else distances,
            np.zeros(len(rows), bool) if outliers is None else outliers,
        ]
        if top_clusters is not None and top_memberships is not None:
            results += chain(*zip(top_clusters.T, top_memberships.T, strict=True))
        if self.output_format != "parquet":
            passthrough = list(map(format_csv_cells, passthrough))
        row_numbers = rows.astype(np.int64) + (block.first_row + 1)
        columns = [arrow.from_numpy(row_numbers), *passthrough, *map(_to_result_column, results)]
        # A column for each cluster would cost more than its few rows, so a piece has one for all.
        names = list(self._scalar_names)
        if memberships is not None:
            columns.insert(self._matrix_index, self._encode_matrix(memberships))
            names.insert(self._matrix_index, "memberships")
        batch = pa.record_batch(columns, names=names)
        if self.output_format == "parquet":
            return batch
        # Arrow's writer quotes either every string or none, so it cannot write such cells.
        if memberships is not None or any(
            b'"' in arrow.concatenate_strings(c) for c in passthrough
        ):
            return _join_cells(list(map(arrow.to_strings, columns)))
        options = pyarrow.csv.WriteOptions(
            include_header=False, batch_size=_CSV_BATCH_ROWS, quoting_style="none"
        )
        pyarrow.csv.write_csv(batch, sink := pa.BufferOutputStream(), options)
        return sink.getvalue()

    def _encode_matrix(self, matrix: Floats) -> Array:
        """Return each row as a list of numbers for Parquet, and as joined cells for CSV."""
        values, width = matrix.astype(np.float64, copy=False).ravel(), matrix.shape[1]
        if self.output_format == "parquet":
            return pa.FixedSizeListArray.from_arrays(arrow.from_numpy(values), width)
        offsets = arrow.from_numpy(np.arange(0, len(values) + 1, width, dtype=np.int32))
        cells = pa.ListArray.from_arrays(offsets, arrow.to_strings(_to_result_column(values)))
        return pc.binary_join(cells, make_string_scalar(","))

    def write(self, path: str | os.PathLike[str], pieces: Iterable[EncodedRows]) -> None:
        """Write one part, consuming the pieces one at a time.

        A Parquet writer keeps the metadata of every column chunk in memory, so a part with many
        of them continues in files whose names end with _00001, _00002 and so on.
        """
        if self.output_format != "parquet":
            with open(path, "wb") as file:
                file.write(self.format_header())
                file.writelines(pieces)
            return
        # Row numbers and scores hardly repeat, so a dictionary would only cost time.
        repeating = self.names[1 : self.names.index("membership")]
        options = {"use_dictionary": repeating, "write_statistics": ["row", *repeating]}
        groups, (stem, extension) = self._collect_row_groups(pieces), os.path.splitext(path)
        more_groups = _MAX_COLUMN_CHUNKS // len(self.names)
        for index, first in enumerate(groups):
            with (
                open(f"{stem}_{index:05d}{extension}" if index else path, "wb") as file,
                pq.ParquetWriter(file, first.schema, **options) as writer,
            ):
                writer.write_table(first)
                del first
                for group in islice(groups, more_groups):
                    writer.write_table(group)

    def _collect_row_groups(self, pieces: Iterable[EncodedRows]) -> Iterator[Any]:
        """Yield at least one Arrow table, all with the types of the first piece."""
        batches, size, schema = [], 0, None
        for batch in pieces:
            schema = schema or batch.schema
            batches.append(batch if batch.schema == schema else batch.cast(schema))
            size += batch.get_total_buffer_size() + _ARRAY_OVERHEAD_BYTES * batch.num_columns
            if size >= _ROW_GROUP_BYTES:
                yield self._drain_batches(batches)
                size = 0
        if batches:
            yield self._drain_batches(batches)
        elif schema is None:
            yield pa.Table.from_arrays([pa.nulls(0)] * len(self.names), names=self.names)

    def _drain_batches(self, batches: list[Any]) -> Any:
        """Empty `batches` into a table that has a column for each membership."""
        columns, index = pa.Table.from_batches(batches).columns, self._matrix_index
        batches.clear()
        if len(self.names) > len(self._scalar_names):
            lists = columns.pop(index)
            matrix = np.empty((lists.type.list_size, row_count := len(lists)))
            parts = [arrow.to_numpy(c.values).reshape(-1, len(matrix)).T for c in lists.chunks]
            values = _to_result_column(np.concatenate(parts, axis=1, out=matrix).ravel())
            columns[index:index] = [
                values.slice(cluster * row_count, row_count) for cluster in range(len(matrix))
            ]
        return pa.Table.from_arrays(columns, names=self.names)


def _to_result_column(values: np.ndarray) -> Array:
    if values.dtype == bool:
        return arrow.from_numpy(values)
    if values.dtype.kind == "f":
        return arrow.from_numpy(values.astype(np.float64, copy=False), valid=~np.isnan(values))
    return arrow.from_numpy(values.astype(np.int64, copy=False), valid=values >= 0)


def get_row_labels(schema: Schema, block: Block, indices: Sequence[int] | Ints) -> list[str]:
    """Return the values of the passthrough column that best identifies rows, or empty strings."""
    roles = [schema.column_roles.get(name) for name in schema.passthrough_columns]
    for role in _LABEL_ROLES:
        if role in roles:
            column = arrow.unpack_columns(block.passthrough_columns)[roles.index(role)]
            selected = column.take(arrow.from_numpy(np.asarray(indices, np.int64)))
            return list(arrow.to_strings(selected).to_pylist())
    return [""] * len(indices)


def rename_conflicts(names: Sequence[str], reserved: Sequence[str]) -> list[str]:
    # Spreadsheets and SQL ignore letter case, so "Cluster" conflicts too.
    conflicting = set(reserved)
    taken = conflicting | {name.lower() for name in names}
    renamed = []
    for name in names:
        if name.lower() in conflicting:
            while name.lower() in taken:
                name += "_input"
            taken.add(name.lower())
        renamed.append(name)
    return renamed


def _join_cells(columns: Sequence[Array]) -> bytes:
    *cells, last = columns
    last = pc.binary_join_element_wise(last, make_string_scalar("\n"), make_string_scalar(""))
    return arrow.concatenate_strings(
        pc.binary_join_element_wise(*cells, last, make_string_scalar(","))
    )


def format_csv_cells(column: Array) -> Array:
    cells = arrow.to_strings(column)
    if pa.types.is_primitive(column.type) and not pa.types.is_temporal(column.type):
        return cells
    content = arrow.concatenate_strings(cells)  # much faster to search than each cell
    if any(byte in content for byte in b"=+-@"):
        formulas = pc.match_substring_regex(cells, _FORMULA)
        if formulas.true_count:
            formulas = pc.and_not(formulas, pc.match_substring_regex(cells, _SIGNED_NUMBER))
            cells = pc.if_else(formulas, _wrap_cells(cells, "'", ""), cells)
    if any(byte in content for byte in b'",\r\n'):
        quoted = _wrap_cells(pc.replace_substring(cells, '"', '""'), '"', '"')
        cells = pc.if_else(pc.match_substring_regex(cells, r'[",\r\n]'), quoted, cells)
    return cells


def _wrap_cells(cells: Array, before: str, after: str) -> Array:
    return pc.binary_join_element_wise(make_string_scalar(before), make_string_scalar(after), cells)
