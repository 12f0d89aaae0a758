"""Selects the storage for a path by its URI scheme."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import groupby

from softcanopy.errors import InputError
from softcanopy.jobs.storage.base import LOCAL_SCHEME, Storage, get_scheme, is_local_path
from softcanopy.jobs.storage.local import LocalStorage
from softcanopy.tables.sources import Source

ANY_SCHEME = "*"
S3_SCHEMES = ("s3", "s3a", "s3n")


class StorageRegistry:
    """The storages of one run. A back end registers those that its configuration can reach.

    Attributes
    ----------
    first_remote_path : str
        The first remote path that the run used, from which a back end can infer a region.
    remote_patterns : list of str
        The remote files, directories and globs that the run listed, and that tasks may read.
    """

    def __init__(self) -> None:
        self._factories: dict[str, Callable[[], Storage]] = {LOCAL_SCHEME: LocalStorage}
        self.first_remote_path, self.remote_patterns = "", list[str]()

    def register_storage(self, schemes: Iterable[str], factory: Callable[[], Storage]) -> None:
        """Serve `schemes` with the result of `factory`, which is called once, on first use."""
        self._factories |= dict.fromkeys(schemes, cache(factory))

    def get_storage(self, path: str) -> Storage:
        if (scheme := get_scheme(path)) != LOCAL_SCHEME:
            self.first_remote_path = self.first_remote_path or path
        if factory := self._factories.get(scheme, self._factories.get(ANY_SCHEME)):
            return factory()
        runner = "emr" if scheme in S3_SCHEMES else "hadoop"
        raise InputError(
            f'this runner cannot reach {path}; use `runner="{runner}"` where {scheme}:// is '
            'reachable, without `method="sequential"`'
        )

    def resolve_path(self, path: str) -> str:
        return self.get_storage(path).resolve_path(path)

    def read_file(self, path: str) -> bytes | None:
        return self.get_storage(path).read_file(path)

    def list_sources(self, paths: Sequence[str]) -> list[Source]:
        """Return the data files that `paths` match, on any mix of storages."""
        self.remote_patterns += [self.resolve_path(p) for p in paths if not is_local_path(p)]
        groups = (list(group) for _, group in groupby(paths, get_scheme))
        return [file for group in groups for file in self.get_storage(group[0]).list_sources(group)]
