import numpy as np
import pandas as pd
import pytest

import softcanopy
from helpers.cli import run_cli_successfully
from helpers.outputs import read_clustered_rows
from helpers.paths import PENGUINS
from helpers.points import make_blobs, write_csv


@pytest.fixture(scope="module")
def penguins(tmp_path_factory):
    out = tmp_path_factory.mktemp("penguins") / "out"
    options = ("--ignore", "year", "--label", "species", "--categorical", "sex")
    run_cli_successfully("cluster", PENGUINS, "-k", 3, "-o", out, *options)
    clusters = pd.to_numeric(pd.DataFrame(read_clustered_rows(out))["cluster"])
    return out, clusters


@pytest.mark.parametrize("column", ["species", "sex"])
def test_crosstabs_agree_with_pandas(penguins, column):
    out, clusters = penguins
    expected = pd.crosstab(clusters, pd.read_csv(PENGUINS)[column]).to_dict("list")
    assert softcanopy.load(out).data_sample.label_summary.crosstabs[column] == expected


@pytest.mark.parametrize(
    "title", ["The most typical rows", "Rows by species", "Rows by sex", "Stability"]
)
def test_report_has_the_section(penguins, title):
    assert f"<h3>{title}" in (penguins[0] / "report.html").read_text()


def test_typical_rows_are_the_nearest_across_files(tmp_path, out):
    points = make_blobs(600, 2, 3)[0]
    frame = pd.DataFrame(points, columns=["x", "y"])
    frame["title"] = [f"<i>{number}</i>" for number in range(1, 601)]
    for index in range(3):
        frame[200 * index : 200 * (index + 1)].to_csv(tmp_path / f"{index}.csv", index=False)
    run_cli_successfully("cluster", tmp_path / "*.csv", "-k", 3, "--label", "title", "-o", out)
    model = softcanopy.load(out)
    expected = np.argsort(model.distances(points), axis=0)[:3].T.ravel() + 1
    summary = model.data_sample.label_summary
    assert [row[2:] for row in summary.typical_rows] == [(n, f"<i>{n}</i>") for n in expected]
    assert summary.crosstabs == {"title": None}
    assert f"&lt;i&gt;{expected[0]}&lt;" in (out / "report.html").read_text()


def test_no_typical_rows_without_a_label(out):
    run_cli_successfully("cluster", PENGUINS, "-k", 3, "-o", out, "--no-report")
    assert softcanopy.load(out).data_sample.label_summary.typical_rows == []


def test_report_omits_the_values_of_an_ignored_partition_column(tmp_path, out):
    write_csv(tmp_path / "in/phone=5550123/a.csv", make_blobs(60, 2, 3)[0], "x,y")
    run_cli_successfully("cluster", tmp_path / "in", "-k", 3, "--ignore", "phone", "-o", out)
    assert "5550123" not in (out / "report.html").read_text()
