"""The commands as Python functions, on any runner.

Further keyword arguments are the fields of `RunOptions`, such as `runner="hadoop"`.
"""

import math
import os
from dataclasses import asdict, replace
from typing import Any, Self, cast

from softcanopy.core.limits import LARGE_ARRAY_VALUES, MAX_CANOPIES
from softcanopy.core.schema import ColumnRole
from softcanopy.core.settings import (
    DEFAULT_FUZZINESS,
    DEFAULT_MAX_ITER,
    CanopySettings,
    FuzzySettings,
    check_center_size,
    check_k,
    resolve_shape,
)
from softcanopy.errors import InputError
from softcanopy.jobs.backends.base import Backend
from softcanopy.jobs.options import RunOptions
from softcanopy.jobs.reporting import has_matplotlib, read_vocabulary, write_figures, write_report
from softcanopy.jobs.run import PathLike, Paths, Request, open_session
from softcanopy.jobs.storage.base import is_local_path
from softcanopy.models.cluster_lines import format_cluster_lines
from softcanopy.models.files import MODEL_FILE
from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.models.scoring import Selection
lazy from softcanopy.jobs.artifacts.checkpoints import compute_checksum, decode_checkpoint
lazy from softcanopy.jobs.artifacts.initial_clusters import (
    InitialClusters,
    read_initial_clusters,
)
lazy from softcanopy.jobs.artifacts.stored_results import require_model
lazy from softcanopy.models.canopy import CanopyModel
lazy from softcanopy.pipeline.drift import DriftReport
lazy from softcanopy.pipeline.fit_canopy import fit_canopies
lazy from softcanopy.pipeline.fit_fuzzy import fit_fuzzy
lazy from softcanopy.pipeline.fuzzy_start import Checkpoint, start_from_canopies, start_from_centers
lazy from softcanopy.pipeline.update import limit_update, record_update, start_from_model


class AssignedRowCount(int):
    """The number of rows that `assign` wrote, with their comparison to the training rows."""

    drift: DriftReport

    def __new__(cls, drift: DriftReport) -> Self:
        count = super().__new__(cls, drift.row_count)
        count.drift = drift
        return count

    def __getnewargs__(self) -> Any:
        return (self.drift,)


def cluster(
    inputs: Paths,
    out: PathLike,
    k: int | tuple[int, int] | None = None,
    *,
    m: float | None = None,
    delta: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    accelerate: bool = True,
    threshold: float = 0,
    memberships: bool = False,
    top_memberships: int | None = None,
    shape: str | None = None,
    outliers: str = "auto",
    n_init: int | None = None,
    model: PathLike | None = None,
    report: bool = True,
    vocabulary: PathLike | None = None,
    **options: Any,
) -> FuzzyModel:
    """Run MRCanopy, then MRFuzzyKMeans, then assign every row.

    Parameters
    ----------
    inputs : path or sequence of paths
        Files, directories or globs.
    out : path
        The output directory.
    k, m, delta, max_iter, accelerate, shape, outliers, n_init
        As in `softcanopy.cluster`; those that are None are chosen from the data.
    threshold : float
        A row whose best membership is lower gets no cluster, which leaves the clusters' cores.
    memberships : bool
        Whether to write each row's membership of every cluster.
    top_memberships : int, optional
        Write each row's best clusters, up to this many, with their memberships.
    model : path, optional
        An earlier run's output to refit from, as `FuzzyModel.update` does.
    report : bool
        Whether to write report.html, if matplotlib is installed.
    vocabulary : path, optional
        As in `report`.
    **options
        The fields of `RunOptions`.

    Returns
    -------
    FuzzyModel
    """
    run_options = RunOptions(**options)
    resolved_shape = resolve_shape(shape, m, run_options.measure, run_options.mahout)
    settings = FuzzySettings(
        m, delta, max_iter, accelerate, run_options.mahout, outliers, n_init, resolved_shape
    )
    selection = Selection(threshold=threshold, all_scores=memberships, top_count=top_memberships)
    check_k(k)
    with open_session(run_options) as backend:
        terms = read_vocabulary(backend.storages, os.fspath(vocabulary)) if vocabulary else None
        initial, report = None, report and has_matplotlib()
        if model is not None:
            initial, settings = _prepare_update(backend, os.fspath(model), settings, k, shape)
        request = Request(backend, inputs, out, "auto", initial)
        previous = cast(FuzzyModel, initial.model) if initial else None
        fitted = request.execute_command(
            _run_fuzzy_kmeans, settings, selection, k, previous, report
        )
        if report:
            write_report(backend.storages, os.fspath(out), fitted, terms, threshold)
        return fitted


