import json
import re
import shutil
from dataclasses import replace
from urllib.parse import unquote

import pandas as pd
import pytest
from conftest import ROOT
from helpers import made_up_record, rsrepro

from rsrepro.errors import InputError
from rsrepro.report import pages, publish, tables
from rsrepro.report.report import Report
from rsrepro.training.record import Record

CONTEXT = {"scale": "laptop", "position": 0, "departures": {"views.size": [640, 64]}, "changes": {}}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "table3/ssdd-laptop"
    for seed in range(3):
        publish.add_record(folder, made_up_record("baseline", seed, 70 + seed), CONTEXT)
        ws = made_up_record("ws", seed, 75 + 1.1 * seed)
        publish.add_record(folder, ws, CONTEXT | {"position": 1})
    return folder


def test_the_results_folder(folder, tmp_path):
    publish.rebuild(tmp_path)
    runs = pd.read_csv(folder / "runs.csv")
    assert list(runs) == ["arm", "seed", "metric", "value"]
    assert runs.query("arm == 'ws' and metric == 'ap50'")["value"].tolist() == [75, 76.1, 77.2]
    claim = pd.read_csv(tmp_path / "claims.csv").iloc[0]
    assert claim[["target", "verdict", "standing"]].tolist() == [
        "table3",
        "supported",
        "indicative",
    ]
    assert claim[["printed", "measured", "printed_inside"]].tolist() == [2.47, 5.1, False]
    text = (folder / "README.md").read_text(encoding="utf-8")
    assert "| baseline | 3 | 71.00 ± 1.00 |" in text
    assert "`make table3 DATA=FOLDER SCALE=laptop`" in text
    overview = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert "ssdd, laptop scale | 1 supported, 1 inconclusive, 6 with no verdict |" in overview
    assert "baseline & 3 & 71.00 ± 1.00 &" in (folder / "tables.tex").read_text(encoding="utf-8")
    for page in [*tmp_path.rglob("README.md"), *tmp_path.rglob("index.html")]:
        links = re.findall(r'(?:\]\(|src="|href=")([^)"]+)', page.read_text(encoding="utf-8"))
        assert links
        assert all((page.parent / unquote(link)).exists() for link in links)


def test_a_new_record_replaces_only_its_own_and_the_report_says_where_each_was_made(folder):
    hardware = {"name": "another processor", "threads": 8, "precision": "bf16"}
    new = made_up_record("baseline", 1, 60, hardware=hardware, code="newer")
    publish.add_record(folder, new, CONTEXT)
    report = Report.load(folder)
    assert [record.scores["ap50"] for record in report.records] == [70, 60, 72, 75, 76.1, 77.2]
    page = pages.report_page(report)
    assert (page.count("another processor"), page.count("| a processor")) == (1, 5)
    assert "2 versions of the training code" in page


def test_publishing_a_reused_run_changes_no_file(folder):
    before = (folder / "baseline-seed0.json").read_bytes()
    publish.add_record(folder, made_up_record("baseline", 0, 70), CONTEXT)
    assert (folder / "baseline-seed0.json").read_bytes() == before


def test_runs_of_other_data_or_settings_are_never_averaged_in(folder):
    def compared():
        return [(record.arm, record.seed) for record in Report.load(folder).records]

    shutil.copy(folder / "baseline-seed0.json", folder / "baseline-seed0 copy.json")
    changed = made_up_record("ws", 0, 90, config={"testing.difficult": "count"})
    publish.add_record(folder, changed, CONTEXT | {"position": 1})
    assert compared() == [("baseline", 0), ("baseline", 1), ("baseline", 2), ("ws", 0)]
    other = made_up_record("baseline", 5, 50)
    publish.add_record(folder, replace(other, data=other.data | {"fingerprint": "g"}), CONTEXT)
    assert compared() == [("baseline", 5)]
    assert "than the newest: 7" in pages.summary(Report.load(folder))
    publish.add_record(folder, made_up_record("baseline", 1, 71), CONTEXT)
    assert len(compared()) == 4


def test_a_run_that_did_not_learn_is_shown_as_failed(folder):
    publish.add_record(folder, made_up_record("ws", 2, 0.2), CONTEXT | {"position": 1})
    row = tables.scores(Report.load(folder)).iloc[1]
    assert (row["seeds"], row["AP50"], row["quoted AP50"]) == (
        "2 (1 failed)",
        "75.55 ± 0.78",
        "84.86",
    )


@pytest.mark.parametrize(
    ("data", "context", "standing"),
    [
        ({}, {}, "replication"),
        ({"whole": False}, {}, "indicative"),
        ({"name": "ssdd"}, {}, "indicative"),
        ({}, {"scale": "laptop"}, "indicative"),
        ({}, {"departures": {"pretrained": [True, False]}}, "indicative"),
        ({}, {"scale": "smoke"}, "demo"),
        ({"generated": True}, {}, "demo"),
    ],
)
def test_standing(tmp_path, data, context, standing):
    record, folder = made_up_record("baseline", 0, 80), tmp_path / "table3/any"
    record = replace(record, data=record.data | {"name": "hrsc2016"} | data)
    publish.add_record(folder, record, CONTEXT | {"scale": "paper", "departures": {}} | context)
    assert Report.load(folder).standing == standing


