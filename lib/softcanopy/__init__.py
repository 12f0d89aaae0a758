"""Canopy clustering and fuzzy k-means, in memory or as MapReduce jobs."""

from softcanopy.errors import ClusteringWarning, InputError, RunError
from softcanopy.version import VERSION as __version__

# Every task imports this package, and `--help` must not wait for numpy.
lazy import softcanopy.spark as spark
lazy from softcanopy.api import cluster, find_canopies, fuzzy_kmeans
lazy from softcanopy.models.canopy import CanopyModel
lazy from softcanopy.models.fuzzy import FuzzyModel
lazy from softcanopy.models.persistence import load
lazy from softcanopy.models.shaped import ConnectedModel, EllipsoidModel

__all__ = [
    "CanopyModel",
    "ClusteringWarning",
    "ConnectedModel",
    "EllipsoidModel",
    "FuzzyModel",
    "InputError",
    "RunError",
    "__version__",
    "cluster",
    "find_canopies",
    "fuzzy_kmeans",
    "load",
    "spark",
]
