"""Hive partition columns: the `name=value` directories that contain the input files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import unquote

from softcanopy.core.schema import ColumnRole, FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.tables.cells import normalize_name
from softcanopy.tables.layout import ReadOptions

_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def parse_partitions(path: str) -> dict[str, str | None]:
    """Return the values of the consecutive partition directories directly above a file."""
    directories = re.search(r"(?:(?:^|/)[^/=]+=[^/]*)*(?=/[^/]*$)|$", path)
    pairs = re.findall(r"([^/=]+)=([^/]*)", directories[0] if directories else "")
    return {unquote(key): None if value == _NULL_VALUE else unquote(value) for key, value in pairs}


def remove_partition_names(options: ReadOptions, layout: FileLayout) -> ReadOptions:
    """Remove the partition columns from `options.ignore`, and reject them in other options."""
    keys = set(map(normalize_name, parse_partitions(layout.path)))
    keys -= set(map(normalize_name, layout.names))
    for name in filter(
        None, (*options.columns, *options.categorical, options.weights, options.label)
    ):
        if normalize_name(name) in keys:
            raise InputError(
                f"{name!r} is a partition directory of {layout.path}, so it only passes through; "
                "to use it otherwise, save it as a column of the files"
            )
    return replace(
        options, ignore=tuple(n for n in options.ignore if normalize_name(n) not in keys)
    )


def add_partition_columns(schema: Schema, ignored: Sequence[str]) -> Schema:
    """Append a passthrough column for each partition key that is not a column of the files."""
    partitions = [parse_partitions(layout.path) for layout in schema.files]
    if not any(partitions):
        return schema
    stored = set(map(normalize_name, (*schema.files[0].names, *schema.passthrough_columns)))
    keys = dict.fromkeys(key for values in partitions for key in values)
    names = [key for key in keys if normalize_name(key) not in stored]
    rows = [tuple(values.get(name) for name in names) for values in partitions]
    types = tuple(
        "int64" if all(value is None or _INTEGER.fullmatch(value) for value in column) else "string"
        for column in zip(*rows, strict=True)
    )
    ignored = list(map(normalize_name, ignored))
    roles = {
        name: ColumnRole.IGNORED if normalize_name(name) in ignored else ColumnRole.PARTITION
        for name in names
    }
    return replace(
        schema,
        files=tuple(
            replace(layout, partition_values=row)
            for layout, row in zip(schema.files, rows, strict=True)
        ),
        passthrough_columns=(*schema.passthrough_columns, *names),
        column_roles=schema.column_roles | roles,
        partition_types=types,
    )
