"""Select the feature columns, and give each other column its role."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from itertools import pairwise

from softcanopy.core.formatting import format_list
from softcanopy.core.schema import ColumnRole
from softcanopy.errors import InputError
from softcanopy.tables.cells import BOOLEAN_WORDS, classify_cell, is_vector, normalize_name
from softcanopy.tables.inference.feature_columns import FeatureColumns
from softcanopy.tables.inference.preview import ColumnPreview, find_column_indices
from softcanopy.tables.layout import ReadOptions
from softcanopy.tables.vectors import measure_text_vectors

_ENTITY_NAMES = (
    "account|case|client|customer|cust|employee|entry|gene|invoice|item|line|member|obs|"
    "observation|order|participant|passenger|patient|person|product|record|respondent|row|"
    "sample|serial|session|specimen|store|student|subject|ticket|transaction|user"
)
# These match a column name that is split into lowercase words.
_ID_NAME = re.compile(
    r"(.* )?(id|ids|uid|uuid|guid|identifier|sku|isbn|zip|zipcode|postcode|phone)( \d+)?|id .*"
    rf"|({_ENTITY_NAMES}) ?(id|no|nr|num|number|key|code)|(.* )?(zip|postal) code|no|nr|s no|rowid"
)
_WEAK_ID_NAME = re.compile(r"(.* )?phone( \d+)?|no")
_KEY_NAME = re.compile(rf"{_ENTITY_NAMES}|.* (no|nr|key|code)|key|code|number|")
_INDEX_NAME = re.compile(r"index|idx|row ?names?|unnamed 0( \d+)?|(index )?level \d+")
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp)|date .*")
_AXIS_NAME = re.compile(r"(.* )?([xyzt]|age|depth|distance|dose|height|length|size|time)( .*)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[/.-]\d\d?[/.-]\d{2,4}")
_WITH_UNIT = re.compile(r"-?[\d.,]+ [^\d\s]{1,6}")
# What the wrong delimiter leaves of (1,2) or 1;2,3.
_SPLIT_NUMBER = re.compile(r"[(\[]+-?[\d.]+|-?[\d.]+[)\]]+|-?[\d.]+[\t;]-?[\d.]+")
_INTEGER = re.compile(r"\d+(\.0*)?")
_MIN_ID_ROWS = 20  # to recognize an id by its values alone
_VECTOR_SAMPLE_ROWS = 200
_IDENTIFIER_ROLES = (ColumnRole.ID, ColumnRole.INDEX)


@dataclass(frozen=True)
class ColumnSelection:
    """Columns by index. `roles` covers every column that is not a feature."""

    features: list[int]
    weights: int | None
    roles: Mapping[int, ColumnRole]
    encoding: FeatureColumns  # without a model, the categories are still empty


def infer_text_column(
    name: str, named: bool, cells: Sequence[str], missing: Sequence[str] = ()
) -> ColumnPreview:
    """Describe a column of a format without types by its first cells."""
    kinds = {cell: classify_cell(cell, missing) for cell in set(cells)}
    values = [cell.strip() for cell in cells if kinds[cell] != "missing"]
    words = [cell.strip() for cell in cells if kinds[cell] == "word"]
    if not values:
        content = ColumnRole.EMPTY
    elif all(value.lower() in BOOLEAN_WORDS for value in values):
        content = ColumnRole.BOOLEAN
    elif vectors := _find_vectors(values):
        measure = cache(lambda: measure_text_vectors(vectors))
        return ColumnPreview(name, ColumnRole.NESTED, named, measure_vectors=measure)
    elif not words or _is_mostly_numeric(words, values):
        content = ColumnRole.NUMERIC
    elif all(map(_DATE.match, values[:20])):
        content = ColumnRole.DATE
    elif all(map(_WITH_UNIT.fullmatch, words[:20])):
        content = ColumnRole.UNITS
    else:
        content = ColumnRole.TEXT
    return ColumnPreview(name, content, named, lambda: values)


def infer_text_columns(
    names: Sequence[str], rows: Sequence[Sequence[str]], missing: Sequence[str] = ()
) -> list[ColumnPreview]:
    """Describe the columns of a file whose header has every name."""
    return [
        infer_text_column(name, True, [row[index] for row in rows if index < len(row)], missing)
        for index, name in enumerate(names)
    ]


def _find_vectors(values: Sequence[str]) -> list[str]:
    """Return the first vectors if most values are vectors. The others are reported by line."""
    values = [value for value in values[:_VECTOR_SAMPLE_ROWS] if value != "[]"]
    vectors = list(filter(is_vector, values))
    return vectors if 2 * len(vectors) > len(values) else []


def _is_mostly_numeric(words: Sequence[str], values: Sequence[str]) -> bool:
    """Return whether a column is numeric despite its `words`, which are then reported by line."""
    distinct = set(words)
    if len(words) == len(values):
        return all(map(_SPLIT_NUMBER.fullmatch, distinct))
    if len(distinct) <= 2 and len(set(values)) >= 7:  # a marker of missing values, however common
        return True
    if all(word[0] in "<>≤≥" for word in distinct):  # readings beyond an instrument's range
        return True
    code_count = sum(bool(re.search(r"[^\W\d].*\d", word[:100])) for word in distinct)
    return 2 * len(words) <= len(values) and code_count < max(5, len(values) / 10)


def select_columns(
    path: str,
    columns: Sequence[ColumnPreview],
    options: ReadOptions,
    expected_features: Sequence[str] | None = None,
    match_by_name: bool = True,
) -> ColumnSelection:
    """Apply the user's options, then a stored model's `expected_features`, then inference."""
    names = [column.name for column in columns]
    listed = _resolve_columns(path, names, options.columns, "columns")
    categorical = _resolve_columns(path, names, options.categorical, "categorical")
    excluded = _find_excluded_columns(path, names, options, not expected_features)
    if conflicts := [names[i] for i in categorical if i in excluded]:
        raise InputError(
            f"column {conflicts[0]!r} is in `categorical=`, so it cannot be in `ignore=`, "
            "`label=` or `weights=`"
        )
    first = next((i for i, column in enumerate(columns) if column.content != ColumnRole.BLANK), 0)
    roles = {i: role for i, c in enumerate(columns) if (role := _infer_role(c, i - first))}
    allowed = [i for i in listed or range(len(columns)) if i not in excluded]
    if listed:
        features = list(dict.fromkeys(allowed + categorical))
    else:
        features = _infer_features(columns, allowed, roles, categorical)
    if expected_features:
        possible = [
            i for i in allowed if not (columns[i].named and roles.get(i) in _IDENTIFIER_ROLES)
        ]
        numeric = [i for i in possible if columns[i].content == ColumnRole.NUMERIC]
        scalars = [i for i in numeric if i not in roles]
        candidates = [features] if listed else [features, scalars, numeric, possible]
        features, encoding = _match_features(
            path, columns, expected_features, candidates, match_by_name, bool(listed)
        )
        if forbidden := sorted(set(features).difference(allowed, categorical)):
            raise InputError(
                "the model or the centers need the column(s) "
                f"{format_list([names[i] for i in forbidden])} of {path}, "
                "which `ignore=`, `columns=`, `label=` or `weights=` leaves out"
            )
    else:
        encoding = _describe_columns(columns, features, categorical)
    if not features:
        found = format_list([f"{names[i]} ({role})" for i, role in (roles | excluded).items()])
        raise InputError(
            f"{path} has no numeric column to cluster on: {found}; name the features with "
            "`columns=` or `categorical=`, or for a text file see `delimiter=` and `skip_rows=`"
        )
    if listed:  # a column that the user excluded must not label rows in the report
        roles = {i: role for i, role in roles.items() if role == ColumnRole.BLANK}
    elif expected_features or encoding.vector_sizes:  # no later value can change the features
        roles = {i: role for i, role in roles.items() if role != ColumnRole.EMPTY}
    roles |= excluded
    default = ColumnRole.NOT_SELECTED if listed else ColumnRole.NOT_IN_VECTOR
    default = ColumnRole.NOT_IN_MODEL if expected_features else default
    others = sorted(set(range(len(columns))).difference(features))
    weights = next((i for i, role in excluded.items() if role == ColumnRole.WEIGHTS), None)
    return ColumnSelection(features, weights, {i: roles.get(i, default) for i in others}, encoding)


def _find_excluded_columns(
    path: str, names: Sequence[str], options: ReadOptions, must_have_ignored: bool
) -> dict[int, ColumnRole]:
    """A table of centers need not have the columns that the points ignore."""
    ignored = _resolve_columns(path, names, options.ignore, "ignore", must_have_ignored)
    excluded = dict.fromkeys(ignored, ColumnRole.IGNORED)
    for role, item in (ColumnRole.LABEL, options.label), (ColumnRole.WEIGHTS, options.weights):
        if item:
            excluded[_resolve_columns(path, names, [item], role.value)[0]] = role
    return excluded


def _infer_features(
    columns: Sequence[ColumnPreview],
    allowed: list[int],
    roles: Mapping[int, ColumnRole],
    categorical: list[int],
) -> list[int]:
    """Choose the only column of floating-point vectors, or else the numeric columns without a role.

    Failing both, choose the boolean columns, or the last numeric one that is not named as an id.
    """
    vectors = [i for i in allowed if (shape := columns[i].measure_vectors()) and shape.is_floating]
    features = vectors if len(vectors) == 1 else [i for i in allowed if i not in roles]
    if features or categorical:
        return sorted({*features, *categorical})
    numeric = [i for i in allowed if columns[i].content == ColumnRole.NUMERIC]
    if sum(column.content != ColumnRole.BLANK for column in columns) > 1:
        numeric = [i for i in numeric if not _is_named_as_id(columns[i], roles[i])]
    return [i for i in allowed if roles[i] == ColumnRole.BOOLEAN] or numeric[-1:]


def _describe_columns(
    columns: Sequence[ColumnPreview], features: list[int], categorical: Sequence[int] = ()
) -> FeatureColumns:
    shapes = {
        columns[i].name: columns[i].measure_vectors() for i in features if i not in categorical
    }
    return FeatureColumns(
        [columns[i].name for i in features],
        {name: shape.size for name, shape in shapes.items() if shape},
        {columns[i].name: () for i in features if i in categorical},
    )


def _is_named_as_id(column: ColumnPreview, role: ColumnRole) -> bool:
    patterns = _ID_NAME, _KEY_NAME, _INDEX_NAME
    return role in _IDENTIFIER_ROLES and any(p.fullmatch(_split_name(column)) for p in patterns)


def _split_name(column: ColumnPreview) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).replace("#", " no ")
    return " ".join(re.findall(r"[^\W_]+", normalize_name(spaced))) if column.named else "column"


def _infer_role(column: ColumnPreview, index: int) -> ColumnRole | None:
    """Return None for a feature. `index` is 0 for the first column that is not blank."""
    words = _split_name(column)
    is_id = _ID_NAME.fullmatch(words)
    if column.content == ColumnRole.TEXT:
        values = column.sample()
        is_name = 1 < len(values) == len(set(values))
        return ColumnRole.ID if is_id else ColumnRole.NAME if is_name else ColumnRole.TEXT
    if column.content != ColumnRole.NUMERIC:
        return column.content
    is_index, is_date = _INDEX_NAME.fullmatch(words), _DATE_NAME.fullmatch(words)
    is_key = _KEY_NAME.fullmatch(words)
    if not (is_id or is_index or is_date or is_key or index == 0):
        return None
    values = column.sample()
    if is_id and _WEAK_ID_NAME.fullmatch(words) and _are_small_repeats(values):
        return None
    if is_id:  # an inner diameter, ID, has fractions
        fractions = sum(bool(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", value)) for value in values)
        return None if 2 * fractions > len(values) else ColumnRole.ID
    integers = [value for value in values if _INTEGER.fullmatch(value) and len(value) < 100]
    if not integers or len(integers) < 0.9 * len(values):
        return None
    if is_date:  # a spreadsheet's day number, 20240131 or Unix time; not "sales to date"
        return ColumnRole.DATE if min(map(len, integers)) >= 5 else None
    are_distinct = len(set(integers)) == len(integers)
    if words.startswith("level") and words != f"level {index}":  # pandas puts its levels first
        return None
    if is_index and (are_distinct or words != "index"):
        return ColumnRole.INDEX
    if len(integers) < _MIN_ID_ROWS or _AXIS_NAME.fullmatch(words):
        return None
    if index == 0 and _is_row_counter([int(value.partition(".")[0]) for value in integers]):
        return ColumnRole.INDEX
    is_padded = len(set(map(len, integers))) == 1 and any(re.match(r"0\d", v) for v in integers)
    return ColumnRole.ID if are_distinct and (is_key or is_padded) else None


def _are_small_repeats(values: Sequence[str]) -> bool:
    """True for minutes on the phone or "No" votes, and false for phone or row numbers."""
    return 2 * len(set(values)) <= len(values) and max(map(len, values), default=0) < 5


def _is_row_counter(values: Sequence[int]) -> bool:
    """A counter starts at 0 or 1 and steps by 1, except between files and at deleted rows."""
    steps = Counter(b - a for a, b in pairwise(values))
    return values[0] in (0, 1) and not steps[0] and steps[1] >= 0.9 * (len(values) - 1)


def _resolve_columns(
    path: str, names: Sequence[str], items: Sequence[str], parameter: str, required: bool = True
) -> list[int]:
    """Convert names, numbers from 1, and ranges such as 2-5 to column indices."""
    indices: list[int] = []
    for item, index in zip(items, find_column_indices(items, names), strict=True):
        span = re.fullmatch(r"(\d+)(?:-(\d+))?", item)
        if index is not None:
            indices.append(index)
        elif span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= len(names):
            indices.extend(range(int(span[1]) - 1, int(span[2] or span[1])))
        elif required:
            similar = get_close_matches(item, names[:1000], n=1)
            hint = f"did you mean {similar[0]!r}?" if similar else f"it has {format_list(names)}"
            raise InputError(f"`{parameter}=`: {path} has no column {item!r}; {hint}")
    return list(dict.fromkeys(indices))


def _match_features(
    path: str,
    columns: Sequence[ColumnPreview],
    expected: Sequence[str],
    candidates: Sequence[list[int]],
    match_by_name: bool,
    is_listed: bool,
) -> tuple[list[int], FeatureColumns]:
    """Find a model's features by name, or else take the first candidate list of the same size."""
    names = [column.name for column in columns]
    encoding = FeatureColumns.from_features(expected, names)
    if match_by_name:
        indices = find_column_indices(encoding.names, names)
        absent = [name for name, i in zip(encoding.names, indices, strict=True) if i is None]
        if not absent:
            return [index for index in indices if index is not None], encoding
        if not is_listed:
            raise InputError(
                f"{path} lacks the model's column(s) {format_list(absent)}; it has "
                f"{format_list(names)}. Rename them, or list them in the model's order with "
                "`columns=`"
            )
    for candidate in candidates:
        if encoding.categories and len(candidate) == len(encoding.names):
            return candidate, encoding
    for candidate in candidates[: 1 if encoding.categories else None]:
        if len((found := _describe_columns(columns, candidate)).list_features()) == len(expected):
            return candidate, found
    count = len(_describe_columns(columns, candidates[0]).list_features())
    raise InputError(
        f"{path} has {count} feature(s), but {len(expected)} are needed "
        f"({format_list(encoding.names)}); list them in that order with `columns=`"
    )
