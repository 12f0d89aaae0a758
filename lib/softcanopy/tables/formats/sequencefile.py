"""Mahout's SequenceFiles of vectors. Each vector's name or key is the passthrough column `id`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from softcanopy.core.arrays import is_sparse, to_csr
from softcanopy.core.blocks import Block
from softcanopy.core.schema import ColumnRole, FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.tables import arrow
from softcanopy.tables.features import pack_passthrough
from softcanopy.tables.formats.base import BlockParser, OpenFile
from softcanopy.tables.inference.preview import FilePreview
from softcanopy.tables.streams import Readable
from softcanopy.tables.validation import check_points, check_sparse_values, locate_row_errors
lazy from softcanopy.mahout.vectors import VectorBatch, read_vectors


def can_read(file: OpenFile) -> bool:
    return re.match(rb"SEQ[\x01-\x08]", file.stream.start) is not None


def read_preview(file: OpenFile) -> FilePreview:
    first = next(read_vectors(file.stream, file.layout.path), None)
    if first is None or is_sparse(first.points):
        preview = FilePreview(file.layout, empty=first is None, sparse=True)
    else:
        preview = FilePreview.from_matrix(file.layout, first.points.shape[1])
    return replace(preview, vector_roles={"id": ColumnRole.ID}, mahout=True)


def read_blocks(
    schema: Schema, layout: FileLayout, stream: Readable, byte_range: range
) -> Iterator[BlockParser]:
    rows_before = 0
    for batch in read_vectors(stream, layout.path):
        yield partial(_build_block, schema, layout, batch, rows_before)
        rows_before += len(batch.ids)


def _build_block(schema: Schema, layout: FileLayout, batch: VectorBatch, rows_before: int) -> Block:
    points, ids = batch.points, arrow.from_strings(batch.ids)
    with locate_row_errors(layout.path, rows_before):
        if schema.sparse:
            points = to_csr(points)
            check_sparse_values(points.data, points.indices, points.indptr)
        else:
            if points.shape[1] != len(schema.features):
                sizes = f"{points.shape[1]} values, but the first have {len(schema.features)}"
                raise InputError(f"{layout.path} has vectors of {sizes}")
            points = points.toarray(order="F") if is_sparse(points) else np.asfortranarray(points)
            check_points(points, schema.features)
    return Block(points, None, pack_passthrough(schema, layout, [ids], len(ids)))
