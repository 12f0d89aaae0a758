"""Summarize a block's label column and categorical features by cluster."""

import numpy as np

from softcanopy.core.arrays import Ints, to_dense
from softcanopy.core.blocks import Block
from softcanopy.core.schema import ColumnRole, Schema, find_category_ranges
from softcanopy.models.label_summary import (
    MAX_LABEL_LENGTH,
    MAX_TABULATED_VALUES,
    Crosstab,
    LabelSummary,
    count_codes,
    find_typical_rows,
)
from softcanopy.models.scoring import RowScores
lazy from softcanopy.tables import arrow
lazy from softcanopy.tables.writer import get_row_labels

MAX_CLUSTERS = 1000  # the report lists far fewer, and the summary grows with k


def summarize_labels(
    schema: Schema, block: Block, parent: Block, scores: RowScores, k: int
) -> LabelSummary:
    """`parent` is the block that `block` was split from, which holds the passthrough columns."""
    if k > MAX_CLUSTERS:
        return LabelSummary()
    crosstabs: dict[str, Crosstab | None] = {}
    for name, columns in find_category_ranges(schema.features, schema.categories).items():
        if len(columns) <= MAX_TABULATED_VALUES:
            indicators = to_dense(block.points)[:, columns] == 1
            codes = np.where(indicators.any(axis=1), indicators.argmax(axis=1), -1)
            crosstabs[name] = count_codes(schema.categories[name], codes, scores.clusters, k)
    roles = [schema.column_roles.get(name) for name in schema.passthrough_columns]
    if ColumnRole.LABEL not in roles:
        return LabelSummary(crosstabs=crosstabs)
    position, start = roles.index(ColumnRole.LABEL), block.first_row - parent.first_row
    name = schema.passthrough_columns[position]
    column = arrow.unpack_columns(parent.passthrough_columns)[position]
    crosstabs[name] = _count_labels(column.slice(start, block.row_count), scores.clusters, k)
    indices = find_typical_rows(scores.clusters, scores.distances)
    labels = [label[:MAX_LABEL_LENGTH] for label in get_row_labels(schema, parent, indices + start)]
    fields = (scores.clusters[indices], scores.distances[indices], block.first_row + indices + 1)
    typical_rows = list(zip(*(values.tolist() for values in fields), labels, strict=True))
    return LabelSummary(name, typical_rows, crosstabs)


def _count_labels(column: arrow.Array, clusters: Ints, k: int) -> Crosstab | None:
    encoded = arrow.to_strings(column).dictionary_encode()
    if len(encoded.dictionary) > MAX_TABULATED_VALUES:
        return None
    codes = arrow.to_numpy(encoded.indices).astype(np.int64)
    return count_codes(encoded.dictionary.to_pylist(), codes, clusters, k)
