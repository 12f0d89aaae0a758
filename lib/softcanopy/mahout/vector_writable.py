"""Mahout's VectorWritable, decoded for many records at once."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from softcanopy.core.arrays import Bools, Floats, Ints, Points, is_sparse, stack_rows, to_csr
from softcanopy.core.limits import MAX_SPARSE_COLUMNS
from softcanopy.mahout.fields import VARINT_BYTES, Fields, extract_bytes

_DENSE, _SEQUENTIAL, _NAMED, _FLOAT32 = 1, 2, 4, 8
_FEW_RECORDS = 48  # with fewer, a NumPy call on all costs more than a Python step in each


@dataclass(frozen=True)
class Vectors:
    points: Points  # a CSR array unless every vector is dense
    dense: Bools
    names: list[str] | None  # None if no vector is named; otherwise "" for those that are not


def decode_vectors(fields: Fields, size: int | None = None) -> Vectors:
    """Read a vector from each record. All must have `size`, or else the size of the first."""
    flags = fields.read_numbers("u1")
    fields.require_all(flags < 16, "the value is not a Mahout vector")
    sizes = fields.read_varints()
    size = int(sizes[0]) if size is None else size
    fields.require_all(
        (sizes > 0) & (sizes <= MAX_SPARSE_COLUMNS), lambda i: f"the vector has size {sizes[i]}"
    )
    fields.require_all(
        sizes == size,
        lambda i: f"the vector has size {sizes[i]}, but earlier ones have size {size}",
        "give every vector the same size",
    )
    layouts = flags & (_DENSE | _SEQUENTIAL | _FLOAT32)
    if (layouts == layouts[0]).all():
        points = _decode_values(fields, int(layouts[0]), size)
    else:
        points = _decode_mixed(fields, layouts.astype(np.int64), size)
    return Vectors(points, flags & _DENSE > 0, _decode_names(fields, flags & _NAMED > 0))


def stack_mixed(parts: list[Points]) -> Points:
    """Concatenate sets of rows, of which some may be dense and some sparse."""
    parts = list(map(to_csr, parts)) if any(map(is_sparse, parts)) else parts
    return stack_rows(parts)


def _decode_names(fields: Fields, named: Bools) -> list[str] | None:
    if not named.any():
        return None
    if named.all():
        return fields.read_java_strings()
    subset, names = fields.select_records(named), np.full(len(fields), "", object)
    names[named] = subset.read_java_strings()
    fields.offsets[named] = subset.offsets
    return cast(list[str], names.tolist())


def _decode_mixed(fields: Fields, layouts: Ints, size: int) -> Points:
    parts = []
    for layout in np.unique(layouts).tolist():
        subset = fields.select_records(layouts == layout)
        parts.append(_decode_values(subset, layout, size))
        fields.offsets[layouts == layout] = subset.offsets
    return stack_mixed(parts)[layouts.argsort(kind="stable").argsort()]


def _decode_values(fields: Fields, layout: int, size: int) -> Points:
    width = 4 if layout & _FLOAT32 else 8
    if layout & _DENSE:
        starts = fields.skip_bytes(size * width)
        return _decode_floats(fields.data, starts, width, size).reshape(-1, size)
    return _decode_sparse(fields, size, width, bool(layout & _SEQUENTIAL))


def _decode_floats(data: bytes, starts: Ints, width: int, count: int = 1) -> Floats:
    with np.errstate(invalid="ignore"):  # widening a signaling NaN warns
        return extract_bytes(data, starts, width * count).view(f">f{width}").astype(np.float64)


def _decode_sparse(fields: Fields, size: int, width: int, is_delta_encoded: bool) -> Points:
    counts = fields.read_varints()
    fields.require_bytes(counts * (1 + width))  # before anything is allocated by count
    offsets = np.concatenate([[0], counts.cumsum()])
    entries = Fields(
        fields.path,
        fields.data,
        _find_entry_starts(fields, counts, offsets, width),
        fields.ends.repeat(counts),
        fields.records.repeat(counts),
    )
    indices = entries.read_varints()
    values = _decode_floats(fields.data, entries.skip_bytes(width), width)
    fields.offsets[counts > 0] = entries.offsets[offsets[1:][counts > 0] - 1]
    if is_delta_encoded:
        totals = np.concatenate([[0], indices.cumsum()])
        indices = totals[1:] - totals[offsets[:-1]].repeat(counts)
    entries.require_all(
        indices < size,
        lambda i: f"index {indices[i]} is outside a vector of size {size}",
        "write the vectors with a size above their largest index",
    )
    parts = values, indices.astype(np.int32), offsets.astype(np.int32)
    points = to_csr(parts, shape=(len(fields), size))
    points.sum_duplicates()
    fields.require_all(np.diff(points.indptr) == counts, "an index occurs twice in the vector")
    points.eliminate_zeros()
    return points


def _find_entry_starts(fields: Fields, counts: Ints, offsets: Ints, width: int) -> Ints:
    """Return the offset of each (index, value) pair.

    Indices vary in length, so a pair is found only from the one before. All records therefore
    step together, the longest first, through a table of the pair's length at every byte.
    """
    first = int(fields.offsets[0])
    continues = fields.octets[first : fields.ends[-1]] > 0x7F
    # The margin takes the overshoot of a false count, which the caller then reports.
    steps = np.full(len(continues) + VARINT_BYTES * (int(counts.max()) + 1), 1 + width, np.uint8)
    run = continues
    for offset in range(1, VARINT_BYTES):
        steps[: len(run)] += run
        run = run[:-1] & continues[offset:]

    order = np.argsort(-counts)
    counts, slots, cursors = counts[order], offsets[order], fields.offsets[order] - first
    starts = np.empty(offsets[-1], np.int64)
    vectorized_steps = int(counts[_FEW_RECORDS]) if len(counts) > _FEW_RECORDS else 0
    for step, active in enumerate(np.searchsorted(-counts, -np.arange(vectorized_steps)).tolist()):
        starts[slots[:active] + step] = cursors[:active]
        cursors[:active] += steps[cursors[:active]]
    step_at = steps.tobytes()
    for row in np.flatnonzero(counts > vectorized_steps):
        offset = int(cursors[row])
        rest = [offset] + [
            offset := offset + step_at[offset] for _ in range(vectorized_steps + 1, counts[row])
        ]
        starts[slots[row] + vectorized_steps : slots[row] + counts[row]] = rest
    return starts + first
