"""The input of every automatic choice."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans, SufficientStatistics
from softcanopy.algorithms.scans import Pass, build_pass
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Bools, Floats, Ints, Points, take_rows, to_csr, to_dense
from softcanopy.core.blocks import Block
from softcanopy.core.dataset import InMemoryDataset, Scan
from softcanopy.distances.sparse_products import DENSE_CENTER_VALUES
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.preprocessing.imputation import impute_missing_values
from softcanopy.preprocessing.profile import DataProfile

TRIAL_PRECISION = 1e-3  # relative to the spread


class ScanRunner(Protocol):
    """Runs a pass over the whole dataset; `title` names it in the progress output."""

    def __call__[Summary](self, title: str, scan: Scan[Summary]) -> Summary: ...


@dataclass(frozen=True, kw_only=True)
class TuningSample(WeightedPoints):
    """The usable rows of the profile's sample, in feature space and in input order.

    Attributes
    ----------
    missing_mask : ndarray of bool, shape (rows, columns), or None
        The entries of `points` in which `mean` stands for a missing value.
    mean : ndarray, shape (columns,)
        The mean of the whole dataset.
    spread : float
        The root mean square distance of the whole dataset from `mean`.
    """

    missing_mask: Bools | None
    mean: Floats
    spread: float
    space: FeatureSpace
    profile: DataProfile
    seed: int

    @property
    def identity_space(self) -> FeatureSpace:
        """The space for a scan over `points`, which are transformed already."""
        width = self.points.shape[1]
        columns = np.arange(width) if self.space.sparse else None
        return FeatureSpace(self.space.measure, columns=columns, width=width)

    def to_block(self) -> Block:
        return Block(self.points, self.weights)

    def impute_rows(self) -> TuningSample:
        """Return the sample with each missing value copied from a similar row."""
        if self.missing_mask is None:  # always so for sparse points
            return self
        points = impute_missing_values(to_dense(self.points), self.missing_mask, self.seed)
        return replace(self, points=points, missing_mask=None)

    def select_sample_rows(self, indices: Ints) -> TuningSample:
        missing_mask = None if self.missing_mask is None else self.missing_mask[indices]
        return replace(
            self,
            points=take_rows(self.points, indices),
            weights=self.weights[indices],
            missing_mask=missing_mask,
        )

    def assign_rows(self, centers: Points) -> tuple[Ints, Floats]:
        """Return each row's nearest center and its distance to it, under the space's measure."""
        if self.space.sparse and centers.size > DENSE_CENTER_VALUES:
            centers = to_csr(centers)  # mostly zeros
        clusters, nearest = self.identity_space.build_distances(centers).find_nearest_centers(
            self.points, self.norms
        )
        return clusters, nearest ** (1 / self.space.measure.matrix_power)

    def build_pass(
        self, objective: FuzzyCMeans, k: int
    ) -> tuple[FuzzyCMeans, Pass[SufficientStatistics]]:
        """Return `objective` in the precision that rough trials need, and a pass over the rows."""
        objective = objective.choose_dtype(self.points, self.profile.row_count, k, TRIAL_PRECISION)
        return objective, build_pass(self._dataset, self.identity_space, objective)

    @cached_property
    def _dataset(self) -> InMemoryDataset:
        weights = None if (self.weights == 1).all() else self.weights
        return InMemoryDataset.from_block(Block(self.points, weights))
