"""The methods that every estimator shares."""

import numbers
import os
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from softcanopy.core.arrays import Bools, Floats, Ints
from softcanopy.core.parallel import use_threads
from softcanopy.errors import InputError
from softcanopy.models import persistence
from softcanopy.models.base import Model
from softcanopy.models.canopy import CanopyModel
from softcanopy.tables.in_memory import is_frame

_VALIDATION_OPTIONS = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}


class Estimator[Fitted: Model](
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator
):
    _model_class: ClassVar[Any]

    model_: Fitted
    labels_: Any
    measure: Any
    scale: str
    columns: Any
    categorical: Any
    random_state: Any
    threads: int | None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model, and set `labels_`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            NaN marks a missing value.
        y : ignored
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        points = (
            X
            if _has_labels(X) or self.categorical is not None
            else check_array(X, estimator=self, **_VALIDATION_OPTIONS)
        )
        options = {
            name: getattr(self, name)
            for name in ("measure", "scale", "columns", "categorical", "threads")
        }
        self._set_model(
            self._fit_model(points, weights=sample_weight, seed=self._get_seed(), **options)
        )
        labels = self.model_.labels
        with use_threads(self.threads):
            self.labels_ = self.model_.predict(points) if labels is None else labels
        return self

    def predict(self, X: Any) -> Ints:
        """Return each row's best cluster.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
            -1 for a row with no values, or a zero vector under cosine distance.
        """
        return np.asarray(self._call_model(Model.predict, X))

    def transform(self, X: Any) -> Floats:
        """Return the distance to each center, under the measure and the scaling.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
        """
        return self._compute_distances(X)

    def detect_outliers(self, X: Any) -> Bools:
        """Return which rows are far from every cluster.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of bool, shape (n_rows,)
        """
        return np.asarray(self._call_model(Model.detect_outliers, X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negated objective on `X`. More clusters always increase it.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        y : ignored
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        float
        """
        costs = np.nan_to_num(self._compute_costs(X))  # a row with no cluster contributes 0
        return -float(costs.sum() if sample_weight is None else np.dot(costs, sample_weight))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, which `load` and the command line read.

        Parameters
        ----------
        path : path
            A directory, or a name that ends in ".json".
        """
        check_is_fitted(self)
        self.model_.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, measure: Any = None) -> Self:
        """Load a stored model as a fitted estimator, without `labels_`.

        Parameters
        ----------
        path : path
            An output directory, or a model file.
        measure : class, instance or str, optional
            The custom measure that the model was fitted with, which scoring needs again.

        Returns
        -------
        estimator
        """
        model = persistence.load(path, measure=measure)
        if not isinstance(model, cls._model_class):
            other = "Canopy" if isinstance(model, CanopyModel) else "FuzzyKMeans"
            raise InputError(f"{path} holds a {model.kind} model; use {other}.load")
        # The next fit would import a module:Class string, and a file must not cause an import.
        stored_measure = model.space.measure if ":" in model.measure else model.measure
        estimator = cls(**cls._get_model_parameters(model))
        estimator.set_params(measure=measure or stored_measure, scale=model.space.scaling.method)
        estimator._set_model(model)
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64"]  # ClusterMixin empties it
        return tags

    def _fit_model(self, points: Any, **options: Any) -> Fitted:
        raise NotImplementedError

    def _compute_costs(self, X: Any) -> Floats:
        """Return each row's term of the objective."""
        raise NotImplementedError

    @staticmethod
    def _get_model_parameters(model: Fitted) -> dict[str, Any]:
        raise NotImplementedError

    def _set_model(self, model: Fitted) -> None:
        self.model_ = model
        self.n_clusters_ = self._n_features_out = model.k
        self.n_features_in_ = model.space.width
        if model.has_feature_names:
            self.feature_names_in_ = np.array(model.features, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _compute_distances(self, X: Any) -> Floats:
        """Always an array, whereas `set_output` can make `transform` return a frame."""
        return np.asarray(self._call_model(Model.distances, X))

    def _call_model(self, method: Any, X: Any) -> Any:
        check_is_fitted(self)
        # The model selects its features from a data frame by label.
        if not (_has_labels(X) or self.model_.categories):
            X = validate_data(self, X, reset=False, **_VALIDATION_OPTIONS)
        with use_threads(self.threads):
            return method(self.model_, X)

    def _get_seed(self) -> int:
        if isinstance(self.random_state, numbers.Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def _has_labels(X: Any) -> bool:
    """Return whether `X` is a data frame with labels other than 0 to n - 1 in order."""
    return is_frame(X) and not (hasattr(X, "iloc") and list(X.columns) == list(range(X.shape[1])))
