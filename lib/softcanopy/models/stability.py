"""Cluster stability under resampling (Hennig, 2007)."""

from typing import Any

import numpy as np

from softcanopy.algorithms.convergence import ConvergenceRule
from softcanopy.algorithms.microclusters import (
    build_microclusters,
    choose_microcluster_count,
    merge_microclusters,
)
from softcanopy.algorithms.objectives.base import Objective
from softcanopy.algorithms.scans import build_pass
from softcanopy.algorithms.solver import FixedPointSolver, SolverState
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Floats, Ints, Points, divide_safely, is_sparse, to_dense
from softcanopy.core.blocks import Block
from softcanopy.core.dataset import InMemoryDataset
from softcanopy.models.scoring import Scorer
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.preprocessing.sampling import sample_indices

RESAMPLE_COUNT = 10
MAX_ROWS = 2000
MIN_ROWS_PER_CLUSTER = 5  # on average; a smaller sample gives no estimate
MIN_CLUSTER_ROWS = 3
MAX_CENTER_VALUES = 200_000
MAX_ITER = 10
LOW_STABILITY = 0.6  # Hennig's limit, below which a cluster is not to be trusted


def estimate_stability(scorer: Scorer, rows: Points, restart: bool) -> list[float | None]:
    """Return each cluster's mean Jaccard index with its best match in a bootstrap resample's fit.

    Parameters
    ----------
    scorer : Scorer
        The fitted model; its rule is an `Objective`.
    rows : array of shape (rows, features)
        Sampled rows in the input's units. Outliers among them are left out.
    restart : bool
        Whether each fit chooses new initial centers, rather than starting from the model's.

    Returns
    -------
    list of float or None
        None for a cluster with too few sampled rows.
    """
    k, rows = scorer.cluster_count, rows[sample_indices(rows.shape[0], MAX_ROWS, 0)]
    column_count = len(np.unique(rows.indices)) if is_sparse(rows) else rows.shape[1]
    if k * column_count > MAX_CENTER_VALUES:
        return [None] * k
    scores = scorer.score_block(Block(rows))
    indices = np.flatnonzero((scores.clusters >= 0) & ~scorer.detect_outliers(scores))
    points, labels = scorer.space.transform(rows[indices]), scores.clusters[indices]
    if is_sparse(points):
        points = points[:, np.unique(points.indices)]
    if len(indices) < MIN_ROWS_PER_CLUSTER * k:
        return [None] * k
    if restart and not is_sparse(points):
        points = np.where(np.isnan(points), scorer.parameters[labels], points)
    columns = np.arange(points.shape[1]) if is_sparse(points) else None
    space = FeatureSpace(scorer.space.measure, columns=columns, width=points.shape[1])
    rng, sums, counts = np.random.default_rng(0), np.zeros(k), np.zeros(k)
    for seed in range(RESAMPLE_COUNT):
        drawn, repeats = np.unique(rng.integers(len(labels), size=len(labels)), return_counts=True)
        resample = Block(points[drawn], repeats.astype(float))
        start: Any = _choose_centers(resample, space, k, seed) if restart else scorer.parameters
        refitted = _fit_labels(resample, space, scorer, start, len(start) if restart else k)
        overlaps = np.bincount(labels[drawn] * k + refitted, minlength=k * k).reshape(k, k)
        unions = overlaps.sum(axis=1, keepdims=True) + overlaps.sum(axis=0) - overlaps
        sums += divide_safely(overlaps, unions).max(axis=1)
        counts += overlaps.any(axis=1)
    sizes = np.bincount(labels, minlength=k)
    means = divide_safely(sums, counts).tolist()
    return [
        mean if size >= MIN_CLUSTER_ROWS else None for mean, size in zip(means, sizes, strict=True)
    ]


def _choose_centers(resample: Block, space: FeatureSpace, k: int, seed: int) -> Floats:
    assert resample.weights is not None
    points = WeightedPoints.from_measure(resample.points, resample.weights, space.measure)
    labels = build_microclusters(points, choose_microcluster_count(k), np.zeros(0, int), seed)
    labels = merge_microclusters(k, points, labels)
    return to_dense(
        WeightedPoints(resample.points, resample.weights).aggregate_groups(labels).points
    )


def _fit_labels(
    resample: Block, space: FeatureSpace, scorer: Scorer, start: Floats, cluster_count: int
) -> Ints:
    assert isinstance(objective := scorer.rule, Objective)
    run_pass = build_pass(InMemoryDataset.from_block(resample), space, objective)
    solver = FixedPointSolver(objective, run_pass, ConvergenceRule(space.measure, 0), MAX_ITER)
    final = solver.run(SolverState.from_centers(objective.get_centers(start), start))
    scores = Scorer(space, objective, final.parameters, cluster_count).score_block(resample)
    return np.maximum(scores.clusters, 0)
