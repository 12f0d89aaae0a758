"""Initial clusters from an output directory, a clusters directory, Mahout's files or a table."""

import json
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from softcanopy.core.arrays import Points, stack_rows
from softcanopy.core.diagnostics import Choice
from softcanopy.core.schema import Schema
from softcanopy.core.settings import MAHOUT_MEASURE
from softcanopy.distances.measures import EUCLIDEAN, CustomMeasure, Measure, get_measure
from softcanopy.errors import InputError
from softcanopy.jobs.artifacts.output_directory import find_final_clusters, find_output_paths
from softcanopy.jobs.artifacts.ownership import STATE_FILE
from softcanopy.jobs.artifacts.stored_results import (
    extract_vectors,
    iter_blocks,
    iter_streams,
    list_parts,
    read_cluster_records,
    read_model,
)
from softcanopy.jobs.storage.registry import StorageRegistry
from softcanopy.models.base import Model
from softcanopy.models.files import MODEL_FILE
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.tables.inference.schema import infer_schema
from softcanopy.tables.layout import ReadOptions
from softcanopy.tables.sources import Source
lazy from softcanopy.mahout.clusters import read_clusters
lazy from softcanopy.pipeline.fuzzy_start import validate_centers


@dataclass(frozen=True)
class InitialClusters:
    """Centers to start from, and the settings that were stored with them."""

    path: str
    read_paths: Sequence[str]  # the run must not replace these
    centers: Points | None = None  # None for a table, which is matched to the input's columns
    table_sources: Sequence[Source] = ()
    measure: Measure | None = None
    scale: str | None = None
    features: tuple[str, ...] | None = None
    has_feature_names: bool = False
    model: Model | None = None

    @classmethod
    def from_model(cls, model: Model, path: str, read_paths: Sequence[str]) -> InitialClusters:
        return cls(
            path,
            read_paths,
            model.stored_centers,
            measure=model.space.measure,
            scale=model.space.scaling.method,
            features=model.features or None,
            has_feature_names=model.has_feature_names,
            model=model,
        )

    @property
    def space(self) -> FeatureSpace | None:
        return self.model.space if self.model else None

    def get_centers(self, schema: Schema | None, options: ReadOptions) -> Points:
        """Return the (k, features) centers, validated against the input's `schema`."""
        centers = self._read_table(schema, options) if self.centers is None else self.centers
        if schema is None:
            return validate_centers(centers, centers.shape[1], self.path)
        return validate_centers(centers, None if schema.sparse else len(schema.features), self.path)

    def _read_table(self, input_schema: Schema | None, input_options: ReadOptions) -> Points:
        # The header and the skipped lines are inferred anew, as they may differ from the input's.
        options = ReadOptions(
            encoding=input_options.encoding, decimal=input_options.decimal, whole_files=True
        )
        schema = infer_schema(self.table_sources, options)
        if input_schema and input_schema.named and schema.named:
            schema = infer_schema(self.table_sources, options, input_schema.features)
        elif input_schema and (columns := _match_by_position(schema, input_schema)):
            schema = infer_schema(self.table_sources, replace(options, columns=columns))
        return stack_rows([block.points for block in iter_blocks(schema, self.table_sources)])


def read_initial_clusters(storages: StorageRegistry, path: str) -> InitialClusters:
    resolved = storages.resolve_path(path)
    if model := read_model(storages, path):
        model_path = resolved if resolved.endswith(".json") else f"{resolved}/{MODEL_FILE}"
        return InitialClusters.from_model(model, path, [model_path])
    directory = find_final_clusters(storages.get_storage(path), path)
    try:
        parts = list_parts(storages, path if directory == resolved else directory)
        if not (head := next(filter(None, (p.read_range(0, 256).strip() for p in parts)), b"")):
            raise InputError(f"{path} is empty")
    except InputError as error:
        raise InputError(f"no initial clusters for `clusters=`: {error}") from None
    part_paths = [storages.resolve_path(source.path) for source in parts]
    if head.startswith(b"SEQ") and b"org.apache.mahout" in head and b"ClusterWritable" in head:
        clusters = read_clusters(iter_streams(parts))
        measure = get_measure(clusters.measure, trusted=False)
        return InitialClusters(path, part_paths, clusters.stack_centers(), measure=measure)
    if not head.startswith(b"{"):
        return InitialClusters(path, part_paths, table_sources=parts)
    directory = posixpath.dirname(part_paths[0])
    state = storages.read_file(f"{directory}/{STATE_FILE}")
    model = read_model(storages, posixpath.dirname(directory)) if state else None
    width = model.space.width if model else 0
    centers = extract_vectors(read_cluster_records(parts), "center", path, width)
    if model:
        return replace(InitialClusters.from_model(model, path, part_paths), centers=centers)
    if not state:
        return InitialClusters(path, part_paths, centers)
    parameters = json.loads(state)["parameters"]
    return InitialClusters(
        path,
        part_paths,
        centers,
        measure=parameters["measure"] and get_measure(parameters["measure"], trusted=False),
        scale=parameters["scale"],
        features=tuple(parameters["names"]) or None,
        has_feature_names=bool(parameters["names"]),
    )


def infer_input_schema(
    storages: StorageRegistry,
    paths: Sequence[str],
    options: ReadOptions,
    initial: InitialClusters | None,
    output_path: str = "",
) -> Schema:
    """Infer the schema of the files at `paths`, in path order, less the output of any run.

    The features are those of `initial`, if it names any.
    """
    sources = sorted(storages.list_sources(paths), key=lambda source: source.path)
    if output_path:
        resolved = [storages.resolve_path(source.path) for source in sources]
        arguments = list(map(storages.resolve_path, paths))
        excluded = find_output_paths(
            storages, resolved, arguments, storages.resolve_path(output_path)
        )
        sources = [s for s, path in zip(sources, resolved, strict=True) if path not in excluded]
    if not sources:
        raise InputError(f"{paths[0]} holds only output of softcanopy; name the data files")
    if initial:
        return infer_schema(sources, options, initial.features, initial.has_feature_names)
    return infer_schema(sources, options)


def choose_measure(
    requested: Any, mahout: bool, schema: Schema | None, initial: InitialClusters | None = None
) -> tuple[Measure, Choice | None]:
    """Return the measure, and the reason for it unless it is `requested` or Euclidean."""
    measure: Measure = EUCLIDEAN
    reason = ""
    if requested is not None:
        measure = get_measure(requested)
    elif initial and initial.measure:
        measure, reason = initial.measure, "stored with the initial clusters"
    elif mahout or (schema and schema.mahout):
        cause = "" if mahout else ", as the input is Mahout's"
        measure = get_measure(MAHOUT_MEASURE)
        reason = f"Mahout's default{cause}; thresholds are squared distances"
    if isinstance(measure, CustomMeasure):
        measure.implementation  # noqa: B018  (an invalid class fails before any job starts)
    return measure, Choice("measure", measure.name, reason, "measure") if reason else None


def _match_by_position(schema: Schema, input_schema: Schema) -> tuple[str, ...]:
    """Return the feature columns of a table of centers, or () if the inferred ones apply.

    The table holds either the features alone, or all of the input's columns.
    """
    layout, input_layout = schema.files[0], input_schema.files[0]
    indices_by_width = {
        len(input_layout.names): input_layout.features,
        len(input_schema.features): tuple(range(len(input_schema.features))),
    }
    indices = indices_by_width.get(len(layout.names), layout.features)
    if schema.sparse or indices == layout.features:
        return ()
    return tuple(layout.names[index] for index in indices)
