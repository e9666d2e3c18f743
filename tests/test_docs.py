"""Run the Python blocks of each page from top to bottom, as a reader would."""

import re
from pathlib import Path
from textwrap import dedent

import pytest
import torch

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```(?:python|py)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(read(page))], ids=lambda page: page.name
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    text, namespace = read(page), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback names the page's own line
        exec(compile(padding + dedent(block[1]), page, "exec"), namespace)


@every_page
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^):#]+)[)#]", BLOCK.sub("", read(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []
