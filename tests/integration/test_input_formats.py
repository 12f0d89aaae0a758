"""Whole runs on each kind of input: the fit, the output rows, and `assign`."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import softcanopy
from helpers.cli import run_cli_successfully
from helpers.outputs import read_clustered_rows
from helpers.paths import get_shared_path


def read_labels(out):
    return [int(row["cluster"]) for row in read_clustered_rows(out)]


@pytest.mark.parametrize(
    ("name", "feature_count", "cluster_size"),
    [
        ("parquet_embedding_list", 6, 20),
        ("csv_embedding_string", 6, 20),
        ("matrix_market", 30, 20),
        ("word_vectors_two_quote_tokens", 6, 20),
        ("word_vectors_quote_token", 6, 20),
        ("databank_footer_as_rows", 3, 15),
        ("geo_series_matrix", 6, 30),
        ("arff_refused", 3, 20),
        ("arff_names_lost", 3, 20),
        ("xlsx_workbook", 2, 20),
        ("json_lines", 2, 20),
        ("true_false_columns", 9, 30),
    ],
)
def test_users_files(tmp_path, name, feature_count, cluster_size):
    path, out = get_shared_path(f"users/files/{name}"), tmp_path / "out"
    run_cli_successfully("cluster", path, "-k", 3, "-o", out, "--no-report")
    assert softcanopy.load(out).centers.shape == (3, feature_count)
    assert list(Counter(read_labels(out)).values()) == [cluster_size] * 3

    run_cli_successfully("assign", path, "--model", out, "-o", tmp_path / "assigned")
    assert read_labels(tmp_path / "assigned") == read_labels(out)


def make_customers(row_count=600):
    """Return mixed columns, of which the categories separate the groups best, and the groups."""
    generator = np.random.default_rng(0)
    groups = np.arange(row_count) % 3
    columns = {"spend": 100 * generator.normal(groups), "visits": generator.normal(-groups)}
    for name in ("plan", "region", "channel"):
        is_typical = generator.random(row_count) < 0.9
        codes = np.where(is_typical, groups, generator.integers(3, size=row_count))
        columns[name] = [f"{name} {code}" for code in codes]
    return pd.DataFrame(columns), groups


@pytest.mark.parametrize(
    ("name", "runner"), [("customers.xlsx", "local"), ("customers.parquet", "inline")]
)
def test_categorical_columns_find_the_groups(tmp_path, name, runner):
    (frame, groups), path, out = make_customers(), tmp_path / name, tmp_path / "out"
    (frame.to_excel if name.endswith("xlsx") else frame.to_parquet)(path, index=False)
    options = "--categorical", "plan,region,channel", "-r", runner, "--no-report"
    run_cli_successfully("cluster", path, "-k", 3, "-o", out, *options)
    assert adjusted_rand_score(groups, read_labels(out)) > 0.85


def test_centers_hold_the_shares_of_the_categories():
    model = softcanopy.cluster(make_customers()[0], 3, categorical=["plan"])
    assert model.features[2:] == ("plan=plan 0", "plan=plan 1", "plan=plan 2")
    assert model.centers[:, 2:].sum(axis=1) == pytest.approx(1)


def test_other_columns_decide_for_an_unseen_category():
    frame, _ = make_customers()
    model = softcanopy.cluster(frame, 3, categorical=["plan", "region", "channel"])
    agreement = model.predict(frame.assign(plan="new")) == model.predict(frame)
    assert agreement.mean() > 0.9
