"""Array types, and the operations that differ between dense and sparse points."""

import math
from typing import Any, Protocol, Self, TypeIs, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray
lazy from scipy.sparse import csr_array, vstack


class SparsePoints(Protocol):
    """The interface of `scipy.sparse.csr_array`, which has no type annotations."""

    data: Floats
    indices: NDArray[Any]
    indptr: NDArray[Any]
    has_canonical_format: bool

    @property
    def shape(self) -> tuple[int, int]: ...
    def __getattr__(self, name: str) -> Any: ...
    def __getitem__(self, key: Any) -> Any: ...
    def __add__(self, other: Any) -> Any: ...
    def __sub__(self, other: Any) -> Any: ...
    def __mul__(self, other: Any) -> Any: ...
    def __pow__(self, exponent: float) -> Self: ...
    def __matmul__(self, other: Any) -> Any: ...
    def __rmatmul__(self, other: Any) -> Any: ...


type Floats = NDArray[np.float64]  # points, and the temporary arrays of a tile, can be float32
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]
type Points = Floats | SparsePoints  # shape (rows, features)

_FOLDED_VALUES = 2048
# With AVX-512, OpenBLAS does up to this many multiplications without repacking its operands.
_SMALL_PRODUCT_SIZE = 10**6
_MIN_STRIP_LENGTH = 128
_MIN_BLAS_WIDTH = 48  # of rows for which one BLAS call each is faster than `einsum`
MAX_VECTOR_PRODUCTS = 6  # up to this many matrix-vector products are faster than a matrix product
_GIL_RESULT_SIZE = 500  # `@` holds the GIL unless its result has more values than this


def is_sparse(points: Points) -> TypeIs[SparsePoints]:
    """Test for sparse points without importing SciPy, which dense tasks never load."""
    return not isinstance(points, np.ndarray)


def to_csr(*args: Any, **kwargs: Any) -> SparsePoints:
    """Call `scipy.sparse.csr_array`, importing SciPy on first use."""
    return cast(SparsePoints, csr_array(*args, **kwargs))


def to_dense(points: Points) -> Floats:
    """Return `points` as an ndarray; dense points are not copied."""
    return np.asarray(points.toarray() if is_sparse(points) else points)


def cast_points(points: Points, dtype: DTypeLike) -> Any:
    """Convert `points` to `dtype`, copying only if needed. SciPy's `astype` also sorts indices."""
    if points.dtype == dtype or not is_sparse(points):
        return points.astype(dtype, copy=False)
    return to_csr((points.data.astype(dtype), points.indices, points.indptr), shape=points.shape)


def to_floats(points: Points) -> Any:
    """Convert `points` to the narrowest of float32 and float64 that holds their dtype."""
    return cast_points(points, np.result_type(points.dtype, np.float32))


def stack_rows[Rows: Points](parts: list[Rows]) -> Rows:
    """Concatenate arrays that are all dense or all sparse. Sparse parts may differ in width."""
    arrays: list[Any] = parts
    if not is_sparse(parts[0]):
        return cast(Rows, np.concatenate(arrays))
    width = max(part.shape[1] for part in parts)
    return cast(Rows, vstack([resize_columns(part, width) for part in arrays], format="csr"))


def resize_columns(points: SparsePoints, width: int) -> SparsePoints:
    """Return the same sparse rows with `width` columns, without copying them."""
    if points.shape[1] == width:
        return points
    return to_csr((points.data, points.indices, points.indptr), shape=(points.shape[0], width))


def slice_rows(points: Points, start: int, stop: int) -> Any:
    """Return `points[start:stop]` without the copy that SciPy's slicing makes."""
    if not is_sparse(points):
        return points[start:stop]
    if start == 0 and stop >= points.shape[0]:
        return points
    offsets = points.indptr[start : stop + 1]
    values = slice(offsets[0], offsets[-1])
    arrays = (points.data[values], points.indices[values], offsets - offsets[0])
    return to_csr(arrays, shape=(len(offsets) - 1, points.shape[1]))


def take_rows[Rows: Points](points: Rows, indices: Ints) -> Rows:
    """Return `points[indices]`, several times faster if the rows are short."""
    array: Any = points
    if not is_sparse(points) and array.flags.c_contiguous:  # otherwise `take` copies all of it
        return cast(Rows, array.take(indices, axis=0))
    return cast(Rows, array[indices])


def scale_rows(points: Points, factors: Floats) -> Points:
    """Return a copy of `points` with each row multiplied by its entry of `factors`."""
    if is_sparse(points):
        values = points.data * np.repeat(factors, np.diff(points.indptr))
        return to_csr((values, points.indices.copy(), points.indptr.copy()), shape=points.shape)
    return points * factors[..., None]


def build_selection(
    values: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]
) -> SparsePoints:
    """Build a CSR array with 32-bit indices, so that a product need not widen its operand's."""
    return to_csr((values, (rows.astype(np.int32), columns.astype(np.int32))), shape=shape)


def compute_squares(points: SparsePoints) -> Any:
    """Square each stored value. SciPy's `power` also sorts the indices."""
    return to_csr((np.square(points.data), points.indices, points.indptr), shape=points.shape)


def merge_columns(*columns: Any) -> Ints:
    """Return the sorted union of column index arrays; `np.unique` is several times slower."""
    arrays = [np.asarray(indices) for indices in columns if len(indices)]
    width = max((int(indices.max()) + 1 for indices in arrays), default=0)
    if width <= sum(map(len, arrays)):  # a mask then takes less memory than the sort
        mask = np.zeros(width, dtype=bool)
        for indices in arrays:
            mask[indices] = True
        return np.flatnonzero(mask)
    ordered = np.sort(np.concatenate(arrays))
    return np.asarray(ordered[np.diff(ordered, prepend=-1) > 0], dtype=np.int64)


