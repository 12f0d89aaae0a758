"""A check of interrupted publishing that runs on any storage."""

import itertools
from pathlib import Path

import pytest

from softcanopy.jobs.artifacts.output_directory import OutputDirectory

STORED_RUNS = Path(__file__).parents[1] / "stored" / "format-1"


class SimulatedKill(BaseException):
    """Raised by every operation from the chosen one on, so that no cleanup takes effect."""


def load_results(name):
    """Return a stored run's files by relative path, with a second part in clusteredPoints."""
    directory = STORED_RUNS / name
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    files = {str(path.relative_to(directory)): path.read_bytes() for path in paths}
    return files | {"clusteredPoints/part-00001.csv": files["clusteredPoints/part-00000.csv"]}


def write_tree(storage, directory, files):
    for path, content in files.items():
        parent, _, name = f"{directory}/{path}".rpartition("/")
        storage.write_files(parent, {name: content})


def read_tree(storage, directory):
    files = {}
    for name in storage.list_directory(directory):
        if name.endswith("/"):
            inner = read_tree(storage, f"{directory}/{name[:-1]}") or {"": None}
            files |= {name + path: content for path, content in inner.items()}
        else:
            files[name] = storage.read_file(f"{directory}/{name}")
    return files


def fail_operations(patch, operations, first_failure):
    counter = itertools.count()

    def wrap_operation(function):
        def call_operation(*arguments, **options):
            if next(counter) >= first_failure:
                raise SimulatedKill
            return function(*arguments, **options)

        return call_operation

    for owner, name in operations:
        patch.setattr(owner, name, wrap_operation(getattr(owner, name)))


def assert_publish_resumes(create_storage, parent, operations):
    """Kill a publish before each call of `operations`, (owner, attribute) pairs, then resume it."""
    notes = {"notes.txt": b"mine"}
    old_files, new_files = load_results("canopy") | notes, load_results("fuzzy")
    for first_failure in itertools.count():
        storage, directory = create_storage(), f"{parent}/out-{first_failure}"
        with storage.lock_directory(directory):
            write_tree(storage, directory, old_files)
        try:
            with (
                pytest.MonkeyPatch.context() as patch,
                OutputDirectory(storage, directory).open([], True, False) as output,
            ):
                write_tree(storage, output.root, new_files)
                fail_operations(patch, operations, first_failure)
        except SimulatedKill:
            storage = create_storage()
            with OutputDirectory(storage, directory).open([], False, True) as output:
                assert output.finished, first_failure
            assert read_tree(storage, directory) == new_files | notes, first_failure
        else:
            assert read_tree(storage, directory) == new_files | notes
            assert first_failure > len(new_files)
            return
