"""From a folder that a user names to the data set in it."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.readers import dota, hrsc2016, nwpu_vhr10, rsod, ssdd, ucas_aod, voc, yolo
from rsrepro.data.readers.folders import child, entries, files_by_stem
from rsrepro.data.readers.labels import lines
from rsrepro.data.readers.pairing import left_out_notes
from rsrepro.data.readers.problems import one_of_many
from rsrepro.data.readers.xml_tree import read_xml
from rsrepro.errors import InputError

# VOC and YOLO come last, since the published sets are laid out much as they are.
_READERS = hrsc2016, ssdd, ucas_aod, dota, nwpu_vhr10, rsod, voc, yolo
LAYOUTS = {reader.__name__.rpartition(".")[2]: reader for reader in _READERS}
PUBLISHED = {
    "hrsc2016": "HRSC2016",
    "ssdd": "SSDD",
    "ucas_aod": "UCAS-AOD",
    "dota": "DOTA",
    "nwpu_vhr10": "NWPU VHR-10",
    "rsod": "RSOD",
}
_EXPECTED = " or ".join(layout.DESCRIPTION for layout in LAYOUTS.values())
_WRAPPER_DEPTH = 4  # data/Official-SSDD/Official-SSDD-OPEN/RBox_SSDD/voc_style


def locate(folder: Path, depth: int = _WRAPPER_DEPTH) -> Iterator[tuple[str, Path]]:
    """The layout and root of each data set in or below `folder`."""
    for name, layout in LAYOUTS.items():
        if layout.recognise(folder):
            yield name, folder
            return
    for path in entries(folder) if depth else []:
        if path.is_dir() and path.name.lower() not in ssdd.OTHER_LABELS:
            yield from locate(path, depth - 1)


def read_dataset(folder: Path, preferred: Sequence[str] = ()) -> Dataset:
    """The data set in `folder`. Of several, the one whose layout comes first in `preferred`."""
    layout, root = _choose(folder, preferred)
    return LAYOUTS[layout].read(root)


def _choose(folder: Path, preferred: Sequence[str] = ()) -> tuple[str, Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Give one that holds {_EXPECTED}.")
    found = list(locate(folder))
    if not found:
        raise InputError(f"{folder}: no data set found. Give a folder that holds {_EXPECTED}.")
    # A few sample files must not be taken over a set that can be trained on.
    found = [(name, root) for name, root in found if LAYOUTS[name].has_split(root)] or found
    for wanted in preferred:
        if chosen := [(name, root) for name, root in found if name == wanted]:
            found = chosen
            break
    if len(found) > 1:
        roots = ", ".join(str(root) for _, root in found)
        raise InputError(f"{folder} holds several data sets. Name one of them: {roots}.")
    return found[0]


def read_truth(folder: Path) -> Dataset:
    """What `evaluate` scores against. It needs no images, so DOTA's labels are read alone."""
    return read_any(child(folder, "labelTxt") or folder)[1]


def read_any(folder: Path) -> tuple[str, Dataset]:
    """A data set and its layout, or "labels": files of any layout but UCAS-AOD's and YOLO's."""
    labels = child(folder, "labelTxt") or folder
    # A wrapper folder may hold a README.txt beside the set.
    is_dataset = not labels.is_dir() or any(locate(folder))
    if is_dataset or not (files := files_by_stem(labels, [".txt", ".xml"])):
        layout, root = _choose(folder)
        return layout, LAYOUTS[layout].read(root)
    images = []
    for path in files.values():
        with one_of_many:
            images.append(_read_label_file(path))
    return "labels", Dataset(str(labels), {"all": images}, notes=tuple(left_out_notes(images)))


def _read_label_file(path: Path) -> LabelledImage:
    if path.suffix.lower() == ".txt":
        is_nwpu = any(text.startswith("(") for _, text in islice(lines(path), 1))
        return nwpu_vhr10.read_labels(path) if is_nwpu else dota.read_labels(path)
    root = read_xml(path, voc.ROOT_TAG, hrsc2016.ROOT_TAG)
    if root.name.lower() != voc.ROOT_TAG:
        return hrsc2016.parse(root)
    is_turned = any(box for tag in root.all("object") for box in tag.all("rotated_bndbox"))
    return ssdd.parse(root) if is_turned else voc.parse(root)