def multiply_matrices(a: Floats, b: Points) -> Floats:
    """Compute `a @ b` as float64, optimized for a small result and a long inner dimension."""
    if is_sparse(b):
        return np.asarray(a @ b, dtype=float)
    if b.ndim == 2 and b.shape[1] <= MAX_VECTOR_PRODUCTS and b.strides[0] == b.itemsize:
        return np.stack([np.dot(a, column) for column in b.T], axis=1, dtype=float)
    result_size = max(len(a) * math.prod(b.shape[1:]), 1)
    strip_length = _SMALL_PRODUCT_SIZE // result_size
    if b.ndim == 2 and _MIN_STRIP_LENGTH <= strip_length < len(b):
        strip_count = max(-(-len(b) // strip_length), _GIL_RESULT_SIZE // result_size + 1)
        return _multiply_in_strips(a, b, strip_count)
    # `dot` always releases the GIL, but copies a strided operand.
    return np.asarray(np.dot(a, b) if a.flags.forc and b.flags.forc else a @ b, dtype=float)


def _multiply_in_strips(a: Floats, b: Floats, strip_count: int) -> Floats:
    stop = len(b) - len(b) % strip_count
    left = a[:, :stop].reshape(len(a), strip_count, -1).swapaxes(0, 1)
    right = b[:stop].reshape(strip_count, -1, b.shape[1])
    return np.asarray(cast_points(left @ right, float).sum(axis=0) + a[:, stop:] @ b[stop:])


def compute_row_dots(a: Any, b: Any) -> Floats:
    """Sum `a * b` over the last axis, in the summation order of the textbook formula."""
    return np.asarray((a * b).sum(axis=-1))


def sum_by_row(values: NDArray[Any], offsets: NDArray[Any]) -> NDArray[Any]:
    """Sum the stored `values` of each CSR row, in their dtype; `offsets` is the `indptr`."""
    sums = np.zeros(len(offsets) - 1, values.dtype)
    nonempty = np.flatnonzero(np.diff(offsets))
    sums[nonempty] = np.add.reduceat(values, offsets[nonempty])
    return sums


def compute_squared_norms(points: Points) -> Floats:
    """Return each row's squared Euclidean norm, in the dtype of `points`."""
    if is_sparse(points):
        return sum_by_row(np.square(points.data), points.indptr)
    if is_row_major(points) and points.shape[1] >= _MIN_BLAS_WIDTH:
        return np.asarray(np.vecdot(points, points))
    return np.asarray(np.einsum("ij,ij->i", points, points))


def find_first_true(mask: Bools) -> Ints:
    """Return `mask.argmax(axis=0)`, several times faster; `len(mask)` for an all-False column."""
    count = len(mask)
    descending = np.arange(count, 0, -1, dtype=np.min_scalar_type(count))[:, None]
    flags = mask.view(np.uint8).astype(descending.dtype, copy=False)
    return np.asarray(count - (flags * descending).max(axis=0).astype(np.int64))


def count_true(mask: Bools) -> Ints:
    """Return `mask.sum(axis=0)` in the narrowest integer type, which is several times faster."""
    return np.asarray(mask.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(mask))))


def is_row_major(points: Floats) -> bool:
    """Return whether rows are contiguous and long enough for efficient numpy inner loops."""
    return bool(points.shape[1] >= 16 and points.strides[1] == points.itemsize)


def optimize_layout(points: Floats) -> Floats:
    """Return `points`, copied to column-major order if its rows are too short to loop over."""
    if is_row_major(points) or points.strides[0] == points.itemsize:
        return points
    return np.asfortranarray(points)


def fold_rows(points: Floats) -> tuple[Floats, Floats]:
    """Return a view of `points` with many rows folded into each, and the rows that remain.

    numpy has an overhead for each row of a row-major array. Other layouts are not folded.
    """
    row_count, width = points.shape
    fold = _FOLDED_VALUES // width
    if not (points.flags.c_contiguous and 1 < fold < row_count):
        return points[:0], points
    stop = row_count - row_count % fold
    return points[:stop].reshape(-1, fold * width), points[stop:]


def apply_by_column(
    operation: np.ufunc, points: Floats, vector: Any, out: Floats | None = None
) -> Floats:
    """Compute `operation(points, vector)`, where `vector` has one value per column.

    The result is float64 unless `out` is given, which must have the layout of `points`.
    """
    if out is None:
        original, points = points, cast_points(optimize_layout(points), float)
        out = np.empty_like(points) if points is original else points
    folded, remainder = fold_rows(points)
    stop = len(points) - len(remainder)
    if stop:
        repeated = np.repeat(vector[None], folded.shape[1] // len(vector), axis=0).ravel()
        operation(folded, repeated, out=out[:stop].reshape(folded.shape))
    operation(remainder, vector, out=out[stop:])
    return out


def reduce_by_column(operation: np.ufunc, points: Floats, initial: float) -> Floats:
    """Compute `operation.reduce(points, axis=0)` as float64."""
    folded, remainder = fold_rows(points)
    if len(folded):
        partial = operation.reduce(folded, axis=0).reshape(-1, points.shape[1])
        remainder = np.vstack([partial, remainder])
    return np.asarray(operation.reduce(remainder, axis=0, initial=initial), dtype=float)


def divide_safely(numerator: Any, denominator: Any, otherwise: Any = 0.0) -> Floats:
    """Divide elementwise, returning `otherwise` where `denominator` is not positive."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.where(denominator > 0, numerator / denominator, otherwise))
