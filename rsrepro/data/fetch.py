"""Getting the published data sets."""

import shutil
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock
lazy import pooch

from rsrepro.errors import InputError
lazy from rsrepro.data.readers.layouts import read_dataset

_HUB = "https://hf.co/datasets/isaaccorley"


@dataclass(frozen=True)
class Download:
    """Archives under one address, with their checksums."""

    address: str
    archives: dict[str, str]
    terms: str


@dataclass(frozen=True)
class ByHand:
    where: str
    contents: str
    terms: str


_TERMS = "It is for research use only. Cite {}, and read the terms that come with it."
SOURCES: dict[str, Download | ByHand] = {
    "dota": Download(
        f"{_HUB}/dota/resolve/672e63236622f7da6ee37fca44c50ac368b77cab/",
        {
            "dotav1.5_annotations_train.tar.gz": "md5:0da97e5623a87d7bec22e75f6978dbce",
            "dotav1.5_annotations_val.tar.gz": "md5:85bf945788784cf9b4f1c714453178fc",
            "dotav1.0_images_train.tar.gz": "md5:363b472dc3c71e7fa2f4a60223b437ea",
            "dotav1.0_images_val.tar.gz": "md5:42293219ba61d61c417ae558bbe1f2ba",
        },
        _TERMS.format("Xia et al., 2018"),
    ),
    "nwpu_vhr10": Download(
        f"{_HUB}/vhr10/resolve/60ecc4be33609184e2224606858cd00b7daba8df/",
        {"NWPU VHR-10 dataset.zip": "md5:6add6751469c12dd8c8d6223064c6c4d"},
        _TERMS.format("Cheng et al., 2014"),
    ),
    "hrsc2016": ByHand(
        "https://www.kaggle.com/datasets/guofeng/hrsc2016",
        "FullDataSet and ImageSets",
        _TERMS.format("Liu et al., 2017"),
    ),
    "ssdd": ByHand(
        "the links at https://github.com/TianwenZhang0825/Official-SSDD",
        "RBox_SSDD",
        _TERMS.format("Zhang et al., 2021"),
    ),
    "ucas_aod": ByHand(
        "https://hyper.ai/datasets/5419", "CAR and PLANE", _TERMS.format("Zhu et al., 2015")
    ),
    "rsod": ByHand(
        "the links at https://github.com/RSIA-LIESMARS-WHU/RSOD-Dataset-",
        "aircraft, oiltank, overpass and playground",
        _TERMS.format("Long et al., 2017"),
    ),
}


def fetch(name: str, to: Path | str = "data") -> Path | None:
    """Download a set into `to`/`name`, or say how to get it by hand and return None.

    The folder appears only once it is whole. Until then, finished archives wait in a hidden one.
    """
    if not (source := SOURCES.get(name := name.lower().replace("-", "_"))):
        raise InputError(f"No data set is named {name!r}. The sets are: {', '.join(SOURCES)}.")
    target, work = Path(to) / name, Path(to) / f".{name}.download"
    if isinstance(source, ByHand):
        print(f"{name} has no direct link. Get it from {source.where}\n{source.terms}")
        print(f"Unpack it into {target}, so that this holds {source.contents}.")
        return None
    print(source.terms)
    Path(to).mkdir(parents=True, exist_ok=True)
    with FileLock(work.with_suffix(".lock")):
        if target.exists() and any(target.iterdir()):
            raise InputError(f"{target} is already there. Delete it, or choose another --to.")
        archives = [_download(source, archive, work) for archive in source.archives]
        unpacked = work / "unpacked"
        shutil.rmtree(unpacked, ignore_errors=True)
        for archive in archives:
            _unpack(archive, unpacked)
        read_dataset(unpacked)
        unpacked.replace(target)
        shutil.rmtree(work)
    return target


def _download(source: Download, archive: str, work: Path) -> Path:
    address = source.address + quote(archive)
    try:
        return Path(
            pooch.retrieve(address, source.archives[archive], archive, work, progressbar=True)
        )
    except ValueError:
        raise InputError(
            f"{address}: its checksum is wrong, so it was not kept. Try again."
        ) from None
    except OSError as error:
        raise InputError(
            f"{address}: not downloaded ({type(error).__name__}). Check the network and the free "
            f"disk space and try again, or download it by hand into {work}."
        ) from None


def _unpack(archive: Path, folder: Path) -> None:
    """Neither call writes outside `folder`, or makes a link that leads out of it."""
    print(f"Unpacking {archive.name}")
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as members:
                members.extractall(folder)
        else:
            shutil.unpack_archive(archive, folder, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{archive}: not unpacked ({error}). Get the set from its makers."
        ) from None
