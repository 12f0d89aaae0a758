"""The `softcanopy` command: results go to OUT, a summary to standard output, and progress and
warnings to standard error."""

import argparse
import gc
import logging
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NoReturn

from softcanopy.errors import InputError
from softcanopy.jobs.cli.arguments import format_overview, parse_arguments
from softcanopy.jobs.exit_status import configure_logging, redact_properties, run_with_exit_status
from softcanopy.jobs.read_options import build_read_options
from softcanopy.version import VERSION
lazy from softcanopy.jobs import driver
lazy from softcanopy.jobs.backends.environment import build_environment
lazy from softcanopy.jobs.cli import summary
lazy from softcanopy.jobs.cli.progress import show_progress
lazy from softcanopy.jobs.clusterdump import clusterdump
lazy from softcanopy.jobs.reporting import read_vocabulary
lazy from softcanopy.jobs.storage.base import is_local_path
lazy from softcanopy.jobs.storage.registry import StorageRegistry

_RESUMABLE_COMMANDS = ("cluster", "fkmeans", "canopy")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if "--version" in arguments[:2]:
        print(f"softcanopy {VERSION}")
        return 0
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(format_overview(), file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    resume_command = shlex.join(
        ["softcanopy", *(a for a in arguments if a != "--resume"), "--resume"]
    )
    if redact_properties(arguments) != arguments:
        resume_command = "the same command with --resume"
    hint = f"; to continue, run: {resume_command}" if arguments[0] in _RESUMABLE_COMMANDS else ""
    return run_with_exit_status(
        lambda: _run_command(arguments[0], parse_arguments(arguments[0], arguments[1:])), hint
    )


def _run_command(command: str, parsed: argparse.Namespace) -> None:
    keywords = _build_driver_arguments(command, parsed)
    verbose, quiet, as_json = (keywords.pop(name, False) for name in ("verbose", "quiet", "json"))
    configure_logging(logging.INFO if verbose else None)
    if ":" in keywords.get("measure", ""):
        sys.path.append(os.getcwd())  # for a custom measure's module
    if command == "clusterdump":
        return clusterdump(**keywords)

    with show_progress(quiet, plain=verbose):
        if command == "environment":
            return build_environment(**keywords)
        result = getattr(driver, command)(**keywords)
    path = keywords.get("vocabulary")
    terms = read_vocabulary(StorageRegistry(), path) if path and is_local_path(path) else None
    summary.print_summary(command, result, keywords["out"], as_json, terms)


def _build_driver_arguments(command: str, parsed: argparse.Namespace) -> dict[str, Any]:
    keywords = dict(vars(parsed))
    keywords.pop("unused", None)
    if keywords.pop("evaluate", False):
        raise InputError("--evaluate is not supported; model.json holds the validity indices")
    if command not in ("clusterdump", "report", "environment"):
        keywords["inputs"] = keywords["inputs"] + keywords.pop("more_inputs", [])
        keywords["read"] = build_read_options(parsed)
        for field in fields(keywords["read"]):
            del keywords[field.name]
    return keywords


def run_program() -> NoReturn:
    """Run one command and exit. Garbage collection is limited: on small input, scanning the
    imported modules at start-up and at exit would take a tenth of the time."""
    gc.set_threshold(50_000)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run_program()
