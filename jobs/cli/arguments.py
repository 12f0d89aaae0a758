"""The command line's arguments. This module imports no large package, so that --help is fast.

An option's `dest` is the keyword of the driver's function or the field of `RunOptions` that
receives it, so a new option needs no other change in this package.
"""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

lazy from mrjob.options import _RUNNER_OPTS

from softcanopy.core.limits import MAX_CANOPIES
from softcanopy.core.settings import DEFAULT_MAX_ITER, OUTLIER_MODES, SCALES, SHAPES
from softcanopy.errors import InputError
from softcanopy.jobs.options import ENGINES, METHODS, OUTPUT_FORMATS, RUNNERS
from softcanopy.jobs.read_options import add_read_options

type AddArgument = Callable[..., argparse.Action]

# name: (what it does, its usage, examples)
COMMANDS = {
    "cluster": (
        "find soft clusters, choosing whatever is not given",
        "INPUT... -o OUT [-k K] [options]",
        [
            "data.csv -o out",
            "data.csv -k 5 --memberships -o out",
            "hdfs:///in -o hdfs:///out -r hadoop",
        ],
    ),
    "canopy": (
        "Canopy clustering",
        "-i INPUT -o OUT [-t1 X -t2 X] [options]",
        ["-i data.csv -o canopies -t1 3 -t2 1.5 -cl"],
    ),
    "fkmeans": (
        "fuzzy k-means from given centers",
        "-i INPUT -o OUT (-c CLUSTERS | -k K) [options]",
        ["-i data.csv -c canopies -o out -m 1.5 -cl"],
    ),
    "assign": (
        "give new rows their clusters under a stored model",
        "INPUT... --model OUT -o NEW_OUT [options]",
        ["new.csv --model out -o scored"],
    ),
    "clusterdump": (
        "print clusters and their points as Mahout does",
        "-i OUT/clusters-N-final [-p OUT/clusteredPoints] [options]",
        ["-i canopies/clusters-0-final -p canopies/clusteredPoints -sp 5"],
    ),
    "report": ("write OUT/report.html", "OUT", ["out"]),
    "environment": (
        "build an archive of Python and the packages that a cluster's nodes need",
        "-o FILE [options]",
        ["-o environment.tar.gz"],
    ),
}


def format_overview() -> str:
    commands = [f"  {name:<13}{description}" for name, (description, _, _) in COMMANDS.items()]
    examples = [f"  softcanopy {name} {example[0]}" for name, (_, _, example) in COMMANDS.items()]
    return "\n".join(
        [
            "usage: softcanopy COMMAND [options]\n",
            "Canopy clustering and fuzzy k-means, on one machine, Hadoop, Spark or EMR.\n",
            *["commands:", *commands, "\nexamples:", *examples],
            "\n`softcanopy COMMAND --help` lists a command's options, and --version the version.",
        ]
    )


