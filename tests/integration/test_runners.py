"""Results do not depend on the runner or on the splits."""

import gc
import threading
import weakref

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose

from helpers import reference
from helpers.cli import get_cli_error, run_cli_successfully
from helpers.commands import NO_CONF, mispredict_convergence
from helpers.outputs import get_field_values, read_clustered_rows
from helpers.paths import IRIS
from helpers.points import load_csv, make_blobs, write_csv
from softcanopy import cluster, fuzzy_kmeans, load
from softcanopy.core import serialization
from softcanopy.core.blocks import Block
from softcanopy.jobs import driver
from softcanopy.jobs.tasks.plan import Plan


@pytest.fixture(scope="module")
def large_input(tmp_path_factory):
    """More rows than the sample holds, in one file and in uneven parts."""
    directory = tmp_path_factory.mktemp("points")
    points, centers = make_blobs(45_000, 3, 6, spread=3)
    write_csv(directory / "whole.csv", points, "x,y,z")
    for number, part in enumerate(np.split(points, [1, 700, 30_000])):
        write_csv(directory / "parts" / f"{number}.csv", part, "x,y,z")
    write_csv(directory / "centers.csv", centers + 1)
    return directory, points, centers + 1


@pytest.mark.parametrize(
    "options", [{}, {"scale": "standard"}, {"accelerate": False, "max_iter": 2}]
)
@pytest.mark.parametrize(
    ("name", "run_options"),
    [
        ("whole.csv", {"method": "sequential"}),
        ("whole.csv", {"split_bytes": 300_000}),
        ("parts", {"threads": 1}),
        ("parts", {"runner": "local", "threads": 3, "split_bytes": 500_000}),
    ],
)
def test_fuzzy_centers_and_row_numbers(large_input, out, name, run_options, options):
    directory, points, start = large_input
    expected = fuzzy_kmeans(points, start, **options)
    found = driver.fkmeans(
        directory / name,
        out,
        directory / "centers.csv",
        clustering=True,
        **run_options,
        **options,
        **NO_CONF,
    )
    assert_allclose(found.centers, expected.centers, rtol=0, atol=1e-9)
    assert found.passes == expected.passes
    rows = read_clustered_rows(out)
    assert get_field_values(rows, "row").astype(int).tolist() == list(range(1, len(points) + 1))
    assert (
        get_field_values(rows, "cluster").astype(int).tolist() == expected.predict(points).tolist()
    )


@pytest.mark.parametrize("run_options", [{"method": "sequential"}, {"split_bytes": 2_000_000}])
def test_crisp_rows_are_written_with_float64_memberships(tmp_path, out, run_options):
    points, _ = make_blobs(50_000, 16, 20)
    np.save(tmp_path / "points.npy", points)
    model = driver.cluster(tmp_path / "points.npy", out, 20, **run_options, **NO_CONF)
    expected, rows = cluster(points, 20), read_clustered_rows(out)
    assert model.passes == expected.passes == 2
    assert_allclose(model.centers, expected.centers, atol=1e-4)
    assert_allclose(model.radii, expected.radii, atol=1e-4)
    assert get_field_values(rows, "cluster").astype(int).tolist() == expected.labels.tolist()
    memberships = get_field_values(rows, "membership").astype(float)
    assert_allclose(memberships, model.memberships(points).max(axis=1), rtol=1e-14)


@pytest.mark.parametrize("method", ["sequential", "mapreduce"])
def test_rows_are_assigned_again_after_a_wrong_prediction(monkeypatch, tmp_path, method):
    monkeypatch.chdir(tmp_path)
    result = run_cli_successfully(*mispredict_convergence(monkeypatch), "-o", "out", "-xm", method)
    assert result.err.count("assigning the rows") == 2
    expected = load("out").memberships(load_csv("points.csv")).max(axis=1)
    assert_allclose(
        get_field_values(read_clustered_rows("out"), "membership").astype(float), expected
    )


@pytest.mark.parametrize("suffix", ["npy", "parquet", "svm"])
def test_other_formats_in_several_files(tmp_path, out, suffix):
    points, _ = make_blobs(300, 3, 3)
    (tmp_path / "in").mkdir()
    for number, part in enumerate(np.array_split(points, 5)):
        path = tmp_path / "in" / f"{number}.{suffix}"
        if suffix == "npy":
            np.save(path, part)
        elif suffix == "parquet":
            pyarrow.parquet.write_table(
                pyarrow.table(dict(zip("xyz", part.T, strict=True))), path, row_group_size=25
            )
        else:
            path.write_text("".join(f"0 0:{x} 1:{y} 2:{z}\n" for x, y, z in part))
    for runner in "inline", "local":
        run_cli_successfully(
            "fkmeans", "-i", tmp_path / "in", "-k", 3, "-o", out, "-ow", "-r", runner, "-cl"
        )
        model = load(out)
        assert_allclose(
            model.centers, reference.update_centers(points, model.centers, 2), atol=1e-6
        )
        assert len(read_clustered_rows(out)) == 300


@pytest.mark.parametrize("runner", ["inline", "local"])
def test_a_bad_line_deep_in_a_split_file_is_named(tmp_path, out, runner):
    lines = ["x,y"] + [f"{i % 977}.123456789,{i % 31}.123456789" for i in range(150_000)]
    lines[120_000] = "1.5,oops"
    (tmp_path / "a.csv").write_text("\r\n".join(lines), newline="")
    message = get_cli_error(
        "cluster", tmp_path / "a.csv", "-k", 2, "-o", out, "--split-mb", 1, "-r", runner
    )
    assert "a.csv, line 120001:" in message
    assert "oops" in message
    assert not out.exists()


def test_drivers_in_several_threads(tmp_path):
    def run(number):
        driver.cluster(IRIS, tmp_path / str(number), 3, m=2, report=False, **NO_CONF)

    workers = [threading.Thread(target=run, args=(number,)) for number in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [round(load(tmp_path / str(n)).objective, 6) for n in range(4)] == [60.505711] * 4


def test_packed_blocks_are_freed_without_a_garbage_collection(tmp_path, out, monkeypatch):
    """The command line collects rarely, so a block caught in a cycle would stay in memory."""
    np.save(data := tmp_path / "a.npy", make_blobs(200_000, 16, 3)[0])
    packed, chunks = [], serialization.encode_chunks

    def record_block(value):
        if isinstance(value, Block):
            packed.append(weakref.ref(value.points))
        return chunks(value)

    monkeypatch.setattr(serialization, "encode_chunks", record_block)
    gc.disable()
    try:
        driver.fkmeans(data, out, k=3, max_iter=1, **NO_CONF)
        assert len(packed) > 3
        assert all(points() is None for points in packed)
    finally:
        gc.enable()


def test_record_can_name_only_softcanopy_dataclasses():
    forged = serialization.dumps(Plan(None, None, None)).replace(
        b'"softcanopy.jobs.tasks.plan", "Plan"', b'"subprocess",          "Popen"'
    )
    with pytest.raises(ValueError, match="not a softcanopy record"):
        serialization.loads(forged)