def canopy(
    inputs: Paths,
    out: PathLike,
    t1: float | None = None,
    t2: float | None = None,
    *,
    t3: float | None = None,
    t4: float | None = None,
    cluster_filter: float = 0,
    max_canopies: int = MAX_CANOPIES,
    clustering: bool = False,
    threshold: float = 0,
    memberships: bool = False,
    top_memberships: int | None = None,
    **options: Any,
) -> CanopyModel:
    """Run Canopy clustering.

    Parameters
    ----------
    inputs, out, memberships, top_memberships, **options
        As in `cluster`.
    t1, t2, cluster_filter, max_canopies
        As in `softcanopy.find_canopies`.
    t3, t4 : float, optional
        The reducer's thresholds; by default `t1` and `t2`.
    clustering : bool
        Whether to write each row's nearest canopy.
    threshold : float
        A row whose score is lower gets no canopy.

    Returns
    -------
    CanopyModel
    """
    run_options = RunOptions(**options)
    settings = CanopySettings(t1, t2, t3, t4, cluster_filter, max_canopies, run_options.mahout)
    if run_options.method == "sequential":
        settings = settings.to_sequential()
    selection = Selection(True, threshold, memberships, top_memberships).keep_if(
        bool(clustering or memberships or top_memberships)
    )
    with open_session(run_options) as backend:
        return Request(backend, inputs, out, "none").execute_command(
            _run_canopy, settings, selection
        )


def fkmeans(
    inputs: Paths,
    out: PathLike,
    clusters: PathLike | None = None,
    k: int | tuple[int, int] | None = None,
    *,
    m: float | None = None,
    delta: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    accelerate: bool = True,
    shape: str = "sphere",
    outliers: str = "none",
    n_init: int | None = None,
    clustering: bool = False,
    most_likely: bool = True,
    threshold: float = 0,
    memberships: bool = False,
    top_memberships: int | None = None,
    **options: Any,
) -> FuzzyModel:
    """Run fuzzy k-means from the given `clusters`, or from `k` merged canopies.

    Parameters
    ----------
    inputs, out, memberships, top_memberships, **options
        As in `cluster`.
    clusters : path, optional
        An output directory, a clusters directory or a table of centers; unused if `k` is given.
    k : int, optional
        The number of initial centers to choose.
    m : float, optional
        The fuzziness; by default that of the model in `clusters`, or else 2.
    delta, max_iter, accelerate, shape, outliers, n_init
        As in `softcanopy.cluster`.
    clustering : bool
        Whether to write each row's cluster.
    most_likely, threshold
        As in `assign`.

    Returns
    -------
    FuzzyModel
    """
    run_options = RunOptions(**options)
    settings = FuzzySettings(
        m, delta, max_iter, accelerate, run_options.mahout, outliers, n_init, shape
    )
    selection = Selection(most_likely, threshold, memberships, top_memberships).keep_if(
        bool(clustering or memberships or top_memberships)
    )
    check_k(k)
    if not (clusters or k):
        raise InputError("no initial clusters: give `clusters=`, or `k=` to have them chosen")
    with open_session(run_options) as backend:
        path = os.fspath(clusters or "")
        initial = None if k else read_initial_clusters(backend.storages, path)
        if m is None:
            stored = initial.model if initial else None
            m = stored.m if isinstance(stored, FuzzyModel) else DEFAULT_FUZZINESS
        request = Request(backend, inputs, out, "none", initial)
        if path and k and is_local_path(path) == is_local_path(os.fspath(out)):
            request.protected_paths.append(path)  # Mahout would overwrite this path
        return request.execute_command(
            _run_fuzzy_kmeans, replace(settings, fuzziness=m), selection, k
        )


def assign(
    inputs: Paths,
    model: PathLike,
    out: PathLike,
    *,
    most_likely: bool = True,
    threshold: float = 0,
    memberships: bool = False,
    top_memberships: int | None = None,
    **options: Any,
) -> AssignedRowCount:
    """Assign new rows to the clusters of a stored model.

    Parameters
    ----------
    inputs, out, memberships, top_memberships, **options
        As in `cluster`.
    model : path
        A finished run's output directory, or its model.json.
    most_likely : bool
        If False, a row is written once for each cluster that reaches `threshold`.
    threshold : float
        The minimum membership for a row to be assigned to a cluster.

    Returns
    -------
    int
        The number of rows. Its attribute `drift` compares them with the training rows.
    """
    selection = Selection(most_likely, threshold, memberships, top_memberships)
    with open_session(RunOptions(**options)) as backend:
        request = Request(
            backend, inputs, out, "none", _read_stored_model(backend, os.fspath(model))
        )
        if request.inherited_space is None:
            raise InputError("assign applies the model's own scaling; omit `scale=`")
        return AssignedRowCount(request.execute_command(_run_assignment, selection))


