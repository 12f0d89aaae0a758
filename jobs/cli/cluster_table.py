"""The summary's table of the largest clusters, and what sets each apart."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, takewhile

import numpy as np

from softcanopy.core.arrays import Floats, Ints, is_sparse
from softcanopy.models.base import Model
from softcanopy.report.cluster_sizes import find_largest_clusters
from softcanopy.report.column_order import ColumnOrder
from softcanopy.report.feature_statistics import FeatureStatistics, Vocabulary
from softcanopy.report.markup import truncate_label
from softcanopy.report.scored_sample import ScoredSample

WIDTH = 100
MAX_CLUSTERS = 8
MAX_FEATURES_PER_CLUSTER = 8
MAX_HEADING_LENGTH = 18


def format_cluster_table(
    model: Model, sizes: Floats, vocabulary: Vocabulary | None = None
) -> Iterator[str]:
    """Yield the centers in the columns that differ most, then what sets each cluster apart.

    Sparse data have no table of centers. Nor have embeddings, whose single columns mean nothing.
    """
    clusters = find_largest_clusters(sizes, MAX_CLUSTERS)
    sample = ScoredSample.from_model(replace(model, data_sample=None))  # scores no rows
    statistics = FeatureStatistics.from_model(model, sample, vocabulary)
    columns = [["cluster", *map(str, clusters)], ["rows", *(f"{n:,.0f}" for n in sizes[clusters])]]
    remainder = [f"  ... and {model.k - len(clusters):,} more, none larger"] * (
        model.k > MAX_CLUSTERS
    )
    if ColumnOrder.from_model(model, sample).is_embedding:
        yield from _append_texts(columns, "most typical rows", _list_typical_rows(model, clusters))
        yield from remainder
        return
    descriptions = [_describe_cluster(statistics, cluster) for cluster in clusters]
    if is_sparse(statistics.centers):
        yield from [*_append_texts(columns, "set apart by", descriptions), *remainder]
        return
    centers = _select_center_columns(statistics, clusters, WIDTH - 4 - _measure_width(columns))
    ellipsis = " ..." if len(centers) < len(statistics.mean) else ""
    yield from [*(row + ellipsis for row in _align_columns(columns + centers)), *remainder]
    if model.k > 1:
        yield from ["", *_append_texts(columns[:1], "set apart by", descriptions)]


def _describe_cluster(statistics: FeatureStatistics, cluster: int) -> list[str]:
    if statistics.has_terms:
        return statistics.find_top_terms(cluster, MAX_FEATURES_PER_CLUSTER)
    return [
        f"{'high' if value > statistics.mean[column] else 'low'} {statistics.get_name(column, 40)}"
        for column, value in statistics.find_distinctive_features(cluster, MAX_FEATURES_PER_CLUSTER)
    ] or ["nothing: it is near the mean in every column"]


def _list_typical_rows(model: Model, clusters: Ints) -> list[list[str]]:
    rows = model.data_sample.label_summary.typical_rows if model.data_sample else ()
    return [
        [
            truncate_label(label or f"row {number}", 40)
            for c, _, number, label in rows
            if c == cluster
        ]
        for cluster in clusters
    ]


def _append_texts(
    columns: Sequence[Sequence[str]], heading: str, item_lists: Sequence[Sequence[str]]
) -> Iterator[str]:
    """Yield each row of `columns`, followed by as many of its items as fit on the line."""
    for row, items in zip(_align_columns(columns), [[heading], *item_lists], strict=True):
        lines = accumulate(items, "{}, {}".format)
        text = max((line for line in lines if len(row + line) + 2 <= WIDTH), key=len, default="")
        yield f"{row}  {text}".rstrip()


def _select_center_columns(
    statistics: FeatureStatistics, clusters: Ints, max_width: int
) -> list[list[str]]:
    """Return the headings and values of the columns with the highest z-scores, in input order."""
    centers = statistics.centers[clusters]
    z_scores = np.abs(statistics.compute_z_scores(centers, np.arange(centers.shape[1])))
    candidates = np.argsort(-np.nan_to_num(z_scores).max(axis=0), kind="stable")[: WIDTH // 3]
    headings = _truncate_names([statistics.get_name(index, 10 * WIDTH) for index in candidates])
    selected: dict[int, list[str]] = {}
    for index, heading in zip(candidates, headings, strict=True):
        column = [heading, *(statistics.format_value(index, value) for value in centers[:, index])]
        if selected and _measure_width([*selected.values(), column]) > max_width:
            break
        selected[index] = column
    return [selected[index] for index in sorted(selected)]


def _truncate_names(names: Sequence[str], max_length: int = MAX_HEADING_LENGTH) -> list[str]:
    """Truncate the names. Those that would become equal show where they first differ instead."""
    groups = defaultdict(list)
    for name in names:
        groups[truncate_label(name, max_length)].append(name)
    headings: dict[str, str] = {}
    for heading, group in groups.items():
        columns = zip(*group, strict=False)
        start = sum(1 for _ in takewhile(lambda letters: len(set(letters)) == 1, columns))
        start = max(0, start - max_length // 3)
        parts = [f"…{name[start : start + max_length - 2]}…" for name in group]
        distinct = parts if len(set(parts)) == len(parts) else group
        headings |= dict(zip(group, distinct if group[1:] else [heading], strict=True))
    return [headings[name] for name in names]


def _measure_width(columns: Sequence[Sequence[str]]) -> int:
    return sum(max(map(len, column)) + 2 for column in columns)


def _align_columns(columns: Sequence[Sequence[str]]) -> list[str]:
    padded = [[cell.rjust(_measure_width([column])) for cell in column] for column in columns]
    return ["".join(row) for row in zip(*padded, strict=True)]
