"""Fuzzy c-means in which a row meets only the centers of its canopy.

This is the use of canopies that McCallum, Nigam and Ungar (2000) describe.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from softcanopy.algorithms.objectives.fuzzy_cmeans import (
    FuzzyCMeans,
    FuzzyMemberships,
    SufficientStatistics,
    compute_max_distance_ratio,
)
from softcanopy.core.arrays import Floats, Ints, Points
from softcanopy.core.blocks import Block
from softcanopy.core.labels import split_indices
from softcanopy.distances.center_index import MIN_SELECTED_CENTERS, CenterIndex
from softcanopy.distances.nearest import find_exact_nearest
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.preprocessing.feature_space import FeatureSpace

CANOPY_TILE_ROWS = 1024  # a tile should hold this many rows per canopy
MAX_TILE_VALUES = 6 * 2**20  # a larger float32 array would be mapped anew for each tile
MIN_RELATIVE_MEMBERSHIP = 1e-5  # to a row's best; a smaller one may be taken as 0
INDEXED_TILE_ROWS = 64
MAX_CACHED_VALUES = 2**23  # in the centers of all canopies
MIN_WEIGHT_RATIO = 1e-18  # to the heaviest cluster; a lighter one has no row in float32


@dataclass(frozen=True)
class CenterCanopies:
    """Overlapping sets of centers. A row belongs to the canopy of its nearest seed.

    Attributes
    ----------
    seeds : array of shape (canopies, features)
    center_indices : list of ndarray
        The centers in each canopy.
    max_distance : float
        A row farther than this from all centers of its canopy meets every center instead.
    """

    seeds: Points
    center_indices: list[Ints]
    max_distance: float

    def reorder_centers(self, order: Ints) -> CenterCanopies:
        """Return the same canopies for the centers `centers[order]`."""
        ranks = np.argsort(order)
        return replace(self, center_indices=[ranks[indices] for indices in self.center_indices])


class CanopyTile(NamedTuple):
    """Rows that meet the same centers. Those deferred to a later tile are marked as invalid."""

    row_indices: Ints
    center_indices: Ints | slice
    rows: Block
    distances: PairwiseDistances
    memberships: FuzzyMemberships


class CanopyDistances(PairwiseDistances):
    """The distances to all centers, with those to the seeds and to each canopy's centers."""

    def __init__(
        self, space: FeatureSpace, centers: Floats, dtype: str, canopies: CenterCanopies
    ) -> None:
        super().__init__(space.measure, centers, space.sparse, dtype, space.missing_bounds)
        self.index = CenterIndex(space.build_distances(centers, dtype))
        self.seed_index = CenterIndex(space.build_distances(canopies.seeds, dtype))
        self._space, self._dtype_name, self._canopies = space, dtype, canopies
        self._cache: dict[int, PairwiseDistances] = {}
        value_count = sum(map(len, canopies.center_indices)) * centers.shape[1]
        self._is_cached = value_count <= MAX_CACHED_VALUES

    def select_canopy(self, canopy: int) -> PairwiseDistances:
        """Return the distances to one canopy's centers, which hold several copies of them."""
        if (distances := self._cache.get(canopy)) is None:
            centers = self.centers[self._canopies.center_indices[canopy]]
            distances = self._space.build_distances(centers, self._dtype_name)
            if self._is_cached:
                self._cache[canopy] = distances
        return distances


