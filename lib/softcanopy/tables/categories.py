"""Categorical columns, which become one feature of 0 or 1 for each category."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow.compute as pc

from softcanopy.core.arrays import Floats
from softcanopy.errors import InputError
from softcanopy.tables import arrow
from softcanopy.tables.arrow import Array
from softcanopy.tables.cells import BOOLEAN_WORDS, MISSING_MARKERS

MAX_CATEGORIES = 1000

_MISSING_CATEGORIES = frozenset(MISSING_MARKERS) - {"None"} | {"nan"}  # "None" is a usual category


def collect_categories(
    names: Sequence[str], batches: Iterable[Sequence[Array]], missing: Sequence[str] = ()
) -> dict[str, tuple[str, ...]]:
    """Return the sorted categories of the columns `names`, whose values come in batches."""
    found: dict[str, set[str]] = {name: set() for name in names}
    for columns in batches:
        for name, column in zip(names, columns, strict=True):
            cells = pc.unique(arrow.to_strings(column))[: 10 * MAX_CATEGORIES].to_pylist()
            found[name].update(filter(None, (_normalize_category(c, missing) for c in cells)))
            if len(found[name]) > MAX_CATEGORIES:
                raise InputError(
                    f"column {name!r} has over {MAX_CATEGORIES:,} distinct values; group them, or "
                    "remove it from `categorical=`"
                )
    if empty := [name for name, categories in found.items() if not categories]:
        raise InputError(f"column {empty[0]!r} has no values; remove it from `categorical=`")
    return {name: tuple(sorted(values, key=_get_sort_key)) for name, values in found.items()}


def encode_categories(column: Array, categories: Sequence[str], missing: Sequence[str]) -> Floats:
    """Return (rows, categories) indicators. A missing or unseen category gives a row of NaN."""
    encoded = arrow.to_strings(column).dictionary_encode()
    indices = {category: index for index, category in enumerate(categories)}
    cells = encoded.dictionary.to_pylist()
    codes = np.array([indices.get(_normalize_category(cell, missing), -1) for cell in cells], int)
    codes = codes[arrow.to_numpy(encoded.indices)]
    indicators: Floats = np.where(codes >= 0, codes == np.arange(len(categories))[:, None], np.nan)
    return indicators.T


def _normalize_category(cell: str, missing: Sequence[str]) -> str:
    """Spell a value as every format does: True and true, or 2 and 2.0, are one category."""
    cell = cell.strip()
    if cell in _MISSING_CATEGORIES or cell in missing:
        return ""
    if cell.lower() in BOOLEAN_WORDS:
        return cell.lower()
    integer = cell.removesuffix(".0")
    return integer if integer.removeprefix("-").isdecimal() else cell


def _get_sort_key(category: str) -> tuple[int, str]:
    """Sort integer codes numerically, after the words."""
    return len(category) * category.isdecimal(), category
