"""A report's words: Markdown for GitHub and the site, and plain text for a terminal."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import quote

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt

from rsrepro.papers import TABLES
from rsrepro.report import (
    comparisons,
    figures,
    illustrations,
    measure_figures,
    overview,
    tables,
    tile_tables,
)
from rsrepro.report.report import Report
from rsrepro.report.verdicts import TIMES
from rsrepro.settings import NOTEBOOKS

_MARKUP = re.compile(r"[\\`*\[\]<>|&~#!$]|(?<![a-z0-9])_|_(?![a-z0-9])")
# pandas escapes cells but no caption, and leaves Greek letters and a leading bracket to fail.
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f'{{\\char"{ord(mark):X}}}' for mark in "[~^"}
    | {"\\": r"\textbackslash{}", "β": r"$\beta$", "\n": " "}
)

_FIGURES = figures, measure_figures, comparisons
_TABLES = tables, tile_tables, comparisons
_PICTURES = {
    "tiles": "A scene as labelled, under its tiles, and one tile with its horizontal boxes.",
    "detections": "Truth and detections on test scenes, from sparse to crowded.",
    "backbone_output": "The magnitude of the backbone's output, averaged over its channels.",
}


class _Markdown(str):
    """Text that is already Markdown. Templates escape every other value."""


def _escaped(value: Any) -> str:
    if isinstance(value, _Markdown):
        return value
    return _MARKUP.sub(r"\\\g<0>", " ".join(str(value).split()))


def _markdown_table(frame: pd.DataFrame) -> _Markdown:
    rows = [frame.columns, ["---"] * frame.shape[1], *frame.to_numpy()]
    return _Markdown("\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in rows))


def _caption(figure: Callable[..., Any]) -> str:
    return (figure.__doc__ or "").splitlines()[0]


_UNLEARNT_AP50 = 5
_TEMPLATES = Environment(
    loader=PackageLoader("rsrepro.report"),
    undefined=StrictUndefined,
    finalize=_escaped,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {
    "table": _markdown_table,
    "caption": _caption,
    "url": lambda path: _Markdown(quote(path)),
}
_TEMPLATES.globals["tables"] = tables


def figures_of(report: Report) -> list[Callable[[Report], Any]]:
    return [_named(name, _FIGURES) for name in report.table.figures]


def _named(name: str, modules: Sequence[ModuleType]) -> Callable[[Report], Any]:
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def illustrations_of(report: Report) -> list[Callable[[], Any]]:
    return [getattr(illustrations, name) for name in report.table.illustrations]


def picture_path(report: Report, name: str) -> Path:
    """Git ignores `private/`, where pictures of real imagery go."""
    return report.folder / ("" if report.data["generated"] else "private") / f"{name}.jpg"


def _weak_evidence(report: Report) -> Iterator[str]:
    """Where a verdict would say more than its scores can."""
    best = report.runs().groupby("metric")["value"].max()
    claimed = dict.fromkeys(claim.metric for claim in report.table.claims)
    for metric in claimed:
        if metric.startswith("ap50/") and best.get(metric, math.inf) < _UNLEARNT_AP50:
            yield (
                f"No run reaches {_UNLEARNT_AP50} AP50 on {metric.removeprefix('ap50/')}, so the "
                "claim about that class is as good as untested."
            )
    if any(metric.startswith("kappa") and best.get(metric, 0) < 0 for metric in claimed):
        yield (
            "Do not lean on the verdicts about kappa. False alarms pull it towards zero from "
            "either side, so where it is negative, as here, more of them raise it."
        )


def standing(report: Report) -> list[str]:
    """How far to trust the report, and anything else that a reader must not miss."""
    target, datasets = report.table.target, " or ".join(report.table.layouts)
    if report.data["generated"]:
        said = (
            "Generated scenes judge nothing: they only show that the code runs. To check the paper "
            f"on real data, get {datasets} (docs/data.md) and run: make {target} DATA=FOLDER"
        )
    elif report.standing == "demo":
        said = "The smoke scale judges nothing: it only shows that the code runs."
    elif not report.table.printed:
        said = "This table is our own, and its verdicts hold for this data and schedule."
    elif report.standing == "indicative":
        said = (
            "These runs depart from the paper in data or settings, so a verdict holds for this "
            "setting and is only a hint about the paper's own."
        )
    else:
        said = "These runs use the paper's data, whole, at the paper's scale."
    sentences = [f"Standing: {report.standing}. {said}"]
    if report.standing != "demo":
        sentences += _weak_evidence(report)
    if (versions := len({record.code for record in report.records})) > 1:
        sentences.append(
            f"These runs come from {versions} versions of the training code, and the list of runs "
            "shows which. Run every arm and seed again to compare them on one version."
        )
    if report.failed:
        sentences.append(f"The last attempt at these runs failed: {'; '.join(report.failed)}.")
    if any(record.batch_pieces > 1 for record in report.records):
        sentences.append(
            "Batches were cut into pieces, to fit memory or to share them among GPUs, and the list "
            "of runs shows where. BatchNorm sees one piece at a time, which can move a score."
        )
    if len({record.machine for record in report.records if record.scores.keys() & TIMES}) > 1:
        sentences.append(
            "These runs were timed on different hardware, so the tables' times mix it. A claim "
            "about time uses only the seeds whose two arms ran on the same kind."
        )
    if report.set_aside:
        sentences.append(
            "Records set aside because they are copies, or were made from other data or settings "
            f"than the newest: {len(report.set_aside)}."
        )
    return sentences


def summary(report: Report) -> str:
    return "\n\n".join(
        [
            f"{report.table.title} ({report.data['name']}, {report.scale} scale)",
            tables.scores(report).to_string(index=False),
            tables.claims(report).to_string(index=False),
            *standing(report),
            f"Report: {report.folder / 'README.md'}",
        ]
    )


def report_page(report: Report, index: str = "README.md") -> str:
    """`index` is the name of a folder's own page, in the kind that this will be read as."""
    return _TEMPLATES.get_template("report.md").render(
        report=report,
        index=index,
        standing=standing(report),
        minutes=sum(r.seconds["train"] + r.seconds["test"] for r in report.records) / 60,
        figures=figures_of(report),
        illustrations=illustrations_of(report),
        more_tables=_more_tables(report),
        pictures={
            name: caption
            for name, caption in _PICTURES.items()
            if report.data["generated"] and picture_path(report, name).exists()
        },
    )


