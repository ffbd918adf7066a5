"""One model for several columns: from a file, an upload or a description."""

import base64
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch.nn import functional
from torch_geometric.nn.models import GCN

import glassgraph as gg
from glassgraph.cli import main
from glassgraph.graphs.file import File
from glassgraph.graphs.readers import read, read_files
from glassgraph.intake.choices import Choices
from glassgraph.intake.defaults import train_default
from glassgraph.intake.preparation import prepare
from glassgraph.models.tasks import losses
from glassgraph.service.service import Service
from glassgraph.service.uploads import Uploads
from glassgraph.task import Task

DATA = Path(__file__).parents[1] / "examples/data"
PEOPLE = pd.read_csv(DATA / "people.csv")
WATER, INDOORS = "hours on water", "hours indoors"


def with_gaps(table, *columns):
    chance = np.random.default_rng(0)
    return table.assign(**{name: table[name].mask(chance.random(len(table)) < 0.25) for name in columns})


def with_nodes(table):
    return read_files([File.at(DATA / "friendships.csv")], File("n.csv", table.to_csv(index=False).encode()))


def habits():
    answers = {
        "wet": PEOPLE[WATER] > PEOPLE[WATER].median(),
        "homely": PEOPLE[INDOORS] > PEOPLE[INDOORS].median(),
    }
    table = PEOPLE.assign(wet=answers["wet"].map({True: "Yes", False: "no"}), homely=answers["homely"] * 1)
    table = with_gaps(table, "wet", "homely")
    return table, pd.DataFrame(answers).astype(float).where(table[["wet", "homely"]].notna()).to_numpy()


def train(capsys, *words):
    with pytest.raises(SystemExit) as stopped:
        main(["train", *map(str, words)])
    out = capsys.readouterr().out
    assert stopped.value.code == 0
    return out


def printed(out, start, measure):
    line = next(line for line in out.splitlines() if line.strip().startswith(start) and measure in line)
    return [float(word) for word in line.split()[-2:]]


def test_labels_with_gaps_train_one_model_whose_figures_are_those_printed(capsys, tmp_path):
    table, truth = habits()
    table.to_csv(tmp_path / "nodes.csv", index=False)
    files = DATA / "friendships.csv", "--nodes", tmp_path / "nodes.csv", "--out", tmp_path / "b"
    out = train(capsys, *files, "--target", "wet", "--target", "homely", "--epochs", 40)
    case = gg.load(tmp_path / "b")
    assert (case.task, case.class_names) == ("node_multilabel", ["wet", "homely"])
    assert not any(name.startswith(("wet", "homely")) for name in case.feature_names)
    np.testing.assert_array_equal([case.label(node) or [np.nan] * 2 for node in range(150)], truth)
    parts = [case.indices(split) for split in ("train", "val", "test")]
    assert sorted(np.concatenate(parts)) == np.flatnonzero(~np.isnan(truth).all(1)).tolist()
    own = case.model(case.data.x, case.data.edge_index).sigmoid().detach()
    torch.testing.assert_close(case.probabilities(3), own[3])
    metrics = json.loads((tmp_path / "b/manifest.json").read_text())["metrics"]
    for column, name in enumerate(case.class_names):
        known = [node for node in parts[2] if not np.isnan(truth[node, column])]
        expected = roc_auc_score(truth[known, column], own[known, column])
        assert printed(out, f"{name} ({len(known)})", "AUROC") == pytest.approx([expected, 0.5], abs=1e-3)
        assert metrics[f"test_auroc:{name}"] == pytest.approx(expected)
        assert expected > 0.85


