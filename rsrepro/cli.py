"""The `rsrepro` command. Its imports are lazy, so that each subcommand pays only for its own."""

import json
import os
import shlex
import sys
import time
import zipfile
from dataclasses import fields
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rsrepro import notebook
from rsrepro.errors import InputError, OutOfTimeError
from rsrepro.files import replacing
from rsrepro.settings import Settings, project_path
lazy from rsrepro import fast
lazy from rsrepro.data import check as checking
lazy from rsrepro.data import fetch as fetching
lazy from rsrepro.data import tiled_scenes
lazy from rsrepro.data.coco import write_coco
lazy from rsrepro.data.inputs import named_images
lazy from rsrepro.data.readers.layouts import read_dataset
lazy from rsrepro.metrics import evaluate as scoring
lazy from rsrepro.report.publish import rebuild

app = typer.Typer(
    help="Check the tables of papers on object detection in aerial images.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


data_app = typer.Typer(help="Get, check and cut up data sets.", no_args_is_help=True)
app.add_typer(data_app, name="data")


class DifficultRule(StrEnum):
    ignore = "ignore"
    count_ = "count"


class Layout(StrEnum):
    dota = "dota"
    csv = "csv"


def _option(metavar: str, text: str) -> typer.models.OptionInfo:
    return Option(metavar=metavar, help=text)


@app.command()
def run(
    target: Annotated[str, Argument(help=f"One of: {', '.join(notebook.TARGETS)}.")],
    data: Annotated[
        str | None, _option("DIR", "A data set, or a folder of several. Default: data/.")
    ] = None,
    scale: Annotated[str, _option("NAME", "smoke, laptop or paper.")] = "laptop",
    seeds: Annotated[
        str | None, _option('"0 1 2"', "Default: three on real data, one for a demo.")
    ] = None,
    arms: Annotated[str | None, _option('"NAME ..."', "Default: all of them.")] = None,
    device: Annotated[str, _option("NAME", "auto, cpu or cuda.")] = "auto",
    weights: Annotated[
        str | None, _option("FILE|none", "Backbone weights. Default: ImageNet at paper scale only.")
    ] = None,
    results: Annotated[str, _option("DIR", "For records and reports.")] = "results",
    runs: Annotated[str, _option("DIR", "For weights and executed notebooks.")] = "runs",
    validate: Annotated[
        bool, Option("--validate", help="Score on a part of the training split, to tune on.")
    ] = False,
    time_limit: Annotated[
        float | None, _option("SECONDS", "Save and stop after this long. Run again to go on.")
    ] = None,
    gpus: Annotated[int, _option("N", "How many GPUs share each run.")] = 1,
    cluster: Annotated[
        str | None, _option("NAME", "Make the runs as jobs: local or slurm.")
    ] = None,
    slurm: Annotated[
        str | None, _option('"NAME=VALUE ..."', "Options for sbatch, such as partition=gpu.")
    ] = None,
    direct: Annotated[
        bool, Option("--direct", help="Run the notebook's code cells without Jupyter.")
    ] = False,
    pack: Annotated[
        Path | None, _option("FILE.zip", "Also pack the target's records into one file.")
    ] = None,
) -> None:
    """Train what a table compares, and report how far its claims hold."""
    path = notebook.find(target)
    given = locals()
    settings = Settings(**{field.name: given[field.name] for field in fields(Settings)})
    if not direct and not (find_spec("papermill") and find_spec("ipykernel")):
        raise InputError("papermill and ipykernel are not both installed. Add --direct.")
    try:
        (notebook.run_directly if direct else notebook.run_with_papermill)(path, settings)
    except OutOfTimeError:
        print("Stopped at the time limit, with the work saved. Run the same command to go on.")
    finally:  # Also after a failed run, for the sake of the others.
        if pack:
            _pack(project_path(results), target, pack)


def _pack(results: Path, target: str, path: Path) -> None:
    records = sorted(results.glob(f"{target}/*/[!.]*.json"))
    with replacing(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        for record in records:
            archive.write(record, record.relative_to(results))
    print(f"Packed {len(records)} records into {path}. Unzip it in results/, then `make report`.")


@app.command()
def report(
    results: Annotated[str, _option("DIR", "The folder of records and reports.")] = "results",
) -> None:
    """Rebuild every page from the records, without data or weights."""
    for one in rebuild(project_path(results), cores=os.process_cpu_count() or 1):
        print(one.folder / "README.md")
    print(project_path(results) / "index.html")


@app.command()
def evaluate(
    truth: Annotated[Path, Argument(help="A folder of label files, or a data set.")],
    detections: Annotated[Path, Argument(help="A folder of Task1_<class>.txt files.")],
    iou: Annotated[
        list[float] | None, Option(help="A threshold; may be repeated. Default: 0.5 and 0.75.")
    ] = None,
    difficult: Annotated[
        DifficultRule, Option(help="DOTA-v1.0 ignores difficult objects; v1.5 counts them.")
    ] = DifficultRule.ignore,
    split: Annotated[str | None, _option("NAME", "A data set's split. Default: test.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with APs as fractions.")] = False,
) -> None:
    """Score detections by polygon IoU, with 11-point (VOC07) and all-point AP."""
    scored = scoring.evaluate(truth, detections, iou or (0.5, 0.75), difficult.value, split)
    if as_json:
        print(json.dumps({"rows": scored.rows}))
    else:
        width = max(len(row["class"]) for row in scored.rows) + 2
        print(f"{'class':{width}}{'IoU':>5}{'VOC07 AP %':>12}{'all-point AP %':>16}")
        for row in scored.rows:
            voc07, all_point = 100 * row["voc07"], 100 * row["all_point"]
            print(f"{row['class']:{width}}{row['iou']:5g}{voc07:12.2f}{all_point:16.2f}")
    print(*scored.notes, sep="\n", file=sys.stderr if as_json else sys.stdout)


@app.command()
def train(
    data: Annotated[Path, Argument(help="A data set. Only its training split is used.")],
    out: Annotated[Path, _option("RUN", "A folder for the detector.")],
    minutes: Annotated[float | None, _option("M", "Bounds the whole command. Default: 5.")] = None,
    steps: Annotated[
        int | None, _option("N", "In place of --minutes, for a run that repeats exactly.")
    ] = None,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="Do not start from ImageNet weights.")
    ] = False,
    seed: Annotated[int, _option("N", "For the first weights and the crops.")] = 0,
    device: Annotated[str, _option("NAME", "auto, cpu or cuda.")] = "auto",
    weights: Annotated[
        Path | None, _option("FILE", "timm's ResNet-18 weights, where the hub is out of reach.")
    ] = None,
) -> None:
    """Train an oriented detector with our own fast recipe."""
    started = time.time() - time.process_time()  # Start-up counts, and has been all computing.
    fast.train(
        data,
        out,
        minutes,
        steps=steps,
        from_scratch=from_scratch,
        seed=seed,
        device=device,
        weights=weights,
        started=started,
    )
    print(f"Saved the detector. Next: rsrepro detect {shlex.quote(str(out))} IMAGES --out FOLDER")


