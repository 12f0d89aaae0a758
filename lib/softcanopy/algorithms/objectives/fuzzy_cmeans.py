"""Fuzzy c-means (Bezdek, 1981)."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from softcanopy.algorithms.objectives.base import Memberships, Objective
from softcanopy.core.arrays import Floats, Points, cast_points, compute_squared_norms
from softcanopy.core.blocks import Block
from softcanopy.core.powers import compute_fast_power
from softcanopy.distances.pairwise import DistanceTile, PairwiseDistances
from softcanopy.preprocessing.feature_space import FeatureSpace

# Smaller float32 weights are raised to this value, because subnormal arithmetic is slow.
MIN_FLOAT32_WEIGHT = 1e-24
FLOAT32_WEIGHT_RANGE = 1e9  # the supported ratio of row weights to 1, and between cluster weights
MIN_FLOAT32_PRODUCT_SIZE = 2e7  # multiplications per pass; a smaller pass takes milliseconds
FLOAT32_OBJECTIVE_ERROR = 2e-7
MIN_FLOAT32_DELTA = 1e-5  # relative to the data's spread; float32 centers are accurate to 1e-7


@dataclass
class FuzzyMemberships(Memberships):
    """Memberships with the intermediate arrays that the update rule reuses."""

    distance_tile: DistanceTile
    distance_ratios: Floats  # (nearest distance / distance) ** 2, shape (clusters, rows)


@dataclass(frozen=True)
class SufficientStatistics:
    """The weighted sums from which the next centers follow."""

    row_count: int
    objective: float
    weight: Floats  # (clusters,)
    total: Floats  # (clusters, features): the weighted sum of `point - origin`
    missing_weight: Floats | float  # the weight of the missing values in each entry of `total`
    origin: Floats | float

    def merge(self, other: SufficientStatistics) -> SufficientStatistics:
        """Add the statistics of disjoint rows that were computed at the same centers."""
        return SufficientStatistics(
            self.row_count + other.row_count,
            self.objective + other.objective,
            self.weight + other.weight,
            self.total + other.total,
            self.missing_weight + other.missing_weight,
            self.origin,
        )

    def compute_centers(self, previous: Floats) -> Floats:
        """Return the weighted means; a coordinate with zero weight keeps its `previous` value."""
        present = compute_present_weight(self.weight, self.missing_weight)
        means = np.divide(self.total, np.where(present > 0, present, 1), order="C")
        means += self.origin
        return np.asarray(means if present.all() else np.where(present > 0, means, previous))


@dataclass(frozen=True)
class FuzzyCMeans(Objective[PairwiseDistances, SufficientStatistics]):
    """Minimizes the sum of `u ** m * d ** 2`; the parameters are the centers.

    The membership of row i in cluster j is `1 / sum_l (d[j, i] / d[l, i]) ** (2 / (m - 1))`.
    A row that coincides with several centers has equal membership in each of them.

    Attributes
    ----------
    fuzziness : float
        The exponent m, above 1.
    noise_distance : float
        A row farther than this from every center is in the noise cluster (Dave, 1991). It keeps
        its memberships, but has no weight in any center, and the solver's objective counts it
        as if it were at `noise_distance`. Other rows are unaffected.
    dtype : {"float64", "float32"}
        The precision within a tile. Sums over tiles are always float64.
    """

    has_mean_update = True

    fuzziness: float
    noise_distance: float = math.inf
    dtype: str = "float64"

    def estimate_rounding_error(
        self, parameters: Floats, statistics: SufficientStatistics
    ) -> float:
        if self.dtype != "float32":
            return super().estimate_rounding_error(parameters, statistics)
        # A center's squared norm is rounded once, so all of its rows share that error.
        norms = compute_squared_norms(parameters - statistics.origin)
        magnitude = abs(statistics.objective) + np.linalg.norm(statistics.weight * norms)
        return float(FLOAT32_OBJECTIVE_ERROR * magnitude)

    def choose_dtype(
        self, sample: Points, row_count: int, k: int, relative_delta: float, accelerate: bool = True
    ) -> Self:
        """Return this objective in float32 where that is faster and accurate enough.

        Parameters
        ----------
        sample : array of shape (rows, features)
            Rows of the input, in the input's dtype.
        row_count : int
            The number of rows in a pass.
        k : int
        relative_delta : float
            The convergence delta divided by the data's spread.
        accelerate : bool
            If False, only float32 input is processed in float32.
        """
        is_resolvable = relative_delta >= MIN_FLOAT32_DELTA
        if sample.dtype == np.float32:
            is_resolvable |= relative_delta == 0  # which requests a fixed number of iterations
        elif not accelerate:
            return self
        is_large = row_count * k * (sample.size / sample.shape[0] + 8) >= MIN_FLOAT32_PRODUCT_SIZE
        # A weight contains the factor max(u) ** m, which can be as small as k ** -m.
        is_in_range = k**self.fuzziness < FLOAT32_WEIGHT_RANGE
        return (
            replace(self, dtype="float32") if is_resolvable and is_large and is_in_range else self
        )

    def find_fallback(self, statistics: SufficientStatistics) -> Self | None:
        """An almost empty cluster depends on weights below `MIN_FLOAT32_WEIGHT`."""
        weight = statistics.weight
        if self.dtype == "float32" and weight.min() * FLOAT32_WEIGHT_RANGE < weight.max():
            return replace(self, dtype="float64")
        return None

    def build_kernel(self, parameters: Floats, space: FeatureSpace) -> PairwiseDistances:
        return space.build_distances(parameters, self.dtype)

    def compute_memberships(
        self,
        kernel: PairwiseDistances,
        tile: Block,
        resolve_ties: bool = True,
        keep_ratios: bool = True,
    ) -> FuzzyMemberships:
        """Without `resolve_ties`, float32 rounding can change the best cluster of a near tie.
        Without `keep_ratios`, the result's `distance_ratios` are undefined."""
        if tile.weights is not None and kernel.dtype == np.float32:
            if not 1 / FLOAT32_WEIGHT_RANGE < tile.weights.max() < FLOAT32_WEIGHT_RANGE:
                kernel = kernel.in_float64
        distance_tile, nearest = kernel.compute_corrected_distances(
            tile.points, tile.norms, resolve_ties
        )
        matrix, zero_indices = distance_tile.distance_matrix, distance_tile.zero_distance_indices
        if zero_indices is not None:
            zero_mask = matrix[:, zero_indices] == 0
        # Relative to the nearest distance, no term exceeds 1, so nothing overflows as m nears 1.
        ratios = np.divide(nearest, matrix, out=matrix)
        if zero_indices is not None:
            ratios[:, zero_indices] = zero_mask
        if kernel.measure.matrix_power == 1:
            ratios, nearest = np.square(ratios, out=ratios), np.square(nearest)
        exponent = 1 / (self.fuzziness - 1)
        if ratios.dtype == np.float32 and exponent > 4:  # lower powers do not underflow
            # numpy's maximum is vectorized for two arrays, but not for an array and a scalar.
            min_ratios = np.full_like(nearest, MIN_FLOAT32_WEIGHT ** (1 / (exponent + 1)))
            np.maximum(ratios, min_ratios, out=ratios)
        powers = compute_fast_power(ratios, exponent, may_overwrite=not keep_ratios)
        totals = np.ones(len(powers), powers.dtype) @ powers
        invalid_mask = distance_tile.invalid_mask
        memberships = FuzzyMemberships(powers, totals, nearest, invalid_mask, distance_tile, ratios)
        if self.noise_distance < math.inf and math.sqrt(nearest.max()) > self.noise_distance:
            outlier_mask = nearest > self.noise_distance**2
            memberships.outlier_mask = outlier_mask & (
                True if invalid_mask is None else ~invalid_mask
            )
        return memberships

    def score_tile(self, kernel: PairwiseDistances, tile: Block) -> Memberships:
        return self.compute_memberships(kernel, tile, keep_ratios=False)

    def compute_statistics(self, kernel: PairwiseDistances, tile: Block) -> SufficientStatistics:
        memberships = self.compute_memberships(kernel, tile, resolve_ties=False)
        return self.sum_memberships(kernel, tile, memberships)

    def sum_memberships(
        self, kernel: PairwiseDistances, tile: Block, memberships: FuzzyMemberships
    ) -> SufficientStatistics:
        """Return the statistics of `tile` from its `memberships`, which are overwritten."""
        if memberships.outlier_mask is not None:
            memberships.nearest_squared[memberships.outlier_mask] = self.noise_distance**2
        weights, factors, objective = self.compute_center_weights(memberships, tile.weights)
        sums = memberships.distance_tile.compute_weighted_sums(weights, factors)
        return SufficientStatistics(tile.row_count, objective, *sums, kernel.origin)

    def sum_noise_excess(self, memberships: FuzzyMemberships, row_weights: Floats | None) -> float:
        """Return by how much the outliers' terms exceed those of rows at `noise_distance`."""
        if (mask := memberships.outlier_mask) is None:
            return 0.0
        factors = memberships.totals[mask].astype(float) ** (1 - self.fuzziness)
        factors *= 1 if row_weights is None else row_weights[mask]
        return float(factors @ (memberships.nearest_squared[mask] - self.noise_distance**2))

    def update_parameters(self, parameters: Floats, statistics: SufficientStatistics) -> Floats:
        return statistics.compute_centers(parameters)

    def compute_center_weights(
        self, memberships: FuzzyMemberships, row_weights: Floats | None
    ) -> tuple[Floats, Floats, float]:
        """Return each row's weight in each center, as a matrix times a factor per row.

        Overwrites `memberships.unnormalized_memberships`.

        Returns
        -------
        weights : ndarray of shape (clusters, rows)
        weight_factors : ndarray of shape (rows,)
            0 for outliers and invalid rows.
        objective : float
            The sum of `row_weights * u ** m * d ** 2`, outliers included.
        """
        best = 1 / memberships.totals
        if memberships.invalid_mask is not None:
            row_weights = ~memberships.invalid_mask * (1.0 if row_weights is None else row_weights)
        cost_factors = compute_fast_power(best, self.fuzziness - 1)
        if row_weights is not None:
            row_weights = row_weights.astype(best.dtype, copy=False)
            cost_factors, best = cost_factors * row_weights, best * row_weights
        objective = float(cast_points(cost_factors, float) @ memberships.nearest_squared)
        weights, factors = self._compute_weight_factors(memberships, best, cost_factors)
        if memberships.outlier_mask is not None:
            factors[memberships.outlier_mask] = 0
        return weights, factors, objective

    def _compute_weight_factors(
        self, memberships: FuzzyMemberships, best: Floats, cost_factors: Floats
    ) -> tuple[Floats, Floats]:
        """Factor `u ** m`. `best` is `max(u)` and `cost_factors` is `max(u) ** (m - 1)`, both
        times the row weights."""
        # ratios ** (m / (m - 1)) is the product of the two arrays, which avoids a second power.
        memberships.unnormalized_memberships *= memberships.distance_ratios
        return memberships.unnormalized_memberships, cost_factors / memberships.totals


def compute_max_distance_ratio(fuzziness: float, relative_membership: float) -> float:
    """Return the multiple of a row's nearest distance at which its membership, relative to the
    best, falls to `relative_membership`. It is infinite if that overflows."""
    with np.errstate(over="ignore"):
        return float(np.power(relative_membership, (1 - fuzziness) / 2))


def compute_present_weight(weight: Floats, missing_weight: Floats | float) -> Floats:
    """Return each cluster's weight per column, with cancellation residue set to 0."""
    present = weight[:, None] - missing_weight
    return np.where(present > 1e-12 * weight[:, None], present, 0.0)
