"""Runs the manual's `console` and `python` blocks, page by page, beside the samples.

Those for the Python package and the gateway are run by their own tests.
"""

import os
import re
import shutil
import subprocess

import pytest
from conftest import BUILT, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [page for page in PAGES if page.stem not in ["gateway", "python"]]
BLOCK = re.compile(r"^```(console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_page_shows_what_happens(page, monkeypatch):
    shutil.copytree(ROOT / "samples", "samples")
    monkeypatch.setenv("PATH", f"{BUILT}{os.pathsep}{os.environ['PATH']}")
    for language, block in BLOCK.findall(page.read_text()):
        if "import tensorwire" in block or block.startswith("$ curl"):
            continue
        if language == "python":
            exec(block, {})
            continue
        for call in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, expected = re.split(r"(?<![\\|])\n", call, maxsplit=1)
            command = command.replace("cargo run -q --", "tensorwire")
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            assert subprocess.run(["bash", "-c", command], **output).stdout == expected


def test_the_readme_quotes_the_example_of_a_users_table():
    [block] = re.findall(r"^```rust,ignore\n(.*?)^```", PAGES[0].read_text(), re.M | re.DOTALL)
    example = (ROOT / "examples" / "request" / "main.rs").read_text()
    assert " ".join(block.split()) in " ".join(example.split())


@pytest.mark.parametrize("page", ["command", "flatbuffers", "recipes", "tutorial"])
def test_the_last_releases_commands_end_as_they_did(page, monkeypatch):
    """Messages may change their words, so only errors and JSON are compared."""
    release = (ROOT / "scripts" / "release").read_text().strip()
    text = subprocess.check_output(["git", "-C", ROOT, "show", f"{release}:docs/{page}.md"])
    shutil.copytree(ROOT / "samples", "samples")
    monkeypatch.setenv("PATH", f"{BUILT}{os.pathsep}{os.environ['PATH']}")
    for language, block in BLOCK.findall(text.decode()):
        if language == "python" and "import tensorwire" not in block:
            exec(block, {})
        for call in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, expected = re.split(r"(?<![\\|])\n", call, maxsplit=1)
            done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
            assert ("error:" in done.stderr) == ("error:" in expected), done.stderr
            assert done.stdout == expected or not expected.startswith("{")
