"""Detect a row of totals: by its label, or by values that are the sums of the other rows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import pyarrow.compute as pc

from softcanopy.core.arrays import Bools, Floats
from softcanopy.core.schema import Schema
from softcanopy.errors import InputError
from softcanopy.tables.validation import RowError
lazy from softcanopy.tables import arrow

type _ColumnStatistics = Any  # preprocessing.profile.ColumnStatistics, of a later layer

_TOTAL_LABEL = r"(?i)^\W*((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|totale|totaal)\W*$"
_SUMMARY_LABEL = _TOTAL_LABEL + r"|^\W*(average|mean|median)\W*$"
_TOLERANCE = 1e-4  # spreadsheets save totals as they display them
_MIN_TERMS = 10  # a sum of fewer, such as 3 = 1 + 2, may be a coincidence
_FIX = (
    "remove it (`skip_footer=1` drops a file's last line), "
    "or give `keep_totals=True` to read it as data"
)


def is_summary_label(label: str) -> bool:
    """Return whether a label under a table announces totals or averages."""
    return re.match(_SUMMARY_LABEL, label) is not None


def is_totals_row(values: Sequence[float], rows_above: Sequence[Sequence[float]]) -> bool:
    """Return whether at least two of a last row's `values` are the sums of their columns."""
    if len(rows_above) < _MIN_TERMS:
        return False
    row, terms = np.array(values), np.array(rows_above)
    has_terms = ((0 < terms[-3:]) & (terms[-3:] < row)).all(axis=0)
    return bool((has_terms & _mask_totals(row, np.nansum(terms, axis=0) + row)).sum() > 1)


def reject_total_labels(labels: arrow.Array) -> None:
    """Raise a `RowError` for the first cell that labels a row of totals."""
    matches = pc.match_substring_regex(labels, _TOTAL_LABEL)
    if matches.true_count:
        row = arrow.find_first_true(matches)
        raise RowError(row, f"{labels[row].as_py()!r} seems to label a row of totals; {_FIX}")


def reject_totals(statistics: _ColumnStatistics, schema: Schema) -> None:
    """Find an unlabeled row of totals beyond the preview in the statistics of each column.

    Where a column's values have one sign, their total is the value of the largest magnitude.
    """
    first = schema.files[0] if schema.files else None
    # Only delimited text has a numeric mask.
    if first is None or not first.dialect.numeric_mask or first.dialect.keep_totals:
        return
    weight, mean = statistics.weight, statistics.mean
    minimum, maximum = statistics.minimum, statistics.maximum
    has_one_sign = (maximum > minimum) & ((minimum >= 0) | (maximum <= 0))
    extreme = np.where(minimum >= 0, maximum, minimum)
    with np.errstate(all="ignore"):
        other_squares = statistics.sum_of_squares / extreme**2 + weight * (mean / extreme) ** 2 - 1
    is_total = _mask_totals(extreme, weight * mean) & (other_squares < 1 / _MIN_TERMS)
    columns = np.flatnonzero(has_one_sign & is_total)
    if len(columns) > max(1, has_one_sign.sum() / 2):
        source = first.path if len(schema.files) == 1 else "the input"
        raise InputError(
            f"{source} has a row that is the sum of all the others, with "
            f"{extreme[columns[0]]:.12g} in column {schema.features[columns[0]]!r}; {_FIX}"
        )


def _mask_totals(values: Floats, column_sums: Floats) -> Bools:
    """A column's total is half of the sum that includes it."""
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(column_sums / values - 2) < _TOLERANCE)
