"""A trained model through a Python file, a TOML description or a folder of cases."""

import argparse
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GAT, GCN, GIN, AttentiveFP, GraphSAGE
from torch_geometric.utils import from_smiles, to_undirected

import glassgraph as gg
from glassgraph.intake.opening import cases_in
from glassgraph.service.cases import OpenCases

EXAMPLES = Path(__file__).parents[1] / "examples"
CLUB = KarateClub()[0]


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def example_weights(model, folder):
    model.load_state_dict(safetensors.torch.load_file(EXAMPLES / folder / "weights.safetensors"))
    return model.eval()


def test_the_python_example():
    model = example_weights(runpy.run_path(EXAMPLES / "own-code/models.py")["Net"](), "own-code")
    case = gg.load(EXAMPLES / "own-code/club.py")
    assert (case.name, case.class_names[0]) == ("club", "North")
    torch.testing.assert_close(case.predict_many(range(34)).log_softmax(1), model(CLUB), atol=1e-4, rtol=0)


def test_the_toml_example_gets_the_tables_own_numbers_and_the_models_class_order():
    people, friendships = (pd.read_csv(EXAMPLES / f"data/{name}.csv") for name in ("people", "friendships"))
    x = torch.tensor(people[["hours indoors", "hours on water"]].to_numpy(), dtype=torch.float)
    edges = to_undirected(torch.tensor(friendships.map(lambda name: int(name[1:])).to_numpy()).T)
    case = gg.load(EXAMPLES / "ready-made/sports.toml")
    expected = example_weights(GraphSAGE(2, 16, 2, 3), "ready-made")(x, edges)
    torch.testing.assert_close(case.predict_many(range(150)), expected, atol=1e-4, rtol=0)
    named = ["" if case.label(n) is None else case.class_names[case.label(n)] for n in range(150)]
    assert (named, case.node_names) == (people["sport"].fillna("").tolist(), people["id"].tolist())


def test_the_featuriser_example_answers_in_the_real_unit(tmp_path, caplog):
    graph = runpy.run_path(EXAMPLES / "own-featuriser/atoms.py")["featurize"]("Clc1ccccc1O")
    expected = (
        2 * example_weights(GIN(6, 16, 2, 1), "own-featuriser")(graph.x, graph.edge_index).sum().item() + 1.5
    )
    case = gg.load(EXAMPLES / "own-featuriser/logp.toml")
    assert case.explain("Clc1ccccc1O", "lrp").output == pytest.approx(expected, abs=1e-4)
    assert case.predict(0).item() == pytest.approx(case.label(0), abs=0.3)

    (tmp_path / "new.smi").write_text("C1CC broken\nClc1ccccc1O chlorophenol\nCCO ethanol\n")
    others = gg.load(EXAMPLES / "own-featuriser/logp.toml", data=tmp_path / "new.smi")
    assert (others.predict(0).item(), others.label(0)) == (pytest.approx(expected, abs=1e-4), None)
    assert [graph.name for graph in others.data] == ["chlorophenol", "ethanol"]
    assert "line 1: 'C1CC'" in caplog.text


def test_a_folder_is_a_gallery_whose_other_scripts_are_never_run():
    cases = OpenCases([str(EXAMPLES)])
    assert list(cases.offers) == ["own-code", "own-featuriser", "ready-made"]
    assert not any(offer.case for offer in cases.offers.values())
    assert cases.open("ready-made").name == "sports"
    assert cases_in("karate") == {}


MODELS = """
from torch_geometric.nn import MessagePassing

class Net(MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, {0}=x[:, :1])

    def message(self, {0}_j):
        return {1} * {0}_j
"""
CASE = """
import torch, glassgraph as gg
from torch_geometric.data import Data
from models import Net

def load():
    return gg.Case(Net(), Data(x=torch.ones(2, 2), edge_index=torch.tensor([[0], [1]])), "node_regression")
"""


