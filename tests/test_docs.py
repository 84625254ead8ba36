"""The manual's examples run, in the order of their page, and its links lead somewhere."""

import os
import re
from pathlib import Path

import pytest

from paribus.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK = {"README", "deployed", "files", "text"}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * (page.stem not in QUICK))
        for page in PAGES
        if "```python" in page.read_text()
    ],
)
def test_examples(page, cli):
    names = {"__name__": page.stem}
    for language, text in blocks(page):
        if language == "toml":
            Path(text.splitlines()[0].removeprefix("# ")).write_text(text)
        elif language == "console":
            for line in text.splitlines():
                result = cli(line.removeprefix("$ paribus "))
                assert result.status == 0, (line, result.out, result.err)
        elif language == "python":
            if "from_pretrained" in text and not os.environ.get("PARIBUS_DOWNLOADS"):
                pytest.skip("the last example downloads a model: set PARIBUS_DOWNLOADS to run it")
            exec(compile(text, page.name, "exec"), names)


@each_page
def test_links(page):
    for target in re.findall(r"\]\((?!https:)([^)]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.replace(" ", "-")) for h in headings], target


def test_every_flag_that_is_named_exists(cli):
    known = "".join(cli(f"{command.name} --help").out for command in app.registered_commands)
    for page in PAGES:
        others = "dask ", "python "
        lines = [line for line in page.read_text().splitlines() if not line.startswith(others)]
        for flag in re.findall(r"(?<![\w-])--[a-z][a-z-]+", "\n".join(lines)):
            assert flag in known, (page.name, flag)
