"""Seeded generators of tables with outliers, missing-value codes, skew and ties.

Each returns (points, labels), where a label of -1 marks an outlier.
"""

import numpy as np


def make_separated_blobs(rng, cluster_count, column_count, row_count=1500, min_distance=10):
    """Unit Gaussians whose centers are at least min_distance apart."""
    extent = 1.5 * min_distance * cluster_count ** (1 / column_count)
    while True:
        centers = rng.uniform(0, extent, (cluster_count, column_count))
        distances = np.linalg.norm(centers[:, None] - centers, axis=2)
        if distances[np.triu_indices(cluster_count, 1)].min() >= min_distance:
            labels = rng.integers(cluster_count, size=row_count)
            return centers[labels] + rng.normal(size=(row_count, column_count)), labels


def append_outliers(points, labels, outliers):
    return np.vstack([points, outliers]), np.r_[labels, np.full(len(outliers), -1)]


def make_far_outliers(rng):
    return append_outliers(*make_separated_blobs(rng, 5, 4), 500 * rng.normal(size=(3, 4)))


def make_background_noise(rng):
    points, labels = make_separated_blobs(rng, 5, 4)
    noise = rng.uniform(points.min(0) - 40, points.max(0) + 40, (75, 4))
    return append_outliers(points, labels, noise)


def make_sentinels(rng):
    points, labels = make_separated_blobs(rng, 3, 4, 3000)
    sentinel_mask = rng.random(points.shape) < 0.002
    return np.where(sentinel_mask, -999, points), np.where(sentinel_mask.any(1), -1, labels)


def make_mixed_units_with_typo(rng):
    points, labels = make_separated_blobs(rng, 5, 4)
    points = (points + 5) * [1, 1000, 0.01, 10]
    points[0, 1], labels[0] = 100 * points[0, 1], -1
    return points, labels


def make_log_normal(rng):
    points, labels = make_separated_blobs(rng, 4, 4, min_distance=7)
    return np.exp(points / 2), labels


def make_integer_column(rng):
    labels = rng.integers(2, size=5000)
    return np.round(np.array([25, 60])[labels] + 4 * rng.normal(size=5000))[:, None], labels


def make_integer_grid(rng):
    points, labels = make_separated_blobs(rng, 3, 2, 20_000)
    return np.round(2 * points), labels


def make_binary_columns(rng):
    labels = rng.integers(3, size=3000)
    prototypes = rng.random((3, 30)) < 0.5
    return (prototypes[labels] ^ (rng.random((3000, 30)) < 0.1)).astype(float), labels


def make_repeated_rows(rng):
    points, labels = make_separated_blobs(rng, 3, 2, 300)
    return np.repeat(points, 20, axis=0), np.repeat(labels, 20)


def make_missing_values(rng):
    labels = rng.integers(5, size=3000)
    points = 5 * rng.normal(size=(5, 10))[labels] + rng.normal(size=(3000, 10))
    return np.where(rng.random(points.shape) < 0.4, np.nan, points), labels


def make_one_informative_column(rng):
    labels = rng.integers(3, size=3000)
    points = rng.normal(size=(3000, 10))
    points[:, 0] += 30 * labels
    return points, labels


def make_rounding_error_columns(rng):
    points, labels = make_separated_blobs(rng, 3, 4, 3000)
    return np.c_[points, np.where(rng.random((3000, 2)) < 0.5, 0.3, 0.1 + 0.2)], labels


GENERATORS = [
    make_far_outliers,
    make_background_noise,
    make_sentinels,
    make_mixed_units_with_typo,
    make_log_normal,
    make_integer_column,
    make_integer_grid,
    make_binary_columns,
    make_repeated_rows,
    make_missing_values,
    make_one_informative_column,
    make_rounding_error_columns,
]


def make_rare_far_cluster(rng):
    """1,000,000 rows in three clusters and 100 in a fourth. With k = 4, each must get a center."""
    labels = rng.integers(3, size=1_000_000)
    labels[rng.choice(len(labels), 100, replace=False)] = 3
    return np.diag([10, 10, 10, 100])[labels] + rng.normal(size=(len(labels), 4)), labels


def make_outliers_beside_missing_values(rng):
    """Rows 0 to 29 have column 2 near 110, and a fifth of the rows lack that column."""
    points, labels = make_separated_blobs(rng, 3, 2, 3000, min_distance=8)
    ages = np.where(rng.random(3000) < 0.2, np.nan, rng.normal(40, 3, 3000))
    ages[:30], labels[:30] = rng.normal(110, 3, 30), -1
    return np.c_[points, ages], labels
