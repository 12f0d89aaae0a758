"""The choice of m. It is 1 + 1/p for an integer p, which needs only multiplications."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile

import numpy as np

from softcanopy.algorithms.objectives.fuzzy_cmeans import SufficientStatistics
from softcanopy.algorithms.objectives.mahout import build_fuzzy_objective
from softcanopy.core.arrays import Floats, Points, compute_squared_norms, divide_safely
from softcanopy.core.diagnostics import Choice
from softcanopy.distances.measures import EUCLIDEAN
from softcanopy.distances.neighbors import compute_nearest_center_distances
from softcanopy.preprocessing.sampling import sample_indices
from softcanopy.tuning.decision import Decision
from softcanopy.tuning.restarts import draw_centers
from softcanopy.tuning.sample import TuningSample
from softcanopy.tuning.structure import Structure

POWERS = (1, 2, 3, 4, 5, 6, 8, 10, 16, 20, 32, 64, 128, 256, 1000)
HARD_FUZZINESS = 1 + 1 / POWERS[-1]
MAX_INITIAL_POWER = 20
MAX_ADVICE_VALUES = 20_000_000  # k x columns; a trial holds several copies of the centers
TRIAL_PASSES = 20
TRIAL_ROWS = 40  # for each cluster
MIN_TRIAL_ROWS = 2500
MIN_SHRINKAGE = 0.01  # a trial ends when no center distance shrinks by a larger fraction
# The fraction of the distance to its nearest neighbor that each center must retain:
MIN_RETAINED_DISTANCE = 0.7
MIN_RETAINED_WHEN_RAISING = 0.8  # at an m above the estimate
MERGED_DISTANCE = 0.03  # as a fraction of the cluster's radius
MIN_NOISE_COLUMNS = 10  # in fewer, slices of noise have soft memberships at any m that is chosen
MAX_NOISE_CLUSTERS = 50  # more are a quantization, whose centers must stay distinct
MAX_NOISE_EIGENVALUE = 1.25  # relative to the largest that isotropic noise has by chance
NOISE_MARGIN = 0.9  # near the critical p, a few centers survive the start
NOISE_TEST_ROWS = 3000


def choose_fuzziness(
    sample: TuningSample, centers: Floats, structure: Structure | None = None
) -> Decision[float]:
    """Choose an m that is as high as the partition of `centers` allows.

    The search starts at the estimate of Schwämmle and Jensen. It goes higher only for
    overlapping clusters, since separated ones deserve memberships near 1.
    """
    column_count = max(int(np.count_nonzero(sample.profile.statistics.std)), 1)
    estimate = estimate_max_fuzziness(sample.profile.sample.row_count, column_count)
    first = next(p for p in POWERS if 1 + 1 / p <= estimate or p == MAX_INITIAL_POWER)
    if structure and not structure.exists and (power := _find_noise_power(sample, len(centers))):
        reason = "the rows resemble random noise, and a lower m would give them false memberships"
        return Decision(1 + 1 / power, [Choice("m", 1 + 1 / power, reason, "m")])
    if structure and structure.fits_partition:  # a few rows show separated clusters
        row_count = max(MIN_TRIAL_ROWS, TRIAL_ROWS * len(centers))
        sample = sample.select_sample_rows(np.sort(sample_indices(len(sample), row_count, 0)))
    trial = FuzzinessTrial(sample, centers)
    # From p = columns / 2 even one Gaussian keeps centers apart, so higher p need no trial.
    max_power = min(max(column_count, MAX_INITIAL_POWER), POWERS[-1])
    power = next(
        p for p in POWERS if p >= first and (p >= max_power or trial.is_separation_kept(1 + 1 / p))
    )
    if power == first and structure and not structure.fits_partition:
        softer = (p for p in reversed(POWERS) if p < first)
        kept = takewhile(
            lambda p: trial.is_separation_kept(1 + 1 / p, MIN_RETAINED_WHEN_RAISING), softer
        )
        power = min(kept, default=first)
    if power > first:
        reason = f"from m = {1 + 1 / first:.4g} down to this, centers drew together on a sample"
    elif power == 1:
        reason = "the usual value, and the centers stay apart on a sample"
    elif power < first:
        reason = "the clusters overlap, and this is the highest m that keeps them apart on a sample"
    else:
        reason = f"a higher m blurs clusters in {column_count:,} columns; this one keeps them apart"
    return Decision(1 + 1 / power, [Choice("m", 1 + 1 / power, reason, "m")])


def estimate_max_fuzziness(row_count: int, column_count: int) -> float:
    """The m above which random data of this shape form no clusters (Schwämmle and Jensen, 2010)."""
    decay = math.pow(column_count, -0.0406 * math.log(row_count) - 0.1134)
    return 1 + (1418 / row_count + 22.05) / column_count**2 + (12.33 / row_count + 0.243) * decay


def check_merged_centers(
    sample: TuningSample,
    centers: Points,
    fuzziness: float,
    squared_radii: Floats,
    linear_weights: bool = False,
) -> list[str]:
    """Return a warning if centers have merged, with an m under which they do not."""
    min_distances = MERGED_DISTANCE * np.sqrt(squared_radii)
    merged_count = np.count_nonzero(compute_nearest_center_distances(centers) <= min_distances)
    if not merged_count:
        return []
    return [
        f"{merged_count} of the {len(squared_radii)} centers have merged with another at "
        f"m = {fuzziness:.4g}, so their memberships are meaningless; "
        + suggest_fuzziness(sample.impute_rows(), len(squared_radii), fuzziness, linear_weights)
    ]


def suggest_fuzziness(sample: TuningSample, k: int, fuzziness: float, linear_weights: bool) -> str:
    """Return advice that names the highest m below `fuzziness` that keeps `k` centers apart."""
    if k * sample.points.shape[1] > MAX_ADVICE_VALUES:
        return "lower m or k"
    starts = draw_centers(sample, k, [sample.seed])
    if not starts or not compute_nearest_center_distances(starts[0]).all():
        return "the data seem to have too few distinct rows, so lower k"
    trial = FuzzinessTrial(sample, starts[0], linear_weights)
    # Rounded as they are printed, so that the m in the message is the m that was tried.
    lower = (m for m in (round(1 + 1 / p, 3) for p in POWERS) if m < fuzziness)
    if (suggestion := next(filter(trial.is_separation_kept, lower), None)) is None:
        return "no lower m kept them apart on a sample, so lower k"
    hint = " (the start that `cluster` chooses may be enough)" * trial.is_separation_kept(fuzziness)
    return f"m = {suggestion:g} keeps them apart on a sample{hint}"


class FuzzinessTrial:
    """A few passes over the sample, which show whether an m merges the k-means centers."""

    def __init__(self, sample: TuningSample, centers: Floats, linear_weights: bool = False) -> None:
        self._sample, self._linear_weights = sample, linear_weights
        hard = self._compute_statistics(centers, HARD_FUZZINESS)
        occupied_mask = hard.weight >= sample.weights.min() / len(centers)
        self._centers = hard.compute_centers(centers)[occupied_mask]
        self._initial_distances = compute_nearest_center_distances(self._centers)

    def is_separation_kept(
        self, fuzziness: float, min_fraction: float = MIN_RETAINED_DISTANCE
    ) -> bool:
        """Whether each center retains `min_fraction` of the distance to its nearest neighbor."""
        for distances in self._iter_distances(fuzziness):
            shrunk_mask = distances < min_fraction * self._initial_distances
            if (
                shrunk_mask.any()
                and (distances < min_fraction * self._hard_distances)[shrunk_mask].any()
            ):
                return False
        return True

    @cached_property
    def _hard_distances(self) -> Floats:
        """Centers that approach each other under k-means too do not count against an m."""
        return np.asarray(np.min(list(self._iter_distances(HARD_FUZZINESS)), axis=0))

    def _iter_distances(self, fuzziness: float) -> Iterator[Floats]:
        centers, distances = self._centers, self._initial_distances
        for _ in range(TRIAL_PASSES):
            centers = self._compute_statistics(centers, fuzziness).compute_centers(centers)
            previous, distances = distances, compute_nearest_center_distances(centers)
            yield distances
            if (distances >= (1 - MIN_SHRINKAGE) * previous).all():
                return

    def _compute_statistics(self, centers: Floats, fuzziness: float) -> SufficientStatistics:
        objective = build_fuzzy_objective(fuzziness, self._linear_weights)
        return self._sample.build_pass(objective, len(centers))[1]([centers])[0]


def _find_noise_power(sample: TuningSample, k: int) -> int | None:
    """Return the highest p at which all centers merge, if the rows resemble isotropic noise.

    The mean is a stable center while m > 1 / (1 - 2 e), where e is the largest eigenvalue of
    the second moments of the rows' directions from it (Yu, Cheng and Huang, 2004).
    """
    if sample.space.sparse or sample.space.measure != EUCLIDEAN or k > MAX_NOISE_CLUSTERS:
        return None
    rows = sample.points[sample_indices(len(sample), NOISE_TEST_ROWS, 0)]
    rows = rows - rows.mean(axis=0)
    rows *= divide_safely(1, np.sqrt(compute_squared_norms(rows)))[:, None]
    row_count, column_count = len(rows), np.count_nonzero(rows.any(axis=0))
    if column_count < MIN_NOISE_COLUMNS:
        return None
    gram = rows.T @ rows if row_count > column_count else rows @ rows.T
    eigenvalue = np.linalg.eigvalsh(gram)[-1] / row_count
    chance_eigenvalue = (column_count**-0.5 + row_count**-0.5) ** 2  # Marchenko and Pastur
    if eigenvalue > MAX_NOISE_EIGENVALUE * chance_eigenvalue:
        return None
    critical_power = 1 / (2 * eigenvalue) - 1
    return max((p for p in POWERS if p < NOISE_MARGIN * critical_power), default=None)
