"""python -m benchmarks [TABLE...]"""

import argparse
import compileall
import tempfile
import warnings
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import commands, features, interfaces, kmeans, passes
from benchmarks.timing import describe_machine, print_table
from softcanopy import ClusteringWarning

ONE_THREAD = (
    passes.benchmark_core,
    kmeans.benchmark_kmeans,
    passes.benchmark_floors,
    features.benchmark_sizes,
    features.benchmark_variations,
    features.benchmark_formats,
)
ALL_CORES = (commands.benchmark_commands, interfaces.benchmark_interfaces, commands.benchmark_large)
TABLES = {table.__name__.removeprefix("benchmark_"): table for table in ONE_THREAD + ALL_CORES}


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Time softcanopy beside its peers and lower bounds."
    )
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)}, or all (default: core)")
    names = parser.parse_args().tables or ["core"]
    if unknown := set(names) - {*TABLES, "all"}:
        parser.error(f"unknown table: {unknown.pop()}")
    warnings.simplefilter("ignore", ClusteringWarning)
    # As pip does on installing; an editable install may otherwise compile at every start.
    for directory in ("lib", "jobs"):
        compileall.compile_dir(commands.PROJECT / directory, quiet=1)
    print(describe_machine())
    for name in TABLES if "all" in names else names:
        table = TABLES[name]
        with (
            tempfile.TemporaryDirectory() as directory,
            threadpool_limits(1 if table in ONE_THREAD else None),
        ):
            print_table(f"### `{name}`\n\n{table.__doc__}", table(Path(directory)))


if __name__ == "__main__":
    main()
