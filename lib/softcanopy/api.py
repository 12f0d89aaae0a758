"""The Python functions: sequential mode on points in memory."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, cast

from softcanopy.core import parallel
from softcanopy.core.dataset import DatasetInput, InMemoryDataset
from softcanopy.core.limits import MAX_CANOPIES
from softcanopy.core.schema import ColumnRole
from softcanopy.core.settings import (
    DEFAULT_FUZZINESS,
    DEFAULT_MAX_ITER,
    CanopySettings,
    FuzzySettings,
    check_center_size,
    check_k,
    check_scale,
    resolve_shape,
)
from softcanopy.distances.measures import get_measure
from softcanopy.errors import ClusteringWarning
from softcanopy.models.base import Model
from softcanopy.models.canopy import CanopyModel
from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.pipeline.evaluate import ClusterSizeScan
from softcanopy.pipeline.fit_canopy import fit_canopies
from softcanopy.pipeline.fit_fuzzy import fit_fuzzy
from softcanopy.pipeline.fuzzy_start import (
    Checkpoint,
    start_from_canopies,
    start_from_centers,
    validate_centers,
)
from softcanopy.pipeline.prepare import FitContext
from softcanopy.pipeline.update import (
    copy_exclusions,
    limit_update,
    record_update,
    start_from_model,
)
from softcanopy.tables.in_memory import is_frame, to_block, to_matrix
lazy from softcanopy.tables.arrow import pack_columns, unpack_columns


def find_canopies(
    points: Any,
    t1: float | None = None,
    t2: float | None = None,
    *,
    measure: Any = "euclidean",
    cluster_filter: float = 0,
    scale: str = "none",
    columns: Sequence[Hashable] | None = None,
    categorical: Sequence[Hashable] | None = None,
    label: Hashable | None = None,
    weights: Any = None,
    max_canopies: int = MAX_CANOPIES,
    seed: int = 0,
    threads: int | None = None,
) -> CanopyModel:
    """Run canopy clustering in row order.

    Parameters
    ----------
    points : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        NaN marks a missing value. A data frame's text, date and identifier columns are excluded.
    t1, t2 : float, optional
        A point joins every canopy whose seed is nearer than `t1`, and becomes a seed unless one
        is nearer than `t2`. By default cross-validation chooses both.
    cluster_filter : float, default 0
        Canopies with at most this many points are dropped.
    max_canopies : int, default 10000
        More canopies than this raise an error.
    measure : str, class or instance, default "euclidean"
        The name of a distance measure, or an object with a ``distance(a, b)`` method.
    scale : str, default "none"
        How columns are scaled; docs/choices.md describes each method.
    columns : sequence, optional
        The labels of the columns to cluster on; by default they are inferred.
    categorical : sequence, optional
        The labels of text, boolean or coded columns to cluster on. Each category becomes a
        feature named "column=category", and a center holds its share.
    label : optional
        The label of the column that names rows in the report; it is never a feature.
    weights : array-like of shape (n_rows,), optional
        A non-negative weight for each row.
    seed : int, default 0
        Seeds the sample that automatic choices use.
    threads : int, optional
        The number of threads; it does not affect the result.

    Returns
    -------
    CanopyModel
        Its `seeds` are input rows.

    Raises
    ------
    InputError
        If a parameter or the points are invalid.
    """
    settings = CanopySettings(t1, t2, cluster_filter=cluster_filter, max_canopies=max_canopies)
    with parallel.use_threads(threads):
        table = _convert_points(
            points, weights, columns=columns, categorical=categorical, label=label
        )
        return _emit_warnings(fit_canopies(_prepare_fit(table, measure, scale, seed), settings))


def fuzzy_kmeans(
    points: Any,
    centers: Any,
    *,
    m: float | None = DEFAULT_FUZZINESS,
    measure: Any = "euclidean",
    delta: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    accelerate: bool = True,
    shape: str = "sphere",
    outliers: str = "none",
    scale: str = "none",
    columns: Sequence[Hashable] | None = None,
    categorical: Sequence[Hashable] | None = None,
    label: Hashable | None = None,
    weights: Any = None,
    seed: int = 0,
    threads: int | None = None,
) -> FuzzyModel:
    """Run fuzzy k-means (Bezdek's fuzzy c-means) from given centers.

    Parameters
    ----------
    points : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        NaN marks a missing value. A data frame's text, date and identifier columns are excluded.
    centers : array-like of shape (k, n_features)
        The initial centers, in the input's units. The result keeps their order.
    m : float or None, default 2
        The fuzziness exponent, above 1. None chooses it from the data.
    delta : float, optional
        The iteration stops when no center moves further, in scaled units. The default is 1e-4
        of the data's spread.
    max_iter : int, default 300
        The maximum number of passes over all rows.
    accelerate : bool, default True
        If False, every pass is exactly one textbook iteration.
    shape : str, default "sphere"
        As in `cluster`.
    outliers : {"auto", "none"}, default "none"
        With "auto", rows far from every cluster affect neither the centers nor the automatic
        choices. "none" gives the textbook result.
    measure : str, class or instance, default "euclidean"
        The name of a distance measure, or an object with a ``distance(a, b)`` method.
    scale : str, default "none"
        How columns are scaled; docs/choices.md describes each method.
    columns : sequence, optional
        The labels of the columns to cluster on; by default they are inferred.
    categorical : sequence, optional
        The labels of text, boolean or coded columns to cluster on. Each category becomes a
        feature named "column=category", and a center holds its share.
    label : optional
        The label of the column that names rows in the report; it is never a feature.
    weights : array-like of shape (n_rows,), optional
        A non-negative weight for each row.
    seed : int, default 0
        Seeds the sample that automatic choices use.
    threads : int, optional
        The number of threads; it does not affect the result.

    Returns
    -------
    FuzzyModel

    Raises
    ------
    InputError
        If a parameter or the points are invalid.
    """
    settings = FuzzySettings(m, delta, max_iter, accelerate, outliers=outliers, shape=shape)
    with parallel.use_threads(threads):
        table = _convert_points(
            points, weights, columns=columns, categorical=categorical, label=label
        )
        context = _prepare_fit(table, measure, scale, seed, outliers)
        schema = context.schema
        if is_frame(centers) and schema.named:
            centers = to_block(centers, expected_features=schema.features)[0].points
        width = (
            None if schema.sparse and hasattr(centers, "tocsr") else context.profile.column_count
        )
        start = validate_centers(to_matrix(centers, "centers"), width, "`centers`")
        return _emit_warnings(
            _fit_with_labels(context, settings, start_from_centers(context, settings, start))
        )


def cluster(
    points: Any,
    k: int | tuple[int, int] | None = None,
    *,
    m: float | None = None,
    scale: str = "auto",
    seed: int = 0,
    measure: Any = None,
    delta: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    accelerate: bool = True,
    shape: str | None = None,
    outliers: str = "auto",
    n_init: int | None = None,
    stability: bool = False,
    columns: Sequence[Hashable] | None = None,
    categorical: Sequence[Hashable] | None = None,
    label: Hashable | None = None,
    weights: Any = None,
    threads: int | None = None,
) -> FuzzyModel:
    """Find soft clusters: merge fine canopies into k centers, then run fuzzy k-means.

    The model's ``notes.choices`` lists each automatic choice with its reason.

    Parameters
    ----------
    points : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        NaN marks a missing value. A data frame's text, date and identifier columns are excluded.
    k : int or (int, int), optional
        The number of clusters, or the lowest and highest to search; by default it is chosen.
    m : float, optional
        The fuzziness exponent, above 1; by default it is chosen from the data.
    delta : float, optional
        The iteration stops when no center moves further, in scaled units. The default is 1e-4
        of the data's spread.
    max_iter : int, default 300
        The maximum number of passes over all rows.
    accelerate : bool, default True
        If False, every pass is exactly one textbook iteration.
    shape : {"auto", "sphere", "ellipsoid", "connected"}, optional
        The shape of the clusters. The default is "auto", which keeps spheres unless another
        shape is clearly better, or "sphere" if `m` or `measure` is given.
    outliers : {"auto", "none"}, default "auto"
        With "auto", rows far from every cluster affect neither the centers nor the automatic
        choices. "none" gives the textbook result.
    n_init : int, optional
        The number of starts to try on the sample; by default it depends on the data's size.
    stability : bool, default False
        Whether to call `FuzzyModel.compute_stability`, which fills ``validity["stability"]``.
    measure : str, class or instance, optional
        The name of a distance measure, or an object with a ``distance(a, b)`` method. The
        default is "cosine" for sparse non-negative points, and otherwise "euclidean".
    scale : str, default "auto"
        How columns are scaled; docs/choices.md describes each method.
    columns : sequence, optional
        The labels of the columns to cluster on; by default they are inferred.
    categorical : sequence, optional
        The labels of text, boolean or coded columns to cluster on. Each category becomes a
        feature named "column=category", and a center holds its share.
    label : optional
        The label of the column that names rows in the report; it is never a feature.
    weights : array-like of shape (n_rows,), optional
        A non-negative weight for each row.
    seed : int, default 0
        Seeds the sample that automatic choices use.
    threads : int, optional
        The number of threads; it does not affect the result.

    Returns
    -------
    FuzzyModel

    Raises
    ------
    InputError
        If a parameter or the points are invalid.
    """
    check_k(k)
    shape = resolve_shape(shape, m, measure)
    settings = FuzzySettings(m, delta, max_iter, accelerate, False, outliers, n_init, shape)
    with parallel.use_threads(threads):
        table = _convert_points(
            points, weights, columns=columns, categorical=categorical, label=label
        )
        check_center_size(k, len(table.schema.features))
        context = _prepare_fit(table, measure, scale, seed, outliers)
        model = _fit_with_labels(context, settings, start_from_canopies(context, settings, k))
        if stability:
            model.compute_stability()
        return _emit_warnings(model)


def update_model(
    model: FuzzyModel,
    points: Any,
    *,
    weights: Any = None,
    delta: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    accelerate: bool = True,
    seed: int = 0,
    threads: int | None = None,
) -> FuzzyModel:
    """Implement `FuzzyModel.update`."""
    settings = FuzzySettings(model.m, delta, max_iter, accelerate, outliers=model.outliers)
    with parallel.use_threads(threads):
        block, schema = model.convert_points(points, weights)
        space = model.space
        context = FitContext.from_dataset(
            InMemoryDataset.from_block(block),
            copy_exclusions(schema, model),
            space.measure,
            space.scaling.method,
            seed,
            outliers=model.outliers,
            inherited_space=space,
        )
        start = start_from_model(context, model)
        updated = _fit_with_labels(context, limit_update(context, settings, start), start)
        return _emit_warnings(record_update(updated, model), stacklevel=4)


def _fit_with_labels(context: FitContext, settings: FuzzySettings, start: Checkpoint) -> FuzzyModel:
    """Fit a model whose `labels` come from the evaluation pass, if the rows are in memory."""
    if not isinstance(context.dataset, InMemoryDataset):
        return fit_fuzzy(context, settings, start)
    labels = None

    def run_evaluation(scan: ClusterSizeScan) -> Any:
        nonlocal labels
        statistics, labels = scan.summarize_with_labels(
            cast(InMemoryDataset, context.dataset).blocks
        )
        return statistics

    model = fit_fuzzy(context, settings, start, run_evaluation=run_evaluation, needs_float64=False)
    return replace(model, labels=labels)


def _convert_points(points: Any, weights: Any, **column_options: Any) -> DatasetInput:
    if isinstance(points, DatasetInput):
        return points
    block, schema = to_block(points, weights, **column_options)
    dataset = InMemoryDataset.from_block(block)
    if schema.passthrough_columns:  # the label column, which splitting a block drops
        names, columns = schema.passthrough_columns, unpack_columns(block.passthrough_columns)
        dataset.blocks = [
            replace(
                part,
                passthrough_columns=pack_columns(
                    names, [column.slice(part.first_row, part.row_count) for column in columns]
                ),
            )
            for part in dataset.blocks
        ]
    return DatasetInput(dataset, schema)


def _prepare_fit(
    table: DatasetInput,
    measure: Any,
    scale: str,
    seed: int,
    outliers: str = "none",
) -> FitContext:
    dataset, schema = table.dataset, table.schema
    check_scale(scale)
    context = FitContext.from_dataset(
        dataset,
        schema,
        None if measure is None else get_measure(measure),
        scale,
        seed,
        outliers=outliers,
    )
    context.diagnostics.reader_notes = list(schema.notes)
    if names := [name for name, role in schema.column_roles.items() if role == ColumnRole.BOOLEAN]:
        context.diagnostics.warnings.append(
            f"{len(names)} boolean column(s), such as {names[0]!r}, were left out; "
            "name them in `categorical=` to cluster on them"
        )
    return context


def _emit_warnings[Fitted: Model](model: Fitted, stacklevel: int = 3) -> Fitted:
    for message in model.notes.warnings:
        warnings.warn(message, ClusteringWarning, stacklevel=stacklevel)
    return model