def test_two_cases_each_get_their_own_models_py(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES.parent)  # where Glassgraph's own models/ is
    for name, factor in (("a", 2), ("b", 5)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "models.py").write_text(MODELS.format(name, factor))
        (tmp_path / name / "case.py").write_text(CASE)
    assert [gg.load(tmp_path / name / "case.py").predict(1).item() for name in "aba"] == [2, 5, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = 1", r"no function load\(\)"),
        ("def load():\n    return 3", "returned int"),
        ("def load():\n    open('absent.pt')", r"line 2, raised FileNotFoundError.*__file__"),
        ("def load(:", "SyntaxError"),
        ("raise SystemExit(2)", "__main__"),
    ],
)
def test_a_faulty_python_file_gets_one_message(tmp_path, text, cause):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(gg.GlassgraphError, match=cause):
        gg.load(tmp_path / "mine.py")


def prefixed(weights, prefix):
    return {prefix + name: value for name, value in weights.items()}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda w: w,
        lambda w: prefixed(w, "module."),
        lambda w: {"state_dict": prefixed(w, "model._orig_mod."), "hyper_parameters": {"lr": 0.1}},
        lambda w: {
            "epoch": np.int64(3),
            "scores": [np.float64(0.9), np.float32(0.8), np.arange(3.0)],
            "arguments": argparse.Namespace(lr=0.1),
            "loss": torch.tensor(0.1),
            "best": {"model": w},
            "optimizer": {"state": {0: {"step": torch.tensor(1.0)}}, "param_groups": []},
        },
    ],
    ids=["bare", "parallel", "lightning", "checkpoint"],
)
@pytest.mark.parametrize("zipped", [True, False])
def test_checkpoints_as_people_save_them(tmp_path, wrap, zipped):
    weights = GCN(3, 4, 2).state_dict()
    torch.save(wrap(weights), tmp_path / "w.ckpt", _use_new_zipfile_serialization=zipped)
    allowed = set(torch.serialization.get_safe_globals())
    torch.testing.assert_close(gg.load_weights(GCN(-1, 4, 2), tmp_path / "w.ckpt").state_dict(), weights)
    assert set(torch.serialization.get_safe_globals()) == allowed


def test_a_mismatch_lists_keys_and_shapes(tmp_path):
    torch.save(GCN(3, 4, 2).state_dict() | {"extra": torch.ones(1)}, tmp_path / "w.pt")
    listed = r"Missing keys: convs.2.bias, .* Unexpected keys: extra\. .*convs.0.lin.weight is \[4, 3\]"
    with pytest.raises(gg.GlassgraphError, match=listed):
        gg.load_weights(GCN(5, 4, 3), tmp_path / "w.pt")


def test_two_sets_of_weights_need_a_key(tmp_path):
    sets = {"model": GCN(3, 4, 2).state_dict(), "ema": GCN(3, 4, 2).state_dict()}
    torch.save(sets, tmp_path / "w.pt")
    with pytest.raises(gg.GlassgraphError, match="several sets of weights that fit: model, ema"):
        gg.load_weights(GCN(3, 4, 2), tmp_path / "w.pt")
    torch.testing.assert_close(
        gg.load_weights(GCN(3, 4, 2), tmp_path / "w.pt", "ema").state_dict(), sets["ema"]
    )


def test_a_checkpoint_never_runs_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"model": GCN(3, 4, 2).state_dict(), "more": Touch()}, tmp_path / "w.pt")
    with pytest.raises(gg.GlassgraphError, match="could run code"):
        gg.load_weights(GCN(3, 4, 2), tmp_path / "w.pt")
    assert not (tmp_path / "ran").exists()


def describe(folder, model, top, **arguments):
    torch.save(model.eval().state_dict(), folder / "w.pt")
    lines = [f"{name} = {str(value).lower()}" for name, value in arguments.items()]
    text = "\n".join(['weights = "w.pt"', top, "[model]", f'class = "{type(model).__name__}"', *lines])
    (folder / "case.toml").write_text(text)
    return folder / "case.toml"


