"""Infer the syntax of delimited text: its delimiter and its quoting."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from softcanopy.core.schema import WHITESPACE, Dialect
from softcanopy.tables.cells import CellKind, classify_value
from softcanopy.tables.layout import ReadOptions
from softcanopy.tables.quoting import has_backslash_escapes, normalize_quotes
from softcanopy.tables.records import COMMENT, parse_records
from softcanopy.tables.streams import Chunk

_DELIMITERS = "\t;|,"  # a tie goes to the first, as a comma may also be part of a number
_SAMPLE_LINES = 200
_SAMPLE_CELLS = 150


class _DelimiterScore(NamedTuple):
    digit_count: float  # the characters that become numbers, in a typical line
    regular_line_count: int  # the lines with `width` cells
    width: int


def find_modal_width(rows: Sequence[Sequence[str]]) -> int:
    """A tie goes to the later rows, as titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def infer_delimiter(text: str, dialect: Dialect, options: ReadOptions) -> Dialect:
    lines = [line for line in re.split("[\r\n]+", text) if line.strip() and not COMMENT.match(line)]
    # With unbalanced quotes, a cut could fall within a quoted cell.
    sample = "\n".join(lines if _has_unbalanced_quotes(lines) else lines[-_SAMPLE_LINES:])
    declared = re.match(r'"?sep=(.)', text, re.IGNORECASE)
    delimiter = options.delimiter or (
        declared[1] if declared else _choose_delimiter(sample, options)
    )
    if delimiter == WHITESPACE:
        return replace(dialect, delimiter=delimiter)
    padded = all(
        part.count(delimiter + " ") > 0.6 * part.count(delimiter)
        for part in (sample, re.sub(r'"[^"]*"', '""', sample))
    )
    return replace(dialect, delimiter=delimiter, padded=padded)


def infer_quoting(head: Chunk, dialect: Dialect) -> Dialect:
    """Add the escape style, and the pattern of a complete row that `normalize_quotes` needs."""
    if has_backslash_escapes(head.data, dialect):
        dialect = replace(dialect, quoting="backslash")
    text = normalize_quotes(head.data, dialect)[0].decode()
    lines = re.split("[\r\n]+", text)[-_SAMPLE_LINES:]
    balanced = "\n".join(line for line in lines if not _has_unbalanced_quotes([line]))
    rows = [record.cells for record in parse_records(balanced, dialect)]
    width = find_modal_width(rows or [[]])
    rows = [row for row in rows if len(row) == width][-max(3, _SAMPLE_CELLS // (width or 1)) :]
    return replace(dialect, numeric_mask=mask_numeric_columns(rows, classify_value))


def mask_numeric_columns(
    rows: Sequence[Sequence[str]], classify: Callable[[str], CellKind]
) -> tuple[bool, ...]:
    """Mark the columns that have a number, and no more words than numbers."""
    columns = (list(map(classify, cells)) for cells in zip(*rows, strict=True))
    return tuple(kinds.count("number") >= max(1, kinds.count("word")) for kinds in columns)


def _has_unbalanced_quotes(lines: Sequence[str]) -> bool:
    return any(line.count('"') % 2 for line in lines)


def _choose_delimiter(sample: str, options: ReadOptions) -> str:
    # An unbalanced quote opens a cell of several lines, or is an ordinary character.
    is_unbalanced = _has_unbalanced_quotes(sample.split("\n"))
    styles = {options.quoting, "none"} if is_unbalanced else {options.quoting}

    def compute_score(delimiter: str) -> _DelimiterScore:
        return max(_score_delimiter(sample, delimiter, quoting) for quoting in styles)

    candidates = [delimiter for delimiter in _DELIMITERS if delimiter in sample]
    if options.decimal == "," and '"' not in sample and "," in candidates:
        candidates.remove(",")
    scores = {delimiter: compute_score(delimiter) for delimiter in candidates}
    scores = {delimiter: score for delimiter, score in scores.items() if score.width > 1}
    # A tab leaves a single column intact.
    best = max(scores, key=lambda delimiter: scores[delimiter].digit_count, default="\t")
    if " " not in sample and "\t\t" not in sample:
        return best
    spaced, score = compute_score(WHITESPACE), scores.get(best) or compute_score(best)
    line_gain = spaced.regular_line_count - score.regular_line_count
    if not score.digit_count:
        is_spaced = spaced.digit_count > 0 and (best not in scores or line_gain >= 0)
    elif best == "\t":  # tabs that align columns come in runs
        is_spaced = line_gain > 0 and spaced.digit_count >= score.digit_count
    else:  # 1,5 2,5
        is_spaced = line_gain >= 0 and spaced.digit_count > 2 * score.digit_count
        is_spaced = is_spaced and ", " not in sample and bool(re.search(r",\d+ +-?\d+,", sample))
    return WHITESPACE if is_spaced else best


def _score_delimiter(sample: str, delimiter: str, quoting: str | None) -> _DelimiterScore:
    dialect = Dialect(delimiter=delimiter, padded=delimiter != WHITESPACE, quoting=quoting)
    rows = [record.cells for record in parse_records(sample, dialect)]
    if not rows:
        return _DelimiterScore(0, 0, 0)
    width = find_modal_width(rows)
    if width == 1 and len(rows) < 20:  # titles can outnumber the rows of a small table
        width = max(len(row) for row in rows[len(rows) // 2 :])
    regular = [row for row in rows if len(row) == width]
    probed = regular[-max(3, _SAMPLE_CELLS // width) :]
    digits = sum(len(c.strip()) for row in probed for c in row if classify_value(c) == "number")
    return _DelimiterScore(digits / len(probed) * len(regular) / len(rows), len(regular), width)
