import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import softcanopy
from helpers.cli import get_cli_error, run_cli_successfully
from helpers.outputs import read_clustered_rows
from helpers.paths import IRIS
from helpers.points import load_iris, make_blobs
from softcanopy.report.column_order import parse_column_numbers
from softcanopy.report.page import render

HOURS = [0, 1, 2, 4, 8, 24]


@pytest.fixture(scope="module")
def time_course():
    rng = np.random.default_rng(0)
    shapes = np.array([HOURS, HOURS[::-1], [0, 9, 20, 20, 9, 0]])
    values = shapes[np.arange(90) % 3] + rng.normal(0, 5, (90, 6))
    frame = pd.DataFrame(values, columns=[f"{hour}h" for hour in HOURS])
    return frame, softcanopy.cluster(frame, 3, m=2, scale="rows")


@pytest.fixture(scope="module")
def iris_output(tmp_path_factory):
    out = tmp_path_factory.mktemp("iris") / "out"
    run_cli_successfully("cluster", IRIS, "-k", 3, "-m", 2, "-t", 0.7, "-o", out, "--no-report")
    return out


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("t0", "t5", "t60"), [0, 5, 60]),
        (("0 min", "30min", "2h"), [0, 0.5, 2]),
        (("-10", "0", "2.5"), [-10, 0, 2.5]),
        (("cdc15_10", "cdc15_30"), [10, 30]),
    ],
)
def test_column_names_give_times(names, expected):
    assert_array_equal(parse_column_numbers(names)[0], expected)


@pytest.mark.parametrize("names", [("t5", "t0"), ("t0", "mass")])
def test_unordered_names_give_no_times(names):
    assert parse_column_numbers(names)[0] is None


def test_profiles_use_the_time_axis(time_course):
    panel = time_course[1].plot("profiles").axes[0]
    center_line = panel.lines[-1]
    assert_array_equal(center_line.get_xdata(), HOURS)
    assert panel.get_xlabel() == "h"


def test_profiles_show_only_rows_above_the_threshold(time_course):
    frame, model = time_course
    panel = model.plot("profiles", threshold=0.7).axes[0]
    line_count = sum(np.isnan(line.get_ydata()).sum() for line in panel.lines)
    assert line_count == (model.memberships(frame)[:, 0] >= 0.7).sum()
    assert line_count < model.sizes[0]


@pytest.mark.parametrize("kind", ["map", "sizes", "memberships", "overlap", "profiles"])
def test_plot_returns_a_figure_that_a_notebook_displays(time_course, kind):
    figure = time_course[1].plot(kind=kind)
    assert isinstance(figure, Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", ["profiles", "pie"])
def test_a_missing_kind_lists_the_available_ones(kind):
    with pytest.raises(softcanopy.InputError, match="'map', 'sizes'"):
        softcanopy.cluster(load_iris(), 3).plot(kind)


def test_embeddings_get_no_per_column_sections():
    frame = pd.DataFrame(make_blobs(200, 64, 3)[0]).add_prefix("dim_")
    page = render(softcanopy.cluster(frame, 3))
    assert [
        title for title in ("Profiles", "The centers", "What sets") if f"<h3>{title}" in page
    ] == []


@pytest.mark.parametrize(("file_format", "magic"), [("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_report_saves_figures_and_replaces_its_own(iris_output, tmp_path, file_format, magic):
    arguments = ("report", iris_output, "--figures", tmp_path, "--figure-format", file_format)
    run_cli_successfully(*arguments)
    run_cli_successfully(*arguments)
    assert {"map", "sizes", "memberships"} <= {path.stem for path in tmp_path.iterdir()}
    assert (tmp_path / f"map.{file_format}").read_bytes().startswith(magic)


def test_report_preserves_an_unknown_file_with_a_figures_name(iris_output, tmp_path):
    (tmp_path / "sizes.svg").write_text("mine")
    assert "did not write" in get_cli_error("report", iris_output, "--figures", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_cluster_threshold_leaves_the_cores(iris_output):
    core_mask = softcanopy.load(iris_output).memberships(load_iris()).max(axis=1) >= 0.7
    assert not core_mask.all()
    assert [row["cluster"] != "" for row in read_clustered_rows(iris_output)] == core_mask.tolist()