def report(
    out: PathLike,
    *,
    vocabulary: PathLike | None = None,
    threshold: float = 0,
    figures: PathLike | None = None,
    figure_format: str = "svg",
    **options: Any,
) -> str:
    """Write report.html in an output directory.

    Parameters
    ----------
    out : path
        A finished run's output directory.
    vocabulary : path, optional
        A file with the term of each column of sparse input, one a line, or as JSON.
    threshold : float
        The minimum membership of the rows in the profile panels.
    figures : path, optional
        A local directory that also receives each chart as a file.
    figure_format : {"svg", "pdf"}
    **options
        The fields of `RunOptions`.

    Returns
    -------
    str
        The path of the report.
    """
    if not has_matplotlib():
        raise InputError('the report needs matplotlib; install softcanopy with its extra "plot"')
    with open_session(RunOptions(**options)) as backend:
        model = require_model(backend.storages, os.fspath(out), backend.options.measure)
        terms = read_vocabulary(backend.storages, os.fspath(vocabulary)) if vocabulary else None
        if figures:
            write_figures(os.fspath(figures), model, figure_format, threshold)
        return write_report(backend.storages, os.fspath(out), model, terms, threshold)


def _run_canopy(
    request: Request, settings: CanopySettings, selection: Selection | None
) -> CanopyModel:
    with request.open_run(selection, command="canopy", **asdict(settings)) as run:
        context = run.build_fit_context()
        if run.output.finished:
            return cast(CanopyModel, run.read_finished_model())
        model = fit_canopies(context, settings, run.evaluation_runner)
        run.write_results(model, 0)
        return model


def _prepare_update(
    backend: Backend, path: str, settings: FuzzySettings, k: Any, shape: str | None
) -> tuple[InitialClusters, FuzzySettings]:
    """Return the stored model at `path` as initial clusters, and the settings that it implies."""
    initial, options = _read_stored_model(backend, path), backend.options
    if not isinstance(model := initial.model, FuzzyModel):
        raise InputError(f"{path} holds canopies; start from them with fkmeans and `clusters=`")
    given = {"k": k, "m": settings.fuzziness, "scale": options.scale, "shape": shape}
    kept = {"k": model.k, "m": model.m, "scale": initial.scale, "shape": model.shape}
    for name, stored in kept.items():
        if given[name] not in (None, stored):
            raise InputError(f"`model=` keeps the model's {name}, {stored}; omit `{name}=`")
    roles = {role: name for name, role in model.notes.excluded_columns.items()}
    read = replace(options.read, weights=options.read.weights or roles.get(ColumnRole.WEIGHTS))
    backend.options = replace(options, read=read)
    return initial, replace(settings, fuzziness=model.m, shape=model.shape, outliers=model.outliers)


def _read_stored_model(backend: Backend, path: str) -> InitialClusters:
    model = require_model(backend.storages, path, backend.options.measure)
    resolved = backend.storages.resolve_path(path)
    return InitialClusters.from_model(model, path, [resolved, f"{resolved}/{MODEL_FILE}"])


def _run_fuzzy_kmeans(
    request: Request,
    settings: FuzzySettings,
    selection: Selection | None,
    k: int | tuple[int, int] | None,
    previous: FuzzyModel | None = None,
    stability: bool = False,
) -> FuzzyModel:
    """Fit from `previous` if given, else from the request's initial clusters, else from `k`."""
    check_center_size(k, len(request.schema.features))  # sparse columns are counted once read
    initial = request.initial
    centers = initial.centers if initial else None
    checksum = None if centers is None else compute_checksum(centers)
    parameters = {"command": "fuzzy k-means", "k": k, "centres": checksum, **asdict(settings)}
    with request.open_run(selection, **parameters) as run:
        context, saved_state = run.build_fit_context(settings.outliers), run.output.saved_state
        if run.output.finished:
            return cast(FuzzyModel, run.read_finished_model())
        if previous:
            start = start_from_model(context, previous)
            settings = limit_update(context, settings, start)
        elif initial and centers is not None:
            start = start_from_centers(context, settings, centers, initial.scale == "rows")
        elif not saved_state:
            start = start_from_canopies(context, settings, k)
        if saved_state:
            start = decode_checkpoint(saved_state)

        def save_checkpoint(checkpoint: Checkpoint) -> None:
            state = checkpoint.state
            if state.passes or not saved_state:
                centers = context.space.inverse_transform(state.centers)
                lines = format_cluster_lines(state.weights, state.converged_mask, center=centers)
                encoded_state = run.fingerprint.encode_state(checkpoint)
                run.output.write_clusters(state.passes, lines, encoded_state)
                if state.passes > 1 and math.prod(state.parameters.shape) > LARGE_ARRAY_VALUES:
                    run.output.remove_clusters(state.passes - 1)

        model = fit_fuzzy(context, settings, start, save_checkpoint, run.evaluation_runner)
        request.backend.release_input()
        if previous:
            model = record_update(model, previous)
        if stability:
            model.compute_stability()
        run.write_results(model, model.passes)
        return model


def _run_assignment(request: Request, selection: Selection) -> DriftReport:
    assert request.initial is not None and request.initial.model is not None
    with request.open_run(selection, command="assign") as run:
        return run.assign_rows(request.initial.model)
