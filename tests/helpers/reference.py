"""The textbook algorithms, row by row and on SciPy's distances, to test the kernels against."""

import numpy as np
from scipy.spatial.distance import cdist


def compute_tanimoto(a, b):
    dots = a @ b.T
    return 1 - dots / ((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - dots)


DISTANCES = {
    "euclidean": cdist,
    "squared-euclidean": lambda a, b: cdist(a, b, "sqeuclidean"),
    "manhattan": lambda a, b: cdist(a, b, "cityblock"),
    "chebyshev": lambda a, b: cdist(a, b, "chebyshev"),
    "minkowski": lambda a, b: cdist(a, b, "minkowski", p=3),
    "minkowski:1.5": lambda a, b: cdist(a, b, "minkowski", p=1.5),
    "cosine": lambda a, b: cdist(a, b, "cosine"),
    "tanimoto": compute_tanimoto,
}


def find_canopies(points, t1, t2, distances=cdist):
    """Return the row indices of the seeds, and of each canopy's members."""
    seeds, members = [], []
    for row, point in enumerate(points):
        to_seeds = distances(point[None], points[seeds])[0] if seeds else np.zeros(0)
        for canopy in np.flatnonzero(to_seeds < t1):
            members[canopy].append(row)
        if not (to_seeds < t2).any():
            seeds.append(row)
            members.append([row])
    return seeds, members


def compute_partial_distances(points, centers, distances=cdist):
    """Return distances over the non-missing columns of each row."""
    rows = [
        distances(row[None, present_mask], centers[:, present_mask])
        for row, present_mask in zip(points, ~np.isnan(points), strict=True)
    ]
    return np.concatenate(rows)


def compute_memberships(points, centers, m, distances=cdist):
    d = compute_partial_distances(points, centers, distances)
    return 1 / ((d[:, :, None] / d[:, None, :]) ** (2 / (m - 1))).sum(axis=2)


def update_centers(points, centers, m, distances=cdist, weights=1.0):
    center_weights = compute_memberships(points, centers, m, distances).T ** m * weights
    return center_weights @ np.nan_to_num(points) / (center_weights @ ~np.isnan(points))
