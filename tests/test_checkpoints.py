"""Weights as Lightning and safetensors store them, and a served Python case whose files are replaced."""

import enum
import functools

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch_geometric.nn import GCN

import glassgraph as gg
from glassgraph.service.cases import OpenCases


class AttributeDict(dict):
    pass


class Pooling(enum.Enum):
    MEAN = 1


class Settings:
    def __init__(self):
        self.sizes, self.loss = {3, 4}, nn.BCEWithLogitsLoss(pos_weight=torch.ones(2))


def network():
    return GCN(3, 4, 2, norm="batch_norm")


def checkpoint(modules, **hyper_parameters):
    return {
        "epoch": 3,
        "pytorch-lightning_version": "2.5.0",
        "state_dict": nn.ModuleDict(modules).state_dict(),
        "optimizer_states": [{"state": {0: {"step": torch.tensor(1.0)}}, "param_groups": []}],
        "hyper_parameters": AttributeDict(hyper_parameters) if hyper_parameters else {"rate": 0.1},
    }


OBJECTS = {"pooling": Pooling.MEAN, "more": Settings(), "make": functools.partial(torch.optim.Adam, lr=0.1)}


@pytest.mark.parametrize("hyper_parameters", [{}, OBJECTS], ids=["plain", "objects"])
def test_the_network_is_found_inside_a_lightning_module(tmp_path, hyper_parameters):
    trained = network()
    trained.convs[0].lin.weight.data = torch.randn(3, 9)[:, 2:6].T
    modules = {"model": nn.ModuleDict({"_orig_mod": trained}), "loss": nn.CrossEntropyLoss(torch.ones(4))}
    torch.save(checkpoint(modules, **hyper_parameters), tmp_path / "last.ckpt")
    loaded = gg.load_weights(network(), tmp_path / "last.ckpt")
    torch.testing.assert_close(loaded.state_dict(), trained.state_dict(), rtol=0, atol=0)
    with pytest.raises(gg.GlassgraphError, match="Other shapes"):
        gg.load_weights(GCN(3, 5, 2, norm="batch_norm"), tmp_path / "last.ckpt")


def test_a_student_and_a_teacher_need_a_key(tmp_path):
    modules = {"student": network(), "teacher": network()}
    torch.save(checkpoint(modules, **OBJECTS), tmp_path / "last.ckpt")
    with pytest.raises(gg.GlassgraphError, match=r"fit: state_dict\.student, state_dict\.teacher"):
        gg.load_weights(network(), tmp_path / "last.ckpt")
    loaded = gg.load_weights(network(), tmp_path / "last.ckpt", "state_dict.teacher")
    torch.testing.assert_close(loaded.state_dict(), modules["teacher"].state_dict())


def test_hyper_parameters_run_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    trained = network()
    torch.save(checkpoint({"net": trained}, log=Touch()), tmp_path / "last.ckpt")
    loaded = gg.load_weights(network(), tmp_path / "last.ckpt")
    torch.testing.assert_close(loaded.state_dict(), trained.state_dict())
    assert not (tmp_path / "ran").exists()


def pair(tied):
    layers = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    if tied:
        layers[1].weight = layers[0].weight
    return layers


def test_tied_weights_are_stored_once_and_loaded_under_each_name(tmp_path):
    trained, path = pair(tied=True), tmp_path / "w.safetensors"
    safetensors.torch.save_model(trained, path)
    for tied in (True, False):
        torch.testing.assert_close(gg.load_weights(pair(tied), path).state_dict(), trained.state_dict())

    safetensors.torch.save_file({name: p.data for name, p in trained.named_parameters()}, path)
    torch.testing.assert_close(gg.load_weights(pair(True), path).state_dict(), trained.state_dict())
    with pytest.raises(gg.GlassgraphError, match=r"Missing keys: 1\.weight"):
        gg.load_weights(pair(False), path)

    safetensors.torch.save_model(pair(tied=False), path)
    with pytest.raises(gg.GlassgraphError, match=r"different in the file: 0\.weight and 1\.weight"):
        gg.load_weights(pair(True), path)


CASE = """
from pathlib import Path
import numpy as np, torch, glassgraph as gg
from torch_geometric.data import Data

HERE = Path(__file__).parent

def load():
    with open(HERE / "log.txt", "a+") as log:
        log.write("opened")
    (HERE / "log.txt").read_text()
    model = gg.load_weights(torch.nn.Linear(2, 1, bias=False), HERE / "w.safetensors")
    model.bias = torch.nn.Parameter(torch.load(HERE / "bias.pt"))
    data = Data(x=torch.from_numpy(np.load(HERE / "x.npy")), edge_index=torch.tensor([[0, 1], [1, 2]]))
    return gg.Case(model, data, "node_regression", forward=lambda model, data: model(data.x), name="mine")
"""


def test_a_python_case_is_opened_again_when_a_file_that_it_read_is_replaced(tmp_path):
    def save(name, content):
        writers = {
            "w.safetensors": lambda path: safetensors.torch.save_file({"weight": content}, path),
            "bias.pt": lambda path: torch.save(content, path),
            "x.npy": lambda path: np.save(path, content.numpy()),
        }
        writers[name](tmp_path / f"new-{name}")
        (tmp_path / f"new-{name}").replace(tmp_path / name)

    files = {"w.safetensors": torch.ones(1, 2), "bias.pt": torch.ones(1), "x.npy": torch.ones(3, 2)}
    for name, content in files.items():
        save(name, content)
    (tmp_path / "case.py").write_text(CASE)
    cases = OpenCases([tmp_path / "case.py"])
    assert cases.open("mine").predict(0).item() == 3
    for (name, content), expected in zip(files.items(), [11, 15, 55], strict=True):
        save(name, 5 * content)
        assert cases.open("mine").predict(0).item() == expected
        assert cases.open("mine") is cases.open("mine")
