"""Each page's Python blocks run, in order, as one script."""

import importlib
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = ["check", "dist", "infer", "kernels", "measure", "messages", "results", "stack"]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("package", ["", *(f".{name}" for name in PACKAGES)])
def test_the_api_page_lists_every_public_name(package):
    listed = re.findall(r"`(?:ppl\.)?(\w+)[`(]", (ROOT / "docs" / "api.md").read_text())
    assert set(importlib.import_module(f"ppl{package}").__all__) <= set(listed)
