"""What every study shares: parts, progress, refusals, export, the command and the jobs."""

import csv
import io
import json
import pickle

import pandas as pd
import pytest
import torch
from study_models import trained_case
from zoo import specimen

import glassgraph as gg
from glassgraph import studies
from glassgraph.cli import main
from glassgraph.components.study_report import render
from glassgraph.service.results import Ask
from glassgraph.service.service import Service
from glassgraph.service.studies import start
from glassgraph.service.verdicts import Hearing

QUICK = {
    "scoreboard": {"methods": "lrp,lime:samples=50", "count": 5, "checks": 2},
    "predictions": {},
    "class_features": {},
    "contributions": {},
    "latent_attention": {},
    "infection": {"count": 9},
    "outbreak": {},
    "chemistry": {"count": 9},
}
HOMES = {"infection": "infection", "outbreak": "infection", "chemistry": "esol"}


@pytest.fixture(scope="module")
def case():
    return trained_case(name="mine", class_names=["=1+1", "b", "c"])


def changed(case, **attributes):
    data = case.data.clone()
    for name, value in attributes.items():
        data[name] = value
    return case.with_data(data)


@pytest.mark.parametrize("name", QUICK)
def test_parts_merge_into_the_whole_and_progress_only_rises(case, name):
    case, study, fractions = gg.load(HOMES[name]) if name in HOMES else case, studies.find(name), []
    with torch.inference_mode():
        whole = studies.run(case, name, progress=fractions.append, **QUICK[name])
    assert fractions == sorted(fractions) != []
    assert 0 <= fractions[0] <= fractions[-1] <= 1
    settings = study.configure(json.loads(whole.to_json())["settings"])
    parts = [pickle.dumps(study.measure(case, settings, part)) for part in study.split(case, settings, 3)]
    merged = pickle.loads(pickle.dumps(study.merge(case, settings, [pickle.loads(part) for part in parts])))
    assert list(merged.tables) == list(whole.tables)
    for table, frame in whole.tables.items():
        untimed = [column for column in frame if not column.startswith("milliseconds")]
        pd.testing.assert_frame_equal(
            merged[table][untimed], frame[untimed], rtol=1e-4, atol=1e-6, check_like=True
        )
        assert table in study.tables
        assert len(whole.behind.get(table, frame)) == len(frame)


@pytest.mark.parametrize(
    "name",
    [
        "GAT",
        "binary logit",
        "HeteroConv",
        "link classification",
        "integer features",
        "node embedding",
        "max pooling",
    ],
)
def test_a_study_that_applies_to_a_users_model_runs_and_can_be_shown(name):
    case = specimen(name).case()
    applying = [
        study for study, obstacle in studies.applicable(case).items() if not obstacle and study in QUICK
    ]
    assert "scoreboard" in applying
    for study in applying:
        report = studies.run(case, study, **QUICK[study])
        assert "nan" not in " ".join(report.findings).split()
        assert json.loads(report.to_json())["tables"].keys() == report.tables.keys()
        assert len(render(report)) > len(report.tables)


@pytest.mark.parametrize(
    ("attributes", "study", "settings", "cause"),
    [
        ({"y": None}, "class_features", {}, "needs labels"),
        ({"y": None}, "predictions", {}, "needs labels"),
        ({"y": torch.full((45,), -1)}, "predictions", {}, "needs labels, and that split has none"),
        (
            {"y": torch.ones(45).long()},
            "class_features",
            {},
            "at least two classes, and the sample has only 'b'",
        ),
        ({"test_mask": torch.zeros(45).bool()}, "scoreboard", {}, "the split 'test' is empty"),
        ({"x": torch.zeros(45, 12)}, "contributions", {}, "some feature contributes"),
        ({}, "contributions", {"count": 0}, "count=0"),
        ({}, "contributions", {"split": "tset"}, "Did you mean 'test'"),
        ({}, "contributions", {"cuont": 1}, "Did you mean 'count'"),
        ({}, "chemistry", {}, "needs molecules"),
        ({}, "outbreak", {}, "needs a model of outbreaks"),
        ({}, "scorebord", {}, "Did you mean 'scoreboard'"),
    ],
)
def test_a_study_says_what_it_needs(case, attributes, study, settings, cause):
    with pytest.raises(gg.GlassgraphError, match=cause):
        studies.run(changed(case, **attributes), study, **settings)


def test_studies_of_explanations_need_no_labels(case):
    unlabelled = changed(case, y=None)
    for name in ("contributions", "latent_attention"):
        assert studies.run(unlabelled, name).findings == studies.run(case, name).findings


def test_a_name_stays_text_in_a_spreadsheet(case):
    rows = list(csv.DictReader(io.StringIO(studies.run(case, "predictions").to_csv("confusion"))))
    assert {row["label"] for row in rows} == {"'=1+1", "b", "c"}


def test_the_command_prints_what_the_api_returns(capsys):
    def run(*words):
        with pytest.raises(SystemExit) as stopped:
            main(["study", "topics", *words])
        return stopped.value.code, *capsys.readouterr()

    expected = studies.run(gg.load("topics"), "contributions", count=40, norm="l2")
    words = ["contributions", "--count", "40", "--norm=l2"]
    assert json.loads(run(*words)[1]) == expected.to_dict()
    code, printed, said = run(*words, "--format", "csv", "--table", "intervals")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed)), expected["intervals"])
    assert (code, said.splitlines()) == (0, expected.findings)
    assert "chemistry: does not apply. It needs molecules" in run()[1]
    for wrong in (["contributions", "--table", "interval"], ["contributions", "--count", "x"], ["chemistry"]):
        code, printed, said = run(*wrong)
        assert (code, printed, said.count("\n")) == (2, "", 1)


def test_a_job_is_cached_by_its_settings_and_by_the_splits(case, monkeypatch):
    other = case.with_data(case.data, name="mine", splits={"test": [1, 2, 3]})
    service = Service([case])
    assert len(start(service, "mine", "contributions", {"count": "7"}).result()["nodes"]) == 7
    assert len(start(service, "mine", "contributions", {}).result()["nodes"]) == 30
    assert (
        len(start(Service([other], service.results.cache), "mine", "contributions", {}).result()["nodes"])
        == 3
    )
    monkeypatch.setattr(case, "explain_many", None)
    assert len(start(service, "mine", "contributions", {"count": 7}).result()["nodes"]) == 7


def test_one_panes_refusal_leaves_the_others_their_verdicts(case):
    service = Service([case])
    subject = service.subject({"index": "4"})
    asks = [
        Ask(subject, "lrp", {}),
        None,
        Ask(subject, "occlusion", {"over": "features"}),
        Ask(subject, "random", {}),
    ]
    judged = service.jobs.submit(Hearing(service.results, asks, "nodes").task()).result()
    assert judged[0].headline == case.verdict(case.explain(4, "lrp")).headline
    assert "scores neither nodes nor edges" in judged[2]
    assert service.jobs.submit(Hearing(service.results, asks).task()).result()[3].agreement.keys() == {0}
