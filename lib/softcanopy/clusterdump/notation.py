"""Format numbers, vectors and clusters as Mahout prints them."""

import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal, localcontext
from itertools import islice

import numpy as np

from softcanopy.core.arrays import Floats, Ints
from softcanopy.mahout.records import ClusterRecord, Vector

_PREFIXES = {"canopy": ("C", "C"), "fuzzy": ("SC", "SV"), "kmeans": ("CL", "VL")}


def format_java_double(value: float) -> str:
    """Java's Double.toString: the shortest digits, with an exponent outside 0.001 to 1e7."""
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(float(value))
    number = Decimal(repr(float(value)))
    if not number.is_finite():
        return str(number)
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    return f"{'-' * (value < 0)}{digits[0]}.{digits[1:] or 0}E{number.adjusted()}"


def format_three_decimals(values: Floats) -> list[str]:
    """Round like Java: the shortest decimal form, half away from zero, not the binary value."""
    is_small = np.abs(values) < 1e9
    magnitudes = np.where(is_small, np.abs(values), 0).astype(np.float64)
    thousandths = np.floor(magnitudes * 1000)
    # A value's shortest form is a tie exactly if the value is the double nearest to that tie.
    thousandths += magnitudes >= (thousandths + 0.5) / 1000
    rounded = np.copysign(thousandths / 1000, values)
    texts = ("%.3f " * len(values) % tuple(rounded.tolist())).split()
    with localcontext(rounding=ROUND_HALF_UP):
        for index in np.flatnonzero(~is_small):
            texts[index] = f"{Decimal(repr(float(values[index]))):.3f}"
    return texts


def format_vectors(vectors: Sequence[Vector], terms: Mapping[int, str] | None = None) -> list[str]:
    """Omit exact zeros, and print indices unless the nonzero entries are a contiguous prefix."""
    nonzero = [vector.find_nonzero() for vector in vectors]
    entries = iter(format_three_decimals(np.concatenate([[], *(values for _, values in nonzero)])))
    return [
        _join_entries(vector, indices, list(islice(entries, len(indices))), terms)
        for vector, (indices, _) in zip(vectors, nonzero, strict=True)
    ]


def _join_entries(
    vector: Vector, indices: Ints, entries: list[str], terms: Mapping[int, str] | None
) -> str:
    is_contiguous = not entries or indices[-1] == len(entries) - 1
    if (
        terms is not None
        or not is_contiguous
        or vector.indices is not None
        and len(entries) < vector.size
    ):
        labels = terms or {}
        entries = [
            f"{labels.get(i, i)}:{c}" for i, c in zip(indices.tolist(), entries, strict=True)
        ]
    text = f"[{', '.join(entries)}]"
    return f"{vector.name} = {text}" if vector.name else text


def format_cluster(cluster: ClusterRecord, terms: Mapping[int, str] | None = None) -> str:
    prefix = _PREFIXES[cluster.kind][bool(cluster.converged)]
    center, radius = format_vectors(
        [cluster.center, cluster.radius or Vector(0, np.zeros(0))], terms
    )
    return f"{prefix}-{cluster.id}{{n={math.floor(cluster.count)} c={center} r={radius}}}"