def _more_tables(report: Report) -> list[Callable[[Report], pd.DataFrame]]:
    return [_named(name, _TABLES) for name in report.table.tables]


def overview_page(reports: dict[str, Report], index: str = "README.md") -> str:
    """`reports` are keyed by their folders."""
    judged = {report.table.target for report in reports.values() if report.standing != "demo"}
    return _TEMPLATES.get_template("overview.md").render(
        reports=reports,
        index=index,
        errata=Path(index).with_stem("errata"),
        has_figure=bool(overview.of_papers(reports.values())),
        verdict_counts=overview.verdict_counts,
        unjudged=[table for target, table in TABLES.items() if target not in judged],
    )


def errata_page() -> str:
    """The notebook of that name, without its imports."""
    parts = []
    for cell in json.loads((NOTEBOOKS / "errata.ipynb").read_bytes())["cells"]:
        text = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            parts.append(text)
        elif not text.startswith("from "):
            parts.append(f"```python\n{text}\n```")
    return "\n\n".join(parts) + "\n"


def as_html(markdown: str) -> str:
    """A page that needs no script and no network."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    heading = markdown.splitlines()[0].removeprefix("# ")
    title, body = _Markdown(parser.renderInline(heading)), _Markdown(parser.render(markdown))
    return _TEMPLATES.get_template("site.html").render(title=title, body=body)


def latex(report: Report) -> str:
    """The scores, the claims and the table's own further tables, for the package booktabs."""
    where = f"{report.table.title}, on {report.data['name']} at {report.scale} scale"
    parts = []
    for table in (tables.scores, tables.claims, *_more_tables(report)):
        frame = table(report).map(_for_latex).rename(columns=_for_latex)
        caption = _for_latex(f"{where} ({report.standing}). {_caption(table)}")
        parts.append(frame.to_latex(index=False, caption=caption, escape=False))
    return "\n".join(parts)


def _for_latex(value: Any) -> str:
    return str(value).translate(_LATEX)
