"""Fast computation of `values ** exponent` for non-negative values."""

import math
from functools import cache, lru_cache

import numpy as np

from softcanopy.core.arrays import Floats

_MAX_EXPONENT = 64  # beyond this exponent, `exp2(log2)` is the fastest method
_MAX_SQUARE_ROOTS = 4
_INDEX_BITS = 8  # of the mantissa, in a table's index
_TABLE_SPACING = 2.0**-_INDEX_BITS
_MAX_ERROR_EPSILONS = {4: 1, 8: 90}  # by item size; about that of exp2(log2) on small values
_CHUNK_VALUES = 2**16


def compute_power(values: Floats, exponent: float, out: Floats | None = None) -> Floats:
    """Return the power in `out`; `values` itself for exponent 1.

    `out` may be `values` only if `exponent` is a power of 2.
    """
    result: Floats = values
    if root_count := _count_square_roots(exponent):
        for _ in range(root_count):
            result = out = np.sqrt(result, out=out)
        return result
    if not _is_small_integer(exponent):
        result = np.log2(values, out=out)
        result *= exponent
        return np.exp2(result, out=result)
    for bit in f"{round(exponent):b}"[1:]:
        result = out = np.square(result, out=out)
        if bit == "1":
            result *= values
    return result


def compute_fast_power(values: Floats, exponent: float, may_overwrite: bool = False) -> Floats:
    """Use the fastest method for this size and processor; the last two digits can vary.

    `may_overwrite` lets repeated squaring work in `values`, which halves the memory traffic.
    """
    if may_overwrite and _is_small_integer(exponent) and round(exponent).bit_count() == 1:
        return compute_power(values, exponent, out=values)
    is_table_faster = (
        values.size >= _CHUNK_VALUES // 8
        and exponent <= _MAX_EXPONENT
        and not _is_small_integer(exponent)
        and not _count_square_roots(exponent)
    )
    return (compute_table_power if is_table_faster and _is_exp2_scalar() else compute_power)(
        values, exponent
    )


@np.errstate(all="ignore")
def compute_table_power(values: Floats, exponent: float) -> Floats:
    """x ** p = h ** p * (1 + r) ** p, where h is x truncated to its leading bits and r = x / h - 1.

    A table has the first factor, and a few binomial terms give the second. 1 stays exactly 1,
    and subnormal values count as 0.
    """
    dtype = values.dtype
    table, (highest, *lower) = (
        _build_table(exponent, dtype),
        _compute_binomial_coefficients(exponent, dtype)[::-1],
    )
    remainder_bits = np.finfo(dtype).nmant - _INDEX_BITS
    source, result = values.reshape(-1), np.empty(values.size, dtype)
    for start in range(0, values.size, _CHUNK_VALUES):
        chunk, series = source[start : start + _CHUNK_VALUES], result[start : start + _CHUNK_VALUES]
        leading_bits = chunk.view(f"i{dtype.itemsize}") & (-1 << remainder_bits)
        remainders = chunk / leading_bits.view(dtype)
        np.fmin(remainders, 1 + _TABLE_SPACING, out=remainders)  # 0 / 0
        remainders -= 1
        np.multiply(remainders, highest, out=series)
        for coefficient in lower:
            series += coefficient
            series *= remainders
        series += 1
        leading_bits >>= remainder_bits
        series *= table.take(leading_bits, mode="wrap", out=remainders)
    return result.reshape(values.shape)


def _is_small_integer(exponent: float) -> bool:
    nearest = round(exponent)
    is_cheap = 1 <= nearest <= _MAX_EXPONENT or nearest.bit_count() == 1
    return is_cheap and math.isclose(exponent, nearest, rel_tol=1e-14)


def _count_square_roots(exponent: float) -> int:
    """Return n if `exponent` is `2 ** -n` for a small positive n, and otherwise 0."""
    mantissa, power = math.frexp(exponent)
    return 1 - power if mantissa == 0.5 and 0 < 1 - power <= _MAX_SQUARE_ROOTS else 0


@cache
def _is_exp2_scalar() -> bool:
    """numpy vectorizes float64 `exp2` only with AVX-512, where it is faster than the table."""
    target = np.lib.introspect.opt_func_info("^exp2$").get("exp2", {}).get("dd", {})
    return target.get("current", "baseline").startswith("baseline")


@lru_cache(4)
def _build_table(exponent: float, dtype: np.dtype) -> Floats:
    """Return the power of every float with `_INDEX_BITS` mantissa bits, indexed by bit pattern."""
    info = np.finfo(dtype)
    octaves = (np.arange(2**info.nexp, dtype=f"i{dtype.itemsize}") << info.nmant).view(dtype)
    table = np.outer(octaves.astype(float) ** exponent, np.arange(1, 2, _TABLE_SPACING) ** exponent)
    table[-1, 1:] = np.nan
    return table.reshape(-1).astype(dtype)


def _compute_binomial_coefficients(exponent: float, dtype: np.dtype) -> list[float]:
    """Return the significant coefficients of r, r ** 2, ... in (1 + r) ** exponent."""
    terms, max_error = [exponent], _MAX_ERROR_EPSILONS[dtype.itemsize] * np.finfo(dtype).eps
    while abs(terms[-1]) * _TABLE_SPACING ** len(terms) > max_error:
        terms.append(terms[-1] * (exponent - len(terms)) / (len(terms) + 1))
    return terms[:-1] or terms
