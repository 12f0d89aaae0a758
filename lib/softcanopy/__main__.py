"""`python -m softcanopy` is the `softcanopy` command."""

import runpy

runpy.run_module("softcanopy.jobs.cli.main", run_name="__main__")
