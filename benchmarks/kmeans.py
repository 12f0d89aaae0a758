"""Default `cluster()` beside scikit-learn's hard k-means, with the inertia of each result."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin_min

from benchmarks.datasets import load_photo
from benchmarks.passes import format_size, make_documents, make_points_and_centers
from benchmarks.timing import Comparison, measure_min_times
from softcanopy import cluster
from softcanopy.core.arrays import Floats, Points

BLOB_SIZES = (
    (1_000_000, 16, 40, np.float64),
    (100_000, 384, 100, np.float32),
    (500_000, 2, 15, np.float64),
    (300_000, 8, 10, np.float64),
)


def benchmark_kmeans(directory: Path) -> Iterator[Comparison]:
    """Whole fits at their defaults, with k given: CPU time on one thread."""
    for row_count, column_count, k, dtype in BLOB_SIZES:
        points = make_points_and_centers(row_count, column_count, k)[0].astype(dtype)
        yield from _compare_fits(f"{points.dtype} blobs", points, k)
    yield from _compare_fits("a photo's pixels", load_photo(), 12)
    # The default for word counts is cosine distance, under which inertia is not comparable.
    documents = make_documents(50_000, 20_000, 60)
    yield from _compare_fits("sparse word counts", documents, 20, measure="euclidean")


def compute_inertia(points: Points, centers: Floats) -> float:
    """Return the sum of squared distances from each point to its nearest center."""
    _, distances = pairwise_distances_argmin_min(points.astype(float), centers.astype(float))
    return float(distances @ distances)


def _compare_fits(name: str, points: Points, k: int, **options: str) -> Iterator[Comparison]:
    run_fit = partial(cluster, points, k, threads=1, **options)
    peers = KMeans(k, random_state=0), MiniBatchKMeans(k, random_state=0)
    repeats = 3 if points.size > 10**7 else 12  # short runs vary more
    seconds, *peer_seconds = measure_min_times(
        run_fit, *(partial(peer.fit, points) for peer in peers), repeats=repeats
    )
    inertia = compute_inertia(points, run_fit().centers)
    for peer, peer_time in zip(peers, peer_seconds, strict=True):
        yield Comparison(
            f"`cluster()`, {name}, {format_size(*points.shape, k)}",
            seconds,
            f"`{type(peer).__name__}`",
            peer_time,
            f"inertia {inertia / compute_inertia(points, peer.cluster_centers_):.3f} of its",
        )
