"""The storage on real HDFS, checked against `hadoop fs`."""

import os
import random
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from py4j.java_gateway import find_jar_path

from helpers.cli import run_cli_successfully
from helpers.cluster import wrap_python, write_blob_files
from helpers.publishing import assert_publish_resumes
from softcanopy import InputError
from softcanopy.jobs.backends.hadoop import HadoopBackend
from softcanopy.jobs.options import RunOptions
from softcanopy.jobs.storage.hdfs import HadoopStorage
from softcanopy.jobs.storage.hdfs_client import FileServerClient

pytestmark = pytest.mark.hadoop


@pytest.fixture
def create_storage(hadoop):
    def create_client_storage(program=hadoop.program, properties=None):
        client = FileServerClient([str(program), "jar", find_jar_path()], properties)
        return HadoopStorage(stack.enter_context(closing(client)))

    with ExitStack() as stack:
        yield create_client_storage


def write_empty_tables(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("x\n")


def test_publish_resumes_after_any_request(hadoop, create_storage):
    storage = create_storage()
    operations = [(storage, name) for name in ("write_chunks", "move_path", "remove_paths")]
    assert_publish_resumes(lambda: storage, f"{hadoop.root}", operations)
    hadoop("fs", "-rm", "-r", hadoop.root)  # with the locks of the simulated kills


def test_a_repeated_move_completes_a_partial_one(hadoop, create_storage):
    write_empty_tables("in/source/a", "in/source/b", "in/target/a")
    root, storage = hadoop.upload_directory("in"), create_storage()
    storage.move_path(f"{root}/source", f"{root}/target")
    paths = hadoop("fs", "-ls", "-R", "-C", root).stdout.split()
    assert paths == [f"{root}/target", f"{root}/target/a", f"{root}/target/b"]


def test_a_file_reads_and_seeks_beyond_its_head(hadoop, create_storage):
    Path("in").mkdir()
    Path("in/large").write_bytes(content := random.Random(0).randbytes(5 * 2**20))
    (source,) = create_storage().list_sources([hadoop.upload_directory("in")])
    with source.open() as stream:
        assert stream.read() == content
        stream.seek(-9, os.SEEK_END)
        assert stream.read() == content[-9:]


def test_output_of_the_hadoop_script_does_not_hide_a_missing_path(hadoop, create_storage):
    noise = "echo 'a banner'; echo 'WARN util.NativeCodeLoader: Unable to load' >&2; exec \"$@\""
    storage = create_storage(wrap_python(hadoop.program, noise))
    assert storage.read_file(f"{hadoop.root}/model.json") is None
    assert storage.list_directory(hadoop.root) is None
    with pytest.raises(InputError, match="no such file"):
        storage.list_sources([hadoop.root])


def test_an_unknown_scheme_is_an_input_error(create_storage):
    with pytest.raises(InputError, match="No FileSystem for scheme"):
        create_storage().list_directory("nonesuch://bucket/key")


def test_only_an_unreadable_input_directory_is_an_error(hadoop, create_storage, monkeypatch):
    write_empty_tables("in/day-1/a.csv", "in/day-1/_logs/b", "in/day-private/c", "in/metadata/d")
    root = hadoop.upload_directory("in")
    hadoop("fs", "-chmod", "700", f"{root}/day-1/_logs", f"{root}/day-private", f"{root}/metadata")
    monkeypatch.setenv("HADOOP_USER_NAME", "another-user")
    storage = create_storage()
    for path in (f"{root}/day-1", f"{root}/day-?"):
        assert [source.path for source in storage.list_sources([path])] == [f"{root}/day-1/a.csv"]
    with pytest.raises(InputError, match="day-private.*Permission denied"):
        storage.list_sources([f"{root}/day-*"])


def test_the_temporary_directory_is_on_the_default_file_system(hadoop):
    properties = [
        "fs.defaultFS=viewfs://table/",
        "fs.viewfs.mounttable.table.link./user=hdfs://localhost:8020/user",
    ]
    arguments = ("--no-conf", *(f"--jobconf={setting}" for setting in properties))
    with HadoopBackend(RunOptions(runner="hadoop", mrjob_args=arguments)) as backend:
        assert backend.temporary_directory.startswith("viewfs://table/user/")


def test_properties_reach_the_file_access_of_driver_and_tasks_but_not_the_log(hadoop):
    write_blob_files()
    run_cli_successfully("canopy", "in/points.csv", "-t1", 9, "-t2", 6, "-o", "model")
    root = hadoop.upload_directory("in").replace("///", "//localhost:8020/")
    mount = f"fs.viewfs.mounttable.table.link./data={root}"
    arguments = ["viewfs://table/data/points.csv", "--model", "model", "-o", "out", "-D", mount]
    secrets = ["-D", "fs.s3a.secret.key=hunter2", "--cmdenv", "TOKEN=hunter2", "-v"]
    result = run_cli_successfully("assign", *arguments, *secrets, *hadoop.flags)
    assert "600 rows" in result.out
    assert "Running job" in result.err
    assert "hunter2" not in result.err
