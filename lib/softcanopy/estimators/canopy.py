"""The estimator of Canopy clustering."""

from typing import Any

import numpy as np

from softcanopy import api
from softcanopy.core.arrays import Floats
from softcanopy.core.limits import MAX_CANOPIES
from softcanopy.estimators.base import Estimator
from softcanopy.models.canopy import CanopyModel


class Canopy(Estimator[CanopyModel]):
    """Canopy clustering in row order. A row's label is the canopy with the nearest center.

    Parameters
    ----------
    random_state : int, RandomState or None, default 0
        The `seed` of `softcanopy.find_canopies`.
    t1, t2, measure, scale, columns, categorical, cluster_filter, max_canopies, threads
        As in `softcanopy.find_canopies`.

    Attributes
    ----------
    cluster_centers_, seeds_ : ndarray or sparse array of shape (n_clusters_, n_features_in_)
        The seeds are input rows, and remain in a pickle.
    labels_ : ndarray of shape (n_rows,)
    counts_ : ndarray of shape (n_clusters_,)
    t1_, t2_ : float
    model_ : CanopyModel
    """

    _model_class = CanopyModel

    def __init__(
        self,
        t1: float | None = None,
        t2: float | None = None,
        *,
        measure: Any = "euclidean",
        scale: str = "none",
        cluster_filter: float = 0,
        max_canopies: int = MAX_CANOPIES,
        columns: Any = None,
        categorical: Any = None,
        random_state: Any = 0,
        threads: int | None = None,
    ) -> None:
        self.t1 = t1
        self.t2 = t2
        self.measure = measure
        self.scale = scale
        self.cluster_filter = cluster_filter
        self.max_canopies = max_canopies
        self.columns = columns
        self.categorical = categorical
        self.random_state = random_state
        self.threads = threads

    def _fit_model(self, points: Any, **options: Any) -> CanopyModel:
        options |= {"cluster_filter": self.cluster_filter, "max_canopies": self.max_canopies}
        return api.find_canopies(points, self.t1, self.t2, **options)

    def _set_model(self, model: CanopyModel) -> None:
        super()._set_model(model)
        self.cluster_centers_, self.seeds_, self.counts_ = model.centers, model.seeds, model.counts
        self.t1_, self.t2_ = model.t1, model.t2

    def _compute_costs(self, X: Any) -> Floats:
        return np.asarray(self._compute_distances(X).min(axis=1) ** 2)

    @staticmethod
    def _get_model_parameters(model: CanopyModel) -> dict[str, Any]:
        return {"t1": model.t1, "t2": model.t2}
