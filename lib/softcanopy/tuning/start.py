"""Everything that is decided before the first iteration: the centers, m and the noise distance."""

from dataclasses import dataclass

import numpy as np

from softcanopy.algorithms.surrogate import can_guide
from softcanopy.core.arrays import Floats, Ints, Points
from softcanopy.core.settings import FuzzySettings, KRange
from softcanopy.distances.measures import EUCLIDEAN
from softcanopy.tuning.decision import Decision
from softcanopy.tuning.fuzziness import choose_fuzziness
from softcanopy.tuning.initialization import MIN_GROUP_SHARE, Initialization, initialize_centers
from softcanopy.tuning.outliers import estimate_outlier_distance
from softcanopy.tuning.restarts import (
    choose_start_count,
    draw_centers,
    relocate_centers,
    select_best_start,
)
from softcanopy.tuning.sample import ScanRunner, TuningSample
from softcanopy.tuning.structure import evaluate_structure

REFERENCE_SEED = 2**31  # of the start on which m is chosen, so that `seed` does not change m


@dataclass(frozen=True)
class Start:
    """The parameters of the iteration.

    Attributes
    ----------
    centers : ndarray of shape (k, columns)
        In feature space.
    fuzziness : float
    noise_distance : float
        A row farther than this from every center does not affect the centers.
    inliers : TuningSample
        The sampled rows that the centers were chosen on, without isolated rows.
    canopy_centers : ndarray of shape (canopies, columns)
        The fine canopies, largest first; or the given centers.
    min_separation : float
        That of the least separated cluster; 0 if it was not measured for `centers`.
    """

    centers: Floats
    fuzziness: float
    noise_distance: float
    inliers: TuningSample
    canopy_centers: Points
    min_separation: float = 0.0


def choose_start(
    sample: TuningSample, settings: FuzzySettings, k: int | KRange | None, run_scan: ScanRunner
) -> Decision[Start]:
    """Choose `k` centers, in order of decreasing cluster size, and whatever `settings` leaves open.

    `k` is chosen too if it is None or an inclusive range.
    """
    ignore_outliers = settings.outliers == "auto"
    decision = initialize_centers(sample, k, ignore_outliers, run_scan)
    initial = decision.value
    inliers, centers = initial.inliers, initial.centers
    clusters, distances = inliers.assign_rows(centers)
    structure = evaluate_structure(
        inliers, len(centers), clusters, distances, initial.has_structure
    )
    # Far groups that hold many rows are structure themselves.
    is_mostly_inliers = len(initial.isolated) < MIN_GROUP_SHARE * len(inliers)
    if is_mostly_inliers or not len(initial.group_centers):
        decision = decision.merge(structure)
    starts = [centers]
    if (start_count := choose_start_count(inliers, structure.value, settings.n_init)) > 1:
        seeds = np.random.default_rng(sample.seed).integers(REFERENCE_SEED, size=start_count - 2)
        starts[:0] = draw_centers(inliers, len(centers), [REFERENCE_SEED, *seeds.tolist()])
    if (fuzziness := settings.fuzziness) is None:
        chosen = choose_fuzziness(inliers, starts[0], structure.value)
        decision, fuzziness = decision.merge(chosen), chosen.value
    centers = select_best_start(inliers, starts, fuzziness)
    # On large data, the swap search is worth its cost only where clusters share a continuum.
    is_large = can_guide(sample.profile.sample.row_count, sample.profile.row_count, len(centers))
    needs_search = start_count > 1 or (is_large and not structure.value.fits_partition)
    if needs_search and settings.accelerate and sample.space.measure == EUCLIDEAN:
        rows = _extend_inliers(sample, inliers, centers) if is_large else inliers
        centers = relocate_centers(rows, centers, fuzziness)
    min_separation = 0.0 if len(initial.group_centers) else structure.value.min_separation
    if centers is not initial.centers:
        (clusters, distances), min_separation = inliers.assign_rows(centers), 0.0
    order = np.argsort(-np.bincount(clusters, minlength=len(centers)), kind="stable")
    noise_distance = np.inf
    if ignore_outliers:
        noise_distance = _estimate_noise_distance(initial, centers, clusters, distances)
    centers = np.vstack([*(centers[index] for index in order), *initial.group_centers])
    return decision.with_value(
        Start(centers, fuzziness, noise_distance, inliers, initial.canopy_centers, min_separation)
    )


def build_given_start(
    sample: TuningSample, settings: FuzzySettings, centers: Floats
) -> Decision[Start]:
    """Keep the given `centers` and their order, and choose whatever `settings` leaves open."""
    noise_distance = np.inf
    if settings.outliers == "auto" or settings.fuzziness is None:
        sample = sample.impute_rows()
    if settings.outliers == "auto":
        clusters, distances = sample.assign_rows(centers)
        noise_distance = estimate_outlier_distance(distances, clusters)
        if not (inlier_mask := distances <= noise_distance).all():
            sample = sample.select_sample_rows(np.flatnonzero(inlier_mask))
    decision = (
        Decision(settings.fuzziness) if settings.fuzziness else choose_fuzziness(sample, centers)
    )
    return decision.with_value(Start(centers, decision.value, noise_distance, sample, centers))


def _extend_inliers(sample: TuningSample, inliers: TuningSample, centers: Floats) -> TuningSample:
    """Return all rows of `sample` that are no farther from a center than the farthest inlier.

    `inliers` come from a subsample, which is too small to rank local minima within 1%.
    """
    sample, max_distance = sample.impute_rows(), inliers.assign_rows(centers)[1].max()
    return sample.select_sample_rows(np.flatnonzero(sample.assign_rows(centers)[1] <= max_distance))


def _estimate_noise_distance(
    initial: Initialization, centers: Floats, clusters: Ints, distances: Floats
) -> float:
    noise_distance = estimate_outlier_distance(distances, clusters)
    if not np.isfinite(noise_distance):  # the rows are nearly all tied
        noise_distance = _convert_distance(initial.inliers, initial.isolation_radius)
    elif len(initial.isolated):
        # The edge of a wide cluster may be isolated, and it belongs in that cluster's cutoff.
        other_clusters, other_distances = initial.isolated.assign_rows(centers)
        near_mask = other_distances <= noise_distance
        noise_distance = estimate_outlier_distance(
            np.append(distances, other_distances[near_mask]),
            np.append(clusters, other_clusters[near_mask]),
        )
    return max(noise_distance, _convert_distance(initial.inliers, initial.group_extent))


def _convert_distance(sample: TuningSample, length: float) -> float:
    """Return the measure's distance for a Euclidean `length` that all columns share equally."""
    measure, width = sample.space.measure, len(sample.mean)
    if not 0 < length < np.inf:
        return length
    if not measure.shift_invariant:
        return length**2 / 2 if measure.needs_direction else np.inf  # between unit vectors
    return float(
        measure.distance(np.full((1, width), length / width**0.5), np.zeros((1, width)))[0]
    )
