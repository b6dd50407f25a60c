"""Runs the manual's `console` and `python` blocks, page by page, beside the samples."""

import os
import re
import shutil
import subprocess

import pytest
from conftest import RELEASE, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_page_shows_what_happens(page, monkeypatch):
    shutil.copytree(ROOT / "samples", "samples")
    monkeypatch.setenv("PATH", f"{RELEASE}{os.pathsep}{os.environ['PATH']}")
    for language, block in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(block, {})
            continue
        for call in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, expected = re.split(r"(?<![\\|])\n", call, maxsplit=1)
            command = command.replace("cargo run -q --", "tensorwire")
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            assert subprocess.run(["bash", "-c", command], **output).stdout == expected
