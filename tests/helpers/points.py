"""Load, generate and write arrays of points."""

import numpy as np

from helpers.paths import IRIS


def load_csv(path, **options):
    return np.loadtxt(path, delimiter=",", ndmin=2, **options)


def load_iris():
    return load_csv(IRIS, skiprows=1, usecols=range(4))


def make_blobs(rows, columns, k, seed=0, spread=1.0):
    """Return Gaussian points around `k` random centers, and those centers."""
    rng = np.random.default_rng(seed)
    centers = rng.uniform(-10, 10, (k, columns))
    return centers[rng.integers(k, size=rows)] + spread * rng.normal(size=(rows, columns)), centers


def write_csv(path, points, header=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, points, fmt="%.17g", delimiter=",", header=header, comments="")
    return path