def parse_arguments(command: str, arguments: Sequence[str]) -> argparse.Namespace:
    """Options that were not given are absent, so that the driver's defaults apply."""
    if command not in COMMANDS:
        raise InputError(f"unknown command {command!r}; use one of {', '.join(COMMANDS)}")
    description, usage, examples = COMMANDS[command]
    parser = _Parser(
        prog=f"softcanopy {command}",
        usage=f"%(prog)s {usage}",
        description=f"{description[0].upper()}{description[1:]}.",
        epilog="examples:\n"
        + "\n".join(f"  softcanopy {command} {example}" for example in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    _COMMAND_OPTIONS[command](parser.add_argument)
    if command == "environment":
        return parser.parse_args(arguments)
    if command not in ("clusterdump", "report"):
        _add_job_options(parser)
    _add_runner_options(parser, arguments)
    return parser.parse_intermixed_args(arguments)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")

    def _get_option_tuples(self, option_string: str) -> list[Any]:
        # Only -D takes its value attached; otherwise a mistyped -cf would be read as -c f.
        attached = option_string.startswith("-D")
        return super()._get_option_tuples(option_string) if attached else []


def _add_cluster_options(add: AddArgument) -> None:
    add(
        "-k",
        "--numClusters",
        dest="k",
        type=_parse_k,
        help="the number of clusters, or a range such as 2-12 (default: chosen)",
    )
    add("-m", "--m", type=float, help="fuzziness, above 1 (default: chosen, at most 2)")
    _add_iteration_options(add)
    text = "a row with a lower membership gets no cluster; 0.7 leaves the cores"
    add("-t", "--threshold", type=float, metavar="X", help=text)
    _add_vocabulary_option(add)
    add("--model", metavar="OUT", help="refit this earlier output, keeping its cluster numbers")
    add("--no-report", dest="report", action="store_false", help="do not write report.html")


def _add_canopy_options(add: AddArgument) -> None:
    for number, text in (
        (1, "a row joins each canopy whose seed is nearer than this"),
        (2, "a row founds a canopy unless a seed is nearer (default: both chosen)"),
        (3, "the reducer's T1 (default: T1)"),
        (4, "the reducer's T2 (default: T2)"),
    ):
        add(f"-t{number}", f"--t{number}", type=float, metavar="X", help=text)
    flags = ("-cf", "--clusterFilter", "-clusterFilter", "--cluster-filter")
    add(
        *flags,
        dest="cluster_filter",
        type=float,
        metavar="N",
        help="drop canopies of N rows or fewer",
    )
    add("--max-canopies", type=int, metavar="N", help=f"stop beyond N (default: {MAX_CANOPIES})")
    add("-cl", "--clustering", action="store_true", help="also write each row's nearest canopy")
    text = "a row with a lower score gets no canopy"
    add(
        "-outlierThreshold",
        "--outlierThreshold",
        dest="threshold",
        type=float,
        metavar="X",
        help=text,
    )


def _add_fkmeans_options(add: AddArgument) -> None:
    add("-c", "--clusters", help="a table of centers, a clusters directory or an earlier OUT")
    add("-k", "--numClusters", dest="k", type=int, help="choose K starting centers, instead of -c")
    add("-m", "--m", type=float, help="fuzziness, above 1 (default: that of -c, or 2)")
    _add_iteration_options(add)
    add("-cl", "--clustering", action="store_true", help="also write each row's cluster")
    _add_selection_options(add)


def _add_assign_options(add: AddArgument) -> None:
    add("--model", required=True, metavar="OUT", help="a finished run's output, or its model.json")
    _add_selection_options(add)


def _add_clusterdump_options(add: AddArgument) -> None:
    add("-i", "--input", dest="clusters", required=True, help="a clusters directory, or OUT")
    add("-o", "--output", dest="out", metavar="FILE", help="default: standard output")
    add("-p", "--pointsDir", dest="points", metavar="DIR", help="clusteredPoints, to list them")
    add("-of", "--outputFormat", dest="output_format", metavar="FORMAT", help="TEXT, CSV or JSON")
    add("-d", "--dictionary", metavar="FILE", help="the term for each index, to show top terms")
    add(
        "-dt",
        "--dictionaryType",
        dest="dictionary_type",
        metavar="TYPE",
        help="text or sequencefile",
    )
    for short, long, dest, text in (
        ("-sp", "--samplePoints", "sample_points", "list only the first N points of each cluster"),
        ("-b", "--substring", "substring", "cut each cluster's line to N characters"),
        ("-n", "--numWords", "num_words", "how many top terms (default: 10)"),
    ):
        add(short, long, dest=dest, type=int, metavar="N", help=text)
    add("-dm", "--distanceMeasure", dest="measure", help="the custom measure, if the model has one")
    add("-e", "--evaluate", action="store_true", help=argparse.SUPPRESS)


def _add_report_options(add: AddArgument) -> None:
    add("out", metavar="OUT", help="a finished run's output directory")
    add("-dm", "--distanceMeasure", dest="measure", help="the custom measure, if the model has one")
    add("-t", "--threshold", type=float, metavar="X", help="the least membership in the profiles")
    _add_vocabulary_option(add)
    add("--figures", metavar="DIRECTORY", help="also save each chart as a file there")
    add("--figure-format", type=str.lower, metavar="FORMAT", help="svg (default) or pdf")


def _add_vocabulary_option(add: AddArgument) -> None:
    add("--vocabulary", metavar="FILE", help="one term for each sparse column, to show top terms")


def _add_environment_options(add: AddArgument) -> None:
    add("-o", "--output", dest="out", required=True, metavar="FILE", help="ending in .tar.gz")
    add("--architecture", metavar="NAME", help="of the nodes: x86_64 (default) or aarch64")
    text = "a further pip requirement; may be repeated"
    add("--package", dest="packages", action="append", metavar="REQUIREMENT", help=text)
    add("-q", "--quiet", action="store_true", help="show no progress")


def _add_iteration_options(add: AddArgument) -> None:
    text = "stop when no center moves further (default: 1e-4 of the data's spread)"
    add("-cd", "--convergenceDelta", dest="delta", type=float, metavar="X", help=text)
    text = f"the maximum number of iterations (default: {DEFAULT_MAX_ITER})"
    add("-x", "--maxIter", dest="max_iter", type=int, metavar="N", help=text)
    add("--no-accelerate", dest="accelerate", action="store_false", help="plain iterations only")
    text = "the shape of the clusters (default: auto in cluster without -m or -dm, else sphere)"
    add("--shape", type=str.lower, choices=SHAPES, help=text)
    text = "auto: far rows affect no center (the default of cluster); none: the textbook result"
    add("--outliers", type=str.lower, choices=OUTLIER_MODES, help=text)
    add("--n-init", type=int, metavar="N", help="starts to try on the sample (default: chosen)")


def _add_selection_options(add: AddArgument) -> None:
    text = "false: a row appears once for each cluster at or above -t"
    add(
        "-e", "--emitMostLikely", dest="most_likely", type=_parse_boolean, metavar="BOOL", help=text
    )
    add("-t", "--threshold", type=float, metavar="X", help="the minimum membership of a cluster")


def _add_job_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("input and output").add_argument
    add("inputs", nargs="*", default=[], metavar="INPUT", help="files, directories or globs")
    add(
        "-i",
        "--input",
        dest="more_inputs",
        action="extend",
        nargs="+",
        metavar="INPUT",
        help="the same",
    )
    add("-o", "--output", dest="out", required=True, help="the output directory")
    add("-ow", "--overwrite", action="store_true", help="replace the results in OUT")
    add("--resume", action="store_true", help="continue from OUT's last complete iteration")
    add("--memberships", action="store_true", help="give each row's membership of every cluster")
    add("--top-memberships", type=int, metavar="N", help="give each row's N best clusters")
    add("--output-format", type=str.lower, choices=OUTPUT_FORMATS, help="of clusteredPoints")
    add("--json", action="store_true", help="print the summary as JSON")
    add = parser.add_argument_group("distances").add_argument
    text = (
        "euclidean (default), squared-euclidean, manhattan, chebyshev, minkowski[:P], cosine, "
        "tanimoto, a Mahout class name, or module:Class"
    )
    add("-dm", "--distanceMeasure", "--measure", dest="measure", help=text)
    add("--scale", type=str.lower, choices=SCALES, help="default: auto for cluster, else none")
    add("--seed", type=int, metavar="N", help="of the sample (default: 0)")
    add("--mahout", action="store_true", help="use Mahout 0.9's arithmetic and defaults")
    reading = parser.add_argument_group(
        "reading (each is inferred unless given)", argument_default=None
    )
    add_read_options(reading)


def _add_runner_options(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    group = parser.add_argument_group("running", "mrjob's long options work too.")
    add = group.add_argument
    add("-r", "--runner", type=str.lower, choices=RUNNERS, help="default: inline")
    text = "what runs the jobs under hadoop and emr (default: streaming)"
    add("--engine", type=str.lower, choices=ENGINES, help=text)
    add("-xm", "--method", type=str.lower, choices=METHODS, help="default: mapreduce")
    add("--threads", type=int, metavar="N", help="default: one for each core")
    text = "input for each canopy mapper (default: 32, or on a cluster one block)"
    add("--split-mb", dest="split_bytes", type=_parse_megabytes, metavar="N", help=text)
    add("--environment", metavar="PATH", help="an archive of Python for the nodes of a cluster")
    add("--conf-path", action=_MrjobOption, metavar="FILE", help="an mrjob configuration")
    add("--no-conf", action=_MrjobOption, nargs=0, help=argparse.SUPPRESS)
    add(
        "-D",
        "--jobconf",
        action=_MrjobOption,
        metavar="KEY=VALUE",
        help="a Hadoop or Spark property",
    )
    add("-v", "--verbose", action="store_true", help="show mrjob's own log")
    add("-q", "--quiet", action="store_true", help="show no progress")
    add("--tempDir", "--startPhase", "--endPhase", dest="unused", help=argparse.SUPPRESS)
    long_flags = {argument.partition("=")[0] for argument in arguments if argument.startswith("--")}
    if unknown := long_flags - set(parser._option_string_actions):
        for flags, details in (s for opt in _RUNNER_OPTS.values() for s in opt.get("switches", ())):
            is_switch = details.get("action") in ("store_true", "store_false", "store_const")
            for flag in unknown.intersection(flags):
                add(
                    flag,
                    action=_MrjobOption,
                    nargs=0 if is_switch else None,
                    help=argparse.SUPPRESS,
                )


class _MrjobOption(argparse.Action):
    """Collects an option, in its long spelling, to pass to mrjob."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option_string: Any = None) -> None:
        option = self.option_strings[-1] + ("" if self.nargs == 0 else f"={value}")
        namespace.mrjob_args = (*getattr(namespace, "mrjob_args", ()), option)


def _parse_k(text: str) -> int | tuple[int, int]:
    lowest, _, highest = text.rpartition("-")
    try:
        return (int(lowest), int(highest)) if lowest else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected a number or a range such as 2-12, got {text!r}"
        ) from None


def _parse_boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"expected true or false, got {text!r}")
    return text.lower() == "true"


def _parse_megabytes(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number, at least 1; got {text!r}")
    return int(text) * 2**20


_COMMAND_OPTIONS = {
    "cluster": _add_cluster_options,
    "canopy": _add_canopy_options,
    "fkmeans": _add_fkmeans_options,
    "assign": _add_assign_options,
    "clusterdump": _add_clusterdump_options,
    "report": _add_report_options,
    "environment": _add_environment_options,
}
