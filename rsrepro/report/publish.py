"""Writing the results folder."""

import gc
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from rsrepro.errors import InputError
from rsrepro.files import inert, write_text
from rsrepro.report import overview, pages, style
from rsrepro.report.report import Report, record_files
from rsrepro.training.record import Record


def add_record(folder: Path, record: Record, context: dict[str, Any]) -> None:
    """Put `record` in the place of the one of its arm and seed, unless it is in the report."""
    with _locked(folder.parents[1]):
        (folder / record.file_name).with_suffix(".failed").unlink(missing_ok=True)
        for present in Report.load(folder).records:
            if present == replace(record, context=present.context | context):
                return
        replace(record, context=context | {"published": _now()}).save(folder / record.file_name)


def add_failure(folder: Path, arm: str, seed: int) -> None:
    """The report names the run until it has a later record."""
    write_text(folder / f"{arm}-seed{seed}.failed", f"{_now()}\n")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def rebuild(results: Path, only: Path | None = None, cores: int = 1) -> list[Report]:
    """Rewrite the pages that cover all targets, and every report or `only` one, from records."""
    folders = [path for path in sorted(results.glob("*/*")) if record_files(path)]
    if not folders:
        raise InputError(f"{results}: no run records. Run a target first, such as `make table3`.")
    with _locked(results):
        loaded = sorted(map(Report.load, folders), key=lambda report: report.standing == "demo")
        reports = {report.folder.relative_to(results).as_posix(): report for report in loaded}
        # Records that were copied in have no page yet, and the overview links to it.
        wanted = [
            report
            for report in loaded
            if only in (None, report.folder) or not (report.folder / "index.html").exists()
        ]
        _write_reports(wanted, cores)
        _write_csv(results / "claims.csv", _claims(reports))
        if judged := overview.of_papers(loaded):
            style.save(overview.every_claim(judged), results / "claims.png")
        _write_pages(results, partial(pages.overview_page, reports))
        write_text(results / "errata.md", pages.errata_page())
        write_text(results / "errata.html", pages.as_html(pages.errata_page()))
    return loaded


@contextmanager
def _locked(results: Path) -> Iterator[None]:
    results.mkdir(parents=True, exist_ok=True)
    with FileLock(results / ".lock"):
        yield


def _write_reports(reports: list[Report], cores: int) -> None:
    if cores == 1 or len(reports) <= 1:
        for report in reports:
            _write_report(report)
        return
    # A forked process need not import PyTorch again, nor search its objects for garbage.
    gc.freeze()
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
    with ProcessPoolExecutor(min(cores, len(reports)), context) as pool:
        list(pool.map(_load_and_write, [report.folder for report in reports]))


def _load_and_write(folder: Path) -> None:
    """A report holds functions that cannot be sent to another process."""
    _write_report(Report.load(folder))


def _write_report(report: Report) -> None:
    for figure in pages.figures_of(report):
        style.save(figure(report), report.folder / f"{figure.__name__}.png")
    for illustration in pages.illustrations_of(report):
        style.save(illustration(), report.folder / f"{illustration.__name__}.png")
    _write_csv(report.folder / "runs.csv", report.runs())
    write_text(report.folder / "tables.tex", pages.latex(report))
    _write_pages(report.folder, partial(pages.report_page, report))


def _write_pages(folder: Path, page: Callable[[str], str]) -> None:
    """One for GitHub and one for a browser, each linking to its own kind."""
    write_text(folder / "README.md", page("README.md"))
    write_text(folder / "index.html", pages.as_html(page("index.html")))


def _claims(reports: dict[str, Report]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "target": report.table.target,
            "dataset": report.data["name"],
            "scale": report.scale,
            "claim": finding.claim.text,
            "metric": finding.claim.metric,
            "printed": finding.printed,
            "measured": finding.measured,
            "low": finding.low,
            "high": finding.high,
            "printed_inside": finding.printed_inside,
            "smallest_detectable": finding.detectable,
            "seeds": len(finding.by_seed),
            "verdict": finding.verdict,
            "reason": finding.reason,
            "standing": report.standing,
            "report": folder,
        }
        for folder, report in reports.items()
        for finding in report.findings
    )


def _write_csv(path: Path, frame: pd.DataFrame) -> None:
    text = frame.round(4).map(inert).to_csv(index=False, float_format="%.12g", lineterminator="\n")
    write_text(path, text)
