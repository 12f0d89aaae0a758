"""Whether the columns form a series, such as sampling times, or the axes of an embedding."""

import re
from dataclasses import dataclass

import numpy as np

from softcanopy.core.arrays import Floats, divide_safely, stack_rows, to_dense
from softcanopy.models.base import Model
from softcanopy.report.scored_sample import ScoredSample

MIN_SERIES_COLUMNS = 6
MIN_EMBEDDING_COLUMNS = 32
MIN_ADJACENT_CORRELATION = 0.5  # the mean correlation of adjacent columns that marks a series
_SECONDS_PER_UNIT = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hr": 3600, "d": 86_400}
_NUMBERED_NAME = re.compile(r"(.*?)((?:^-)?\d{1,15}(?:\.\d+)?)(\D*)", re.DOTALL)


@dataclass(frozen=True)
class ColumnOrder:
    is_series: bool = False
    is_embedding: bool = False  # numbered, unordered columns, which mean nothing one by one
    positions: Floats | None = None  # each column's time, if the names give one
    axis_label: str = ""

    @classmethod
    def from_model(cls, model: Model, sample: ScoredSample) -> ColumnOrder:
        width = len(model.features)
        if model.space.sparse or width < MIN_SERIES_COLUMNS:
            return cls()
        numbers, label = parse_column_numbers(model.features)
        is_index = numbers is not None and bool((np.diff(numbers) == 1).all())
        is_smooth = model.space.scaling.method == "rows" or _is_autocorrelated(sample)
        is_vector = model.features[0].endswith("[0]")
        if is_index and not is_smooth and (is_vector or width >= MIN_EMBEDDING_COLUMNS):
            return cls(is_embedding=True)
        if numbers is None or not model.has_feature_names:
            return cls(is_smooth)
        # Accession numbers such as GSM81204 ascend too, but lie far from zero.
        is_time = not label or numbers[0] <= np.ptp(numbers)
        return cls(True, False, numbers if is_time else None, label)


def parse_column_numbers(names: tuple[str, ...]) -> tuple[Floats | None, str]:
    """Return the last number in each name, or None unless they ascend; and the text around it.

    Mixed time units, as in "30min" and "2h", are converted to the last column's unit.
    """
    matches = [match for name in names if (match := _NUMBERED_NAME.fullmatch(name))]
    if len(matches) < len(names):
        return None, ""
    numbers = np.array([float(match[2]) for match in matches])
    units = [match[3].strip(" _").lower() for match in matches]
    if set(units) <= _SECONDS_PER_UNIT.keys():
        numbers *= [_SECONDS_PER_UNIT[unit] / _SECONDS_PER_UNIT[units[-1]] for unit in units]
    label = " ".join(filter(None, (part.strip(" _.-[]") for part in matches[-1].group(1, 3))))
    return (numbers, label) if (np.diff(numbers) > 0).all() else (None, "")


def _is_autocorrelated(sample: ScoredSample) -> bool:
    rows = to_dense(stack_rows([sample.points, sample.centers]))
    rows = np.nan_to_num(divide_safely(rows - np.nanmean(rows, axis=0), np.nanstd(rows, axis=0)))
    adjacent, distant = ((rows[:, lag:] * rows[:, :-lag]).mean() for lag in (1, rows.shape[1] // 2))
    return bool(adjacent > max(MIN_ADJACENT_CORRELATION, distant + 0.1))
