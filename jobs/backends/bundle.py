"""The zip that ships the library to tasks, so that a node needs only Python and numpy."""

import importlib.util
import marshal
import sys
import zipfile
from collections.abc import Iterable, Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path

BUNDLE_NAME = "softcanopy-bundle.zip"

_UNCHECKED_BYTECODE = importlib.util.MAGIC_NUMBER + b"\1\0\0\0" + bytes(8)  # PEP 552's header

# mrjob imports these, which Python no longer has. Tasks never call them.
_STUBS = {
    "pipes.py": "from shlex import quote\n",
    "distutils/__init__.py": "",
    "distutils/spawn.py": "from shutil import which as find_executable\n",
    "distutils/version.py": "class LooseVersion(str): pass\n",
}


def write_bundle(directory: str, extra_modules: Iterable[str] = ()) -> str:
    """Write the zip, with the top-level packages of `extra_modules`, and return its path."""
    path = f"{directory}/{BUNDLE_NAME}"
    # In an editable install softcanopy.jobs is not in softcanopy's directory.
    names = [
        "softcanopy",
        "softcanopy.jobs",
        "mrjob",
        *(m.partition(".")[0] for m in extra_modules),
    ]
    files = {name: source for module in names for name, source in _find_source_files(module)}
    files["__main__.py"] = files["softcanopy/jobs/tasks/node.py"]
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as bundle:
        for name, source in files.items():
            bundle.write(source, name)
            # Python cannot cache what it compiles from a zip. Another version ignores these.
            module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            is_cached = Path(importlib.util.cache_from_source(source)).exists()
            is_lazy = is_cached and module.startswith("softcanopy.")  # a later job may import it
            if (module in sys.modules or is_lazy) and module != "__main__":
                code = SourceFileLoader(module, str(source)).get_code(module)
                bundle.writestr(f"{name}c", _UNCHECKED_BYTECODE + marshal.dumps(code))
        for name, text in _STUBS.items():
            bundle.writestr(name, text)
    return path


def _find_source_files(module: str) -> Iterator[tuple[str, Path]]:
    spec = importlib.util.find_spec(module)
    assert spec is not None
    for directory in spec.submodule_search_locations or ():
        for source in Path(directory).rglob("*.py"):
            yield f"{module.replace('.', '/')}/{source.relative_to(directory).as_posix()}", source
    if not spec.submodule_search_locations and spec.origin:
        yield f"{module}.py", Path(spec.origin)