@app.command()
def detect(
    run: Annotated[Path, Argument(help="The --out folder of `rsrepro train`.")],
    images: Annotated[list[Path], Argument(help="Image files, or folders to search.")],
    out: Annotated[Path, _option("DIR", "A folder for the detections.")],
    layout: Annotated[
        Layout, Option("--format", help="Task1_<class>.txt files, or detections.csv.")
    ] = Layout.dota,
    min_score: Annotated[
        float | None, _option("S", "Default: 0.05, which suits scoring. To count, try 0.4.")
    ] = None,
    pictures: Annotated[
        bool, Option("--pictures", help="Also draw boxes of --min-score, or of 0.3, on each image.")
    ] = False,
    split: Annotated[str | None, _option("NAME", "Only this split of a data set.")] = None,
    zoom: Annotated[
        float, _option("Z", "Shrink images first. It is faster, and misses the smallest objects.")
    ] = 1.0,
    device: Annotated[str, _option("NAME", "auto, cpu or cuda.")] = "auto",
) -> None:
    """Find objects in images of any size."""
    named = named_images(images, split)  # Before PyTorch, so that a wrong path is told at once.
    drawn = (0.3 if min_score is None else min_score) if pictures else None
    detector = fast.load(run, device, min_score, zoom)
    done = fast.detect_files(detector, named, out, layout.value, drawn)
    if done.found:
        print(f"{sum(map(len, done.found.values()))} boxes in {len(done.found)} images: {out}")
    if done.failures:
        sys.exit("\n".join(f"error: {_printable(failure)}" for failure in done.failures))


@data_app.command()
def check(
    data: Annotated[Path, Argument(help="A data set, or a folder of label files.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    sheet: Annotated[Path | None, _option("FILE.jpg", "Also draw labelled samples.")] = None,
) -> None:
    """Count what a data set holds, and list every problem with its file and line."""
    checked = checking.check(data)
    print(json.dumps(checked.facts) if as_json else "\n".join(map(_printable, checked.lines())))
    if sheet:
        checked.draw(sheet)
    if errors := checked.problems.errors:
        more = f" Other errors: {len(errors) - 1}." if errors[1:] else ""
        raise InputError(errors[0] + more)


@data_app.command()
def fetch(
    name: Annotated[str, Argument(help="dota, nwpu_vhr10, hrsc2016, ssdd, ucas_aod or rsod.")],
    to: Annotated[Path, _option("DIR", "The set gets a folder in this one.")] = Path("data"),
) -> None:
    """Download a data set that has a direct link, or say where to get one that has none."""
    if folder := fetching.fetch(name, to):
        print(f"Done. Next: rsrepro data check {shlex.quote(str(folder))}")


@data_app.command()
def tile(
    data: Annotated[Path, Argument(help="A data set.")],
    out: Annotated[Path, _option("DIR", "A folder for the tiles and each split's JSON file.")],
    size: Annotated[int, _option("PIXELS", "A tile's side.")] = 1024,
    overlap: Annotated[int, _option("PIXELS", "Between neighbouring tiles.")] = 100,
    keep: Annotated[float, _option("SHARE", "Of its area, for a cut object to stay.")] = 0.7,
) -> None:
    """Cut scenes into tiles, with horizontal boxes in COCO's JSON format."""
    tiling = tiled_scenes.Tiling(size, overlap, keep)
    dataset = tiled_scenes.tiled(read_dataset(data), tiling, out)
    for split, images in dataset.splits.items():
        write_coco(out / f"{split}.json", images, dataset.classes)
        print(f"{out / f'{split}.json'}: {len(images)} tiles")
    print(*dataset.notes, sep="\n")


def _printable(text: object) -> str:
    """A name in a message must not move the cursor, or start a line of its own."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def main() -> None:
    os.environ["MPLBACKEND"] = "Agg"  # The command opens no windows.
    # A log keeps every redraw of a progress line, so it gets few of them.
    os.environ.setdefault("TQDM_MININTERVAL", "1" if sys.stderr.isatty() else "15")
    try:
        app()
    except InputError as error:
        sys.exit(f"error: {_printable(error)}")
    except OSError as error:
        sys.exit(f"error: {error}. Check the path, its permissions and the free disk space.")
