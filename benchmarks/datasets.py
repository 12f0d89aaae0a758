"""Data for the benchmarks: labeled files, generated blobs and photos."""

from pathlib import Path

import numpy as np

from softcanopy.core.arrays import Floats, Ints

LabeledPoints = tuple[Floats, Ints]
PHOTOS = ("china.jpg", "flower.jpg")


def load_labeled_points(directory: Path, name: str) -> LabeledPoints:
    """NAME.csv and NAME.labels, with the labels numbered from 0."""
    points = np.loadtxt(directory / f"{name}.csv", delimiter=",")
    return points, np.unique(np.loadtxt(directory / f"{name}.labels"), return_inverse=True)[1]


def make_blobs(
    rows: int,
    columns: int,
    k: int,
    *,
    min_separation: float = 8,
    size_ratio: float = 1,
    seed: int = 0,
) -> LabeledPoints:
    """Gaussian blobs of unit deviation in each column, in random order.

    No two centers are nearer than `min_separation`; at 3 or less neighbors overlap heavily.
    The largest blob has `size_ratio` times the rows of the smallest.
    """
    random = np.random.default_rng(seed)
    centers, side = np.empty((0, columns)), min_separation / columns**0.5
    while len(centers) < k:
        center = random.uniform(-side, side, columns)
        if (np.linalg.norm(centers - center, axis=1) >= min_separation).all():
            centers = np.vstack([centers, center])
        else:
            side *= 1.005
    shares = size_ratio ** random.permutation(np.linspace(0, 1, k))
    bounds = np.cumsum(shares) / shares.sum() * rows
    labels = random.permutation(np.searchsorted(bounds, np.arange(rows) + 0.5))
    points = random.standard_normal((rows, columns))
    points += centers[labels]
    return points, labels


def make_correlated_blobs(rows: int, columns: int, k: int) -> Floats:
    """Overlapping blobs that vary along four directions, as correlated measurements do. Round
    blobs that overlap in many columns would all share one center at m = 2."""
    random = np.random.default_rng(1)
    directions = np.linalg.qr(random.standard_normal((columns, 4)))[0].T
    points = random.normal(0, 0.1, (rows, columns))
    points += make_blobs(rows, 4, k, min_separation=4)[0] @ directions
    return points


def make_blob_layout(seed: int) -> LabeledPoints:
    """Well-separated blobs: 2 to 64 columns and k from 4 to 80. Odd seeds give sizes that
    differ 30-fold."""
    random = np.random.default_rng([seed, 1])
    columns, k = round(2 ** random.uniform(1, 6)), int(random.integers(4, 81))
    rows, separation = k * int(random.integers(100, 300)), random.uniform(8, 14)
    return make_blobs(
        rows, columns, k, min_separation=separation, size_ratio=30 if seed % 2 else 1, seed=seed
    )


def count_missed_clusters(points: Floats, labels: Ints, centers: Floats) -> int:
    """How many true clusters' means are the nearest of no center (Fränti's centroid index)."""
    means = np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])
    return len(means) - len({np.square(means - center).sum(axis=1).argmin() for center in centers})


def load_photo(name: str = PHOTOS[0]) -> Floats:
    """The 273,280 red, green and blue pixels of one of scikit-learn's sample images."""
    from sklearn.datasets import load_sample_image

    return np.asarray(load_sample_image(name).reshape(-1, 3), dtype=float)


def remove_values(points: Floats) -> Floats:
    """Replace 5% of the values with NaN."""
    return np.where(np.random.default_rng(0).random(points.shape) < 0.05, np.nan, points)
