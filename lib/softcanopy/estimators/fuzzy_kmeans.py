"""The estimator of fuzzy k-means."""

from typing import Any, Self

import numpy as np
from sklearn.utils import ClassifierTags

from softcanopy import api
from softcanopy.core.arrays import Floats
from softcanopy.core.settings import DEFAULT_MAX_ITER
from softcanopy.errors import InputError
from softcanopy.estimators.base import Estimator
from softcanopy.models.base import Model
from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.pipeline.update import accumulate_statistics, prepend_centers

# Not None: scikit-learn's sparse checks expect `predict_proba` to be of a width known in advance.
DEFAULT_CLUSTERS = 2


class FuzzyKMeans(Estimator[FuzzyModel]):
    """Fuzzy k-means, started from merged canopies or from the centers in `init`.

    Parameters
    ----------
    n_clusters : int or None, default 2
        The number of clusters; None chooses it from the data.
    init : array-like of shape (n_clusters, n_features), optional
        Initial centers, which also set the number of clusters.
    random_state : int, RandomState or None, default 0
        The `seed` of `softcanopy.cluster`.
    shape : {"sphere", "ellipsoid", "connected", "auto"}, default "sphere"
        The shape of the clusters, as in `softcanopy.cluster`.
    scale, outliers : str, default "none"
        As in `softcanopy.cluster`, but off by default, as a pipeline prepares its own input.
    m, measure, columns, categorical, n_init, delta, max_iter, accelerate, threads
        As in `softcanopy.cluster`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters_, n_features_in_)
    labels_ : ndarray of shape (n_rows,)
    n_clusters_, n_iter_ : int
    m_, objective_ : float
    model_ : FuzzyModel
    """

    _model_class = FuzzyModel

    def __init__(
        self,
        n_clusters: int | None = DEFAULT_CLUSTERS,
        *,
        m: float | None = None,
        init: Any = None,
        measure: Any = "euclidean",
        scale: str = "none",
        shape: str = "sphere",
        outliers: str = "none",
        n_init: int | None = None,
        delta: float | None = None,
        max_iter: int = DEFAULT_MAX_ITER,
        accelerate: bool = True,
        columns: Any = None,
        categorical: Any = None,
        random_state: Any = 0,
        threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.measure = measure
        self.scale = scale
        self.shape = shape
        self.outliers = outliers
        self.n_init = n_init
        self.delta = delta
        self.max_iter = max_iter
        self.accelerate = accelerate
        self.columns = columns
        self.categorical = categorical
        self.random_state = random_state
        self.threads = threads

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the clusters with one chunk of rows, and set `labels_` for that chunk.

        The first call is `fit`, so the first chunk must contain rows of every cluster. In each
        later call, the earlier rows are represented by the centers and their total weights.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        y : ignored
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        if not hasattr(self, "model_"):
            return self.fit(X, y, sample_weight)
        if type(previous := self.model_) is not FuzzyModel:
            raise InputError("partial_fit needs spherical clusters; use model_.update instead")
        block, _ = self._call_model(lambda model, X: model.convert_points(X, sample_weight), X)
        block = prepend_centers(previous, block)
        options = {n: getattr(self, n) for n in ("delta", "max_iter", "accelerate", "threads")}
        model = previous.update(block.points, weights=block.weights, **options)
        self._set_model(accumulate_statistics(model, previous))
        self.labels_ = self.model_.labels
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's membership of each cluster.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
            Each row sums to 1, or is NaN where `predict` returns -1.
        """
        return np.asarray(self._call_model(Model.memberships, X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # scikit-learn's checks read these tags from anything that has `predict_proba`.
        tags.classifier_tags = ClassifierTags(multi_class=self.n_clusters != 2)
        return tags

    def _fit_model(self, points: Any, **options: Any) -> FuzzyModel:
        options |= {
            name: getattr(self, name)
            for name in ("m", "delta", "max_iter", "accelerate", "shape", "outliers")
        }
        if self.init is None:
            return api.cluster(points, self.n_clusters, n_init=self.n_init, **options)
        shape = np.shape(self.init)
        if len(shape) != 2:
            raise InputError(
                f"`init=` must be None or have shape (k, n_features); got {self.init!r}"
            )
        if self.n_clusters not in (None, DEFAULT_CLUSTERS, shape[0]):
            raise InputError(
                f"`init=` has {shape[0]} centers, but `n_clusters=` is {self.n_clusters}"
            )
        return api.fuzzy_kmeans(points, self.init, **options)

    def _set_model(self, model: FuzzyModel) -> None:
        super()._set_model(model)
        self.cluster_centers_ = model.centers
        self.m_, self.n_iter_, self.objective_ = model.m, model.passes, model.objective

    def _compute_costs(self, X: Any) -> Floats:
        return np.asarray(
            (self.predict_proba(X) ** self.m_ * self._compute_distances(X) ** 2).sum(axis=1)
        )

    @staticmethod
    def _get_model_parameters(model: FuzzyModel) -> dict[str, Any]:
        return {
            "n_clusters": model.k,
            "m": model.m,
            "shape": model.shape,
            "outliers": model.outliers,
        }
