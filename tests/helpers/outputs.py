"""Read the files of an output directory without the library's own readers."""

import csv
import json
from pathlib import Path

import numpy as np


def read_cluster_records(out, name="clusters-*-final"):
    (directory,) = Path(out).glob(name)
    parts = sorted(directory.glob("part-*"))
    return [json.loads(line) for part in parts for line in part.read_text().splitlines()]


def get_field_values(records, name):
    return np.array([record[name] for record in records])


def read_clustered_rows(out):
    rows = []
    for part in sorted(Path(out, "clusteredPoints").glob("part-*.csv")):
        with part.open(newline="", encoding="utf-8") as file:
            rows += csv.DictReader(file)
    return rows


def read_directory_contents(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}
