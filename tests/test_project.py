import ast
import shutil
from dataclasses import make_dataclass

import pytest
from conftest import ROOT
from helpers import write_ssdd

from benchmarks import page as speed_page
from rsrepro.data.tiles import tiles
from rsrepro.notebook import run_directly
from rsrepro.papers import TABLES
from rsrepro.report import publish
from rsrepro.settings import NOTEBOOKS, SCALES

TIERS = [
    {"errors", "files", "settings"},
    {"boxes"},
    {"data"},
    {"losses", "models"},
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


def test_the_package_needs_no_compiler():
    files = [path for path in (ROOT / "rsrepro").rglob("*.*") if "__pycache__" not in path.parts]
    assert {path.suffix for path in files} == {".py", ".md", ".html"}


@pytest.mark.parametrize("target", sorted(TABLES.keys() - {"ladder"}))
def test_a_papers_arms_are_tested_on_inputs_of_their_training_size(target):
    dataset = TABLES[target].generate(8, 1)
    for scale in SCALES:
        views = TABLES[target].recipe(scale, dataset).views
        inputs = {(views.size * views.mosaic,) * 2}
        for extent in [(20, 30), (3000, 700)]:
            assert {tuple(tile.extent) for tile in tiles(*extent, views)} == inputs


def test_the_tour_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = make_dataclass("Given", ["data", "minutes"])(str(write_ssdd(tmp_path / "bars")), 0.1)
    run_directly(NOTEBOOKS / "tour.ipynb", given)
    assert len(list(tmp_path.glob("runs/tour/*/weights.safetensors"))) == 1


def test_the_speed_page_follows_from_its_measurements():
    assert speed_page.PAGE.read_text("utf-8") == speed_page.text(), "run `make bench PARTS=page`"


@pytest.mark.skipif(not (ROOT / "results").is_dir(), reason="no results are published")
def test_the_published_pages_follow_from_the_published_records(tmp_path, monkeypatch):
    copy = shutil.copytree(ROOT / "results", tmp_path / "results")
    monkeypatch.setattr("rsrepro.report.style.save", lambda *_: None)
    publish.rebuild(copy)
    for page in copy.rglob("*"):
        if page.suffix in (".md", ".csv", ".html", ".tex"):
            published = ROOT / "results" / page.relative_to(copy)
            assert page.read_bytes() == published.read_bytes(), f"run `make report`: {published}"
