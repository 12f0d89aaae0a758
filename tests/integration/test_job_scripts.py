"""The two job scripts, run without the driver."""

import json
from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_allclose

import softcanopy
from helpers import reference
from helpers.cli import run_cli_successfully
from helpers.commands import run_script, write_reversed_iris
from helpers.outputs import get_field_values
from helpers.paths import IRIS
from helpers.points import load_iris, make_blobs, write_csv
from softcanopy import find_canopies
from softcanopy.jobs import MRCanopy, MRFuzzyKMeans


def parse_lines(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("arguments", [[IRIS], ["-r", "local", IRIS], []])
def test_the_job_scripts_run_alone(tmp_path, arguments):
    stdin = IRIS.read_bytes()
    canopies = run_script("canopy.py", "--t1", 3, "--t2", 1.5, *arguments, stdin=stdin).stdout
    expected = find_canopies(load_iris(), 3, 1.5)
    assert_allclose(get_field_values(parse_lines(canopies), "center"), expected.centers)
    assert get_field_values(parse_lines(canopies), "n").tolist() == expected.counts.tolist()
    (tmp_path / "canopies").write_bytes(canopies)
    step = run_script(
        "fuzzy_kmeans.py", "--clusters", tmp_path / "canopies", *arguments, stdin=stdin
    )
    assert_allclose(
        get_field_values(parse_lines(step.stdout), "center"),
        reference.update_centers(load_iris(), expected.centers, 2),
    )


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("canopy.py", "--t1 1 --t2 2", "must not exceed"),
        ("canopy.py", "", "--t1"),
        ("canopy.py", "--t1 3 --t2 2 -r spark", "do not run on Spark"),
        ("canopy.py", "--t1 .1 --t2 .1 --max-canopies 9 -r local", "more than 9 canopies"),
        ("fuzzy_kmeans.py", "", "--clusters"),
    ],
)
def test_job_scripts_report_errors_in_one_line(name, arguments, message):
    result = run_script(name, *arguments.split(), IRIS)
    assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (2, b"", 1)
    assert message.encode() in result.stderr


def test_the_job_script_matches_a_models_columns_by_name(tmp_path, out):
    run_cli_successfully("cluster", IRIS, "-k", 3, "-m", 2, "-o", out, "--no-report")
    job = MRFuzzyKMeans(
        ["--no-conf", "-q", "--clusters", str(out), str(write_reversed_iris(tmp_path))]
    ).sandbox()
    job.run_job()
    lines = map(json.loads, job.stdout.getvalue().splitlines())
    assert_allclose(get_field_values(lines, "center"), softcanopy.load(out).centers, atol=1e-6)


def test_mrcanopy_under_make_runner_counts_each_row_once(tmp_path):
    paths = [write_csv(tmp_path / f"{n}.csv", make_blobs(100, 2, 4)[0] + n) for n in range(3)]
    job = MRCanopy(["--no-conf", "--t1", "100", "--t2", "2", *map(str, paths)])
    with job.make_runner() as runner:
        runner.run()
        canopies = [json.loads(line) for _, line in job.parse_output(runner.cat_output())]
    assert get_field_values(canopies, "n").max() == 300


@pytest.mark.parametrize("combiner_runs", [0, 1, 3])
def test_the_combiner_may_run_any_number_of_times(tmp_path, combiner_runs):
    points, start = make_blobs(400, 3, 4)
    centers = write_csv(tmp_path / "centers.csv", start)

    def run_task(kind, lines):
        job = MRFuzzyKMeans([f"--{kind}", "--clusters", str(centers)])
        job.sandbox(stdin=BytesIO(b"".join(lines))).execute()
        return job.stdout.getvalue().splitlines(keepends=True)

    parts = [
        write_csv(tmp_path / "part.csv", part).read_bytes() for part in np.array_split(points, 5)
    ]
    lines = [line for part in parts for line in run_task("mapper", [part])]
    for _ in range(combiner_runs):
        lines = run_task("combiner", sorted(lines[:2])) + lines[2:]
    found = get_field_values(parse_lines(b"".join(run_task("reducer", sorted(lines)))), "center")
    assert_allclose(found, reference.update_centers(points, start, 2), atol=1e-12)