def test_a_users_names_stay_text(tmp_path):
    name = "=1+1 <b>|[x](y)"
    record = made_up_record("baseline", 0, 80)
    record = replace(record, data=record.data | {"name": name})
    publish.add_record(tmp_path / "table3" / f"{name}-laptop", record, CONTEXT)
    publish.rebuild(tmp_path)
    site = "".join(page.read_text(encoding="utf-8") for page in tmp_path.rglob("index.html"))
    assert "<td>=1+1 &lt;b&gt;|[x](y), whole</td>" in site
    assert "<b>" not in site
    assert pd.read_csv(tmp_path / "claims.csv")["dataset"][0] == f"'{name}"


def test_a_users_names_run_no_command_in_latex(tmp_path):
    record, folder = made_up_record("base_line", 0, 80), tmp_path / "table3/any"
    record = replace(record, data=record.data | {"name": r"\input{x} 5%"})
    publish.add_record(folder, record, CONTEXT)
    text = pages.latex(Report.load(folder))
    assert r"\textbackslash{}input\{x\} 5\%" in text and r"base\_line &" in text


def test_records_copied_from_another_machine_merge_but_their_times_do_not(tmp_path):
    here, there = tmp_path / "sk-yolov3/any", tmp_path / "there/sk-yolov3/any"
    for seed in range(3):
        for arm, fps in [("baseline", 30), ("sk_weighted", 15 if seed else 900)]:
            record = made_up_record(arm, seed, 70)
            name = "a fast card" if fps == 900 else "a processor"
            scores, hardware = record.scores | {"fps": fps}, record.hardware | {"name": name}
            record = replace(record, scores=scores, hardware=hardware)
            publish.add_record(there if fps == 900 else here, record, CONTEXT)
    shutil.copytree(there, here, dirs_exist_ok=True)
    found = {finding.claim.metric: finding for finding in reversed(Report.load(here).findings)}
    assert len(found["ap50"].by_seed) == 3
    assert found["fps"].by_seed == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize(("score", "warns"), [("fps", 1), ("full_size_ms", 1), ("kappa50", 0)])
def test_a_page_says_when_its_times_mix_machines(folder, score, warns):
    report = Report.load(folder)
    records = [
        replace(r, scores=r.scores | {score: 9}, hardware=r.hardware | {"name": r.arm})
        for r in report.records
    ]
    said = " ".join(pages.standing(replace(report, records=records)))
    assert said.count("timed on different hardware") == warns


@pytest.mark.parametrize(("text", "message"), [("{", "not a run"), ('{"format": 99}', "newer")])
def test_an_unreadable_record_is_named(folder, text, message):
    (folder / "ws-seed1.json").write_text(text)
    with pytest.raises(InputError, match=f"ws-seed1.json: .*{message}"):
        Report.load(folder)


def test_a_record_survives_saving(tmp_path):
    record = made_up_record("baseline", 0, 80)
    record.save(tmp_path / "record.json")
    assert Record.load(tmp_path / "record.json") == record
    assert json.loads((tmp_path / "record.json").read_text())["format"] == 1


@pytest.mark.parametrize(("overpass", "kappa", "warnings"), [(1, -0.1, 2), (30, 0.2, 0)])
def test_a_page_warns_of_an_unlearnt_class_and_a_negative_kappa(overpass, kappa, warnings):
    published = Report.load(ROOT / "results/balance-factor/rsod-laptop")
    changes = {"ap50/overpass": overpass, "kappa75": kappa}
    records = [replace(one, scores=one.scores | changes) for one in published.records]
    said = " ".join(pages.standing(replace(published, records=records)))
    assert said.count("AP50 on overpass") + said.count("about kappa") == warnings


def test_the_command_reports_alike_on_several_cores(folder, monkeypatch):
    shutil.copytree(folder, folder.with_name("other-laptop"))
    monkeypatch.setattr("rsrepro.report.style.save", lambda *_: None)
    publish.rebuild(folder.parents[1])
    page = (folder / "README.md").read_text()
    (folder / "README.md").unlink()
    assert rsrepro("report", "--results", folder.parents[1]).returncode == 0
    assert (folder / "README.md").read_text() == page


def test_a_swapped_part_lists_only_the_settings_that_both_kinds_have(folder):
    changes = {
        "detector.code": ["VectorCode", "SizeCode"],
        "detector.code.ws": ["slender", None],
        "detector.code.size_weight": [0.4, 0.1],
        "views.zoom": [None, 0.5],
    }
    context = CONTEXT | {"position": 2, "changes": changes}
    publish.add_record(folder, made_up_record("other", 0, 50), context)
    listed = tables.arm_changes(Report.load(folder))["setting"].tolist()
    assert listed == ["detector.code", "detector.code.size_weight", "views.zoom"]
