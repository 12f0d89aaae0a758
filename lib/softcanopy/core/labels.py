"""Partitions that are given as one integer label per row."""

import numpy as np

from softcanopy.core.arrays import Ints


def split_indices(labels: Ints, count: int = 0) -> list[Ints]:
    """Return the ascending indices that have each label, for at least `count` labels."""
    sizes = np.bincount(labels, minlength=count)
    order = np.argsort(labels.astype(np.min_scalar_type(len(sizes))), kind="stable")  # radix sort
    return np.split(order, np.cumsum(sizes)[:-1])
