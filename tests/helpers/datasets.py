"""Data for the tests of the automatic choices."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

from helpers.paths import CASES
from helpers.points import load_csv
from softcanopy import cluster


def make_lattice_blobs(sizes, columns=2, spacing=10.0, seed=0):
    """Unit Gaussians on distinct corners of a lattice with this spacing, and their labels."""
    random = np.random.default_rng(seed)
    side = int(np.ceil(len(sizes) ** (1 / min(columns, 6)))) + 1
    corners = random.permutation(np.unique(random.integers(side, size=(5000, columns)), axis=0))
    labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return spacing * corners[labels] + random.normal(size=(len(labels), columns)), labels


def load_case(name, file="points.csv"):
    return load_csv(CASES / name / file)


def load_case_labels(name):
    return np.loadtxt(CASES / name / "labels.txt")


def get_choice(model, name):
    (found,) = (choice for choice in model.notes.choices if choice.name == name)
    return found


def score_labels(model, points, labels):
    """The adjusted Rand index over the rows that are not labeled -1."""
    inlier_mask = labels >= 0
    return adjusted_rand_score(labels[inlier_mask], model.predict(points)[inlier_mask])


def assert_clusters_recovered(points, labels, k=None, **options):
    assert score_labels(cluster(points, k, **options), points, labels) > 0.99