@dataclass(frozen=True)
class PrunedFuzzyCMeans(FuzzyCMeans):
    """Treats a row's memberships of the centers outside its canopy as 0 in the update rule.

    `compute_memberships` is inherited, and so is exact.
    """

    is_pruned, has_mean_update = True, False

    canopies: CenterCanopies = field(kw_only=True)

    @property
    def min_tile_values(self) -> int:
        count, width = self.canopies.seeds.shape
        # Each tile allocates statistics of the centers' size, so it is at least as large.
        center_values = width * (1 + max(map(np.max, self.canopies.center_indices)))
        return int(max(center_values, min(CANOPY_TILE_ROWS * count * (width + 1), MAX_TILE_VALUES)))

    def to_exact(self) -> FuzzyCMeans:
        """Return the same objective without pruning, in float64."""
        return FuzzyCMeans(self.fuzziness, self.noise_distance)

    def find_fallback(self, statistics: SufficientStatistics) -> Self | None:
        """`update_parameters` does not move an empty cluster, so float32 always suffices."""
        return None

    def build_kernel(self, parameters: Floats, space: FeatureSpace) -> CanopyDistances:
        return CanopyDistances(space, parameters, self.dtype, self.canopies)

    def compute_statistics(self, kernel: PairwiseDistances, tile: Block) -> SufficientStatistics:
        shape = kernel.centers.shape
        objective, weight, total = 0.0, np.zeros(shape[0]), np.zeros(shape)
        missing_weight: Any = 0.0
        for _, indices, rows, distances, memberships in self.iter_canopy_tiles(kernel, tile):
            part = self.sum_memberships(distances, rows, memberships)
            objective += part.objective
            weight[indices] += part.weight
            total[indices] += part.total
            if np.any(offset := part.origin - kernel.origin):
                total[indices] += (part.weight[:, None] - part.missing_weight) * offset
            missing_weight = add_missing_weight(missing_weight, shape, indices, part.missing_weight)
        return SufficientStatistics(
            tile.row_count, objective, weight, total, missing_weight, kernel.origin
        )

    def update_parameters(self, parameters: Floats, statistics: SufficientStatistics) -> Floats:
        weight = statistics.weight
        weight = np.where(weight > MIN_WEIGHT_RATIO * weight.max(), weight, 0)
        return super().update_parameters(parameters, replace(statistics, weight=weight))

    def iter_canopy_tiles(self, kernel: PairwiseDistances, tile: Block) -> Iterator[CanopyTile]:
        """Yield the rows of each canopy, and then those beyond `canopies.max_distance`."""
        assert isinstance(kernel, CanopyDistances)
        tile = tile if tile.norms is not None else tile.with_norms()
        labels, _ = find_exact_nearest(kernel.seed_index, tile.points, tile.norms)
        far_rows = []
        for canopy, group in enumerate(split_indices(np.maximum(labels, 0))):
            if not len(group):
                continue
            center_indices = self.canopies.center_indices[canopy]
            distances = kernel.select_canopy(canopy)
            for indices, rows in _select_tiles(tile, group, distances.tile_rows):
                memberships = self.compute_memberships(distances, rows, resolve_ties=False)
                far_mask = np.sqrt(memberships.nearest_squared) > self.canopies.max_distance
                if far_mask.any():
                    far_rows.append(indices[far_mask])
                    invalid_mask = memberships.invalid_mask
                    memberships.invalid_mask = far_mask | (
                        invalid_mask is not None and invalid_mask
                    )
                yield CanopyTile(indices, center_indices, rows, distances, memberships)
        if far_rows:
            yield from self._iter_far_tiles(kernel, tile, np.concatenate(far_rows))

    def _iter_far_tiles(
        self, kernel: CanopyDistances, tile: Block, far_indices: Ints
    ) -> Iterator[CanopyTile]:
        """`far_indices` are in order of canopy, so the rows of a tile have common near centers."""
        max_ratio = compute_max_distance_ratio(self.fuzziness, MIN_RELATIVE_MEMBERSHIP)
        index = kernel.index
        is_indexed = index.center_count >= MIN_SELECTED_CENTERS and index.can_skip_centers(
            tile.points[far_indices], max_ratio
        )
        section: tuple[Ints | slice, PairwiseDistances] = (slice(None), index.distances)
        max_rows = INDEXED_TILE_ROWS if is_indexed else kernel.tile_rows
        for indices, rows in _select_tiles(tile, far_indices, max_rows):
            if is_indexed:
                section = index.select_section(rows.points, max_ratio)
            memberships = self.compute_memberships(section[1], rows, resolve_ties=False)
            yield CanopyTile(indices, section[0], rows, section[1], memberships)


def add_missing_weight(
    total: Floats | float, shape: tuple[int, ...], indices: Ints | slice, part: Floats | float
) -> Floats | float:
    """Add `part` to the rows `indices` of `total`. Either is 0.0 without missing values."""
    if not isinstance(part, np.ndarray):
        return total
    array = total if isinstance(total, np.ndarray) else np.zeros(shape)
    array[indices] += part
    return array


def _select_tiles(block: Block, indices: Ints, max_rows: int) -> Iterator[tuple[Ints, Block]]:
    for part in np.array_split(indices, -(-len(indices) // max_rows)) if len(indices) else ():
        weights = None if block.weights is None else block.weights[part]
        norms = None if block.norms is None else block.norms[part]
        yield part, Block(block.points[part], weights, norms=norms)
