from dataclasses import replace

from helpers import write_ssdd

from rsrepro import experiment
from rsrepro.papers.vr_centernet import TABLE3
from rsrepro.report.report import Report
from rsrepro.settings import Settings
from rsrepro.training import probes, timing


def test_runs_are_timed_in_turn_once_they_have_all_trained(tmp_path, monkeypatch):
    # The machine slows down ninefold during the first round and for all of the last.
    times = iter([0.1, 1.8, 0.12, 0.2, 0.9, 1.8])
    monkeypatch.setattr(timing, "seconds_an_image", lambda *_: next(times))
    at_full_size = iter([8, 3, 4, 6])
    monkeypatch.setattr(timing, "seconds_at_full_size", lambda *_: next(at_full_size))
    monkeypatch.setattr(probes, "at_full_size", lambda detector: detector)
    monkeypatch.setattr(experiment, "forecast", lambda *_: None)
    monkeypatch.setattr(experiment.publish, "rebuild", lambda *_, **__: None)
    data, folders = write_ssdd(tmp_path / "ssdd"), {"runs": tmp_path, "results": tmp_path / "out"}
    settings = Settings(scale="laptop", data=data, seeds=[0], device="cpu", **folders)
    table = experiment.Experiment(replace(TABLE3, pictures={}), settings)
    arm = table.baseline.shortened(2).with_backbone("first", width=4)
    arm = replace(arm, testing=replace(arm.testing, measures=("costs", "full_size")))
    for _ in range(2):  # The second call trains nothing, and so must time nothing.
        table.run(arm, replace(arm, name="second"))
        records = Report.load(table.folder).records
        assert [(r.seconds["image"], r.scores["fps"]) for r in records] == [(0.1, 10), (0.2, 5)]
        assert [record.scores["full_size_ms"] for record in records] == [4000, 3000]
