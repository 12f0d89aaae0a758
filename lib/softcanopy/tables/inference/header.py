"""Find the header, the first row and the last row of a table in the head of a text file."""

import io
import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, takewhile

from softcanopy.core.schema import WHITESPACE, Dialect
from softcanopy.tables.cells import (
    CellKind,
    classify_cell,
    classify_value,
    estimate_value,
    is_vector,
)
from softcanopy.tables.inference.dialect import find_modal_width, mask_numeric_columns
from softcanopy.tables.inference.footer import find_padded_remarks
from softcanopy.tables.inference.totals import is_summary_label, is_totals_row
from softcanopy.tables.layout import ReadOptions
from softcanopy.tables.records import COMMENT, Record, check_quotes, parse_records
from softcanopy.tables.streams import Chunk
from softcanopy.tables.validation import check_width

_SAMPLE_CELLS = 150
_MIN_COMPARISON_ROWS = 10  # to tell that a line of numbers is unlike the rest
_YEARS = range(1800, 2200)
_ORANGE_ROLES = {"class", "meta", "ignore", "weight"}  # on the third line of its .tab files


@dataclass(frozen=True)
class TableBounds:
    header: list[str] | None
    rows: list[Record]
    width: int
    skip_lines: int  # within the chunk
    footer_lines: int
    notes: list[str]


