"""Which input values a model's files and pickles may contain."""

import pickle

import pytest
from numpy.testing import assert_array_equal

from helpers.cli import run_cli_successfully
from helpers.outputs import read_directory_contents
from helpers.points import make_blobs
from softcanopy import cluster


@pytest.mark.parametrize("name", ["phone", "customer_id", "comment"])
@pytest.mark.parametrize("option", ["--ignore", "--columns"])
def test_excluded_values_appear_only_in_clustered_points(tmp_path, out, name, option):
    points, _ = make_blobs(60, 2, 3, spread=3)
    lines = [f"secret-{index},{x},{y}" for index, (x, y) in enumerate(points)]
    (path := tmp_path / "points.csv").write_text("\n".join([f"{name},x,y", *lines]))
    arguments = [option, name if option == "--ignore" else "x,y"]
    arguments += ["--no-report"] * (name != "phone")
    result = run_cli_successfully("cluster", path, "-k", 3, "-o", out, *arguments)
    contents = read_directory_contents(out)
    directories = {file.parent.name for file, content in contents.items() if b"secret-" in content}
    assert directories == {"clusteredPoints"}
    assert "secret-" not in result.out + result.err


def test_pickled_model_holds_no_input_rows():
    points, _ = make_blobs(200, 3, 3)
    pickled = pickle.dumps(cluster(points, 3))
    assert not [value for value in points.ravel() if value.tobytes() in pickled]


def test_pickling_changes_neither_the_original_nor_the_scores():
    points, _ = make_blobs(200, 3, 3)
    model = cluster(points, 3)
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(restored.memberships(points), model.memberships(points))
    assert model.data_sample.points.shape == points.shape
