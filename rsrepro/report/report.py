"""One table on one data set at one scale: a folder of records, and what follows from them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import pandas as pd

from rsrepro.errors import InputError
from rsrepro.papers import TABLES
from rsrepro.papers.claims import Table
from rsrepro.report.verdicts import Finding, Standing, judge
from rsrepro.training.record import Record


def record_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.json"))


@dataclass(frozen=True)
class Report:
    """`records` can be compared. `set_aside` were made from other data or settings."""

    table: Table
    folder: Path
    records: list[Record]
    set_aside: list[Record]

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The newest record fixes the data and baseline, and each arm's newest fixes that arm."""
        if folder.parent.name not in TABLES:
            raise InputError(f"{folder.parent}: no target has that name. Move it out of results.")
        by_age = sorted(
            map(Record.load, record_files(folder)), key=lambda r: r.context["published"]
        )
        newest: dict[str, Record] = {}
        kept: dict[tuple[str, int], Record] = {}
        set_aside = []
        for record in reversed(by_age):
            run = record.arm, record.seed  # A copied file must not pass for another seed.
            if (
                _shared_setup(record) == _shared_setup(by_age[-1])
                and _same_arm(record, newest.setdefault(record.arm, record))
                and run not in kept
            ):
                kept[run] = record
            else:
                set_aside.append(record)
        order = {arm: record.context["position"] for arm, record in newest.items()}
        records = sorted(kept.values(), key=lambda r: (order[r.arm], r.arm, r.seed))
        return cls(TABLES[folder.parent.name], folder, records, set_aside)

    @property
    def arms(self) -> list[str]:
        return list(dict.fromkeys(record.arm for record in self.records))

    @property
    def data(self) -> dict[str, Any]:
        return self.records[0].data

    @property
    def scale(self) -> str:
        return self.records[0].context["scale"]

    @property
    def departures(self) -> dict[str, list[Any]]:
        """[the paper's, ours] for each setting of the baseline that is not the paper's."""
        return self.records[0].context["departures"]

    @property
    def on_papers_data(self) -> bool:
        return self.data["whole"] and self.data["name"] == self.table.datasets[0]

    @property
    def standing(self) -> Standing:
        if self.data["generated"] or self.scale == "smoke":
            return "demo"
        as_printed = self.scale == "paper" and self.on_papers_data and not self.departures
        return "replication" if as_printed else "indicative"

    @property
    def failed(self) -> list[str]:
        """The runs whose last attempt gave no record."""
        published = {Path(r.file_name).stem: r.context["published"] for r in self.records}
        return [
            ", seed ".join(path.stem.rsplit("-seed", 1))
            for path in sorted(self.folder.glob("[!.]*.failed"))
            if path.read_text("utf-8") > published.get(path.stem, "")
        ]

    @cached_property
    def findings(self) -> list[Finding]:
        return [judge(claim, self.records, self.standing) for claim in self.table.claims]

    def curves(self, name: str) -> dict[str, list[dict[str, list[Any]]]]:
        """Each seed's curve of that name, for the arms that have it."""
        having = [record for record in self.records if name in record.curves]
        return {
            arm: [r.curves[name] for r in runs] for arm, runs in groupby(having, lambda r: r.arm)
        }

    @property
    def anchor_sets(self) -> dict[str, Record]:
        """A record for each set of anchors, under the names of the arms that use it."""
        sharing = defaultdict(list)
        for record in self.records:
            if "anchor_iou" in record.scores:
                sharing[str(record.config["detector.anchors"])].append(record)
        return {", ".join(dict.fromkeys(r.arm for r in runs)): runs[0] for runs in sharing.values()}

    def runs(self) -> pd.DataFrame:
        """One row for each arm, seed and metric."""
        rows = [(r.arm, r.seed, *score) for r in self.records for score in r.scores.items()]
        return pd.DataFrame(rows, columns=["arm", "seed", "metric", "value"])


def _shared_setup(record: Record) -> tuple[Any, ...]:
    return record.data["fingerprint"], record.context["scale"], record.context["departures"]


def _same_arm(first: Record, second: Record) -> bool:
    """A later release may add settings. An arm that uses one shows that in its changes."""
    shared = first.config.keys() & second.config.keys()
    return (
        all(first.config[name] == second.config[name] for name in shared)
        and first.context["changes"] == second.context["changes"]
        and first.weights == second.weights
    )
