import ast
import shutil

import pytest
from conftest import ROOT

from benchmarks import page as speed_page
from rsrepro.report import publish

TIERS = [
    {"errors", "files", "settings"},
    {"boxes"},
    {"data", "losses", "models"},
    {"metrics", "training"},
    {"papers", "fast"},
    {"report"},
    {"experiment", "notebook", "cli", "__main__", "__init__"},
]


def test_imports_run_one_way():
    tier = {name: index for index, names in enumerate(TIERS) for name in names}
    for path in (ROOT / "rsrepro").rglob("*.py"):
        own = path.relative_to(ROOT / "rsrepro").with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("rsrepro."):
                assert tier[node.module.split(".")[1]] <= tier[own], f"{path}: {node.module}"


def test_the_speed_page_follows_from_its_measurements():
    assert speed_page.PAGE.read_text("utf-8") == speed_page.text(), "run `make bench PARTS=page`"


@pytest.mark.skipif(not (ROOT / "results").is_dir(), reason="no results are published")
def test_the_published_pages_follow_from_the_published_records(tmp_path, monkeypatch):
    copy = shutil.copytree(ROOT / "results", tmp_path / "results")
    monkeypatch.setattr("rsrepro.report.style.save", lambda *_: None)
    publish.rebuild(copy)
    for page in copy.rglob("*"):
        if page.suffix in (".md", ".csv", ".html"):
            published = ROOT / "results" / page.relative_to(copy)
            assert page.read_bytes() == published.read_bytes(), f"run `make report`: {published}"
