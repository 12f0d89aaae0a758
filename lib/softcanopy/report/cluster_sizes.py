"""The cluster sizes that the report, the summary and the notebook display show."""

import numpy as np

from softcanopy.core.arrays import Floats, Ints
from softcanopy.models.base import Model
from softcanopy.models.fuzzy import FuzzyModel


def get_sizes(model: Model) -> np.ndarray:
    """Return each cluster's row count. A row counts in every canopy that it joined."""
    return model.sizes if isinstance(model, FuzzyModel) else model.counts


def find_largest_clusters(sizes: Floats, max_count: int) -> Ints:
    """Return the ids of the `max_count` largest clusters, in ascending order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:max_count])
