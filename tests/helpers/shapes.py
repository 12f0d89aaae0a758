"""Generate clusters that are not round."""

import numpy as np


def make_ellipsoids(row_count, column_count, k, spread=1.0, seed=0, parallel=False):
    """Return rows, labels, centers and covariance factors of Gaussians with axis ratio 10."""
    rng = np.random.default_rng(seed)
    centers = spread * rng.normal(size=(k, column_count))
    rotations = np.linalg.qr(rng.normal(size=(1 if parallel else k, column_count, column_count))).Q
    factors = np.broadcast_to(
        rotations * np.geomspace(1, 0.1, column_count), (k, column_count, column_count)
    )
    labels = rng.integers(k, size=row_count)
    noise = np.matvec(factors[labels], rng.normal(size=(row_count, column_count)))
    return centers[labels] + noise, labels, centers, factors


def make_rings(row_count, seed=0):
    """Return rows on concentric circles of radius 1 and 3, and their labels."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(row_count) < 0.7).astype(int)
    angles = rng.uniform(0, 2 * np.pi, row_count)
    radii = 1 + 2 * labels + rng.normal(0, 0.12, row_count)
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), labels


def make_shape(shape, row_count):
    """Return rows and labels of two clusters, in two columns, that only `shape` separates."""
    if shape == "connected":
        return make_rings(row_count)
    rng = np.random.default_rng(0)
    labels = (rng.random(row_count) < 0.6).astype(int)
    points = rng.normal(size=(row_count, 2)) * [6, 0.25] + labels[:, None] * [0, 2.5]
    return points @ np.array([[0.8, 0.6], [-0.6, 0.8]]), labels
