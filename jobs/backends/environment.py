"""A relocatable archive of Python and the packages that tasks import, for nodes without them."""

import compileall
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path
from py_compile import PycInvalidationMode

from softcanopy.core.files import open_atomically
from softcanopy.core.progress import get_listener
from softcanopy.errors import InputError, RunError
from softcanopy.jobs.storage.base import get_scheme, to_local_path

ENVIRONMENT_DIRECTORY = "softcanopy-environment"  # in the working directory of a task
ENVIRONMENT_PYTHON = f"{ENVIRONMENT_DIRECTORY}/bin/python"
ARCHITECTURES = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}  # with conda's platform names
PYTHON_VERSION = "{}.{}".format(*sys.version_info)

_GLIBC_MINOR_VERSION = 28  # the oldest that numpy's wheels support
_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz")  # Hadoop and Spark select the decompressor by suffix
_BUILD_HINT = "build an archive with `softcanopy environment -o environment.tar.gz`"
_UNUSED_PATH = re.compile(
    r"/site-packages/(pip|pyarrow/include|(numpy|pyarrow|scipy)(/.*)?/tests)(/|$)|\.a$"
)


def get_pinned_requirements() -> list[str]:
    """Return pip requirements for the packages that tasks import, at the driver's versions."""
    return [f"{name}=={importlib.metadata.version(name)}" for name in ("numpy", "pyarrow", "scipy")]


def build_environment(out: str, architecture: str = "x86_64", packages: Sequence[str] = ()) -> None:
    """Write an archive of the driver's versions of Python, numpy, pyarrow and SciPy.

    micromamba installs conda-forge's relocatable Python, and pip adds manylinux wheels. Neither
    runs the installed programs, so the nodes' platform may differ from the driver's.

    Parameters
    ----------
    out : str
        The local path of the archive, which ends in ``.tar.gz`` or ``.tgz``. An existing file is
        replaced.
    architecture : {"x86_64", "aarch64"}
        The processor architecture of the nodes.
    packages : sequence of str
        Further pip requirements, such as those of a custom measure.
    """
    _check_archive_suffix(out)
    if architecture not in ARCHITECTURES:
        raise InputError(f"`architecture=` must be {' or '.join(ARCHITECTURES)}: {architecture!r}")
    if not Path(out).parent.is_dir():
        raise InputError(f"cannot write {out}: {Path(out).parent} is not a local directory")
    if not shutil.which("micromamba"):
        raise InputError("micromamba is not on PATH; install it from https://mamba.readthedocs.io")
    with tempfile.TemporaryDirectory(prefix="softcanopy-") as directory:
        prefix = Path(directory, "environment")
        _install_python(prefix, architecture)
        _install_packages(prefix, architecture, [*get_pinned_requirements(), *packages])
        get_listener().start_stage(f"writing {out}")
        with (
            open_atomically(out) as file,
            tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as archive,
        ):
            for name in ("bin", "lib"):
                archive.add(prefix / name, name, filter=_filter_member)


def get_environment_arguments(archive_path: str | os.PathLike[str], runner: str) -> list[str]:
    """Return the mrjob options that ship `archive_path` and run the tasks with its Python.

    There are none if `runner` uses the driver's machine. Raises InputError if `archive_path` is
    local and is not an archive that holds ``bin/python``.
    """
    if runner in ("inline", "local"):
        return []
    path = os.fspath(archive_path)
    _check_archive_suffix(path)
    if get_scheme(path) == "file":
        path = os.path.abspath(to_local_path(path))
        if "," in path or "#" in path:
            raise InputError(f"`environment=`: Hadoop cannot ship a path with ',' or '#': {path}")
        try:
            with tarfile.open(path, "r:gz") as archive:
                if not any(os.path.normpath(member.name) == "bin/python" for member in archive):
                    raise tarfile.ReadError("it has no bin/python")
        except (OSError, EOFError, tarfile.TarError) as error:
            raise InputError(f"`environment=`: cannot use {path}: {error}; {_BUILD_HINT}") from None
    return [
        f"--archives={path}#{ENVIRONMENT_DIRECTORY}",
        f"--python-bin={ENVIRONMENT_PYTHON}",
        f"--task-python-bin={ENVIRONMENT_PYTHON}",
    ]


def _check_archive_suffix(path: str) -> None:
    if not path.endswith(_ARCHIVE_SUFFIXES):
        raise InputError(f"the name of an environment archive must end in .tar.gz or .tgz: {path}")


def _install_python(prefix: Path, architecture: str) -> None:
    get_listener().start_stage(f"installing Python {PYTHON_VERSION}")
    command = ["micromamba", "create", "--yes", "--quiet", "--no-pyc", f"--prefix={prefix}"]
    command += ["--override-channels", "--channel=conda-forge"]
    command += [f"--platform={ARCHITECTURES[architecture]}", f"python={PYTHON_VERSION}", "pip"]
    _run_installer("micromamba", command, CONDA_OVERRIDE_GLIBC=f"2.{_GLIBC_MINOR_VERSION}")


def _install_packages(prefix: Path, architecture: str, requirements: Sequence[str]) -> None:
    get_listener().start_stage(f"installing {', '.join(requirements)}")
    site_packages = prefix / f"lib/python{PYTHON_VERSION}/site-packages"
    # pip does not infer that a platform also accepts wheels for an older glibc.
    tags = [f"manylinux_2_{minor}" for minor in range(_GLIBC_MINOR_VERSION, 16, -1)]
    command = [sys.executable, str(site_packages / "pip"), "install", "--quiet", "--no-compile"]
    command += ["--only-binary=:all:", f"--target={site_packages}"]
    command += [f"--platform={tag}_{architecture}" for tag in [*tags, "manylinux2014"]]
    _run_installer("pip", [*command, "--", *requirements])
    # Tasks cannot write bytecode into YARN's cache, so each would compile every import.
    compileall.compile_dir(
        site_packages.parent,
        rx=_UNUSED_PATH,
        quiet=2,
        stripdir=str(prefix),
        invalidation_mode=PycInvalidationMode.UNCHECKED_HASH,
    )


def _run_installer(name: str, command: Sequence[str], **variables: str) -> None:
    process = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if process.returncode:
        raise RunError(f"{name} failed: {' '.join(process.stderr.split()) or process.stdout}")


def _filter_member(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if _UNUSED_PATH.search(member.name) else member
