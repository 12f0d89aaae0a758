"""The steps that all commands share, from validating the input to writing the results."""

import errno
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from softcanopy.core.dataset import Scan
from softcanopy.core.parallel import use_threads
from softcanopy.core.progress import get_listener
from softcanopy.core.schema import Schema
from softcanopy.distances.measures import CustomMeasure
from softcanopy.distances.pairwise import check_sparse_support
from softcanopy.errors import DiskFullError, InputError, RunError
from softcanopy.jobs.artifacts.output_directory import (
    POINTS_DIRECTORY,
    OutputDirectory,
    check_output_path,
)
from softcanopy.jobs.artifacts.stored_results import require_model
from softcanopy.jobs.backends.base import Backend, PackedDataset
from softcanopy.jobs.backends.registry import open_backend
from softcanopy.jobs.exit_status import handle_termination
from softcanopy.jobs.options import RunOptions
from softcanopy.jobs.storage.base import is_local_path
from softcanopy.models.base import Model
from softcanopy.models.scoring import Selection
from softcanopy.preprocessing.profile import ProfileScan, ProfileSummary
lazy from softcanopy.algorithms.canopy.scans import CanopyScan
lazy from softcanopy.algorithms.scans import FuzzyScan
lazy from softcanopy.jobs.artifacts.checkpoints import Fingerprint
lazy from softcanopy.jobs.artifacts.initial_clusters import (
    InitialClusters,
    choose_measure,
    infer_input_schema,
)
lazy from softcanopy.jobs.canopy import MRCanopy
lazy from softcanopy.jobs.fuzzy_kmeans import MRFuzzyKMeans
lazy from softcanopy.jobs.tasks.scan import MRScan
lazy from softcanopy.pipeline.assign import Assignment
lazy from softcanopy.pipeline.drift import DriftReport
lazy from softcanopy.pipeline.evaluate import ClusterSizeScan, EvaluationRunner
lazy from softcanopy.pipeline.prepare import FitContext
lazy from softcanopy.pipeline.update import copy_exclusions

type PathLike = str | os.PathLike[str]
type Paths = PathLike | Sequence[PathLike]


@contextmanager
def open_session(options: RunOptions) -> Iterator[Backend]:
    """Open the back end for one command. SIGTERM raises SystemExit, so that cleanup runs."""
    with (
        handle_termination(lambda signal_number, _: sys.exit(128 + signal_number)),
        use_threads(options.threads),
        open_backend(options, _select_job) as backend,
    ):
        yield backend


def _select_job(scan: Scan[Any]) -> type[MRScan]:
    jobs: dict[type, type[MRScan]] = {CanopyScan: MRCanopy, FuzzyScan: MRFuzzyKMeans}
    return jobs.get(type(scan), MRScan)


