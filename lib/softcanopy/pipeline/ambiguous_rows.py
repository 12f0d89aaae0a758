"""The rows with the lowest best memberships: found in the evaluation pass, scored after it."""

from dataclasses import dataclass

import numpy as np

from softcanopy.core.arrays import Floats, Points, slice_rows, stack_rows
from softcanopy.core.blocks import Block
from softcanopy.core.schema import Schema
from softcanopy.models.data_sample import AmbiguousRow
from softcanopy.models.scoring import Scorer, find_top_memberships
lazy from softcanopy.tables.writer import get_row_labels

MAX_AMBIGUOUS_ROWS = 15


@dataclass(frozen=True)
class AmbiguousCandidate:
    best_membership: float
    row: int  # from 1
    label: str
    point: Points  # shape (1, features), in the input's units


def find_candidates(
    schema: Schema, block: Block, parent: Block, best_memberships: Floats
) -> list[AmbiguousCandidate]:
    """Return the most ambiguous rows of `block`, whose passthrough columns are in `parent`."""
    # The highest of the minima of `count` sections bounds the rows that can rank.
    count = min(MAX_AMBIGUOUS_ROWS, block.row_count)
    sections = best_memberships[: block.row_count // count * count].reshape(count, -1)
    bound = np.fmin(np.fmin.reduce(sections, axis=1), 1).max()
    indices = np.flatnonzero((best_memberships <= bound) & (best_memberships < 1))
    indices = indices[np.argsort(best_memberships[indices], kind="stable")[:count]]
    points, labels = block.points[indices], [""] * len(indices)
    if schema.passthrough_columns and len(indices):
        labels = get_row_labels(schema, parent, indices + (block.first_row - parent.first_row))
    entries = zip(best_memberships[indices].tolist(), indices.tolist(), labels, strict=True)
    return [
        AmbiguousCandidate(value, block.first_row + index + 1, label, slice_rows(points, i, i + 1))
        for i, (value, index, label) in enumerate(entries)
    ]


def rank_candidates(candidates: list[AmbiguousCandidate]) -> list[AmbiguousCandidate]:
    """Keep the most ambiguous of `candidates`."""
    ranked = sorted(candidates, key=lambda candidate: (candidate.best_membership, candidate.row))
    return ranked[:MAX_AMBIGUOUS_ROWS]


def score_candidates(candidates: list[AmbiguousCandidate], scorer: Scorer) -> list[AmbiguousRow]:
    """Return the rows with their two best clusters among all, the most ambiguous first."""
    if not candidates:
        return []
    memberships = scorer.compute_memberships(Block(stack_rows([c.point for c in candidates])))
    pairs, values = (array.tolist() for array in find_top_memberships(memberships, 2))
    rows = (
        AmbiguousRow(candidate.row, tuple(pair), tuple(top_memberships), candidate.label)
        for candidate, pair, top_memberships in zip(candidates, pairs, values, strict=True)
    )
    return sorted(rows, key=lambda row: (row.memberships[0], row.row))
