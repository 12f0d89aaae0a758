"""The command line's spelling of the Python parameters that messages name."""

# Any other parameter's flag is its name with hyphens: max_canopies is --max-canopies.
_FLAGS = {
    "k": "-k",
    "m": "-m",
    "t1": "-t1",
    "t2": "-t2",
    "t3": "-t3",
    "t4": "-t4",
    "measure": "-dm",
    "delta": "-cd",
    "max_iter": "-x",
    "cluster_filter": "-cf",
    "clusters": "-c",
    "clustering": "-cl",
    "most_likely": "-e",
    "threshold": "-t",
    "inputs": "-i",
    "out": "-o",
    "overwrite": "-ow",
    "runner": "-r",
    "method": "-xm",
    "sample_points": "-sp",
    "substring": "-b",
    "num_words": "-n",
    "split_bytes": "--split-mb",
    "dictionary_type": "-dt",
}
_VALUES = {("decimal", ","): "comma", ("decimal", "."): "point"}


def format_flag(name: str, value: str) -> str:
    """Return the flag for parameter `name`; `value` is Python source, or empty."""
    flag, value = _FLAGS.get(name, f"--{name.replace('_', '-')}"), value.strip("\"'")
    if value in ("", "True"):
        return flag
    if value == "False" and flag.startswith("--"):
        return f"--no-{flag[2:]}"
    return f"{flag} {_VALUES.get((name, value), value)}"