def test_values_of_very_different_sizes_are_each_learned_in_their_own_unit(capsys, tmp_path):
    table = pd.read_csv(DATA / "molecules.csv")
    table = table.assign(
        small=table["logP"] / 1000, large=table["smiles"].str.count("[Cc]") * 1e4 + 1e6 + 0.5
    )
    table = with_gaps(table, "small", "large")
    table.to_csv(tmp_path / "m.csv", index=False)
    targets = "--target", "small", "--target", "large"
    out = train(capsys, tmp_path / "m.csv", *targets, "--out", tmp_path / "b", "--epochs", 45)
    case = gg.load(tmp_path / "b")
    assert (case.task, case.class_names) == ("graph_regression", ["small", "large"])
    seen, test = case.indices("train"), case.indices("test")
    for name, answers in zip(case.class_names, case.predict_many(test).numpy().T, strict=True):
        errors = table[name][test] - answers, table[name][test] - table[name][seen].mean()
        own, trivial = (np.sqrt((error**2).mean()) for error in errors)
        assert printed(out, name, "RMSE") == pytest.approx([own, trivial], rel=1e-3)
        assert own < trivial / 2


@pytest.mark.parametrize(
    ("kind", "oracle"),
    [("multilabel", functional.binary_cross_entropy_with_logits), ("regression", functional.mse_loss)],
)
def test_a_gap_adds_nothing_to_the_loss_or_its_gradient(kind, oracle):
    outputs = torch.tensor([[0.3, -1.0], [2.0, 0.5]], requires_grad=True)
    labels = torch.tensor([[1.0, torch.nan], [0.0, 1.0]])
    each, known = losses(Task("graph", kind), outputs, labels)
    ours, theirs = each.sum() / known.sum(), oracle(outputs[~labels.isnan()], torch.tensor([1.0, 0.0, 1.0]))
    torch.testing.assert_close(*((loss, *torch.autograd.grad(loss, outputs)) for loss in (ours, theirs)))


@pytest.mark.parametrize(
    ("targets", "cause"),
    [
        (("wet", WATER), f"numbers in '{WATER}', and classes in 'wet'"),
        (("wet", "sport"), "'sport' holds 'chess', 'rowing', 'running'"),
        (("wet", "team"), "'team' holds 'a', 'b'"),
        (("wet", "signed"), "'signed' holds '-1', '0', '1'"),
        (("homely", "sign"), "In 'sign', -1 could mean no or not known"),
        (("wet", "Wet"), "'wet' is a target twice"),
        (("wet", "late"), "No training example has a 'late'"),
    ],
)
def test_targets_that_do_not_go_together_are_refused_by_name(targets, cause):
    table = habits()[0].assign(team=["a", "b"] * 75, signed=[-1, 0, 1] * 50, sign=[-1, 1] * 75)
    table = table.assign(part=["train"] * 100 + ["test"] * 50, late=[None] * 100 + [0, 1] * 25)
    with pytest.raises(gg.GlassgraphError, match=cause):
        prepare(with_nodes(table), Choices(targets))


def test_no_target_comes_back_as_a_feature_and_a_label_that_is_not_learned_is_named():
    held_out = np.arange(150) % 5 == 0
    # Its rule is reversed on the test part, so no model can get it right there.
    fickle = (PEOPLE[INDOORS] > PEOPLE[INDOORS].median()) ^ held_out
    table = habits()[0].assign(fickle=fickle, copy=fickle.map({False: "never", True: "always"}))
    table["part"] = np.where(held_out, "test", "train")
    trained = train_default(with_nodes(table), Choices(("wet", "fickle"), epochs=20), "mine")
    assert not any(name.startswith(("fickle", "copy")) for name in trained.bundle.graphs.feature_names)
    assert "baseline on 'fickle', so" in trained.quality.warning


def test_an_array_of_labels_has_minus_one_for_a_gap(tmp_path):
    y = np.random.default_rng(0).integers(-1, 2, (40, 2))
    np.savez(tmp_path / "g.npz", edge_index=[range(39), range(1, 40)], x=np.eye(40), y=y)
    [prepared] = prepare(read(tmp_path / "g.npz"), Choices(("y0", "y1")))
    np.testing.assert_array_equal(prepared.graphs.data.y, np.where(y < 0, np.nan, y))