@pytest.mark.parametrize("level", ["node", "link", "graph"])
def test_a_description_for_each_level(tmp_path, level):
    arguments = {"in_channels": 34, "hidden_channels": 4, "num_layers": 2, "v2": True}
    model = GAT(**arguments)
    graph = Data(x=CLUB.x.double(), edge_index=CLUB.edge_index, edge_attr=torch.ones(156, 2))
    torch.save([graph, graph] if level == "graph" else graph, tmp_path / "g.pt")
    (tmp_path / "words.txt").write_text("\n".join(f"word {n}" for n in range(34)) + "\n")
    top = f'task = "{level}_classification"\ndata = "g.pt"\npool = "mean"\nfeature_names = "words.txt"'
    case = gg.load(describe(tmp_path, model, top, **arguments))
    rows = model(CLUB.x, CLUB.edge_index)
    index, expected = {
        "node": (5, rows[5]),
        "link": ((3, 9), (rows[3] @ rows[9])[None]),
        "graph": (1, rows.mean(0)),
    }[level]
    torch.testing.assert_close(case.predict(index), expected)
    assert case.feature_names[33] == "word 33"


def test_attentive_fp_with_pygs_featuriser(tmp_path):
    sizes = {"in_channels": 9, "hidden_channels": 8, "out_channels": 1, "edge_dim": 3}
    model = AttentiveFP(**sizes, num_layers=2, num_timesteps=2)
    (tmp_path / "m.smi").write_text("CCO\nCC(=O)N\n")
    top = 'task = "graph_regression"\ndata = "m.smi"\nfeaturizer = "from_smiles"'
    case = gg.load(describe(tmp_path, model, top, **sizes, num_layers=2, num_timesteps=2))
    graph = from_smiles("CC(=O)N")
    expected = model(
        graph.x.float(), graph.edge_index, graph.edge_attr.float(), torch.zeros(4, dtype=torch.long)
    )
    torch.testing.assert_close(case.predict_many([1, "CC(=O)N"]), expected.expand(2, 1))


@pytest.mark.parametrize(
    ("example", "old", "new", "cause"),
    [
        ("ready-made/sports", "directed = false", "", "lists edges one way"),
        ("ready-made/sports", "features =", "feature =", "Did you mean 'features'"),
        ("ready-made/sports", '"hours indoors"', '"district"', "row 2: 'district' is not a number"),
        ("ready-made/sports", '"rowing"', '"sailing"', "List them all in class_names"),
        ("ready-made/sports", "GraphSAGE", "GraphSAG", "Did you mean 'GraphSAGE'"),
        ("ready-made/sports", "num_layers = 2", "num_layers = 3", "Missing keys"),
        ("ready-made/sports", "num_layers = 2", "", "num_layers"),
        ("ready-made/sports", "out_channels = 3", 'unit = "m"', "move unit above"),
        ("ready-made/sports", "node_classification", "graph_classification", "does not fit"),
        ("ready-made/sports", "[model]", "[model", "cannot be read as TOML"),
        ("own-featuriser/logp", 'pool = "sum"', "", "how they were pooled"),
        ("own-featuriser/logp", 'featurizer = "atoms.py:featurize"', "", "how the model's molecules were"),
    ],
)
def test_a_description_that_leaves_doubt_is_refused(tmp_path, example, old, new, cause):
    path = shutil.copytree(EXAMPLES, tmp_path / "copy") / f"{example}.toml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(gg.GlassgraphError, match=cause):
        gg.load(path)


def test_classes_numbered_from_one_are_never_taken_as_positions(tmp_path):
    copy = shutil.copytree(EXAMPLES, tmp_path / "copy")
    people = pd.read_csv(copy / "data/people.csv").replace({"rowing": 1, "chess": 2, "running": 3})
    people.to_csv(copy / "data/people.csv", index=False)
    with pytest.raises(gg.GlassgraphError, match=r"'1', '2', '3'\. List them all"):
        gg.load(copy / "ready-made/sports.toml")


def test_replaced_weights_are_served_without_a_restart(tmp_path):
    folder = shutil.copytree(EXAMPLES, tmp_path / "copy") / "ready-made"
    cases = OpenCases([str(folder / "sports.toml")])
    before = cases.open("sports")
    assert cases.open("sports") is before
    weights = {name: torch.zeros_like(value) for name, value in before.model.state_dict().items()}
    safetensors.torch.save_file(weights, folder / "new")
    (folder / "new").replace(folder / "weights.safetensors")
    assert cases.open("sports").predict(0).tolist() == [0, 0, 0] != before.predict(0).tolist()
