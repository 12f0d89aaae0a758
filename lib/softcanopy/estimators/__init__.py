"""scikit-learn estimators: thin layers over the Python functions."""

try:
    from softcanopy.estimators.canopy import Canopy
    from softcanopy.estimators.fuzzy_kmeans import FuzzyKMeans
except ImportError as error:
    raise ImportError(
        "softcanopy.estimators needs scikit-learn 1.10 or later, from the extra `sklearn`: "
        'in the project\'s directory, run pip install ".[sklearn]"'
    ) from error

__all__ = ["Canopy", "FuzzyKMeans"]
