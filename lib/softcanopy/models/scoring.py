"""Scoring rows against a fitted model."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from softcanopy.algorithms.objectives.base import Memberships
from softcanopy.algorithms.scans import configure_tile_arithmetic
from softcanopy.core.arrays import Bools, Floats, Ints, Points
from softcanopy.core.blocks import Block
from softcanopy.core.settings import check_count
from softcanopy.errors import InputError
from softcanopy.preprocessing.feature_space import FeatureSpace

MAX_BATCH_SCORES = 2**19
MIN_BATCH_ROWS = 256


class MembershipRule(Protocol):
    """The part of an `Objective` that scoring needs.

    The kernel also has `compute_distances(points)`, which returns shape (rows, clusters).
    """

    def build_kernel(self, parameters: Any, space: FeatureSpace) -> Any: ...

    def score_tile(self, kernel: Any, tile: Block) -> Memberships: ...


class RowScores(NamedTuple):
    """One entry per row. A row with undefined distances has cluster -1 and NaN values."""

    clusters: Ints
    best_memberships: Floats
    distances: Floats  # to the best cluster
    memberships: Floats | None  # (rows, clusters), if requested

    @classmethod
    def from_memberships(cls, memberships: Memberships, with_matrix: bool) -> RowScores:
        clusters, best_memberships = memberships.find_best_clusters()
        distances = np.sqrt(memberships.nearest_squared)
        matrix = memberships.to_matrix().T if with_matrix else None
        if memberships.invalid_mask is not None:
            distances[memberships.invalid_mask] = np.nan
            if matrix is not None:
                matrix[memberships.invalid_mask] = np.nan
        return cls(clusters, best_memberships, distances, matrix)


def concatenate_scores(parts: Iterable[RowScores]) -> RowScores:
    columns: list[Any] = [
        arrays[0] if arrays[0] is None or len(arrays) == 1 else np.concatenate(arrays)
        for arrays in zip(*parts, strict=True)
    ]
    return RowScores(*columns)


def find_top_memberships(memberships: Floats, count: int) -> tuple[Ints, Floats]:
    """Return each row's `count` best clusters and their memberships, best first.

    Ties go to the lower cluster number, and a row of NaN gets cluster -1.
    """
    rows, remaining = np.arange(len(memberships)), np.array(memberships, order="C")
    clusters = np.empty((len(memberships), count), dtype=np.int64)
    for rank in range(count):
        clusters[:, rank] = remaining.argmax(axis=1)
        remaining[rows, clusters[:, rank]] = -1
    values = np.take_along_axis(memberships, clusters, axis=1)
    return np.where(np.isnan(values), -1, clusters), values


@dataclass(frozen=True)
class Scorer:
    """Applies a membership rule at fixed parameters to blocks in the input's units."""

    space: FeatureSpace
    rule: MembershipRule
    parameters: Points  # in feature space
    cluster_count: int
    outlier_distance: float = math.inf

    @cached_property
    def kernel(self) -> Any:
        return self.rule.build_kernel(self.parameters, self.space)

    def iter_tiles(self, block: Block) -> Iterator[Block]:
        return self.space.iter_tiles(block, self.kernel.tile_rows)

    def score_block(self, block: Block, with_matrix: bool = False) -> RowScores:
        return self.score_tiles(self.iter_tiles(block), with_matrix)

    def score_tiles(self, tiles: Iterable[Block], with_matrix: bool) -> RowScores:
        """Score consecutive rows that are in feature space already."""
        with configure_tile_arithmetic():
            return concatenate_scores(
                RowScores.from_memberships(self.rule.score_tile(self.kernel, tile), with_matrix)
                for tile in tiles
            )

    def compute_memberships(self, block: Block) -> Floats:
        """Return shape (rows, clusters)."""
        return np.asarray(self.score_block(block, with_matrix=True).memberships)

    def compute_distances(self, block: Block) -> Floats:
        """Return shape (rows, clusters)."""
        tiles = self.iter_tiles(block)
        return np.concatenate([self.kernel.compute_distances(tile.points) for tile in tiles])

    def detect_outliers(self, scores: RowScores) -> Bools:
        return scores.distances > self.outlier_distance


@dataclass(frozen=True)
class Selection:
    """Which memberships become rows and columns of clusteredPoints.

    A row whose memberships are all below `threshold` is written once, with no cluster.
    """

    most_likely: bool = True  # False: one output row per membership of at least `threshold`
    threshold: float = 0.0
    all_scores: bool = False  # one more column per cluster
    top_count: int | None = None  # further columns for this many best clusters

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise InputError(
                f"the threshold, `threshold=`, must be from 0 to 1, got {self.threshold:g}"
            )
        if self.top_count is not None:
            check_count("`top_memberships=`", self.top_count)

    @property
    def needs_matrix(self) -> bool:
        return self.all_scores or bool(self.top_count) or not self.most_likely

    def keep_if(self, condition: bool) -> Selection | None:
        return self if condition else None

    def split_block(self, block: Block, cluster_count: int) -> Iterator[Block]:
        """Split `block` into batches whose scores and output have a bounded size."""
        scores_per_row = cluster_count if self.needs_matrix else 8
        if self.all_scores and not self.most_likely:
            scores_per_row *= cluster_count
        # Each batch also has a summary of k x columns values, which smaller batches would repeat.
        min_rows = MIN_BATCH_ROWS if self.most_likely and not self.all_scores else 1
        return block.split_rows(max(min_rows, MAX_BATCH_SCORES // scores_per_row))

    def select_rows(self, scores: RowScores) -> tuple[Ints, Ints, Floats]:
        """Return the input row index, cluster and membership of each output row."""
        if scores.memberships is None or self.most_likely:
            clusters, values = scores.clusters, scores.best_memberships
            indices = np.arange(len(clusters))
        else:
            selected = scores.memberships >= self.threshold
            selected[~selected.any(axis=1), 0] = True
            indices, clusters = np.nonzero(selected)
            values = scores.memberships[indices, clusters]
        assigned = values >= self.threshold
        return indices, np.where(assigned, clusters, -1), np.where(assigned, values, np.nan)
