"""Reads the model and the cluster lines of an earlier run, from any storage."""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from softcanopy.core.arrays import Points
from softcanopy.core.blocks import Block
from softcanopy.core.schema import Schema
from softcanopy.errors import InputError
from softcanopy.jobs.storage.registry import StorageRegistry
from softcanopy.models.base import Model
from softcanopy.models.cluster_lines import read_cluster_lines
from softcanopy.models.data_sample import DATA_SAMPLE_FILE
from softcanopy.models.files import MODEL_FILE
from softcanopy.models.json_arrays import decode_rows
from softcanopy.tables.sources import Source
lazy from softcanopy.models.persistence import parse_model
lazy from softcanopy.tables.reader import read_blocks


def read_model(
    storages: StorageRegistry, path: str, measure: Any = None, with_sample: bool = False
) -> Model | None:
    """Return the model in the output directory or model file at `path`, or None if absent."""
    resolved = storages.resolve_path(path)
    is_file = resolved.endswith(".json") and storages.get_storage(path).list_directory(resolved)
    model_path = resolved if is_file == [""] else f"{resolved}/{MODEL_FILE}"
    content = storages.read_file(model_path)
    if content is None or (model_path == resolved and b'"centers"' not in content):
        return None
    with_sample &= model_path != resolved
    sample = storages.read_file(f"{resolved}/{DATA_SAMPLE_FILE}") if with_sample else None
    return parse_model(model_path, content, measure, sample)


def require_model(storages: StorageRegistry, path: str, measure: Any) -> Any:
    """Return the model at `path` with its data sample; raise InputError if there is none."""
    if model := read_model(storages, path, measure, with_sample=True):
        return model
    raise InputError(f"{path} holds no {MODEL_FILE}; name the output directory of a finished run")


def list_parts(storages: StorageRegistry, path: str) -> list[Source]:
    """Return the non-empty files at `path`; raise InputError if there are none."""
    if parts := [source for source in storages.list_sources([path]) if source.size]:
        return parts
    raise InputError(f"{path} is empty")


def read_cluster_records(parts: Sequence[Source]) -> list[dict[str, Any]]:
    """Return the cluster lines of all `parts`, sorted by id if every line has one."""
    records = [r for path, stream in iter_streams(parts) for r in read_cluster_lines(path, stream)]
    ids = [record.get("id") for record in records]
    if not all(isinstance(cluster_id, int) for cluster_id in ids):
        return records
    if len(set(ids)) < len(ids):
        raise InputError(
            f"cluster ids repeat beside {parts[0].path}; give one clusters-* directory"
        )
    return sorted(records, key=lambda record: record["id"])


def extract_vectors(records: list[dict[str, Any]], field: str, path: str, width: int = 0) -> Points:
    """Return the vector `field` of each record as a row; `width` applies to sparse vectors."""
    try:
        return decode_rows([record[field] for record in records], width)
    except ValueError, TypeError, AttributeError, KeyError:
        raise InputError(f"the clusters in {path} differ in their {field}'s length") from None


def iter_streams(sources: Sequence[Source]) -> Iterator[tuple[str, BinaryIO]]:
    for source in sources:
        with source.open() as stream:
            yield source.path, stream


def iter_blocks(schema: Schema, sources: Sequence[Source]) -> Iterator[Block]:
    """Parse the files of `schema` in this process, in order."""
    sources_by_path = {source.path: source for source in sources}
    for layout in schema.files:
        with sources_by_path[layout.path].open() as stream:
            yield from (parse() for parse in read_blocks(schema, layout, stream))
