"""A run's record: all that reports need, as one JSON file. See docs/records.md."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from rsrepro.errors import InputError
from rsrepro.files import write_text

FORMAT = 1
LEARNT_AP50 = 1.0  # Percent. A run below this did not learn.


@dataclass(frozen=True)
class Record:
    # What was run.
    arm: str
    seed: int
    config: dict[str, Any]
    data: dict[str, Any]
    weights: str | None
    code: str
    # Where and when.
    commit: str | None
    versions: dict[str, str]
    hardware: dict[str, Any]
    finished: str
    seconds: dict[str, float]
    # What came of it.
    scores: dict[str, float]
    resamples: dict[str, list[float | None]]
    curves: dict[str, dict[str, list[Any]]]
    # Its place in a table. Filled in when it is published, since it has no effect on the run.
    context: dict[str, Any]

    @property
    def learnt(self) -> bool:
        return self.scores["ap50"] >= LEARNT_AP50

    @property
    def machine(self) -> str:
        return "{name}, {threads} threads, {precision}".format(**self.hardware)

    @property
    def batch_pieces(self) -> int:
        return self.hardware.get("batch_pieces", 1)

    @property
    def file_name(self) -> str:
        return f"{self.arm}-seed{self.seed}.json"

    def set_time_an_image(self, seconds: float) -> None:
        self.seconds["image"], self.scores["fps"] = round(seconds, 5), round(1 / seconds, 4)

    def set_time_at_full_size(self, seconds: float) -> None:
        self.scores["full_size_ms"] = round(1000 * seconds, 2)

    def save(self, path: Path) -> None:
        """One line a field, so that a diff shows which part changed."""
        fields = {"format": FORMAT, **asdict(self)}
        rows = [f'"{name}": {json.dumps(value, allow_nan=False)}' for name, value in fields.items()]
        write_text(path, "{\n" + ",\n".join(rows) + "\n}\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            fields = json.loads(path.read_bytes())
            if fields.pop("format") > FORMAT:
                raise InputError(f"{path}: written by a newer rsrepro. Upgrade to read it.")
            return cls(**fields)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path}: not a run record ({error}). Restore it, or move it out of this folder."
            ) from None
