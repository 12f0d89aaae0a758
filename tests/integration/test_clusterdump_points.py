"""`clusterdump -p` joins softcanopy's clusteredPoints with the run's input."""

import json

import pytest

from helpers.cli import run_cli_successfully
from helpers.points import make_blobs, write_csv
from softcanopy.jobs.artifacts import clustered_points


def dump_points(out, *options):
    """Return each cluster's points, and the warnings."""
    command = ["clusterdump", "-i", out, "-p", out / "clusteredPoints", "-of", "JSON", *options]
    result = run_cli_successfully(*command)
    return [json.loads(line)["points"] for line in result.out.splitlines()], result.err


@pytest.mark.parametrize("command", ["cluster -k 3 --no-report", "canopy -t1 5 -t2 4 -cl"])
@pytest.mark.parametrize("output_format", ["csv", "parquet"])
def test_sample_is_a_prefix_of_all_points(tmp_path, out, command, output_format):
    data = write_csv(tmp_path / "a.csv", make_blobs(200, 2, 3)[0])
    run_cli_successfully(*command.split(), data, "-o", out, "--output-format", output_format)
    points, warnings = dump_points(out)
    assert warnings == ""
    assert dump_points(out, "-sp", 5)[0] == [members[:5] for members in points]


def test_sample_reads_no_input_past_its_last_row(tmp_path, out, monkeypatch):
    paths = [write_csv(tmp_path / f"{n}.csv", make_blobs(100, 2, 3)[0] + n / 10) for n in range(3)]
    run_cli_successfully("fkmeans", *paths, "-k", 3, "-cl", "-o", out)
    blocks, iter_blocks = [], clustered_points.iter_blocks

    def record_blocks(*arguments):
        for block in iter_blocks(*arguments):
            blocks.append(block)
            yield block

    monkeypatch.setattr(clustered_points, "iter_blocks", record_blocks)
    assert list(map(len, dump_points(out, "-sp", 5)[0])) == [5, 5, 5]
    assert len(blocks) == 1


def test_edit_that_keeps_the_file_size_is_detected(tmp_path, out):
    (data := tmp_path / "a.csv").write_text("1.5,1.5\n2.5,1.5\n8.5,8.5\n9.5,8.5\n")
    run_cli_successfully("fkmeans", data, "-k", 2, "-cl", "-o", out)
    data.write_text(data.read_text().replace("2.5", "7.5"))
    points, warnings = dump_points(out)
    assert "1 point without a vector" in warnings
    assert "7.5" not in str(points)
