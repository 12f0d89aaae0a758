import numpy as np
import pytest

from helpers.cli import get_cli_error, run_cli_successfully
from helpers.points import write_csv
from softcanopy import load

ROWS = 12_000  # too many for the preview to reach the last


def build_arguments(path, out):
    return ["canopy", path, "-t1", 1e9, "-t2", 1e9, "-xm", "sequential", "-o", out]


@pytest.mark.parametrize("means", [[50, 900], [-50, 900, 0, 0, 0], [50, 60, 70]])
def test_unlabeled_totals_beyond_the_preview_are_never_clustered(tmp_path, out, means):
    values = np.random.default_rng(0).normal(means, 3, (ROWS, len(means)))
    values[5, 0] = np.nan
    totals = np.nansum(values, axis=0).round()
    path = write_csv(tmp_path / "sheet.csv", np.vstack([values, totals]))
    message = get_cli_error(*build_arguments(path, out))
    assert f"sheet.csv has a row that is the sum of all the others, with {totals[0]:.0f}" in message
    assert not out.exists()

    run_cli_successfully(*build_arguments(path, out), "--skip-footer", 1)
    assert load(out).rows == ROWS
    run_cli_successfully(*build_arguments(path, out), "--keep-totals", "-ow")
    assert load(out).rows == ROWS + 1


def test_rare_counts_and_outliers_are_not_totals(tmp_path, out):
    rare = np.zeros((ROWS, 3))
    rare[[3, 900], 0], rare[[4, 5, 6], 1], rare[-4:, 2] = 1, [2, 1, 1], [1, 2, 3, 6]
    outlier = np.random.default_rng(0).uniform(size=(ROWS, 3))
    outlier[-1] = outlier.sum(axis=0) * [1, 1.1, 0.9]
    for values in (rare, outlier):
        run_cli_successfully(
            *build_arguments(write_csv(tmp_path / "a.csv", values, "a,b,c"), out), "-ow"
        )
        assert load(out).rows == ROWS
