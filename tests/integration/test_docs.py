"""Each page's `sh` and `python` examples run, in order, in a copy of the project's directory."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.paths import PROJECT, get_shared_path

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
SETUP_COMMAND = re.compile(r"python3 -m venv \.venv && .*? &&\s+(\\\n\s*)?\.venv/bin/")


def extract_examples(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    # This environment is set up already, and these tests are running.
    return [SETUP_COMMAND.sub("", block) for block in blocks if "bin/pytest" not in block]


@pytest.mark.parametrize(
    ("page", "language"),
    [
        (page, language)
        for page in PAGES
        for language in ("sh", "python")
        if extract_examples(page, language)
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_examples(page, language, tmp_path):
    code = "\n".join(extract_examples(page, language))
    for directory in "data", "jobs", "conf":
        shutil.copytree(PROJECT / directory, tmp_path / directory)
    if "synthetic_control.data" in code:
        shutil.copy(get_shared_path("data/messy/synthetic_control.data"), tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = ["bash", "-euc"] if language == "sh" else [sys.executable, "-c"]
    environment = os.environ | {"PATH": path, "TMPDIR": str(tmp_path)}
    run = subprocess.run(
        [*shell, code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
