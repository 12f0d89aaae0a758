"""Weighted sums of the deviations of points from several anchors, without cancellation."""

import numpy as np

from softcanopy.core.arrays import (
    MAX_VECTOR_PRODUCTS,
    Floats,
    Points,
    apply_by_column,
    cast_points,
    compute_squares,
    is_sparse,
    multiply_matrices,
    optimize_layout,
    scale_rows,
    to_csr,
)
from softcanopy.distances.measures import CANCELLATION
from softcanopy.distances.pairwise import estimate_origin

FLOAT32_CANCELLATION = 2e-4  # leaves a sum of squares about three significant digits per tile


def sum_weighted_deviations(
    weights: Floats, points: Points, anchors: Points, total_weight: Floats | None = None
) -> tuple[Points, Points, Floats | float]:
    """Sum the deviations of `points` from each anchor under `weights[anchor, point]`.

    float32 `weights` select float32 products, unless those turn out to cancel.
    `total_weight` is their sum for each anchor, if the caller has it.

    Returns
    -------
    sums : ndarray of shape (anchors, features)
        The sums of `weight * (point - anchor)`.
    squares : ndarray of shape (anchors, features)
        The sums of `weight * (point - anchor) ** 2`.
    missing_weight : ndarray of shape (anchors, features), or 0.0 without missing values
    """
    if is_sparse(anchors):  # then `weights` are mostly 0, and the results are sparse too
        sparse_weights = to_csr(weights)
        totals = sparse_weights @ points
        deviations = totals - scale_rows(anchors, weights.sum(axis=1))
        second = sparse_weights @ compute_squares(to_csr(points)) - anchors * (totals + deviations)
        return deviations, second.maximum(0), 0.0
    missing_weight: Floats | float = 0.0
    dtype = weights.dtype
    if is_sparse(points):
        offsets, shifted = anchors, cast_points(points, dtype)
        first_moments = multiply_matrices(weights, shifted)
        second_moments = multiply_matrices(weights, compute_squares(shifted))
    else:
        offsets, shifted = _shift_points(points, anchors, dtype)
        first_moments = multiply_matrices(weights, shifted)
        if np.isnan(first_moments).any():
            missing_mask = np.isnan(shifted)
            shifted[missing_mask] = 0
            missing_weight = multiply_matrices(weights, missing_mask.astype(dtype))
            first_moments = multiply_matrices(weights, shifted)
        second_moments = multiply_matrices(weights, np.square(shifted, out=shifted))
    if total_weight is None:
        total_weight = multiply_matrices(weights, np.ones(weights.shape[1], dtype))
    # In place, as each array can be as large as the centers.
    sums = (total_weight[:, None] - missing_weight) * offsets
    np.subtract(first_moments, sums, out=sums)
    first_moments += sums
    first_moments *= offsets
    squares = np.subtract(second_moments, first_moments, out=first_moments)
    if dtype == np.float32 and not (squares >= FLOAT32_CANCELLATION * second_moments).all():
        del sums, squares, first_moments, second_moments
        return sum_weighted_deviations(weights.astype(float), points, anchors)
    if is_sparse(points):
        return sums, np.maximum(squares, 0, out=squares), missing_weight
    inexact_mask = squares < CANCELLATION * second_moments
    for anchor in np.flatnonzero(inexact_mask.any(axis=1)):
        columns, rows = np.flatnonzero(inexact_mask[anchor]), np.flatnonzero(weights[anchor])
        exact = np.nan_to_num(points[:, columns][rows] - anchors[anchor, columns])
        sums[anchor, columns] = weights[anchor, rows] @ exact
        squares[anchor, columns] = weights[anchor, rows] @ np.square(exact)
    return sums, squares, missing_weight


def _shift_points(points: Floats, anchors: Floats, dtype: np.dtype) -> tuple[Floats, Floats]:
    """Subtract a common origin from `anchors` and from a copy of `points` in `dtype`."""
    if ((anchors.min(axis=0) <= 0) & (anchors.max(axis=0) >= 0)).all():  # zero is as good as any
        is_narrow = points.shape[1] <= MAX_VECTOR_PRODUCTS
        return anchors, points.astype(dtype, order="F" if is_narrow else "K")
    points = optimize_layout(cast_points(points, np.result_type(points, dtype)))
    origin = estimate_origin(anchors).astype(points.dtype)
    shifted = apply_by_column(np.subtract, points, origin, out=np.empty_like(points))
    return anchors - origin, cast_points(shifted, dtype)
