"""The expansion of files, directories and globs, locally and from a remote listing."""

import os

import pytest

from softcanopy.errors import InputError
from softcanopy.tables.sources import expand_paths, index_directories, match_files

NAMES = "b", "a[1]", "a1", "_SUCCESS", ".crc", "sub/c", "sub/deep/c", "_logs/d", "empty/_SUCCESS"
VISIBLE = ["a1", "a[1]", "b", "sub/c", "sub/deep/c"]


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("1")


@pytest.fixture(params=["local", "relative", "remote"])
def match(request, tmp_path, monkeypatch):
    """A function from a pattern and the existing names to the matching names."""

    def match_local(pattern, names=NAMES):
        create_files(tmp_path, names)
        monkeypatch.chdir(tmp_path)
        prefix = f"{tmp_path}/" if request.param == "local" else "" if pattern else "./"
        return [file.path.removeprefix(prefix) for file in expand_paths([prefix + pattern])]

    def match_remote(pattern, names=NAMES):
        listing = index_directories(f"s3://bucket/{name}" for name in names)
        paths = match_files(f"s3://bucket/{pattern}", listing.get)
        return [path.removeprefix("s3://bucket/") for path in paths]

    return match_remote if request.param == "remote" else match_local


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", VISIBLE),
        ("*", VISIBLE),
        ("**", VISIBLE),
        ("**/c", ["sub/c", "sub/deep/c"]),
        ("*/c", ["sub/c"]),
        ("s?b/*/", ["sub/deep/c"]),
        ("{b,a1,z}", ["a1", "b"]),
        ("a[0-9]", ["a1"]),
        ("a[1]", ["a[1]"]),
        ("_SUCCESS", ["_SUCCESS"]),
        ("_l*", ["_logs/d"]),
    ],
)
def test_patterns(match, pattern, expected):
    assert match(pattern) == expected


@pytest.mark.parametrize(
    ("pattern", "message"), [("z", "no such"), ("z*", "no file matches"), ("empty", "holds no")]
)
def test_pattern_without_files(match, pattern, message):
    with pytest.raises(InputError, match=message):
        match(pattern)


def test_files_appear_once_in_argument_order(tmp_path):
    create_files(tmp_path, ["a", "b"])
    files = expand_paths([tmp_path / "b", tmp_path])
    assert [file.path for file in files] == [f"{tmp_path}/b", f"{tmp_path}/a"]


@pytest.mark.parametrize("pattern", ["", "table", "table/data", "table/*/*.parquet"])
@pytest.mark.parametrize(
    ("kind", "marker"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Iceberg", "metadata/00001-6f1c.gz.metadata.json"),
    ],
)
def test_versioned_tables_are_rejected_by_name(match, pattern, kind, marker):
    with pytest.raises(InputError, match=f"table is an? {kind} table.*snapshot"):
        match(pattern, ["table/data/a.parquet", f"table/{marker}"])


@pytest.mark.parametrize("working_directory", ["", "table", "table/year=2024"])
def test_shell_expanded_files_of_a_versioned_table_are_rejected(
    tmp_path, monkeypatch, working_directory
):
    names = ["table/year=2024/a.parquet", "table/year=2024/b.parquet"]
    create_files(tmp_path, [*names, "table/_delta_log/0.json"])
    monkeypatch.chdir(tmp_path / working_directory)
    with pytest.raises(InputError, match="table is a Delta table"):
        expand_paths(os.path.relpath(tmp_path / name) for name in names)


def test_explicit_file_of_a_versioned_table_is_read(match):
    names = ["table/a.parquet", "table/_delta_log/0.json"]
    assert match("table/a.parquet", names) == ["table/a.parquet"]


def test_an_empty_path_is_refused_without_listing_anything():
    with pytest.raises(InputError, match="an input path is empty"):
        match_files("", lambda path: pytest.fail(f"listed {path!r}"))
