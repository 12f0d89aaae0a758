"""The data profile: column statistics, and a sample of the whole input."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from softcanopy.core.arrays import (
    Bools,
    Floats,
    Ints,
    SparsePoints,
    apply_by_column,
    cast_points,
    divide_safely,
    fold_rows,
    is_sparse,
    merge_columns,
    reduce_by_column,
    resize_columns,
    to_dense,
    to_floats,
)
from softcanopy.core.blocks import Block
from softcanopy.core.parallel import map_in_order
from softcanopy.core.schema import Schema
from softcanopy.core.settings import check_count
from softcanopy.preprocessing.sampling import PartialSample, RowSampler

SAMPLE_ROWS = 20_000
SAMPLE_VALUES = 4_000_000
MIN_SAMPLE_ROWS = 500
_MAX_PADDING = 1.25  # the sparse columns that are kept, relative to those that occur
_MIN_RELATIVE_VARIANCE = 0.01  # to the squared mean; below it, squares are summed about the mean


@dataclass(frozen=True)
class ColumnStatistics:
    """Weighted statistics of each column, without missing values. For sparse input they cover only
    `columns`, and count the zeros."""

    weight: Floats
    mean: Floats
    sum_of_squares: Floats  # about the mean, so that they do not cancel
    minimum: Floats
    maximum: Floats
    columns: Ints | None = None

    @property
    def constant_mask(self) -> Bools:
        return ~(self.maximum > self.minimum)

    @property
    def std(self) -> Floats:
        """Exactly 0 for a constant column, whose computed value is rounding error."""
        return np.where(
            self.constant_mask, 0.0, np.sqrt(divide_safely(self.sum_of_squares, self.weight))
        )

    def merge(self, other: ColumnStatistics) -> ColumnStatistics:
        a, b = self, other
        if a.columns is not None and b.columns is not None:
            columns = merge_columns(a.columns, b.columns)
            a, b = a.expand_columns(columns), b.expand_columns(columns)
        weight = a.weight + b.weight
        step, share = b.mean - a.mean, divide_safely(b.weight, weight)
        squares = a.sum_of_squares + b.sum_of_squares + step**2 * a.weight * share
        minimum, maximum = np.fmin(a.minimum, b.minimum), np.fmax(a.maximum, b.maximum)
        return ColumnStatistics(weight, a.mean + step * share, squares, minimum, maximum, a.columns)

    def expand_columns(self, columns: Ints) -> ColumnStatistics:
        """Sparse statistics for a superset of their columns."""
        assert self.columns is not None
        matrix = np.zeros((4, len(columns)))
        matrix[:, np.searchsorted(columns, self.columns)] = (
            self.mean,
            self.sum_of_squares,
            self.minimum,
            self.maximum,
        )
        mean, squares, minimum, maximum = matrix
        return ColumnStatistics(
            np.full(len(columns), self.weight[0]), mean, squares, minimum, maximum, columns
        )


@dataclass(frozen=True)
class DataProfile:
    """The result of `ProfileScan`. `sample` holds untransformed rows in input order."""

    row_count: int
    column_count: int
    statistics: ColumnStatistics
    sample: Block
    incomplete_row_count: int = 0

    @property
    def sparse(self) -> bool:
        return self.statistics.columns is not None

    @property
    def sample_is_complete(self) -> bool:
        return self.sample.row_count == self.row_count

    def replace_sample(self, points: Floats) -> DataProfile:
        """Return the profile of the data after more of their values have become missing.

        `points` is the sample with those values masked. The statistics of the affected columns
        are estimated from it.
        """
        sample = Block(points, self.sample.weights)
        estimates, incomplete_count = _compute_dense_statistics(sample)
        changed_mask = (np.isnan(points) != np.isnan(to_dense(self.sample.points))).any(axis=0)
        factor = self.row_count / sample.row_count
        fields = {"weight": factor, "mean": 1, "sum_of_squares": factor, "minimum": 1, "maximum": 1}
        vectors = (
            np.where(
                changed_mask,
                np.nan_to_num(multiplier * getattr(estimates, name)),
                getattr(self.statistics, name),
            )
            for name, multiplier in fields.items()
        )
        incomplete_count = max(round(factor * incomplete_count), self.incomplete_row_count)
        return replace(
            self,
            statistics=ColumnStatistics(*vectors),
            sample=sample,
            incomplete_row_count=incomplete_count,
        )


@dataclass(frozen=True)
class ProfileSummary:
    """The mergeable profile of consecutive rows."""

    row_count: int
    column_count: int
    statistics: ColumnStatistics
    sample: PartialSample
    incomplete_row_count: int = 0


@dataclass(frozen=True)
class ProfileScan:
    """Computes the column statistics and draws the sample.

    It uses neither row numbers nor the row count, so it can run while the input is parsed. The
    sample is the same however the input is split.
    """

    sample_size: int
    seed: int

    @classmethod
    def from_schema(cls, schema: Schema, seed: int) -> ProfileScan:
        check_count("the seed", seed, least=0)
        size = SAMPLE_VALUES // max(len(schema.features), 1)
        return cls(min(max(size, MIN_SAMPLE_ROWS), SAMPLE_ROWS), int(seed))

    def summarize(self, blocks: Iterable[Block]) -> ProfileSummary:
        return self.merge(map_in_order(_summarize_block, (b for b in blocks if b.row_count)))

    def merge(self, summaries: Iterable[ProfileSummary]) -> ProfileSummary:
        sampler, summaries = RowSampler(self.sample_size, self.seed), iter(summaries)
        total = next(summaries)
        sampler.add_sample(total.sample)
        for part in summaries:
            sampler.add_sample(part.sample)
            total = ProfileSummary(
                total.row_count + part.row_count,
                max(total.column_count, part.column_count),
                total.statistics.merge(part.statistics),
                part.sample,
                total.incomplete_row_count + part.incomplete_row_count,
            )
        return replace(total, sample=sampler.get_partial_sample())

    def finalize_profile(self, summary: ProfileSummary) -> DataProfile:
        """Return the profile, given the merged summary of the whole input."""
        statistics, width = summary.statistics, summary.column_count
        if statistics.columns is not None and width <= _MAX_PADDING * len(statistics.columns):
            # Most sparse columns occur, and keeping all saves renumbering them in every pass.
            statistics = statistics.expand_columns(np.arange(width))
        minimum, maximum = np.nan_to_num(statistics.minimum), np.nan_to_num(statistics.maximum)
        mean = np.where(statistics.constant_mask, minimum, statistics.mean)
        statistics = replace(statistics, mean=mean, minimum=minimum, maximum=maximum)
        sampler = RowSampler(self.sample_size, self.seed)
        sampler.add_sample(summary.sample)
        sample = sampler.finalize_sample()
        points = cast_points(
            sample.points, np.float32 if sample.points.dtype == np.float32 else float
        )
        sample = Block(
            resize_columns(points, width) if is_sparse(points) else points, sample.weights
        )
        return DataProfile(
            summary.row_count, width, statistics, sample, summary.incomplete_row_count
        )


def _summarize_block(block: Block) -> ProfileSummary:
    if is_sparse(block.points):
        statistics, incomplete_count = _compute_sparse_statistics(block), 0
    else:
        statistics, incomplete_count = _compute_dense_statistics(block)
    sample, width = PartialSample.from_block(block), block.points.shape[1]
    return ProfileSummary(block.row_count, width, statistics, sample, incomplete_count)


def _compute_dense_statistics(block: Block) -> tuple[ColumnStatistics, int]:
    points = to_floats(block.points)
    points = points if points.flags.forc else np.ascontiguousarray(points)
    weights = np.ones(block.row_count) if block.weights is None else block.weights
    counted = points if block.weights is None or weights.all() else points[weights > 0]
    minimum, maximum = (
        reduce_by_column(extreme, counted, np.nan) for extreme in (np.fmin, np.fmax)
    )
    values = cast_points(points, float)
    weight, total, missing_mask = np.full(points.shape[1], weights.sum()), weights @ values, None
    if np.isnan(total).any():
        missing_mask = np.isnan(points)
        values = np.where(missing_mask, 0, values)
        weight, total = weights @ ~missing_mask, weights @ values
    mean = divide_safely(total, weight)
    squares = _subtract_squared_mean(lambda: _sum_squares(values, block.weights), total, mean)
    if squares is None:
        values = apply_by_column(np.subtract, values, mean, out=np.empty_like(values))
        if missing_mask is not None:
            values[missing_mask] = 0
        residual = divide_safely(weights @ values, weight)
        squares = np.maximum(_sum_squares(values, block.weights) - weight * residual**2, 0)
        mean += residual
    statistics = ColumnStatistics(weight, mean, squares, minimum, maximum)
    return statistics, 0 if missing_mask is None else int(missing_mask.any(axis=1).sum())


@np.errstate(over="ignore", invalid="ignore")
def _subtract_squared_mean(
    sum_squares: Callable[[], Floats], total: Floats, mean: Floats
) -> Floats | None:
    """Return the sums of squares about `mean`, or None if they cancel or overflow this way."""
    squares = sum_squares() - total * mean
    is_accurate = (squares >= _MIN_RELATIVE_VARIANCE * total * mean).all()
    return squares if is_accurate and np.isfinite(squares).all() else None


def _sum_squares(values: Floats, weights: Floats | None) -> Floats:
    if weights is not None:
        return np.asarray(weights @ np.square(values))
    folded, remainder = fold_rows(values)
    sums = np.einsum("ij,ij->j", folded, folded).reshape(-1, values.shape[1]).sum(axis=0)
    return np.asarray(sums + np.einsum("ij,ij->j", remainder, remainder))


def _compute_sparse_statistics(block: Block) -> ColumnStatistics:
    points = cast_points(block.points, float)
    columns, indices, counts = _find_stored_columns(points)
    size, full = len(columns), counts == block.row_count
    weight, stored_weight = np.full(size, float(block.row_count)), counts
    value_weights = None
    if block.weights is not None:
        value_weights = np.repeat(block.weights, np.diff(points.indptr))
        weight = np.full(size, block.weights.sum())
        stored_weight = np.bincount(indices, value_weights, size)

    def sum_by_column(values: Floats) -> Any:
        return np.bincount(
            indices, values if value_weights is None else values * value_weights, size
        )

    total = sum_by_column(points.data)
    mean = divide_safely(total, weight)
    squares = _subtract_squared_mean(lambda: sum_by_column(np.square(points.data)), total, mean)
    if squares is None:
        zeros_weight = np.where(full, 0, weight - stored_weight)
        squares = sum_by_column(np.square(mean.take(indices) - points.data))
        squares += zeros_weight * mean**2
    minimum, maximum = np.where(full, np.inf, 0), np.where(full, -np.inf, 0)
    if full.any() or points.data.min(initial=0) < 0:
        np.minimum.at(minimum, indices, points.data)
    np.maximum.at(maximum, indices, points.data)
    return ColumnStatistics(weight, mean, squares, minimum, maximum, columns)


def _find_stored_columns(points: SparsePoints) -> tuple[Ints, Ints, Any]:
    """Return the columns with a stored value (at least one column), each value's
    index among them, and their numbers of stored values."""
    if not points.nnz:
        return np.zeros(1, dtype=np.int64), np.zeros(0, dtype=np.int64), np.zeros(1)
    indices = points.indices.astype(np.int64)
    if points.shape[1] > 8 * points.nnz:
        return np.unique(indices, return_inverse=True, return_counts=True)
    counts = np.bincount(indices)
    columns = np.flatnonzero(counts)
    if len(columns) < len(counts):
        indices = (np.cumsum(counts > 0) - 1).take(indices)
    return columns, indices, counts[columns]
