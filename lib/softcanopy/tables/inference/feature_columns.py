"""The relation between input columns and features.

A numeric column is one feature with its own name. A vector column `v` gives `v[0]`, `v[1]`, and
so on, and a categorical column `c` gives `c=a`, `c=b`. A model's features therefore suffice to
encode new input.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from softcanopy.core.schema import Schema
from softcanopy.tables.cells import normalize_name
from softcanopy.tables.inference.preview import ColumnPreview
from softcanopy.tables.validation import check_width


@dataclass(frozen=True)
class FeatureColumns:
    """The input columns that features come from, in order."""

    names: list[str] = field(default_factory=list)
    vector_sizes: dict[str, int] = field(default_factory=dict)
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def from_features(cls, features: Sequence[str], input_names: Sequence[str]) -> FeatureColumns:
        """Group a model's features by column. A feature that is in `input_names` is numeric."""
        result, known = cls(), set(map(normalize_name, input_names))
        for feature in features:
            name, item = feature, re.fullmatch(r"(?s)(.+)\[(\d+)\]", feature)
            prefixes = [feature[: match.start()] for match in re.finditer("(?<=.)=", feature)]
            present = [prefix for prefix in prefixes if normalize_name(prefix) in known]
            if normalize_name(feature) in known:
                pass
            elif item and not present and int(item[2]) == result.vector_sizes.get(item[1], 0):
                name = item[1]
                result.vector_sizes[name] = int(item[2]) + 1
            elif prefixes:
                name = present[-1] if present else prefixes[0]
                result.categories[name] = (
                    *result.categories.get(name, ()),
                    feature[len(name) + 1 :],
                )
            if result.names[-1:] != [name]:
                result.names.append(name)
        return result

    def find_encoded_columns(self, indices: Sequence[int]) -> tuple[int, ...]:
        """Given each column's index in a file, return those of the vectors and categories."""
        encoded = self.vector_sizes.keys() | self.categories.keys()
        return tuple(i for i, name in zip(indices, self.names, strict=True) if name in encoded)

    def list_features(self) -> tuple[str, ...]:
        features: list[str] = []
        for name in self.names:
            if name in self.categories:
                features += (f"{name}={category}" for category in self.categories[name])
            elif name in self.vector_sizes:
                features += (f"{name}[{index}]" for index in range(self.vector_sizes[name]))
            else:
                features.append(name)
        return tuple(features)


def set_features(
    schema: Schema,
    path: str,
    encoding: FeatureColumns,
    columns: Sequence[ColumnPreview],
    expected_features: tuple[str, ...] | None,
) -> Schema:
    """Return `schema` with the features that `encoding` makes of the feature `columns`."""
    sizes, categories = encoding.vector_sizes, encoding.categories
    numeric = [c for c, name in zip(columns, encoding.names, strict=True) if name not in categories]
    is_single = numeric and all(column.is_single_precision for column in numeric)
    schema = replace(
        schema,
        feature_columns=tuple(encoding.names) if sizes or categories else (),
        vector_sizes=sizes,
        categories=categories,
        dtype="float32" if is_single else "float64",
    )
    if name := schema.vector_column:
        note = f"the features are the {sizes[name]:,} values of each vector in column {name!r}"
        schema = replace(schema, notes=(*schema.notes, note))
        shape = numeric[0].measure_vectors()
        if shape and shape.is_sparse and len(columns) == 1 and not expected_features:
            return replace(schema, sparse=True, named=False)
    counts = [*sizes.values(), *map(len, categories.values())]
    check_width(path, len(columns) - len(counts) + sum(counts))
    return replace(schema, features=expected_features or encoding.list_features())
