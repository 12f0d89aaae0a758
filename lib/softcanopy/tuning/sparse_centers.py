"""Whether a large model of sparse rows keeps its centers sparse, and at which m."""

import math
from numbers import Integral

from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.objectives.sparse_centers import CLUSTERS_PER_ROW, SparseFuzzyCMeans
from softcanopy.algorithms.scans import configure_tile_arithmetic
from softcanopy.core.arrays import Points
from softcanopy.core.blocks import Block
from softcanopy.core.diagnostics import Choice
from softcanopy.core.limits import LARGE_ARRAY_VALUES
from softcanopy.preprocessing.sampling import sample_indices
from softcanopy.tuning.decision import Decision
from softcanopy.tuning.fuzziness import MAX_INITIAL_POWER, POWERS
from softcanopy.tuning.sample import TuningSample

MAX_DROPPED_WEIGHT = 0.01  # as a fraction of the total weight of the rows in all centers
MAX_DENSITY = 0.5
PROBE_ROWS = 1000
CANDIDATE_FUZZINESS = tuple(1 + 1 / power for power in POWERS if power >= MAX_INITIAL_POWER)


def can_keep_centers_sparse(sample: TuningSample, k: object) -> bool:
    """Return whether dense centers would be large, and sparse ones are sure to be smaller."""
    if not sample.space.sparse or not isinstance(k, Integral) or int(k) <= CLUSTERS_PER_ROW:
        return False
    value_count = sample.points.size * sample.profile.row_count / len(sample)
    dense_count = int(k) * sample.points.shape[1]
    return bool(dense_count > max(LARGE_ARRAY_VALUES, CLUSTERS_PER_ROW * value_count / MAX_DENSITY))


def choose_sparse_objective(
    sample: TuningSample, centers: Points, fuzziness: float | None, noise_distance: float = math.inf
) -> Decision[SparseFuzzyCMeans | None]:
    """Return the objective with sparse centers, or None if `fuzziness` drops too much weight.

    A `fuzziness` of None selects the highest m at which the dropped weight is negligible.
    """
    probes = sample.select_rows(sample_indices(len(sample), PROBE_ROWS, sample.seed))
    tile, kernel = Block(probes.points, probes.weights), sample.space.build_distances(centers)

    def sum_weights(objective: FuzzyCMeans) -> float:
        with configure_tile_arithmetic():
            memberships = objective.compute_memberships(kernel, tile)
            weights, factors, _ = objective.compute_center_weights(memberships, tile.weights)
            return float(weights.sum(axis=0) @ factors)

    for m in [fuzziness] if fuzziness else CANDIDATE_FUZZINESS:
        kept, total = sum_weights(SparseFuzzyCMeans(m)), sum_weights(FuzzyCMeans(m))
        if kept >= (1 - MAX_DROPPED_WEIGHT) * total:
            break
    else:
        if fuzziness:
            return Decision(None)
    reason = (
        f"each row counts only in its {CLUSTERS_PER_ROW} best clusters, which drops "
        f"{1 - kept / total:.2%} of the weight on a sample"
    )
    choices = [Choice("centers", "sparse", reason, "accelerate=False")]
    if not fuzziness:
        reason = f"the highest that keeps centers of {centers.shape[1]:,} columns sparse"
        choices.insert(0, Choice("m", m, reason, "m"))
    return Decision(SparseFuzzyCMeans(m, noise_distance), choices)
