"""Classify and parse cells of text: numbers, markers of missing values, and words."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softcanopy.tables import arrow
from softcanopy.tables.arrow import Array
from softcanopy.tables.validation import RowError

type CellKind = Literal["number", "missing", "word"]

MISSING_MARKERS = (
    "",
    "NA",
    "NaN",
    "?",
    "N/A",
    "#N/A",
    "<NA>",
    "null",
    "None",
    "\\N",
    "..",
    ".",
    "-",
    "–",
    "—",
)

NUMBER_LIKE_MARKERS = frozenset(m for m in MISSING_MARKERS if m.startswith(("-", ".")))

BOOLEAN_WORDS = frozenset(("true", "false"))

_LOWERCASE_MISSING_MARKERS = frozenset(marker.lower() for marker in MISSING_MARKERS)
_SPACES = " \u00a0\u2009\u202f"
_CURRENCY = "(?:[A-Z]{0,2}[$]|[€£¥₹₩₽]|USD|EUR|GBP|CHF)"
_VECTOR = r"[\[{](?=[^\d]*\d)(?:[\d\s,.eE+()-]++|(?i:nan|inf|null|none)|np\.\w+)*+[\]}]"


def _build_number_pattern(decimal: str, thousands: str) -> str:
    """Use the syntax that Python and Arrow share, so that inference and parsing agree."""
    group = f"[{thousands}'’{_SPACES}]"
    integer = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    digits = f"(?:{integer}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    unit = f"(?:[{_SPACES}]?(?:{_CURRENCY}|%))?"
    before = f"(?:{_CURRENCY}[{_SPACES}]*)?"
    signed = f"(?:{before}[+−-]?|[+−-]{before}){digits}{unit}"
    return f"^(?:{signed}|{before}[(]{before}{digits}{unit}[)])$"  # (12) is -12


_NUMBER = {
    ".": _build_number_pattern(".", ","),
    ",": _build_number_pattern(",", "."),
    None: _build_number_pattern(".", ""),
}
_WITH_POINT, _WITH_COMMA = re.compile(_NUMBER["."]).match, re.compile(_NUMBER[","]).match


def classify_cell(cell: str, missing: Sequence[str] = ()) -> CellKind:
    """Accept either decimal mark. Infinity is a number, which the parser rejects by its line."""
    cell = cell.strip()
    if cell.lower() in _LOWERCASE_MISSING_MARKERS or cell in missing:
        return "missing"
    return (
        "number"
        if _parse_float(cell) is not None or _WITH_POINT(cell) or _WITH_COMMA(cell)
        else "word"
    )


def classify_value(cell: str, missing: Sequence[str] = ()) -> CellKind:
    """Like `classify_cell`, but a boolean or a vector also counts as a number."""
    cell = cell.strip()
    is_value = cell.lower() in BOOLEAN_WORDS or is_vector(cell)
    return "number" if is_value else classify_cell(cell, missing)


def is_vector(cell: str) -> bool:
    """Recognize a list of numbers as JSON, Python, NumPy or PostgreSQL prints it."""
    return cell[:1] in "[{" and re.fullmatch(_VECTOR, cell) is not None


def _parse_float(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell)
    except ValueError:
        return None


def estimate_value(cell: str) -> float:
    """Parse a plain number for inference; return NaN for any other cell."""
    value = _parse_float(cell.replace(",", "."))
    return float("nan") if value is None else value


def normalize_name(name: str) -> str:
    """Remove differences of letter case, spacing and Unicode normal form."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def detect_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark that most unambiguous cells use, or None. 1,234 is ambiguous."""
    balance = 0
    for cell in cells:
        if "." in cell or "," in cell:
            balance += bool(_WITH_POINT(cell.strip())) - bool(_WITH_COMMA(cell.strip()))
            if abs(balance) > 5:
                break
    return None if balance == 0 else "." if balance > 0 else ","


def mask_missing(cells: Array, missing: Sequence[str] = ()) -> Array:
    """Replace the markers of a missing value, in any letter case, with null."""
    markers = arrow.from_strings([*_LOWERCASE_MISSING_MARKERS, *map(str.lower, missing)])
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), markers), pa.nulls(1, pa.string())[0], cells)


def parse_numbers(
    cells: Array, name: str, decimal: str | None = ".", missing: Sequence[str] = ()
) -> Array:
    """Convert strings to float64, and missing values to null. Raises `RowError` for a word.

    A column of only true and false becomes 1 and 0.
    """
    cells = mask_missing(pc.utf8_trim_whitespace(cells), missing)
    if decimal != ",":
        try:
            return cells.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    words = pc.invert(pc.match_substring_regex(cells, _NUMBER[decimal]))
    if words.true_count:
        lowercase = pc.utf8_lower(cells)
        digits = pc.index_in(lowercase, arrow.from_strings(["false", "true"]))
        if digits.null_count == cells.null_count:
            return digits.cast(pa.float64())
        row = arrow.find_first_true(words)
        raise RowError(row, _describe_invalid_number(cells[row].as_py(), name, decimal))
    digits = pc.replace_substring_regex(cells, "[(−]", "-")
    digits = pc.replace_substring_regex(digits, f"{_CURRENCY}|[^0-9eE{decimal or '.'}-]", "")
    numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    _reject_mixed_percentages(cells, numbers, name)
    return numbers


def _describe_invalid_number(cell: str, name: str, decimal: str | None) -> str:
    prefix = f"column {name!r} holds {cell[:60]!r}"
    if _WITH_POINT(cell) or _WITH_COMMA(cell):
        conflict = (
            f"but the decimal mark is {decimal!r}" if decimal else "whose marks are ambiguous"
        )
        return f'{prefix}, {conflict}; correct it, or give `decimal="."` or `decimal=","`'
    return (
        f"{prefix}, which is not a finite number; correct it, declare it a missing value with "
        "`missing=`, or list the column in `ignore=` or `categorical=`"
    )


def _reject_mixed_percentages(cells: Array, numbers: Array, name: str) -> None:
    """Percentages are read as written, so beside 12% a plain 0.5 could be 0.5% or 50%."""
    has_percent = pc.match_substring(cells, "%")
    if has_percent.true_count and has_percent.false_count:
        nonzero = np.abs(arrow.to_points([numbers])[:, 0]) > 0
        is_percent = arrow.to_numpy(pc.and_kleene(has_percent, has_percent.is_valid()))
        if (nonzero & is_percent).any() and (nonzero & ~is_percent).any():
            row = int(max((nonzero & is_percent).argmax(), (nonzero & ~is_percent).argmax()))
            reason = f"column {name!r} holds {cells[row].as_py()!r}, and mixes percentages"
            raise RowError(row, f"{reason} with plain numbers; write them all one way")
