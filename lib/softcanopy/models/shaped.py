"""Models whose clusters are ellipsoids or groups of linked prototypes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from softcanopy.algorithms.objectives.gath_geva import MAX_FULL_COVARIANCE_COLUMNS, GathGeva
from softcanopy.algorithms.objectives.linked_prototypes import LinkedPrototypes
from softcanopy.core.arrays import Floats, Ints, Points, to_dense
from softcanopy.distances.measures import Measure
from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.models.json_arrays import decode_rows, encode_rows
from softcanopy.preprocessing.feature_space import FeatureSpace


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EllipsoidModel(FuzzyModel):
    """Soft clusters, each with its own covariance.

    It has the attributes of `FuzzyModel`, and these. Distances are Mahalanobis distances, and
    `objective` is the negative log-likelihood of the training rows in scaled units.

    Attributes
    ----------
    covariances : ndarray of shape (k, n_features, n_features)
        In scaled units. Above 64 features they are diagonal, and the shape is (k, n_features).
    priors : ndarray of shape (k,)
        Each cluster's share of the weight.
    """

    kind = shape = "ellipsoid"

    parameters: Floats  # those of `GathGeva`, in feature space
    min_variances: Floats

    @property
    def covariance_factors(self) -> Floats:
        """The square roots of `covariances`."""
        return self._build_rule().unpack_parameters(self.parameters)[1]

    @property
    def covariances(self) -> Floats:
        factors = self.covariance_factors
        return factors @ factors.mT if factors.ndim == 3 else factors**2

    @property
    def priors(self) -> Floats:
        return self._build_rule().unpack_parameters(self.parameters)[2]

    def to_json(self) -> dict[str, Any]:
        width = len(self.min_variances)
        return super().to_json() | {
            "scaled_centers": encode_rows(self.parameters[:, :width]),
            "covariance_factors": encode_rows(self.parameters[:, width:-1]),
            "prior_roots": self.parameters[:, -1].tolist(),
            "min_variances": self.min_variances.tolist(),
        }

    @classmethod
    def decode_fields(cls, stored: Mapping[str, Any], measure: Measure) -> dict[str, Any]:
        k, width = len(stored["counts"]), len(stored["min_variances"])
        factor_size = width**2 if width <= MAX_FULL_COVARIANCE_COLUMNS else width
        parts = [
            to_dense(decode_rows(stored[key])) for key in ("scaled_centers", "covariance_factors")
        ]
        parameters = np.column_stack([*parts, stored["prior_roots"]])
        return super().decode_fields(stored, measure) | {
            "parameters": _check_finite(parameters, (k, width + factor_size + 1)),
            "min_variances": _check_finite(stored["min_variances"], (width,)),
        }

    def build_membership_rule(self, space: FeatureSpace) -> tuple[GathGeva, Points]:
        return self._build_rule(), self.parameters

    def _build_rule(self) -> GathGeva:
        return GathGeva(
            fuzziness=self.m, noise_distance=self.noise_distance, min_variances=self.min_variances
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConnectedModel(FuzzyModel):
    """Soft clusters of any shape, each a group of prototypes.

    It has the attributes of `FuzzyModel`, and these. A cluster's center is its mean, which can lie
    outside it. A row's distance to a cluster is that to the cluster's nearest prototype.

    Attributes
    ----------
    prototypes : ndarray of shape (n_prototypes, n_features)
        In the input's units.
    prototype_clusters : ndarray of shape (n_prototypes,)
        The cluster of each prototype.
    """

    kind = shape = "connected"

    scaled_prototypes: Floats  # in feature space
    prototype_clusters: Ints

    @property
    def prototypes(self) -> Floats:
        return np.asarray(self.space.inverse_transform(self.scaled_prototypes))

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "scaled_prototypes": encode_rows(self.scaled_prototypes),
            "prototype_clusters": self.prototype_clusters.tolist(),
        }

    @classmethod
    def decode_fields(cls, stored: Mapping[str, Any], measure: Measure) -> dict[str, Any]:
        clusters = np.array(stored["prototype_clusters"], dtype=np.int64)
        if np.unique(clusters).tolist() != list(range(len(stored["counts"]))):
            raise ValueError("expected every cluster, and no other, in prototype_clusters")
        prototypes = decode_rows(stored["scaled_prototypes"])
        return super().decode_fields(stored, measure) | {
            "scaled_prototypes": _check_finite(prototypes, (len(clusters), prototypes.shape[1])),
            "prototype_clusters": clusters,
        }

    def build_membership_rule(self, space: FeatureSpace) -> tuple[LinkedPrototypes, Points]:
        rule = LinkedPrototypes(
            fuzziness=self.m,
            noise_distance=self.noise_distance,
            prototype_clusters=self.prototype_clusters,
        )
        return rule, self.scaled_prototypes


def _check_finite(values: Any, shape: tuple[int, ...]) -> Floats:
    """Return `values` with `shape`; raise ValueError if they do not fit it or are not finite."""
    return np.asarray_chkfinite(values, dtype=float).reshape(shape)
