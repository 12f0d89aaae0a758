"""The distance from each center to its nearest neighbor."""

import math
from itertools import pairwise

import numpy as np

from softcanopy.core.arrays import Floats, Points, is_sparse, slice_rows
from softcanopy.distances.measures import EUCLIDEAN, Measure
from softcanopy.distances.nearest import find_exact_nearest
from softcanopy.distances.pairwise import PairwiseDistances

SECTION_VALUES = 2**21
MAX_SECTIONS = 12


def compute_nearest_center_distances(centers: Points, measure: Measure = EUCLIDEAN) -> Floats:
    """Return one distance per center: infinite for a single center, NaN where it is undefined."""
    count = centers.shape[0]
    if count < 2:
        return np.full(count, np.inf)
    # Comparing two arrays takes about seven copies of them, so large ones are split.
    section_count = min(math.ceil(centers.size / SECTION_VALUES), MAX_SECTIONS, count // 2) or 1
    bounds = np.linspace(0, count, section_count + 1).astype(int).tolist()
    sections = [slice_rows(centers, *span) for span in pairwise(bounds)]
    result = np.full(count, np.nan)
    for targets in sections:
        kernel = PairwiseDistances(measure, targets, is_sparse(centers), np.float32)
        parts = [_find_nearest_distances(kernel, points, points is targets) for points in sections]
        result = np.fmin(result, np.concatenate(parts))
    return result


def _find_nearest_distances(
    kernel: PairwiseDistances, points: Points, excludes_self: bool
) -> Floats:
    indices = np.arange(points.shape[0])
    labels, _ = find_exact_nearest(kernel, points, excluded=indices if excludes_self else None)
    distances = kernel.compute_exact_distances(points, np.maximum(labels, 0), indices)
    return np.where(labels < 0, np.nan, distances)