def test_an_upload_trains_on_several_targets(tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSGRAPH_HOME", str(tmp_path))
    files = [(DATA / name).read_bytes() for name in ("friendships.csv", "people.csv")]
    service = Service()
    try:
        uploads = Uploads(service)
        preview = uploads.read(["e.csv", "nodes.csv"], [base64.b64encode(f).decode() for f in files]).result()
        outcome = uploads.train(preview.ticket, target=[WATER, INDOORS], epochs=1).result()
        assert (
            service.cases.open(outcome.case).class_names == [*outcome.quality.by_target] == [WATER, INDOORS]
        )
    finally:
        service.close()


def described(folder, lines, nodes, edges=None):
    torch.manual_seed(0)
    model = GCN(2, 4, 2, 2).eval()
    torch.save(model.state_dict(), folder / "w.pt")
    nodes.to_csv(folder / "nodes.csv", index=False)
    (pd.read_csv(DATA / "friendships.csv") if edges is None else edges).to_csv(folder / "e.csv", index=False)
    (folder / "case.toml").write_text(
        f'{lines}\nweights = "w.pt"\ndata = "e.csv"\nnodes = "nodes.csv"\ndirected = true\n'
        f'features = ["{WATER}", "{INDOORS}"]\n'
        '[model]\nclass = "GCN"\nin_channels = 2\nhidden_channels = 4\nnum_layers = 2\nout_channels = 2\n'
    )
    case = gg.load(folder / "case.toml")
    return case, model(case.data.x, case.data.edge_index).detach()


def test_a_description_takes_several_targets_in_the_order_of_the_outputs(tmp_path):
    table, truth = habits()
    lines = 'task = "node_multilabel"\ntarget = ["homely", "wet"]\nreturn_type = "raw"'
    case, outputs = described(tmp_path, lines + '\nclass_names = ["wet", "homely"]', table)
    np.testing.assert_array_equal(case.data.y, truth)
    torch.testing.assert_close(case.probabilities(5), outputs[5].sigmoid())
    lines = f'task = "node_regression"\ntarget = ["{INDOORS}", "{WATER}"]\nscale = [2, 3]'
    case, outputs = described(tmp_path, lines, table)
    assert (case.class_names, case.label(0)) == (
        [INDOORS, WATER],
        pytest.approx([*table.loc[0, [INDOORS, WATER]]]),
    )
    torch.testing.assert_close(case.predict(5), outputs[5] * torch.tensor([2, 3]))
    with pytest.raises(gg.GlassgraphError, match='give task = "node_multilabel"'):
        described(tmp_path, 'task = "node_classification"\ntarget = ["homely", "wet"]', table)


def test_a_description_labels_edges_from_their_own_table_and_takes_roles(tmp_path):
    edges = pd.read_csv(DATA / "friendships.csv").iloc[:, :2]
    edges = edges.assign(close=np.arange(len(edges)) % 2, years=np.arange(len(edges)) % 5 + 1)
    lines = 'task = "edge_classification"\ntarget = "close"\nedge_weight = "years"'
    case, _ = described(tmp_path, lines + '\nroles = {edge_weight = "edge_feature"}', PEOPLE, edges)
    states = case.model(case.data.x, case.data.edge_index, case.data.edge_weight).detach()
    torch.testing.assert_close(
        case.predict_many(case.indices())[:, 0], states[case.data.edge_index].prod(0).sum(1)
    )
    assert [case.label(edge) for edge in range(4)] == [0, 1, 0, 1]
    assert case.feature_columns("edge") == ["edge_weight"]
    with pytest.raises(gg.GlassgraphError, match="Check `return_type`"):
        described(tmp_path, lines + '\nreturn_type = "probs"\ngraph_feature_names = []', PEOPLE, edges)
