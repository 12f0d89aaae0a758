"""The functions on DataFrames. Executors convert Arrow batches as any other data frame."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
lazy from pyspark import TaskContext
lazy from pyspark.sql import types

from softcanopy import api
from softcanopy.core.arrays import to_csr
from softcanopy.core.dataset import DatasetInput
from softcanopy.errors import InputError
from softcanopy.models.base import Model
from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.spark.dataset import SparkDataset, encode_blocks
from softcanopy.tables.block_store import KeyedBlock
from softcanopy.tables.in_memory import to_block
from softcanopy.tables.writer import rename_conflicts

_PREVIEW_ROWS = 1000


def cluster(
    dataframe: Any,
    k: int | None = None,
    *,
    columns: Sequence[str] | None = None,
    categorical: Sequence[str] = (),
    label: str | None = None,
    weights: str | None = None,
    **options: Any,
) -> FuzzyModel:
    """Find soft clusters in a DataFrame. The driver receives only a sample of its rows.

    Parameters
    ----------
    dataframe : pyspark.sql.DataFrame
        Its features are numeric columns, or an array or MLlib vector column. They are inferred
        from the first 1,000 rows, as for a file.
    k : int, optional
        The number of clusters; by default it is chosen from the data.
    columns : sequence of str, optional
        The only columns to cluster on.
    categorical : sequence of str, optional
        Columns to cluster on as categories. Finding their values costs one Spark job each.
    label : str, optional
        A column that is not a feature, and that names rows in the report.
    weights : str, optional
        The name of the column that holds each row's weight.
    **options
        As in `softcanopy.cluster`. A custom `measure` is given as "module:Class".

    Returns
    -------
    FuzzyModel
    """
    if weights is not None and not (isinstance(weights, str) and weights in dataframe.columns):
        raise InputError(f"`weights=` must name a column of the DataFrame, got {weights!r}")
    if not isinstance(options.get("measure", ""), str):
        raise InputError('Spark takes a custom measure by name, as `measure="module:Class"`')
    aliases = dict(
        zip(dataframe.columns, (aliased := _rename_by_position(dataframe)).columns, strict=True)
    )
    categorical = [categorical] if isinstance(categorical, str) else categorical
    parts = [aliased, *(aliased.dropDuplicates([aliases[n]]) for n in categorical if n in aliases)]
    preview = pa.concat_tables(part.limit(_PREVIEW_ROWS).toArrow() for part in parts)
    preview = preview.rename_columns(dataframe.columns).drop_columns([weights] if weights else [])
    _, schema = to_block(preview, columns=columns, categorical=categorical, label=label)
    features = [name for name in preview.column_names if name not in schema.column_roles]
    names = [*features, *filter(None, [label, weights])]
    convert = partial(
        to_block, expected_features=schema.features or None, columns=features, label=label
    )
    selected = aliased.select(*(aliases[name] for name in names))
    rows = selected.mapInArrow(
        partial(_convert_batches, convert, names, weights), "record binary"
    ).rdd
    dataset = SparkDataset(rows.map(lambda row: bytes(row[0])))
    try:
        dataset.load_blocks()
        return api.cluster(DatasetInput(dataset, schema), k, **options)
    finally:
        dataset.release_blocks()


def assign(model: Model, dataframe: Any, *, memberships: bool = False) -> Any:
    """Return `dataframe` with each row's cluster. Spark computes it lazily, on the executors.

    Parameters
    ----------
    model : FuzzyModel or CanopyModel
    dataframe : pyspark.sql.DataFrame
        The model's features are found by name.
    memberships : bool, default False
        Whether to add the array column `memberships`, with a value for every cluster.

    Returns
    -------
    pyspark.sql.DataFrame
        The columns of `dataframe`, then `cluster`, `membership`, `distance` and `outlier`, which
        are null for a row with no values. An input column with one of these names gets the
        suffix "_input".
    """
    if len(preview := dataframe.limit(_PREVIEW_ROWS).toArrow()):
        model.predict(preview)  # reports missing features now, and without Spark's stack trace
    results = {
        "cluster": types.LongType(),
        "membership": types.DoubleType(),
        "distance": types.DoubleType(),
        "outlier": types.BooleanType(),
    } | ({"memberships": types.ArrayType(types.DoubleType())} if memberships else {})
    schema = dataframe.toDF(*rename_conflicts(dataframe.columns, list(results))).schema
    schema = types.StructType([*schema, *(types.StructField(*item) for item in results.items())])
    function = partial(_assign_batches, model, dataframe.columns, schema.names, memberships)
    return _rename_by_position(dataframe).mapInArrow(function, schema)


def _convert_batches(
    convert: Callable[..., Any], names: list[str], weights: str | None, batches: Iterator[Any]
) -> Iterator[Any]:
    def iter_blocks() -> Iterator[KeyedBlock]:
        split = str(TaskContext.get().partitionId())
        for table in (pa.table(batch.columns, names) for batch in batches if len(batch)):
            block, _ = convert(table, table[weights].to_numpy() if weights else None)
            yield KeyedBlock(split, block.with_norms())

    for record in encode_blocks(iter_blocks()):
        yield pa.record_batch({"record": pa.array([record], pa.binary())})


def _assign_batches(
    model: Model,
    input_names: list[str],
    names: list[str],
    with_matrix: bool,
    batches: Iterator[Any],
) -> Iterator[Any]:
    for batch in filter(len, batches):
        block, _ = model.convert_points(pa.table(batch.columns, input_names))
        scorer = model.create_scorer(to_csr(block.points).indices if model.space.sparse else None)
        scores = scorer.score_block(block, with_matrix)
        null_mask = scores.clusters < 0
        results = [
            pa.array(scores.clusters, pa.int64(), mask=null_mask),
            pa.array(scores.best_memberships, pa.float64(), mask=null_mask),
            pa.array(scores.distances, pa.float64(), mask=null_mask),
            pa.array(scorer.detect_outliers(scores), mask=null_mask),
        ]
        if scores.memberships is not None:
            offsets = np.arange(len(batch) + 1, dtype=np.int32) * model.k
            values = pa.array(scores.memberships.ravel(), pa.float64())
            results.append(pa.ListArray.from_arrays(offsets, values, mask=pa.array(null_mask)))
        yield pa.record_batch([*batch.columns, *results], names=names)


def _rename_by_position(dataframe: Any) -> Any:
    """Name the columns by position, as `mapInArrow` reads a dot in a name as a field access."""
    return dataframe.toDF(*(f"column_{index}" for index in range(len(dataframe.columns))))