class Request:
    """A command's input and settings, validated before any file is written or job started."""

    def __init__(
        self,
        backend: Backend,
        inputs: Paths,
        out: PathLike,
        default_scale: str,
        initial: InitialClusters | None = None,
    ) -> None:
        self.backend, self.initial, options = backend, initial, backend.options
        self.output_path = os.fspath(out)
        paths = [
            os.fspath(p) for p in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)
        ]
        if not paths:
            raise InputError("no input: name a file, a directory or a glob")
        self.schema = schema = infer_input_schema(
            backend.storages, paths, options.read, initial, self.output_path
        )
        if initial and initial.model:
            self.schema = copy_exclusions(schema, initial.model)
        self.measure, self.measure_choice = choose_measure(
            options.measure, options.mahout, schema, initial
        )
        if isinstance(self.measure, CustomMeasure) and self.measure.instance is not None:
            raise InputError('jobs take a custom measure by name, as `measure="module:Class"`')
        # The choice between cosine and Euclidean distance needs the data's profile.
        is_unset = options.measure is None and not (initial or self.measure_choice)
        self.chooses_measure = is_unset and schema.sparse and default_scale == "auto"
        if schema.sparse:
            check_sparse_support(self.measure)
        self.scale, self.inherited_space = options.scale or default_scale, None
        if initial and initial.scale:
            self.scale = _resolve_scale(initial, schema, options.scale)
            self.inherited_space = initial.space if self.scale == initial.scale else None
        if initial:
            centers = initial.get_centers(schema, options.read)
            self.initial = replace(initial, centers=centers, table_sources=())
        self.protected_paths = [file.path for file in schema.files]  # never replaced by the run
        self.protected_paths += initial.read_paths if initial else ()

    def execute_command[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call `function(self, *arguments)` where the back end runs commands."""
        options, storage = self.backend.options, self.backend.storages.get_storage(self.output_path)
        path = storage.resolve_path(self.output_path)
        check_output_path(storage, path, options.overwrite or options.resume)  # before Spark starts
        command = partial(function, self, *arguments)
        return self.backend.run_command(command, self.schema, path)

    @contextmanager
    def open_run(self, selection: Selection | None, **parameters: Any) -> Iterator[Run]:
        """Lock the output directory and parse the input.

        `parameters` are those of the command; a run resumes only if they are unchanged.
        """
        options, storages = self.backend.options, self.backend.storages
        storage = storages.get_storage(self.output_path)
        is_fit = parameters["command"] != "assign"
        output = OutputDirectory(storage, self.output_path, writes_model=is_fit)
        scan: ProfileScan | None = ProfileScan.from_schema(self.schema, options.seed)
        if not is_fit:  # an assignment needs only the columns that occur in sparse input
            scan = ProfileScan(1, 0) if self.schema.sparse else None
        parameters |= {
            "measure": None if self.chooses_measure else self.measure.name,
            "scale": self.scale,
            "seed": options.seed,
            "names": self.schema.features if self.schema.named else (),
            "clusteredPoints": selection and [options.output_format, asdict(selection)],
        }
        fingerprint = Fingerprint.from_schema(parameters | asdict(options.read), self.schema)
        protected_paths = map(storages.resolve_path, self.protected_paths)
        with (
            _translate_disk_errors(output.path),
            output.open(protected_paths, options.overwrite, options.resume),
        ):
            _check_resumable(output, fingerprint, options.overwrite)
            if is_local_path(output.path):
                os.mkdir(output.work_directory, 0o700)
            get_listener().start_stage("reading the input")
            dataset, profile = self.backend.pack_input(self.schema, output.work_directory, scan)
            if not dataset.row_count:
                raise InputError(f"no rows of data in {self.schema.files[0].path}")
            yield Run(self, output, dataset, profile, fingerprint, selection)


@dataclass
class Run:
    """A request whose output directory is locked and whose input is parsed."""

    request: Request
    output: OutputDirectory
    dataset: PackedDataset
    profile: ProfileSummary | None  # computed while the input was parsed
    fingerprint: Fingerprint
    selection: Selection | None  # None if the run writes no clusteredPoints
    _has_clustered_points: bool = False

    def build_fit_context(self, outliers: str = "none") -> FitContext:
        request, options = self.request, self.request.backend.options
        context = FitContext.from_dataset(
            self.dataset,
            request.schema,
            None if request.chooses_measure else request.measure,
            request.scale,
            options.seed,
            outliers=outliers,
            inherited_space=request.inherited_space,
            summary=self.profile,
        )
        context.diagnostics.choices[:0] = filter(None, [request.measure_choice])
        context.diagnostics.reader_notes = list(request.schema.notes)
        self.fingerprint.add_profile(context.profile)
        _check_resumable(self.output, self.fingerprint, options.overwrite)
        return context

    def read_finished_model(self) -> Any:
        """Return the model of a resumed run that had already finished."""
        backend = self.request.backend
        return require_model(backend.storages, self.output.root, backend.options.measure)

    @property
    def evaluation_runner(self) -> EvaluationRunner | None:
        """What a fit runs as its last pass, so that the same pass writes clusteredPoints."""
        return self.write_clustered_points if self.selection else None

    def write_clustered_points(self, scan: ClusterSizeScan) -> Any:
        """Write clusteredPoints, and return the summary of `scan`.

        A fit calls this again if the first summary shows that it had not converged.
        """
        assert self.selection is not None
        get_listener().start_stage("assigning the rows", self.dataset.row_count)
        schema, options = replace(self.request.schema, files=()), self.request.backend.options
        assignment = Assignment(scan, self.selection, schema, options.output_format)
        directory = f"{self.output.root}/{POINTS_DIRECTORY}"
        if self._has_clustered_points:
            self.output.storage.remove_paths([directory])
        self._has_clustered_points = True
        return self.dataset.assign(assignment, directory)

    def assign_rows(self, model: Model) -> DriftReport:
        """Write clusteredPoints for rows that `model` was not fitted on."""
        columns = self.profile.statistics.columns if self.profile else None
        sizes = self.write_clustered_points(ClusterSizeScan(model.create_scorer(columns)))
        return DriftReport.from_sizes(sizes, model)

    def write_results(self, model: Model, iteration: int) -> None:
        """Write the model and last the final clusters, which mark the run finished."""
        self.output.storage.write_files(self.output.root, model.to_files())
        state = self.fingerprint.encode_state()
        self.output.write_clusters(iteration, model.to_cluster_lines(), state, final=True)


@contextmanager
def _translate_disk_errors(directory: str) -> Iterator[None]:
    """Raise DiskFullError, with the path, for a write or a task that ran out of space."""
    try:
        yield
    except (OSError, RunError) as error:
        for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            if os.strerror(code) in str(error):
                candidates = f"{directory} or to the temporary directory {tempfile.gettempdir()}"
                path = getattr(error, "filename", None) or candidates
                message = f"cannot write to {path}: {os.strerror(code)}; free some space"
                raise DiskFullError(message) from error
        raise


def _check_resumable(output: OutputDirectory, fingerprint: Fingerprint, overwrite: bool) -> None:
    if difference := output.saved_state and fingerprint.find_difference(output.saved_state):
        if not (overwrite and output.finished):
            raise InputError(
                f"cannot resume: {difference}; to start again, use `overwrite=True` without "
                "`resume=True`"
            )
        # The run stopped before its first checkpoint, and these are the results to replace.
        output.restart_run()


def _resolve_scale(initial: InitialClusters, schema: Schema, requested_scale: str | None) -> str:
    if initial.space and initial.space.sparse != schema.sparse:
        kinds = ("sparse", "dense") if schema.sparse else ("dense", "sparse")
        raise InputError(f"the input is {kinds[0]}, but the model was made from {kinds[1]} data")
    if requested_scale in (None, initial.scale):
        return str(initial.scale)
    if initial.scale == "rows":
        raise InputError("the initial clusters are in standardized rows; omit `scale=`")
    return str(requested_scale)
