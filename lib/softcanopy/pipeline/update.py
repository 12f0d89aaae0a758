"""Refitting a stored model on new rows, with its cluster numbers unchanged."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from softcanopy.core.arrays import divide_safely, scale_rows, stack_rows, to_csr, to_dense
from softcanopy.core.blocks import Block
from softcanopy.core.formatting import format_list
from softcanopy.core.schema import ColumnRole, Schema
from softcanopy.core.settings import FuzzySettings
from softcanopy.distances.neighbors import compute_nearest_center_distances
from softcanopy.models.base import Model
from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.preprocessing.sampling import sample_indices
lazy from softcanopy.algorithms.solver import SolverState
lazy from softcanopy.pipeline.fuzzy_start import Checkpoint, use_sparse_centers
lazy from softcanopy.pipeline.model_fields import estimate_sample_outlier_distance
lazy from softcanopy.pipeline.prepare import FitContext
lazy from softcanopy.tuning.sparse_centers import can_keep_centers_sparse

PROBE_ROWS = 50
STANDARD_ERROR_FRACTION = 0.25


def copy_exclusions(schema: Schema, model: Model) -> Schema:
    """Keep the columns that the user excluded from `model` excluded, so that they label no row."""
    excluded = {
        name: role
        for name, role in model.notes.excluded_columns.items()
        if role in (ColumnRole.IGNORED, ColumnRole.NOT_SELECTED)
        and schema.column_roles.get(name) not in (None, ColumnRole.LABEL, ColumnRole.WEIGHTS)
    }
    return replace(schema, column_roles=schema.column_roles | excluded)


def start_from_model(context: FitContext, model: FuzzyModel) -> Checkpoint:
    """Start at the parameters of `model`, whose feature space `context` has inherited."""
    if context.space.sparse:
        context.include_columns(to_csr(model.stored_centers).indices)
    scorer = model.create_scorer(space=context.space)
    objective = cast(Any, scorer.rule)
    if model.outliers == "auto":  # widened if the data have moved, or every row would be noise
        distance = max(model.outlier_distance, estimate_sample_outlier_distance(context, scorer))
        objective = replace(objective, noise_distance=distance)
    parameters = np.ascontiguousarray(to_dense(scorer.parameters))
    state = SolverState.from_centers(objective.get_centers(parameters), parameters)
    start = Checkpoint(state, objective, context.diagnostics)
    if can_keep_centers_sparse(context.sample, model.k):
        return use_sparse_centers(context, start, model.m)
    return start


def limit_update(context: FitContext, settings: FuzzySettings, start: Checkpoint) -> FuzzySettings:
    """Return `settings` with a default delta at the level of the centers' sampling error.

    Where clusters overlap, the objective is nearly flat, and a long series of steps below that
    level would move many rows to other clusters without improving the fit.
    """
    if settings.delta is not None:
        return settings
    centers, sample = start.state.centers, context.sample
    probes = sample.select_rows(sample_indices(len(sample), PROBE_ROWS, context.seed))
    nearest = to_dense(centers[probes.find_nearest_centers(centers)[0]])
    fraction = STANDARD_ERROR_FRACTION * (centers.shape[0] / context.dataset.row_count) ** 0.5
    moved = nearest + fraction * (to_dense(probes.points) - nearest)
    errors = np.nan_to_num(context.space.measure.distance(nearest, moved))
    return replace(settings, delta=float(np.median(errors)) or None, accelerate=False)


def prepend_centers(model: FuzzyModel, block: Block) -> Block:
    """Return `block` after one row per center, weighted by its cluster's total weight.

    Refitting on these rows is single-pass fuzzy c-means (Hore, Hall and Goldgof, 2007).
    """
    weights = np.ones(block.row_count) if block.weights is None else block.weights
    return Block(stack_rows([model.stored_centers, block.points]), np.append(model.counts, weights))


def accumulate_statistics(model: FuzzyModel, previous: FuzzyModel) -> FuzzyModel:
    """Replace the rows that `prepend_centers` added with the statistics of `previous`."""
    assert model.labels is not None
    labels = model.labels[previous.k :]
    inherited: Any = scale_rows(previous.radii**2, divide_safely(previous.counts, model.counts))
    variances = model.radii**2 + inherited
    return replace(
        model,
        labels=labels,
        radii=variances**0.5,
        rows=previous.rows + len(labels),
        sizes=previous.sizes + np.bincount(labels + 1, minlength=model.k + 1)[1:],
        outlier_count=previous.outlier_count + model.outlier_count,
        objective=previous.objective + model.objective,
        data_sample=previous.data_sample,
    )


def record_update(model: FuzzyModel, previous: Model) -> FuzzyModel:
    """Return `model` with each center's distance from that of `previous` in its notes.

    The fit has no record of the earlier input, so `one_based` is copied too.
    """
    space = model.space
    centers = [space.transform_centers(each.stored_centers) for each in (previous, model)]
    shifts = np.nan_to_num(space.measure.distance(*centers))
    notes = replace(model.notes, center_shifts=shifts.tolist())
    separations = compute_nearest_center_distances(centers[0], space.measure)
    if len(moved := np.flatnonzero(shifts > separations / 2)):
        warning = (
            f"the center of cluster {format_list(list(map(str, moved)))} moved more than half the "
            "distance to its nearest neighbor, so its number may now mean another group; "
            "if the new rows lack that group, update on the earlier rows too"
        )
        notes = replace(notes, warnings=[*notes.warnings, warning])
    return replace(model, notes=notes, one_based=previous.one_based)
