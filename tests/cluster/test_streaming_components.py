"""The parts of the cluster back ends that need no cluster."""

import ast
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.cli import get_cli_error, run_cli
from helpers.cluster import create_node_python
from helpers.paths import IRIS
from softcanopy.jobs import MRFuzzyKMeans
from softcanopy.jobs.backends.bundle import write_bundle
from softcanopy.jobs.backends.task_sizing import choose_task_count, group_splits
from softcanopy.jobs.tasks import node
from softcanopy.tables.block_store import FileSplit


def test_tasks_load_the_bundle_without_compiling_it(tmp_path):
    modules = [MRFuzzyKMeans.__module__, "softcanopy.algorithms.scans", "mrjob.job"]
    code = f"import sys, {modules[0]}; print(*(sys.modules[m].__file__ for m in {modules}))"
    command = [create_node_python(tmp_path / "node", "numpy"), "-c", code]
    environment = {"PYTHONPATH": write_bundle(str(tmp_path))}
    files = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True).split()
    assert [file.rpartition(".")[2] for file in files] == ["pyc"] * 3


def test_the_entry_point_has_the_syntax_of_python_3_6():
    tree = ast.parse(Path(node.__file__).read_text(), feature_version=(3, 6))
    imports = [statement.module for statement in tree.body if isinstance(statement, ast.ImportFrom)]
    assert "__future__" not in imports  # `annotations` needs 3.7


@pytest.mark.parametrize(
    ("cpu_seconds", "slot_count", "expected"),
    [(1, 100, 1), (100, 100, 10), (1000, 100, 100), (30_000, 100, 300)],
)
def test_tasks_fill_the_slots_in_whole_waves(cpu_seconds, slot_count, expected):
    assert choose_task_count(cpu_seconds, lambda: slot_count) == expected


@given(st.lists(st.integers(1, 1000), min_size=1), st.integers(1, 20))
def test_split_groups_are_consecutive_and_balanced(sizes, task_count):
    splits = [FileSplit(index, 0, size) for index, size in enumerate(sizes)]
    groups = group_splits(splits, task_count)
    assert [split for group in groups for split in group] == splits
    assert len(groups) <= task_count
    group_sizes = [sum(split.end for split in group) for group in groups]
    assert max(group_sizes) <= sum(sizes) / task_count + max(sizes) + 1


def test_without_hadoop_the_message_names_the_option(out):
    flags = ["-r", "hadoop", "--hadoop-bin", "/no/such/hadoop"]
    assert "give --hadoop-bin" in get_cli_error("cluster", IRIS, "-o", out, *flags)
    assert not out.exists()


def test_a_failing_hadoop_command_is_quoted(out, tmp_path):
    script = tmp_path / "hadoop"
    script.write_text("#!/bin/sh\necho 'ERROR: JAVA_HOME is not set' >&2\nexit 1\n")
    script.chmod(0o755)
    result = run_cli("cluster", IRIS, "-o", out, "-r", "hadoop", "--hadoop-bin", script)
    assert result.status == 1
    assert "JAVA_HOME is not set" in result.err
