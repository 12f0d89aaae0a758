"""The options that every command of the driver shares."""

import os
from dataclasses import dataclass
from typing import Any

from softcanopy.core.settings import check_count, check_scale
from softcanopy.errors import InputError
from softcanopy.tables.layout import ReadOptions

RUNNERS = ("inline", "local", "hadoop", "emr", "spark")
ENGINES = ("streaming", "spark")
METHODS = ("mapreduce", "sequential")
OUTPUT_FORMATS = ("csv", "parquet")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The keyword arguments that all commands accept; docs/commands.md has their flags."""

    runner: str = "inline"
    engine: str | None = None  # default: Spark under its own runner, and else streaming
    method: str = "mapreduce"
    measure: Any = None  # default: that of the initial clusters, or else Euclidean
    scale: str | None = None  # default: auto for `cluster`; the initial clusters', or none
    seed: int = 0
    mahout: bool = False
    overwrite: bool = False
    resume: bool = False
    read: ReadOptions = ReadOptions()
    output_format: str = "csv"
    threads: int | None = None
    split_bytes: int | None = None  # the input size for each canopy mapper
    environment: str | os.PathLike[str] | None = None  # an archive for the nodes of a cluster
    mrjob_args: tuple[str, ...] = ()  # such as ("--conf-path", "conf/emr.conf")

    def __post_init__(self) -> None:
        for name, value, allowed in (
            ("runner", self.runner, RUNNERS),
            ("method", self.method, METHODS),
            ("output_format", self.output_format, OUTPUT_FORMATS),
        ):
            if value not in allowed:
                raise InputError(
                    f"unknown value {value!r} for `{name}=`; use {' or '.join(allowed)}"
                )
        check_scale(self.scale or "none")
        check_count("`seed=`", self.seed, least=0)
        for name, count in (("`split_bytes=`", self.split_bytes), ("`threads=`", self.threads)):
            if count is not None:
                check_count(name, count)

    @property
    def custom_modules(self) -> list[str]:
        """The module of a custom measure, if it is named as module:Class."""
        module, _, name = str(self.measure).partition(":")
        return [module] if isinstance(self.measure, str) and name.isidentifier() else []
