"""The data sample and the centers in one feature space, with each row's best two clusters."""

from dataclasses import dataclass, replace

import numpy as np

from softcanopy.core.arrays import Bools, Floats, Ints, Points, divide_safely, merge_columns, to_csr
from softcanopy.core.blocks import Block
from softcanopy.errors import InputError
from softcanopy.models.base import Model
from softcanopy.models.canopy import CanopyModel
from softcanopy.models.scoring import Scorer
from softcanopy.preprocessing.feature_space import FeatureSpace

MAX_SCORES = 5_000_000  # rows x clusters
MIN_SHARED_RATIO = 0.5  # of the best membership


@dataclass(frozen=True)
class Ranking:
    """Each row's best two clusters. A canopy model ranks by distance, with equal memberships."""

    best: Ints
    membership: Floats
    second: Ints
    shared: Bools  # whether the second cluster also contains the row


@dataclass(frozen=True)
class ScoredSample:
    space: FeatureSpace  # if sparse, over only the columns that occur
    centers: Points  # in the space
    points: Points  # in the space, without unassigned rows; empty without a data sample
    ranking: Ranking | None  # None without rows, or without the measure
    is_complete: bool = False  # whether the sample is all of the data
    caveat: str = ""

    @classmethod
    def from_model(cls, model: Model) -> ScoredSample:
        space, data_sample = model.space, model.data_sample
        if space.sparse:
            matrices = [
                model.radii,
                *([data_sample.points, data_sample.mean] if data_sample else []),
            ]
            space = space.include_columns(
                merge_columns(*(to_csr(table).indices for table in matrices))
            )
        centers = space.transform_centers(model.stored_centers)
        if data_sample is None:
            caveat = "This model was saved without its sample of rows, so only its centers show."
            return cls(space, centers, centers[:0], None, caveat=caveat)
        rows = data_sample.points[:: -(-data_sample.points.shape[0] * model.k // MAX_SCORES)]
        is_complete = rows.shape[0] == model.rows
        try:
            ranking, assigned_indices = _rank_clusters(
                model, model.create_scorer(space.columns), Block(rows)
            )
        except InputError as error:
            caveat = f"The rows cannot be colored by cluster: {error}."
            return cls(space, centers, space.transform(rows), None, is_complete, caveat)
        return cls(
            space,
            centers,
            space.transform(rows[assigned_indices]),
            ranking if len(assigned_indices) else None,
            is_complete,
        )


def _rank_clusters(model: Model, scorer: Scorer, rows: Block) -> tuple[Ranking, Ints]:
    """Return the ranking of the rows that have a cluster, and the indices of those rows."""
    is_canopy = isinstance(model, CanopyModel)
    scores = -scorer.compute_distances(rows) if is_canopy else scorer.compute_memberships(rows)
    assigned_indices = np.flatnonzero(~np.isnan(scores[:, 0]))
    scores, row_indices = scores[assigned_indices], np.arange(len(assigned_indices))
    best = scores.argmax(axis=1)
    membership = scores[row_indices, best]
    scores[row_indices, best] = -np.inf
    if isinstance(model, CanopyModel):
        seeds = scorer.space.transform_centers(model.seeds)
        within_mask = (
            replace(scorer, parameters=seeds).compute_distances(rows)[assigned_indices] < model.t3
        )
        scores[~within_mask] = -np.inf
        membership, min_score = (
            divide_safely(1, within_mask.sum(axis=1), 1.0),
            np.full(len(assigned_indices), -np.inf),
        )
    else:
        min_score = MIN_SHARED_RATIO * membership
    return Ranking(
        best, membership, scores.argmax(axis=1), scores.max(axis=1) > min_score
    ), assigned_indices
