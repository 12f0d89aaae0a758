"""The model that fuzzy k-means fits."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, Self, cast

import numpy as np

from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.core.arrays import (
    Bools,
    Floats,
    Ints,
    Points,
    divide_safely,
    to_csr,
    to_dense,
)
from softcanopy.core.limits import LARGE_ARRAY_VALUES
from softcanopy.core.parallel import use_threads
from softcanopy.core.settings import FuzzySettings
from softcanopy.distances.measures import Measure
from softcanopy.errors import InputError
from softcanopy.models.base import Model
from softcanopy.models.cluster_lines import format_cluster_lines
from softcanopy.models.scoring import MembershipRule
from softcanopy.preprocessing.feature_space import FeatureSpace
lazy from softcanopy.models.stability import estimate_stability


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FuzzyModel(Model):
    """Soft clusters.

    It has the attributes of `Model`, and these.

    Attributes
    ----------
    shape : {"sphere", "ellipsoid", "connected"}
        The shape of the clusters; the last two are `EllipsoidModel` and `ConnectedModel`.
    m : float
        The fuzziness exponent.
    sizes : ndarray of shape (k,)
        The number of training rows whose best cluster is each cluster.
    objective : float
        The sum of ``u ** m * d ** 2`` over all rows at the final centers, in scaled units.
    converged : bool
        Whether no center moved more than `delta` in the last pass.
    passes, sample_passes : int
        The number of iterations over all rows, and over the sample.
    history : list of (float, float)
        Each pass's objective and largest center movement.
    validity : dict
        Validity indices by name; None where an index is undefined, as for k = 1.
        `compute_stability` adds "stability".
    """

    kind = "fuzzy"
    shape: ClassVar[str] = "sphere"

    m: float
    passes: int
    sample_passes: int
    objective: float
    converged_mask: Bools
    delta: float
    sizes: Ints
    validity: dict[str, Any]
    history: list[tuple[float, float]]
    outliers: str = "none"  # the parameter that the model was fitted with

    @cached_property
    def centers(self) -> Floats:
        """Of shape (k, n_features); dense for any input."""
        return to_dense(self.stored_centers)

    @property
    def converged(self) -> bool:
        return bool(self.converged_mask.all())

    @property
    def cluster_shares(self) -> Floats:
        return divide_safely(self.sizes, self.sizes.sum())

    @property
    def noise_distance(self) -> float:
        """The distance beyond which a row had no weight in the fit."""
        return self.outlier_distance if self.outliers == "auto" else math.inf

    def update(self, points: Any, **options: Any) -> Self:
        """Refit on `points`, starting from this model, which is not modified.

        The columns, transforms, measure, m, shape and cluster numbers stay the same. Only
        `points` count, so include the earlier rows if they should. Unless `delta` is given, the
        iteration stops when each step is small beside a center's sampling error.

        Parameters
        ----------
        points : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        **options
            `weights`, `delta`, `max_iter`, `accelerate`, `seed` and `threads`, as in
            `softcanopy.cluster`.

        Returns
        -------
        FuzzyModel
            Its ``notes.center_shifts`` holds how far each center moved, in scaled units.
        """
        # Loaded by name, like the display methods, so that models do not depend on the pipeline.
        return cast(Self, import_module("softcanopy.api").update_model(self, points, **options))

    def compute_stability(self) -> list[float | None]:
        """Measure how well each cluster recurs when the stored sample is resampled and refitted.

        The result is kept as ``validity["stability"]``.

        Returns
        -------
        list of float or None
            Each cluster's mean Jaccard index, from 0 to 1; below 0.6 a cluster is unreliable.
            None for a cluster with too few sampled rows.
        """
        if "stability" not in self.validity:
            if self.data_sample is None:
                raise InputError("stability needs the model's sample of rows, which was not kept")
            rows = self.data_sample.points
            scorer = self.create_scorer(to_csr(rows).indices if self.space.sparse else None)
            with use_threads():
                # Only plain centers can be chosen anew; other shapes start from their own fit.
                restart = type(self) is FuzzyModel
                self.validity["stability"] = estimate_stability(scorer, rows, restart)
        return list(self.validity["stability"])

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "m": self.m,
            "outliers": self.outliers,
            "passes": self.passes,
            "sample_passes": self.sample_passes,
            "objective": self.objective,
            "delta": self.delta,
            "validity": self.validity,
            "converged": self.converged,
            "settled": self.converged_mask.tolist(),
            "sizes": self.sizes.tolist(),
            "history": self.history,
        }

    @classmethod
    def decode_fields(cls, stored: Mapping[str, Any], measure: Measure) -> dict[str, Any]:
        return super().decode_fields(stored, measure) | {
            "m": FuzzySettings(float(stored["m"])).fuzziness,
            "outliers": stored.get("outliers", "none"),
            "passes": stored["passes"],
            "sample_passes": stored["sample_passes"],
            "objective": stored["objective"],
            "delta": stored["delta"],
            "validity": stored["validity"],
            "converged_mask": np.array(stored["settled"], dtype=bool),
            "sizes": np.array(stored["sizes"], dtype=np.int64),
            "history": [(objective, movement) for objective, movement in stored["history"]],
        }

    def to_cluster_lines(self) -> Iterator[bytes]:
        return format_cluster_lines(
            self.counts, self.converged_mask, center=self.stored_centers, radius=self.radii
        )

    def build_membership_rule(self, space: FeatureSpace) -> tuple[MembershipRule, Points]:
        centers = space.transform_centers(self.stored_centers)
        # Products with dense centers are faster, where they take little more memory.
        is_compact = math.prod(centers.shape) <= max(LARGE_ARRAY_VALUES, 2 * centers.size)
        return FuzzyCMeans(self.m), to_dense(centers) if is_compact else centers