class TableFinder:
    """Classifies lines by their cells in the columns that are numeric further down."""

    def __init__(self, head: Chunk, dialect: Dialect, options: ReadOptions) -> None:
        self.head, self.dialect, self.options = head, dialect, options
        text = head.decode()
        self.lines = io.StringIO(text, newline="").readlines()
        self.all_records = parse_records(text, dialect)
        self.records = [r for r in self.all_records if not COMMENT.match(self._get_text(r))]
        rows = [record.cells for record in self.records]
        # Booleans and vectors locate a table only if it has no other numbers.
        self.classify = classify_value
        if any("number" in map(classify_cell, row) for row in rows[-30:]):
            self.classify = classify_cell
        with_numbers = [row for row in rows[-30:] if "number" in map(self._classify_cell, row)]
        self.width = find_modal_width(with_numbers or rows or [[]])
        check_width(head.path, self.width)
        regular_rows = [row for row in with_numbers if len(row) == self.width]
        self.sample_rows = regular_rows[-max(5, _SAMPLE_CELLS // max(self.width, 1)) :]
        mask = mask_numeric_columns(self.sample_rows, self._classify_cell)
        self.numeric_columns = [column for column, is_numeric in enumerate(mask) if is_numeric]

    def find_bounds(self, is_complete: bool) -> TableBounds:
        """`is_complete` says that the head is the whole file, and so includes any footer."""
        # The head may end within a long quoted cell, but hardly within one of the first rows.
        for record in self.records[: None if is_complete or len(self.records) < 3 else -1]:
            check_quotes(self.head, record, self.lines, self.dialect)
        header, start = self._find_header()
        rows = self.records[start:]
        footer: list[Record] = []
        if is_complete and self.options.skip_footer is None:
            end = self._find_footer(rows)
            rows, footer = rows[:end], rows[end:]
        skipped = [r for r in self.records[:start] if not header or r.line != header.line]
        notes = [self._describe_skipped_lines(lines) for lines in (skipped, footer) if lines]
        if header and self._count_kinds(header.cells)["number"] and self.options.header is None:
            notes.append(
                f"took the numbers in line {self._get_line_number(header)} for column names"
            )
        names = self._get_names(header) if header else None
        last_filled = len("".join(self.lines).rstrip().encode().splitlines()) if footer else 0
        return TableBounds(
            names,
            [row for row in rows if not header or row.cells != header.cells],
            max(self.width, len(names or ())),
            max(
                self.records[start - 1].last_line if start else 0, header.last_line if header else 0
            ),
            last_filled - footer[0].line + 1 if footer else 0,
            notes,
        )

    def _find_header(self) -> tuple[Record | None, int]:
        """Return the header, and the index of the first data record."""
        options, records = self.options, self.records
        has_header = True if options.header_rows else options.header
        if options.header_rows == 0:
            has_header = False
        if not records:
            return None, 0
        if not self.numeric_columns:
            kinds = {self._classify_cell(cell) for cell in records[0].cells if cell.strip()}
            named = kinds == {"word"} if has_header is None else has_header
            return (records[0], 1) if named else (None, 0)

        above = list(takewhile(lambda record: not self._is_data(record), records))
        may_have_titles = options.skip_rows is None
        headers = [
            record for record in above[: None if may_have_titles else 1] if self._is_header(record)
        ]
        if headers and has_header is not False:
            index = records.index(max(headers, key=self._rank_header))
        else:
            index = self._count_titles(above) if may_have_titles else 0
            if has_header is False or index == len(records):
                return None, index
            if not has_header and not self._is_numeric_header(index):
                self._reject_short_header(index)
                return self._find_commented_header(index), index
        if options.header_rows:
            after = records[index].last_line + options.header_rows - 1
            return records[index], sum(record.line <= after for record in records)
        return records[index], self._skip_subheaders(index + 1, len(above))

    def _is_data(self, record: Record) -> bool:
        count = self._count_kinds(record.cells)
        full = len(record.cells) > self.numeric_columns[-1]
        return (
            full
            and 2 * count["number"] > len(self.numeric_columns)
            and not self._is_size_line(record)
        )

    def _is_size_line(self, record: Record) -> bool:
        """Some programs start with the numbers of rows and columns."""
        cells = [cell.strip() for cell in record.cells]
        return (
            record is self.records[0]
            and len(cells) != self.width
            and 1 < len(cells) <= 3
            and all(map(str.isdecimal, cells))
            and int(cells[1]) == self.width
            and (self.width > 3 or len(self.records) > _MIN_COMPARISON_ROWS)
        )

    def _is_header(self, record: Record) -> bool:
        names = self._get_names(record)
        if len(names) <= self.numeric_columns[-1]:
            return False
        if self.dialect.delimiter == WHITESPACE and len(names) != self.width:
            return False
        words = self._count_kinds(names)["word"]
        unnamed_index = self.numeric_columns[0] == 0 and not names[0]
        return words > 0 and 2 * (words + unnamed_index) > len(self.numeric_columns)

    def _rank_header(self, record: Record) -> tuple[bool, int, int, bool]:
        """Names fill the width and are distinct, unlike units and groups; a title is prose."""
        names = self._get_names(record)
        prose = sum(bool(re.match(r" |\d|.*:$", cell)) for cell in record.cells)
        is_adjacent = bool("".join(self.lines[record.last_line : record.last_line + 1]).strip())
        return len(names) == self.width, len(set(names) - {""}), -prose, is_adjacent

    def _get_names(self, record: Record) -> list[str]:
        names = [cell.strip() for cell in record.cells]
        text = self._get_text(record)
        if self.dialect.delimiter == WHITESPACE and len(names) > self.width:
            spaced = re.split(r"\s{2,}|\t", text)  # names of several words
            names = spaced if len(spaced) == self.width else names
        if len(names) == self.width - 1 and (self.dialect.delimiter != "," or text[0] == '"'):
            # R and pandas leave out the heading of the row names.
            labels = [row[0] for row in self.sample_rows if row != record.cells]
            counted = all(b - a == 1 for a, b in pairwise(map(estimate_value, labels)))
            filled = all(row[-1].strip() for row in self.sample_rows)
            if (
                filled
                and len(set(labels)) == len(labels)
                and (counted or self.numeric_columns[:1] != [0])
            ):
                return ["", *names]
        return names

    def _count_titles(self, above: list[Record]) -> int:
        """Return the number of records that precede a table without a header of words."""
        for index in reversed(range(len(above))):
            cells = above[index].cells
            count = self._count_kinds(cells)
            if len(cells) == self.width:
                is_title = (
                    0 in self.numeric_columns
                    and self._classify_cell(cells[0]) == "word"
                    and count["missing"]
                )
            else:
                kinds = list(map(self._classify_cell, cells))
                # A label with an unquoted delimiter in it leaves the row's numbers at its end.
                shifted = (
                    len(cells) > self.width and "word" not in kinds[-len(self.numeric_columns) :]
                )
                is_title = (
                    "word" in kinds and not shifted and (count["word"] or not count["number"])
                )
            if is_title or self._is_size_line(above[index]):
                return index + 1
        return 0

    def _reject_short_header(self, start: int) -> None:
        """Decimal commas in a comma-separated file look like more columns than names."""
        if not start or self.dialect.delimiter == WHITESPACE:
            return
        above, first = self.records[start - 1], self.records[start]
        names = above.cells
        one_number = re.fullmatch(r"-?\d+,\d+", self._get_text(first))
        could_be_one = one_number is not None and names[0][:1].isalpha()
        if above.last_line + 1 == first.line and (len(names) > 1 or could_be_one):
            if all(self._classify_cell(name) == "word" and name == name.lstrip() for name in names):
                raise self.head.make_error(
                    above.line,
                    f"the header has {len(names)} name(s), but the rows have {self.width} cells; "
                    'correct it, give `decimal=","` if 1,5 is one number, or skip a title '
                    f"with `skip_rows={self._get_line_number(above)}`",
                )

    def _find_commented_header(self, start: int) -> Record | None:
        """numpy.savetxt writes the header as a comment."""
        index = self.all_records.index(self.records[start])
        if index and COMMENT.match(text := self._get_text(comment := self.all_records[index - 1])):
            for record in parse_records(text.lstrip("# \t"), self.dialect):
                header = comment._replace(cells=record.cells)
                if len(record.cells) == self.width and self._is_header(header):
                    return header
        return None

    def _is_numeric_header(self, index: int) -> bool:
        """Return whether years, times or pandas' 0, 1, 2 name the columns."""
        record, below = self.records[index], self.records[index + 1 :]
        values = self._get_increasing_integers(record.cells)
        if len(values) < 2 or not below:
            return False
        is_range = values == list(range(len(values)))
        if is_range and not record.cells[0].strip() and below[0].cells[0] == "0":
            return True  # a saved data frame, with its index
        steps = {b - a for a, b in pairwise(values)}
        if steps in ({1}, {5}, {10}) and all(value in _YEARS for value in values):
            if estimate_value(below[0].cells[-1]) not in _YEARS:
                return (
                    len(below) >= _MIN_COMPARISON_ROWS
                    or self._classify_cell(record.cells[0]) == "word"
                )
        outside, fractional = self._compare_with_rows_below(index)
        if len(below) < _MIN_COMPARISON_ROWS:  # as in a file with one point a column
            has_row_labels = all(self._classify_cell(row.cells[0]) == "word" for row in below)
            has_blank_corner = has_row_labels and not record.cells[0].strip()
            return len(values) > 7 and (has_blank_corner or fractional and steps == {1})
        if is_range and (fractional or len(values) > 7):
            return True
        if outside and fractional and len(values) > 3:
            return True
        if len(values) > 2 and (is_range or outside or fractional and len(values) > 4):
            reason = "these rising numbers could be column names or a row of data"
            raise self.head.make_error(
                record.line, f"{reason}; give `header=True` or `header=False`"
            )
        return False

    def _skip_subheaders(self, start: int, first_data: int) -> int:
        """Skip the lines of units, types or sampling times under the names."""
        for index in range(start, first_data):
            cells = self.records[index].cells
            count = self._count_kinds(cells)
            if count["number"]:
                break
            filled = [cell.strip() for cell in cells if cell.strip()]
            bracketed = any(re.fullmatch(r"[\[(].*[\])]", cell) for cell in filled)
            bracketed = bracketed and not any(map(is_vector, filled))
            dashes = not "".join(filled).strip("-–—=")  # a rule, or "no unit" throughout
            roles = set(filled) <= _ORANGE_ROLES and index == start > 1
            if count["word"] > 1 or count["word"] and bracketed or dashes or roles:
                start = index + 1
        return start + self._is_axis(start)

    def _is_axis(self, index: int) -> bool:
        """Return whether a line under the names gives each column's time, dose or wavelength."""
        below = self.records[index + 1 : index + 1 + _MIN_COMPARISON_ROWS]
        if (
            len(below) < _MIN_COMPARISON_ROWS
            or len(values := self._get_monotone_values(self.records[index])) < 5
        ):
            return False
        outside, fractional = self._compare_with_rows_below(index)
        if outside and fractional and all(value.is_integer() for value in values):
            return True
        if outside and 2 * sum(bool(self._get_monotone_values(record)) for record in below) < len(
            below
        ):
            raise self.head.make_error(
                self.records[index].line,
                "these numbers run in order and are unlike the rows below, so they could be part "
                "of the header; give its number of lines with `header_rows=` (1 if these are data)",
            )
        return False

    def _get_monotone_values(self, record: Record) -> list[float]:
        """Return the record's numbers if they are strictly monotonic."""
        cells = [record.cells[i].strip() for i in self.numeric_columns if i < len(record.cells)]
        values = [estimate_value(cell) for cell in cells if self._classify_cell(cell) == "number"]
        steps = [b - a for a, b in pairwise(values)]
        return values if all(s > 0 for s in steps) or all(s < 0 for s in steps) else []

    def _get_increasing_integers(self, cells: list[str]) -> list[int]:
        found = [cells[i].strip() for i in self.numeric_columns if i < len(cells)]
        found = [cell for cell in found if self._classify_cell(cell) == "number"]
        values = [int(cell) for cell in found if cell.isdecimal() and len(cell) < 10]
        is_increasing = len(values) == len(found) and all(a < b for a, b in pairwise(values))
        return values if is_increasing else []

    def _compare_with_rows_below(self, index: int) -> tuple[bool, bool]:
        """Return whether a record is far outside their range, and whether they are fractional."""
        below = [r.cells for r in self.records[index + 1 : index + 200] if self._is_data(r)]
        cells, columns = self.records[index].cells, self.numeric_columns[-20:]
        outside = fractional = 0
        for column in columns:
            values = [estimate_value(row[column]) for row in below]
            values = [value for value in values if math.isfinite(value)]
            if values and column < len(cells):
                low, high, tested = min(values), max(values), estimate_value(cells[column])
                outside += not low - (high - low) / 2 <= tested <= high + (high - low) / 2
                fractional += 2 * sum(value % 1 != 0 for value in values) > len(values)
        return 2 * outside > len(columns), 2 * fractional > len(columns)

    def _find_footer(self, rows: list[Record]) -> int:
        """Return the number of rows above the totals and remarks under the table."""
        end = find_padded_remarks(rows, self.dialect) if self.numeric_columns else len(rows)
        for index in range(end - 1, 0, -1):
            cells = rows[index].cells
            count = self._count_kinds(cells)
            if (
                self.numeric_columns
                and not self.options.keep_totals
                and self._is_total(rows, index)
            ):
                end = index
            elif count["number"] or not self.numeric_columns or self.width == 1:
                break
            elif end == index + 1 and self._classify_cell(cells[0]) == "word":
                alone = not "".join(cells[1:]).strip()
                if len(cells) <= self.numeric_columns[-1] or alone and count["word"]:
                    end = index
        return find_padded_remarks(rows[:end], self.dialect) if self.numeric_columns else end

    def _is_total(self, rows: list[Record], index: int) -> bool:
        cells = rows[index].cells
        column, label = next((i, cell) for i, cell in enumerate(cells) if cell.strip())
        if is_summary_label(label):  # unless it is a category
            return all(row.cells[column : column + 1] != [label] for row in rows[:index])
        if not self._is_data(rows[index]):
            return False
        *above, last = (
            [estimate_value(row.cells[column]) for column in self.numeric_columns[:4]]
            for row in rows[: index + 1]
            if len(row.cells) > self.numeric_columns[-1]
        )
        return is_totals_row(last, above)

    def _count_kinds(self, cells: list[str]) -> Counter[str]:
        """Count the kinds of cell in the numeric columns."""
        return Counter(
            self._classify_cell(cells[i]) if i < len(cells) else "missing"
            for i in self.numeric_columns
        )

    def _classify_cell(self, cell: str) -> CellKind:
        return self.classify(cell, self.dialect.missing)

    def _get_text(self, record: Record) -> str:
        return self.lines[record.line - 1].strip()

    def _get_line_number(self, record: Record) -> int:
        return self.head.lines_before + record.line

    def _describe_skipped_lines(self, skipped: list[Record]) -> str:
        lines = [str(self._get_line_number(record)) for record in skipped]
        location = ", ".join(lines) if len(lines) < 5 else f"{lines[0]} to {lines[-1]}"
        start = " ".join(self._get_text(skipped[0]).split())[:40]
        return f"skipped line{'s' * (len(lines) > 1)} {location}, starting {start!r}"
