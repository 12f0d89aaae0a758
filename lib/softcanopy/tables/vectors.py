"""Columns whose cells are vectors: Arrow lists, Spark's vector structs, and "[0.1, 0.2]" text."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softcanopy.core.arrays import Points, to_csr
from softcanopy.tables import arrow
from softcanopy.tables.arrow import Array
from softcanopy.tables.cells import mask_missing, parse_numbers
from softcanopy.tables.validation import RowError, make_entry_error

# Spark stores any vector with enough zeros as sparse, so a short one is still a row of a table.
MAX_DENSIFIED_SIZE = 1000

# A few lists of another length are errors, unless the rest are short enough to agree by chance.
_MIN_MODAL_FRACTION = 0.9
_MIN_MODAL_SIZE = 8

_SPARK_FIELDS = {"type", "size", "indices", "values"}
_SCALAR_WRAPPER = r"np\.\w+\(|\)"  # NumPy's repr of the items of a list


class VectorShape(NamedTuple):
    size: int
    is_floating: bool
    is_sparse: bool = False


def get_item_type(data_type: Any) -> Any:
    """Return the type of a vector's values, or None if `data_type` cannot hold vectors."""
    data_type = getattr(data_type, "storage_type", data_type)
    if pa.types.is_struct(data_type) and {field.name for field in data_type} == _SPARK_FIELDS:
        data_type = data_type["values"].type
    if pa.types.is_nested(data_type) and data_type.num_fields == 1:
        item_type = getattr(data_type, "value_type", pa.null())
        if pa.types.is_floating(item_type) or pa.types.is_integer(item_type):
            return item_type
    return None


def measure_vectors(column: Array) -> VectorShape | None:
    """Return the shape of typed vectors, or None if their lengths vary."""
    lists, sizes, indices = _unpack_vectors(column)
    if not (size := _find_common_size(sizes)):
        return None
    is_sparse = indices is not None and indices.null_count < len(indices)
    is_floating = pa.types.is_floating(lists.type.value_type)
    return VectorShape(size, is_floating, is_sparse and size > MAX_DENSIFIED_SIZE)


def measure_text_vectors(cells: Sequence[str]) -> VectorShape | None:
    """Like `measure_vectors`, for cells that `cells.is_vector` accepts."""
    column = arrow.from_strings(cells)
    size = _find_common_size(_count_items(_split_text(column)))
    is_floating = any(re.search(r"\.|\d[eE]", re.sub(_SCALAR_WRAPPER, "", cell)) for cell in cells)
    return VectorShape(size, is_floating) if size else None


def parse_vectors(column: Array, name: str, size: int, sparse: bool = False) -> Points:
    """Return an array of shape (rows, size), with a row of NaN for each missing vector.

    With `sparse`, return a CSR array, whose row for a missing vector is empty.
    """
    if get_item_type(column.type) is None:
        column = _split_text(arrow.to_strings(column))
    lists, sizes, indices = _unpack_vectors(column)
    if (invalid := (sizes > 0) & (sizes != size)).any():
        row = int(invalid.argmax())
        raise RowError(
            row,
            f"column {name!r} holds a vector of {sizes[row]:,} values, but {size:,} are needed; "
            "correct it, or select other features with `columns=`",
        )
    counts = _count_items(lists)
    row_starts = np.append(0, counts.cumsum())
    values = _to_floats(lists.flatten(), name, row_starts)
    if indices is None and not sparse:
        if sizes.all():
            return values.reshape(len(sizes), size)
        points = np.full((len(sizes), size), np.nan, values.dtype)
        points[sizes > 0] = values.reshape(-1, size)
        return points
    columns = _find_entry_columns(indices, name, size, row_starts)
    matrix = to_csr((values.copy(), columns, row_starts.astype(np.int32)), (len(sizes), size))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix if sparse else np.where(sizes[:, None] > 0, matrix.toarray(), np.nan)


def _find_common_size(sizes: np.ndarray) -> int:
    """Return the length of the vectors that are present, or 0 if they have no common one."""
    distinct, counts = np.unique(sizes[sizes > 0], return_counts=True)
    if not len(distinct):
        return 0
    size = int(distinct[counts.argmax()])
    min_fraction = _MIN_MODAL_FRACTION if size >= _MIN_MODAL_SIZE else 1
    return size if counts.max() >= min_fraction * counts.sum() else 0


def _unpack_vectors(column: Array) -> tuple[Array, np.ndarray, Array | None]:
    """Return the lists of values, each vector's size (0 if missing), and Spark's index lists."""
    column = getattr(column, "storage", column)
    if not pa.types.is_struct(column.type):
        return column, _count_items(column), None
    fields = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
    declared = arrow.to_points([fields["size"].cast(pa.float64())])[:, 0]  # null if dense
    sizes = np.where(np.isnan(declared), _count_items(fields["values"]), declared).astype(np.int64)
    indices = fields["indices"]
    return fields["values"], sizes, None if indices.null_count == len(indices) else indices


def _count_items(lists: Array) -> np.ndarray:
    lengths = pc.list_value_length(lists).cast(pa.float64())
    return np.asarray(np.nan_to_num(arrow.to_points([lengths])[:, 0]), np.int64)


def _find_entry_columns(
    indices: Array | None, name: str, size: int, row_starts: np.ndarray
) -> np.ndarray:
    """A dense vector's values are numbered from 0, and a sparse one's by its indices."""
    counts = np.diff(row_starts)
    columns = np.arange(row_starts[-1]) - row_starts[:-1].repeat(counts)
    if indices is not None:
        is_sparse = arrow.to_numpy(indices.is_valid())
        if (invalid := is_sparse & (_count_items(indices) != counts)).any():
            reason = f"column {name!r} has different numbers of indices and values; correct it"
            raise RowError(int(invalid.argmax()), reason)
        columns[is_sparse.repeat(counts)] = arrow.to_numpy(indices.flatten())
    if (invalid := (columns < 0) | (columns >= size)).any():
        reason = f"column {name!r} has an index outside its {size:,} values; correct it"
        raise make_entry_error(row_starts, int(invalid.argmax()), reason)
    return np.asarray(columns, np.int32)


def _split_text(cells: Array) -> Array:
    """Split cells into lists of strings, which are null for a missing value or an empty list."""
    if b"np." in arrow.concatenate_strings(cells):
        cells = pc.replace_substring_regex(cells, _SCALAR_WRAPPER, "")
    cells = mask_missing(pc.ascii_trim(cells, "[]{} \t\r\n"))
    if pc.match_substring(cells, ",").true_count:
        return pc.split_pattern(cells, ",")
    return pc.ascii_split_whitespace(cells)


def _to_floats(items: Array, name: str, row_starts: np.ndarray) -> np.ndarray:
    if items.type == pa.string():
        try:
            items = parse_numbers(items, name, decimal=None)
        except RowError as error:
            # NumPy prints "..." in place of the middle of a long array.
            reason = f"a vector in column {name!r} holds {items[error.row].as_py()[:60]!r}"
            fix = "save all of its values as numbers, for example with tolist()"
            raise make_entry_error(row_starts, error.row, f"{reason}; {fix}") from None
    if items.type != pa.float32():
        items = items.cast(pa.float64(), safe=False)
    return arrow.to_points([items])[:, 0] if items.null_count else arrow.to_numpy(items)
