"""The description of the input that the driver infers and sends to the tasks.

Fields hold only plain values, so that the records serialize generically.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

WHITESPACE = " "  # as a delimiter: any run of spaces and tabs


class ColumnRole(StrEnum):
    """What a column contains, or why it is not a feature.

    The values are stored in model.json. A deserialized role is a plain string, so compare
    roles with `==`.
    """

    NUMERIC = "numbers"
    TEXT = "text"
    NAME = "name"  # text whose values are all distinct
    ID = "id"
    INDEX = "index"
    LABEL = "label"
    DATE = "date"
    UNITS = "numbers with units"
    BOOLEAN = "true or false"
    NESTED = "nested"
    EMPTY = "empty"
    BLANK = "blank"  # neither a name nor values: a doubled or trailing delimiter
    PARTITION = "partition"
    WEIGHTS = "weights"
    NOT_IN_VECTOR = "not in the vectors"
    IGNORED = "ignored"
    NOT_SELECTED = "not in --columns"
    NOT_IN_MODEL = "not in the model"


@dataclass(frozen=True)
class Dialect:
    """The syntax of a text file."""

    encoding: str | None = None  # None is UTF-8
    delimiter: str = ","
    padded: bool = False  # spaces follow each delimiter
    quoting: str | None = None  # see ReadOptions.quoting
    decimal: str | None = "."  # None is a point, in a file where 1,234 is ambiguous
    missing: tuple[str, ...] = ()  # additional markers of a missing value
    has_number_like_markers: bool = True  # False if the first rows have none, such as "-" or "."
    skip_lines: int = 0  # titles and headers
    footer_lines: int = 0
    keep_totals: bool = False
    has_comments: bool = True  # whether a line that starts with # may be a comment
    line_bytes: int = 100  # the mean length of a line
    numeric_mask: tuple[bool, ...] = ()  # which cells of a typical line are numbers


@dataclass(frozen=True)
class FileLayout:
    """Everything that a task needs to read one file. Column indices start at 0."""

    path: str
    size: int
    splittable: bool = False  # whether any line start is a split point
    format: str = "text"
    compression: str | None = None
    split_offsets: tuple[int, ...] = ()  # the split points of a binary format
    dialect: Dialect = Dialect()
    metadata: tuple[Any, ...] = ()  # what the format's preview passes to its parser
    transposed: bool = False  # whether the file has one point a column
    stored_schema: Schema | None = None  # before transposition, unless the format transposes
    names: tuple[str, ...] = ()  # of every column, in this file's order
    features: tuple[int, ...] = ()  # the feature columns, in the order of the features
    encoded_columns: tuple[int, ...] = ()  # the feature columns of vectors or categories
    passthrough_columns: tuple[int, ...] = ()  # in the order of Schema.passthrough_columns
    partition_values: tuple[str | None, ...] = ()  # in the order of Schema.partition_types
    weights: int | None = None
    empty_columns: tuple[int, ...] = ()  # not features only because the preview has no value
    mixed_type_columns: tuple[int, ...] = ()  # passthrough columns whose type differs by file
    min_cells: int = 0  # a shorter row lacks more than trailing text

    @cached_property
    def numeric_features(self) -> tuple[int, ...]:
        """The feature columns that contain single numbers."""
        encoded = set(self.encoded_columns)
        return tuple(index for index in self.features if index not in encoded)

    @property
    def numeric_columns(self) -> tuple[int, ...]:
        """The columns that must contain numbers."""
        return (*self.numeric_features, *(() if self.weights is None else (self.weights,)))


@dataclass(frozen=True)
class Schema:
    """The single table that all input files form."""

    files: tuple[FileLayout, ...]
    features: tuple[str, ...] = ()  # empty for sparse input
    passthrough_columns: tuple[str, ...] = ()  # the other columns, copied to clusteredPoints
    column_roles: dict[str, str] = field(default_factory=dict)  # non-feature column -> ColumnRole
    named: bool = False  # whether the names come from a header
    sparse: bool = False
    mahout: bool = False
    notes: tuple[str, ...] = ()  # inferences that the summary reports
    partition_types: tuple[str, ...] = ()  # Arrow types of the last passthrough columns
    dtype: str = "float64"  # of dense blocks; "float32" if every numeric feature is stored so
    feature_columns: tuple[str, ...] = ()  # the input columns, unless they are the features
    vector_sizes: dict[str, int] = field(default_factory=dict)  # by feature column
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by feature column

    @property
    def vector_column(self) -> str | None:
        """The column of vectors, if it supplies all features other than the categorical ones."""
        names = [name for name in self.feature_columns if name not in self.categories]
        return names[0] if len(names) == 1 and names[0] in self.vector_sizes else None


def find_category_ranges(
    features: Sequence[str], categories: Mapping[str, Sequence[str]]
) -> dict[str, range]:
    """Return the indices of the indicator features of each categorical column."""
    starts = {name: features.index(f"{name}={values[0]}") for name, values in categories.items()}
    return {name: range(start, start + len(categories[name])) for name, start in starts.items()}
