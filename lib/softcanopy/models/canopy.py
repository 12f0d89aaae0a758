"""The model that canopy clustering fits."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from softcanopy.algorithms.objectives.base import Memberships
from softcanopy.core.arrays import Floats, Points, divide_safely
from softcanopy.core.blocks import Block
from softcanopy.distances.measures import Measure
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.models.base import Model
from softcanopy.models.cluster_lines import format_cluster_lines
from softcanopy.models.json_arrays import decode_rows, encode_rows
from softcanopy.models.scoring import MembershipRule
from softcanopy.preprocessing.feature_space import FeatureSpace


@dataclass(frozen=True)
class CanopyMembershipRule:
    """Memberships proportional to 1 / (1 + distance), as in Mahout's canopy classifier."""

    def build_kernel(self, parameters: Points, space: FeatureSpace) -> PairwiseDistances:
        return PairwiseDistances(space.measure, parameters, space.sparse)

    def score_tile(self, kernel: PairwiseDistances, tile: Block) -> Memberships:
        distances = kernel.compute_distances(tile.points).T
        nearest = distances.min(axis=0)
        ratios = (1 + nearest) / (1 + distances)
        # At a tiny scale every ratio rounds to 1, which must identify the nearest center.
        np.minimum(ratios, 1 - np.finfo(ratios.dtype).eps, out=ratios, where=distances > nearest)
        return Memberships(ratios, ratios.sum(axis=0), nearest**2, np.isnan(nearest))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CanopyModel(Model):
    """Canopies. A row's memberships are its values of 1 / (1 + distance), normalized.

    It has the attributes of `Model`, and these.

    Attributes
    ----------
    seeds : ndarray or sparse array of shape (k, n_features)
        The point that founded each canopy. Seeds are input rows, and are stored with the model.
    t1, t2, t3, t4 : float
        The loose and tight thresholds of the mappers and of the reducer, in scaled units.
    """

    kind = "canopy"

    seeds: Points
    t1: float
    t2: float
    t3: float
    t4: float
    sizes: Floats  # rows by nearest canopy; estimated from the sample unless rows were assigned

    @property
    def centers(self) -> Points:
        """Of shape (k, n_features); sparse if the input was."""
        return self.stored_centers

    @property
    def cluster_shares(self) -> Floats:
        return divide_safely(self.sizes, self.sizes.sum())

    def to_json(self) -> dict[str, Any]:
        thresholds = {"t1": self.t1, "t2": self.t2, "t3": self.t3, "t4": self.t4}
        # JSON has no infinity, and the largest float is an equivalent threshold.
        finite = {key: min(value, sys.float_info.max) for key, value in thresholds.items()}
        return (
            super().to_json()
            | finite
            | {"seeds": encode_rows(self.seeds), "sizes": self.sizes.tolist()}
        )

    @classmethod
    def decode_fields(cls, stored: Mapping[str, Any], measure: Measure) -> dict[str, Any]:
        return super().decode_fields(stored, measure) | {
            "seeds": decode_rows(stored["seeds"], stored["width"]),
            "sizes": np.array(stored.get("sizes", stored["counts"]), dtype=float),
            **{key: stored[key] for key in ("t1", "t2", "t3", "t4")},
        }

    def to_cluster_lines(self) -> Iterator[bytes]:
        return format_cluster_lines(
            self.counts, center=self.centers, seed=self.seeds, radius=self.radii
        )

    def build_membership_rule(self, space: FeatureSpace) -> tuple[MembershipRule, Points]:
        return CanopyMembershipRule(), space.transform_centers(self.stored_centers)
