"""Compare spheres with ellipsoids and with linked prototypes on a sample."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softcanopy.algorithms.objectives.gath_geva import MAX_FULL_COVARIANCE_COLUMNS
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Floats, Ints, to_dense
from softcanopy.distances.measures import EUCLIDEAN
from softcanopy.tuning.sample import TuningSample
from softcanopy.tuning.separation import Separation
from softcanopy.tuning.shapes import ellipsoids, links
from softcanopy.tuning.shapes.ellipsoids import EllipsoidCandidate
from softcanopy.tuning.shapes.links import LinkedSample
from softcanopy.tuning.shapes.sample import ShapeSample, has_complete_rows
from softcanopy.tuning.start import Start

COMPARISON_ROWS = 2000
MAX_GRAPH_WORK = 32 * COMPARISON_ROWS**2  # rows x rows x columns
MAX_MIXTURE_WORK = 3e7  # rows x parameters
ROWS_PER_PARAMETER = 2.5
MIN_ROWS_PER_CLUSTER = 20
MAX_OVERFIT = 2.0  # in nats per row; above it the sample cannot compare mixtures
CLEAR_SEPARATION = 2.75  # spheres that are this far apart misassign under 0.3% of the rows
MIN_LINK_DISAGREEMENT = 0.03


@dataclass(frozen=True)
class ConnectedCandidate:
    linked: LinkedSample
    prototype_clusters: Ints

    @property
    def labels(self) -> Ints:
        return np.asarray(self.prototype_clusters[self.linked.microclusters])


type Candidate = EllipsoidCandidate | ConnectedCandidate


@dataclass(frozen=True)
class ShapeSearch:
    """Builds the candidate of each shape on demand, starting from `spheres`.

    Attributes
    ----------
    k_range : range or None
        The values from which a candidate chooses its own k; None keeps that of the spheres.
    has_given_centers : bool
        Whether the caller gave the centers, so that the clusters keep their order.
    effort : int
        A factor on the numbers of rows that are used.
    """

    sample: TuningSample
    spheres: Start
    k_range: range | None
    has_given_centers: bool = False
    effort: int = 1

    @property
    def centers(self) -> Floats:
        return self.spheres.centers

    @cached_property
    def graph_rows(self) -> ShapeSample:
        max_rows = min(COMPARISON_ROWS, int((MAX_GRAPH_WORK / self.centers.shape[1]) ** 0.5))
        return ShapeSample.from_spheres(self.sample, self.spheres, max_rows * self.effort)

    @cached_property
    def mixture_rows(self) -> ShapeSample:
        k, width = self.centers.shape
        k = max(k, ellipsoids.MAX_CHOSEN_K // 2) if self.k_range else k
        parameter_count = k * (width + 1) * (width + 2) / 2
        rows = min(ROWS_PER_PARAMETER * parameter_count, MAX_MIXTURE_WORK / parameter_count)
        if rows <= COMPARISON_ROWS:
            return self.graph_rows
        return ShapeSample.from_spheres(self.sample, self.spheres, int(rows) * self.effort)

    def choose_candidate(self) -> tuple[Candidate | None, str]:
        """Return the candidate that is clearly better than the spheres, if any, and the reason."""
        if reason := self._find_reason_for_spheres():
            return None, reason
        ellipsoid = self._find_plausible_ellipsoids()
        elongated = "the clusters are elongated, and ellipsoids "
        # Gaussians take precedence, because those that cross have no gap between them.
        if ellipsoid and ellipsoid.fits_closely:
            return ellipsoid, elongated + "fit them closely"
        if connected := self._find_connected_clusters():
            return connected, "density gaps separate the clusters, and spheres cut across them"
        rows = self.mixture_rows
        # A chosen k has an elbow by construction, which is evidence only if it saves clusters.
        if ellipsoid and (not self.k_range or ellipsoid.fit.k < rows.k) and ellipsoid.has_elbow:
            return ellipsoid, elongated + "fit them far better than spheres"
        if ellipsoid and not self.k_range and ellipsoid.is_better_separated(rows.labels):
            return ellipsoid, elongated + "separate them better than spheres"
        return None, "neither ellipsoids nor connected clusters are clearly better"

    def build_ellipsoids(self, exhaustive: bool) -> EllipsoidCandidate:
        """Fit ellipsoids. Unless `exhaustive`, give up early on data that they do not describe."""
        rows = self.mixture_rows
        if not self.k_range:
            fit = rows.mixture.run_em(rows.mixture.sum_label_moments(rows.labels))
            candidate = EllipsoidCandidate(rows.mixture, fit)
            if not exhaustive and candidate.is_consistent_with(rows.labels):
                return candidate
            return ellipsoids.search_ellipsoids(candidate, exhaustive)
        k_range = self._get_free_range(rows)
        candidate = ellipsoids.fit_excess_ellipsoids(rows.mixture, k_range)
        return ellipsoids.search_ellipsoids(
            ellipsoids.prune_ellipsoids(candidate, k_range), exhaustive
        )

    def build_links(self, points: Floats) -> tuple[LinkedSample, int, float]:
        """Build prototypes on `points`, which correspond to `graph_rows`.

        Also returns k, and the factor by which the conductance rises after a chosen k.
        """
        rows = self.graph_rows
        canopy_count = self.spheres.canopy_centers.shape[0]
        stacked = np.vstack([to_dense(self.spheres.canopy_centers), points])
        weights = np.append(np.ones(canopy_count), rows.weights)
        both = WeightedPoints.from_measure(stacked, weights, self.sample.space.measure)
        canopies = both.select_rows(np.arange(canopy_count))
        graph_points = both.select_rows(np.arange(canopy_count, len(both)))
        seeds, _ = canopies.find_nearest_centers(graph_points.points)
        linked = LinkedSample.from_points(graph_points, seeds, rows.k, rows.seed)
        if self.k_range:
            return linked, *linked.choose_cluster_count(self._get_free_range(rows))
        return linked, min(rows.k, int(linked.microclusters.max()) + 1), 0

    def _get_free_range(self, rows: ShapeSample) -> range:
        """Return `k_range` less the rare spheres, which remain clusters."""
        assert self.k_range
        rare_count = int(rows.rare_mask.sum())
        start = max(self.k_range.start - rare_count, min(self.k_range.start, 2))
        return range(start, max(self.k_range.stop - rare_count, start + 1))

    def _find_reason_for_spheres(self) -> str:
        k, width = self.centers.shape
        if self.sample.space.measure != EUCLIDEAN:
            return "other shapes are compared only under Euclidean distance"
        if self.sample.space.scaling.method == "sphere":
            return "other shapes are not compared for latitude and longitude"
        if not has_complete_rows(self.sample):
            return "too few rows are complete to compare other shapes"
        if k == 1 or width == 1:
            return "there is only one cluster" if k == 1 else "there is only one column"
        too_few_rows = "the sample has too few distinct rows per cluster to compare other shapes"
        if MIN_ROWS_PER_CLUSTER * (self.k_range[0] if self.k_range else k) > COMPARISON_ROWS:
            return too_few_rows
        separated = "the spherical clusters are clearly separated"
        if self.spheres.min_separation >= CLEAR_SEPARATION:
            return separated
        rows = self.graph_rows
        if len(rows) < MIN_ROWS_PER_CLUSTER * (2 if self.k_range else rows.k) or rows.k == 1:
            return too_few_rows
        centered = WeightedPoints(rows.points - rows.mean, rows.weights)
        if Separation.from_partition(centered, rows.labels).measured.min() >= CLEAR_SEPARATION:
            return separated
        return ""

    def _find_plausible_ellipsoids(self) -> EllipsoidCandidate | None:
        if self.centers.shape[1] > MAX_FULL_COVARIANCE_COLUMNS:
            return None
        rows = self.mixture_rows
        mixture = rows.mixture
        k = ellipsoids.get_initial_count(mixture, self.k_range) if self.k_range else rows.k
        if k * mixture.overfit_per_cluster > MAX_OVERFIT:
            return None
        # Two chosen spheres can hold any number of ellipsoids, so their shape shows nothing.
        if not (self.k_range and rows.k == 2) and ellipsoids.are_clusters_round(
            mixture, rows.labels
        ):
            return None
        candidate = self.build_ellipsoids(exhaustive=False)
        return (
            candidate
            if candidate.is_elongated and candidate.is_more_accurate(rows.labels)
            else None
        )

    def _find_connected_clusters(self) -> ConnectedCandidate | None:
        rows = self.graph_rows
        linked, k, rise = self.build_links(rows.add_jitter())
        if not linked.can_separate_clusters(k):
            return None
        if k != rows.k and (
            rise < links.MIN_CONDUCTANCE_RATIO
            or not linked.has_dense_boundaries(rows.labels, links.MIN_BOUNDARY_DENSITY_FOR_K)
        ):
            return None
        candidate = ConnectedCandidate(linked, linked.link_prototypes(k))
        if rows.measure_disagreement(candidate.labels) < MIN_LINK_DISAGREEMENT:
            return None
        return candidate if linked.is_better_partition(candidate.labels, rows.labels) else None
