import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from helpers.cli import run_cli_successfully
from helpers.outputs import get_field_values, read_clustered_rows
from helpers.paths import IRIS
from helpers.points import load_iris, make_blobs
from softcanopy import InputError, cluster, find_canopies, load


@pytest.mark.parametrize(
    ("container", "scale"),
    [(np.asarray, scale) for scale in ("none", "standard", "minmax", "rows")]
    + [(sparse.csr_array, scale) for scale in ("none", "standard")],
)
def test_save_and_load_round_trip(out, container, scale):
    points, _ = make_blobs(200, 8, 3)
    points[:, [0, 3, 4]], points[:, 5] = 0, 7
    for model in (
        cluster(container(points), 3, scale=scale),
        find_canopies(container(points), scale=scale),
    ):
        model.save(out)
        loaded = load(out)
        assert_allclose(
            loaded.memberships(container(points)), model.memberships(container(points)), atol=1e-12
        )
        loaded.save(out / "again.json")
        assert (out / "again.json").read_text() == (out / "model.json").read_text()


def test_the_command_line_reads_a_model_from_python(tmp_path, out):
    model = cluster(load_iris(), 3, scale="standard")
    model.save(tmp_path / "model")
    run_cli_successfully("assign", IRIS, "--model", tmp_path / "model", "-o", out)
    assert_array_equal(
        get_field_values(read_clustered_rows(out), "cluster").astype(int),
        model.predict(load_iris()),
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "upgrade"),
        ({"centers": [[1], [2], [3]]}, "damaged"),
        ({"centers": None}, "damaged"),
        ({"kind": "spectral"}, "unknown kind 'spectral'"),
        ({"m": 0.5}, "m must be"),
        ({"scaling": {"method": "standard", "offset": [1], "spread": [1]}}, "damaged"),
    ],
)
def test_damaged_or_unsupported_model_is_rejected(out, change, message):
    cluster(load_iris(), 3).save(out)
    path = out / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load(out)


def test_numpy_scalars_as_parameters(out):
    find_canopies(load_iris(), np.int64(3), np.float32(2)).save(out)
    assert (load(out).t1, load(out).t2) == (3, 2)


@pytest.mark.parametrize("name", ["model.json", "_digest.json"])
def test_save_preserves_unknown_files(tmp_path, name):
    (tmp_path / name).write_text('{"centers": []}')
    with pytest.raises(InputError, match="did not write"):
        cluster(load_iris(), 3).save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"centers": []}']
