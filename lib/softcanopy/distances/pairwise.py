"""Distances from tiles of points to a set of centers.

Matrix products compute distances quickly, but cancel for a point near a center. Each tile
therefore carries a bound on its rounding error, and entries below that bound are recomputed
from the raw values. In float32 the same bound selects the points to recompute in float64.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from softcanopy.core.arrays import (
    MAX_VECTOR_PRODUCTS,
    Bools,
    Floats,
    Ints,
    Points,
    apply_by_column,
    cast_points,
    compute_squared_norms,
    count_true,
    find_first_true,
    is_row_major,
    is_sparse,
    multiply_matrices,
    slice_rows,
    to_csr,
    to_dense,
)
from softcanopy.distances.measures import (
    BROADCAST_VALUES,
    CANCELLATION,
    Measure,
    ProductMeasure,
    SquaredEuclidean,
)
from softcanopy.distances.sparse_products import SparseCenterMatrix
from softcanopy.errors import InputError

# In float64. Smaller tiles fit the cache better, but threads then contend for the GIL.
TILE_VALUES = 2**19
MIN_TILE_ROWS = 256  # matrix products are inefficient on fewer rows
SPARSE_TILE_VALUES = 2**22
FLOAT32_CANCELLATION = 2.0**-16  # as CANCELLATION: 128 machine epsilons
FLOAT32_MIN_NORM, FLOAT32_MAX_NORM = 1e-10, 1e14  # squared norms whose squares fit in float32
MAX_RECOMPUTED_ROWS = 128  # up to this, the exact formula is faster than a float64 product
MAX_UNSHIFTED_NORM = 8  # the median squared norm, relative to a median squared distance
MAX_FLOAT64_FRACTION = 1 / 8  # of a float32 tile's points; above it, the whole tile is recomputed


@dataclass
class DistanceTile:
    """The distances of one tile of points.

    Attributes
    ----------
    distance_matrix : ndarray of shape (centers, points)
        `distance ** measure.matrix_power`.
    error_scale : ndarray of shape (points,) or float
        An entry's rounding error is a few machine epsilons times this value.
    max_error_scale : float
    shifted_points : array of shape (points, features)
        `points - origin`, with zeros in place of missing values.
    missing_mask : ndarray of shape (points, features) or None
    invalid_mask : ndarray of shape (points,) or None
        True for points whose distances are undefined.
    augmented_points : ndarray of shape (features + 1, points) or None
        The transpose of `shifted_points`, followed by a row of ones.
    zero_distance_indices : ndarray or None
        The points that coincide with a center; set by `compute_corrected_distances`.
    offsets : ndarray of shape (points,), or 0.0
        What each column of `distance_matrix` still lacks; see `compute_tile`.
    """

    distance_matrix: Floats
    error_scale: Floats | float
    max_error_scale: float
    shifted_points: Points
    missing_mask: Bools | None = None
    invalid_mask: Bools | None = None
    augmented_points: Floats | None = None
    zero_distance_indices: Ints | None = None
    offsets: Floats | float = 0.0

    @property
    def max_errors(self) -> Any:
        """For each point, the entry below which float32 products are inaccurate."""
        return FLOAT32_CANCELLATION * self.error_scale + FLOAT32_MIN_NORM**1.5

    def compute_weighted_sums(self, weights: Floats, factors: Floats) -> tuple[Floats, Floats, Any]:
        """Sum the points under `weights[center, point] * factors[point]`.

        Overwrites `weights` and the tile. The results are float64.

        Returns
        -------
        weight : ndarray of shape (centers,)
        total : ndarray of shape (centers, features)
            The weighted sum of `shifted_points`.
        missing_weight : ndarray of shape (centers, features), or 0.0 without missing values
        """
        augmented, missing_mask = self.augmented_points, self.missing_mask
        if augmented is not None and len(augmented) < len(weights) and augmented.flags.c_contiguous:
            augmented *= factors
        else:
            weights *= factors
        if augmented is not None:
            sums = multiply_matrices(weights, augmented.T)
            return sums[:, -1], sums[:, :-1], 0.0
        return (
            multiply_matrices(weights, np.ones_like(factors)),
            multiply_matrices(weights, self.shifted_points),
            0.0 if missing_mask is None else multiply_matrices(weights, missing_mask.astype(float)),
        )


class PairwiseDistances:
    """Computes distances from points to fixed centers. Threads can share one instance.

    Parameters
    ----------
    measure : Measure
    centers : array of shape (centers, features)
        Sparse only if `sparse` is True.
    sparse : bool
        Whether the points are sparse.
    dtype : float32 or float64
        The precision of the products, whatever the points' dtype. float32 applies only to a
        `ProductMeasure`, and only to the tiles without missing or extreme values.
    missing_bounds : ndarray of shape (2, features) or None
        Lower and upper bounds of missing values. Under (squared) Euclidean distance, a missing
        value then contributes the center's distance from that interval instead of 0.
    are_centered : bool
        Whether the points are known to lie around zero, so that no origin is subtracted.

    Attributes
    ----------
    origin : ndarray of shape (features,), or 0.0
        Subtracted from points and centers before they are multiplied.
    tile_rows : int
        The number of points per tile for which temporary arrays fit in the CPU cache.
    """

    def __init__(
        self,
        measure: Measure,
        centers: Points,
        sparse: bool = False,
        dtype: DTypeLike = np.float64,
        missing_bounds: Floats | None = None,
        are_centered: bool = False,
    ) -> None:
        if sparse:
            check_sparse_support(measure)
        self.measure, self.centers, self.sparse = measure, cast_points(centers, float), sparse
        self.missing_bounds = missing_bounds if isinstance(measure, SquaredEuclidean) else None
        centers = self.centers
        count, width = centers.shape
        can_augment = isinstance(measure, SquaredEuclidean) and not sparse
        self._is_shifted = can_augment and not are_centered and needs_shift(to_dense(centers))
        # Augmenting saves two passes over the distance matrix, but copies the points row by row.
        min_count = width if width <= MAX_VECTOR_PRODUCTS else 2 * width + 32
        self._is_augmented = can_augment and count >= min_count
        self.origin: Floats | float = 0.0
        self._shifted_centers: Any = centers
        if self._is_shifted:
            self.origin = estimate_origin(to_dense(centers))
            self._shifted_centers = centers - self.origin
        self.dtype = np.dtype(dtype if isinstance(measure, ProductMeasure) else float)
        if self.dtype == np.float32 and not (
            self._supports_norms(self._center_norms)
            and self._center_norms.max() >= FLOAT32_MIN_NORM
        ):
            self.dtype = np.dtype(float)
        tile_values = TILE_VALUES * 8 // self.dtype.itemsize
        row_count = SPARSE_TILE_VALUES // count if sparse else tile_values // (count + 4 + width)
        self.tile_rows: int = max(MIN_TILE_ROWS, row_count)

    @cached_property
    def in_float64(self) -> PairwiseDistances:
        """The same distances, with the same `origin`, in float64."""
        arguments = (self.measure, self.centers, self.sparse, float, self.missing_bounds)
        return PairwiseDistances(*arguments, are_centered=not self._is_shifted)

    @cached_property
    def sections(self) -> dict[int, PairwiseDistances]:
        """Cache-sized subsets of the centers by first index; empty if all centers fit."""
        count, size = self.centers.shape[0], TILE_VALUES // MIN_TILE_ROWS
        starts = () if self.sparse or count <= size else range(0, count, size)
        return {s: PairwiseDistances(self.measure, self.centers[s : s + size]) for s in starts}

    @np.errstate(over="ignore")  # of a conversion to float32, which selects float64 instead
    def compute_tile(
        self, points: Points, norms: Floats | None = None, allows_offsets: bool = False
    ) -> DistanceTile:
        """Return uncorrected distances. `norms` are the points' squared norms, if known.

        `allows_offsets` can save a pass over the matrix, for a caller that adds `offsets` itself.
        """
        shifted, missing_mask = points, None
        if self._is_shifted:
            shifted, norms = apply_by_column(np.subtract, to_dense(points), self.origin), None
        if norms is not None:
            norms = norms.astype(self.dtype, copy=False) if norms.dtype >= self.dtype else None
        if self._is_augmented and (tile := self._multiply_augmented(to_dense(shifted), norms)):
            return tile
        shifted = cast_points(shifted, self.dtype)
        norms = compute_squared_norms(shifted) if norms is None else norms
        if not self._supports_norms(norms):
            if self.dtype == np.float32:
                return self.in_float64.compute_tile(points)
            missing_mask = np.isnan(to_dense(shifted))
            shifted = np.where(missing_mask, 0.0, to_dense(shifted))
            norms = compute_squared_norms(shifted)
        error_scale: Floats | float = 0.0
        offsets: Floats | float = 0.0
        if isinstance(self.measure, ProductMeasure):
            matrix = self._multiply_points(shifted)
            center_norms = self._compute_center_norms(missing_mask)
            if allows_offsets and isinstance(self.measure, SquaredEuclidean):
                matrix, offsets = np.add(matrix, center_norms, out=matrix), norms
            else:
                matrix = self.measure.from_products(matrix, norms, center_norms)
            error_scale = norms if isinstance(self.measure, SquaredEuclidean) else 1.0
        else:
            matrix = self.measure.compute_matrix(
                to_dense(self.centers), to_dense(shifted), missing_mask
            )
        tile = DistanceTile(matrix, error_scale, np.max(error_scale), shifted, missing_mask)
        tile.offsets = offsets
        invalid_mask: Any = None if missing_mask is None else missing_mask.all(axis=1)
        if self.measure.needs_direction:
            invalid_mask = norms == 0
        if invalid_mask is not None and invalid_mask.any():
            tile.invalid_mask = invalid_mask
            matrix[:, invalid_mask] = 1  # any finite value: these points get zero weight
        return tile

    def compute_corrected_distances(
        self, points: Points, norms: Floats | None = None, resolve_ties: bool = False
    ) -> tuple[DistanceTile, Floats]:
        """Return a tile whose small entries are accurate too, and each point's minimum entry.

        With `resolve_ties`, float32 gives every point the nearest center that float64 gives it.
        """
        tile = self.compute_tile(points, norms)
        matrix = tile.distance_matrix
        nearest = matrix.min(axis=0)
        if matrix.dtype == np.float32:
            return self._correct_in_float64(points, tile, nearest, resolve_ties)
        if nearest.min() > CANCELLATION * tile.max_error_scale:
            return tile, nearest
        limits = np.broadcast_to(CANCELLATION * tile.error_scale, nearest.shape)
        self._recompute_entries(points, tile, nearest, limits)
        return tile, nearest

    def compute_distances(self, points: Points) -> Floats:
        """Return (points, centers) distances in the measure's units; NaN for an invalid point."""
        tile, _ = self.compute_corrected_distances(points)
        if tile.invalid_mask is not None:
            tile.distance_matrix[:, tile.invalid_mask] = np.nan
        tile.distance_matrix **= 1 / self.measure.matrix_power
        return tile.distance_matrix.T

    def find_nearest_centers(
        self, points: Points, norms: Floats | None = None
    ) -> tuple[Ints, Floats]:
        """Return each point's nearest center (the first on a tie) and its entry of the
        distance matrix, for any number of points. Small float64 entries are not corrected."""
        labels, nearest = np.empty(points.shape[0], dtype=np.int64), np.empty(points.shape[0])
        for start in range(0, len(labels), self.tile_rows):
            rows = slice(start, start + self.tile_rows)
            tile_norms = None if norms is None else norms[rows]
            tile_points = slice_rows(points, start, rows.stop)
            tile = self.compute_tile(tile_points, tile_norms)
            minimum = tile.distance_matrix.min(axis=0)
            if minimum.dtype == np.float32:
                tile, minimum = self._correct_in_float64(tile_points, tile, minimum)
            nearest[rows], matrix = minimum, tile.distance_matrix
            labels[rows] = find_first_true(matrix == minimum)
        return labels, np.maximum(nearest, 0)

    def compute_exact_distances(self, points: Points, centers: Ints, rows: Ints) -> Floats:
        """Return the distance of each (center, row) index pair from the raw, present values."""
        row_values = 256 if is_sparse(self.centers) else self.centers.shape[1]
        step = max(1, BROADCAST_VALUES // row_values)
        result = np.empty(len(rows))
        for start in range(0, len(rows), step):
            pairs = slice(start, start + step)
            a, b = cast_points(points[rows[pairs]], float), self.centers[centers[pairs]]
            if self.sparse:
                b = to_csr(b)
            else:
                a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
                missing_mask = np.isnan(a)
                if self.missing_bounds is None:
                    a[missing_mask] = b[missing_mask] = 0
                else:
                    a = np.where(missing_mask, b.clip(*self.missing_bounds), a)
            result[pairs] = self.measure.distance(a, b)
        return result

    def _supports_norms(self, norms: Floats) -> bool:
        """Return whether rows with these squared norms are complete and in the range of `dtype`."""
        if self.dtype == np.float64:
            return not np.isnan(norms.max())
        # Under Euclidean distance, only the scale of the centers can be too small.
        is_too_small = not self.measure.shift_invariant and norms.min() < FLOAT32_MIN_NORM
        return bool(norms.max() <= FLOAT32_MAX_NORM and not is_too_small)

    def _recompute_entries(
        self, points: Points, tile: DistanceTile, nearest: Floats, limits: Floats
    ) -> None:
        """Replace the entries of `tile` up to each point's limit with the exact formula's."""
        if not len(inexact := np.flatnonzero(nearest <= limits)):
            return
        # Gathering columns costs more than comparing them all, unless they are few.
        matrix = tile.distance_matrix
        indices = inexact if 8 * len(inexact) < len(nearest) else np.arange(len(nearest))
        entries = matrix if len(indices) == len(nearest) else matrix.take(indices, axis=1)
        centers, columns = np.divmod(np.flatnonzero(entries <= limits[indices]), len(indices))
        exact = self.compute_exact_distances(points, centers, indices[columns])
        exact **= self.measure.matrix_power
        if matrix.dtype == np.float32:
            exact[exact < FLOAT32_MIN_NORM**3] = 0
        entries[centers, columns] = matrix[centers, indices[columns]] = exact
        nearest[indices] = entries.min(axis=0)
        tile.zero_distance_indices = inexact[nearest[inexact] == 0]

    def _correct_in_float64(
        self, points: Points, tile: DistanceTile, nearest: Floats, resolve_ties: bool = False
    ) -> tuple[DistanceTile, Floats]:
        """Recompute the points of a float32 `tile` that are near a center, or near a tie."""
        matrix, errors = tile.distance_matrix, tile.max_errors
        inexact_mask = nearest <= errors
        if resolve_ties:
            tie_mask = matrix <= nearest * (1 + FLOAT32_CANCELLATION) + errors
            inexact_mask |= count_true(tie_mask) > 1
        if not len(inexact := np.flatnonzero(inexact_mask)):
            return tile, nearest
        if len(inexact) > MAX_FLOAT64_FRACTION * len(nearest):
            return self.in_float64.compute_corrected_distances(points)
        if not resolve_ties and len(inexact) <= max(len(matrix), MAX_RECOMPUTED_ROWS):
            self._recompute_entries(points, tile, nearest, np.broadcast_to(errors, nearest.shape))
            return tile, nearest
        exact_tile, minimum = self.in_float64.compute_corrected_distances(points[inexact])
        entries = exact_tile.distance_matrix
        # Rounding to float32 must not turn the second smallest entry into a tie.
        separated = np.maximum(entries, minimum * (1 + FLOAT32_CANCELLATION))
        matrix[:, inexact], nearest[inexact] = (
            np.where(entries > minimum, separated, entries),
            minimum,
        )
        if len(zero_indices := inexact[nearest[inexact] < FLOAT32_MIN_NORM**3]):
            matrix[:, zero_indices] *= matrix[:, zero_indices] > nearest[zero_indices]
            nearest[zero_indices], tile.zero_distance_indices = 0, zero_indices
        return tile, nearest

    @cached_property
    def _center_norms(self) -> Floats:
        return compute_squared_norms(self._shifted_centers)[:, None]

    @cached_property
    def _scaled_centers(self) -> Any:
        """The shifted centers times `dot_factor`, transposed for SciPy if the points are sparse."""
        assert isinstance(self.measure, ProductMeasure)
        centers, factor = self._shifted_centers, self.measure.dot_factor
        if is_sparse(centers):
            return SparseCenterMatrix(cast_points(centers, self.dtype) * factor)
        scaled = (centers.T if self.sparse else centers).astype(self.dtype, order="C")
        scaled *= factor
        return scaled

    @cached_property
    def _augmented_centers(self) -> Floats:
        norms = self._center_norms
        return np.hstack([self._scaled_centers, norms, np.ones_like(norms)], dtype=self.dtype)

    def _multiply_augmented(self, points: Floats, norms: Floats | None) -> DistanceTile | None:
        """Compute squared distances as `[-2c, |c|^2, 1] . [x, 1, |x|^2]`; None if `points` has
        missing values or is out of range."""
        if norms is not None and not self._supports_norms(norms):
            return None
        row_count, width = points.shape
        order: Any = "F" if is_row_major(points) else "C"
        augmented = np.empty((width + 2, row_count), self.dtype, order)
        augmented[:width], augmented[width] = points.T, 1
        shifted = augmented[:width].T
        augmented[-1] = norms = compute_squared_norms(shifted) if norms is None else norms
        if not self._supports_norms(norms):
            return None
        matrix = self._augmented_centers @ augmented
        return DistanceTile(matrix, norms, norms.max(), shifted, augmented_points=augmented[:-1])

    def _multiply_points(self, points: Points) -> Floats:
        """Return the dot products times `dot_factor`, of shape (centers, points)."""
        if is_sparse(self.centers):
            return np.ascontiguousarray(self._scaled_centers.multiply_points(points).T)
        if self.sparse:
            return np.ascontiguousarray((points @ self._scaled_centers).T)
        return np.asarray(self._scaled_centers @ points.T)

    def _compute_center_norms(self, missing_mask: Bools | None) -> Floats:
        """Return the centers' squared norms; with `missing_mask`, for each point's columns."""
        if missing_mask is None:
            return self._center_norms.astype(self.dtype)
        center_norms: Floats = self._shifted_centers**2 @ (~missing_mask).T.astype(float)
        if self.missing_bounds is not None:
            excess = np.square(self.centers - self.centers.clip(*self.missing_bounds))
            center_norms += excess @ missing_mask.T.astype(float)
        return center_norms


def check_sparse_support(measure: Measure) -> None:
    """Raise `InputError` unless `measure` can be computed for sparse points."""
    if not isinstance(measure, ProductMeasure):
        raise InputError(
            f"{measure.name} distance does not work on sparse input; "
            "use cosine, tanimoto, euclidean or squared-euclidean"
        )


def estimate_origin(points: Floats) -> Floats:
    """Return the column medians of a subset of `points`; on a tie, the value nearer to zero.

    Subtracting this outlier-resistant origin keeps products small for data far from zero.
    """
    subset = points[:: len(points) // 32 + 1]
    if len(subset) % 2 == 0:
        subset = np.vstack([subset, np.zeros_like(subset[0])])
    return np.asarray(np.sort(subset, axis=0)[len(subset) // 2])


def needs_shift(centers: Floats) -> bool:
    """Return whether subtracting an origin saves digits or keeps a constant column exact."""
    subset = centers[:: len(centers) // 32 + 1]
    if ((subset == subset[0]).all(axis=0) & (subset[0] != 0)).any():
        return True
    half = len(subset) // 2  # rows this far apart are unrelated, even if the centers are sorted
    differences = subset[half:] - subset[: len(subset) - half]
    norm, distance = (np.sort(compute_squared_norms(a))[len(a) // 2] for a in (subset, differences))
    return bool(norm > MAX_UNSHIFTED_NORM * distance)


# glibc returns freed memory to the system until one large block has been freed. Without this
# allocation, every tile would incur page faults for its temporary arrays.
np.empty(30 * 2**20, dtype=np.uint8)
