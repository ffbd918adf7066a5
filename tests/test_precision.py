"""Models and data in other number types than float32."""

import copy

import pytest
import torch
from oracles import close, on_nodes
from strangers import (
    EDGES,
    NODE,
    NODES,
    Around,
    around,
    check_gradient,
    check_masking,
    graph,
    opened,
    run_methods,
)
from torch import nn
from torch_geometric.data import Data

QUICKEST = {
    "lrp",
    "integrated_gradients",
    "erasure",
    "graphmask",
    "gnn_explainer",
    "walks",
    "grad_cam",
    "shapley",
}


def typed(dtype):
    return Data(x=graph().x.to(dtype), edge_index=EDGES)


def normed():
    torch.manual_seed(0)
    return around(nn.Sequential(nn.LayerNorm(6), nn.GELU(), nn.GRUCell(6, 6)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_predicts_as_the_model_and_is_explained_in_single(dtype):
    model, data = normed().to(dtype), typed(dtype)
    case = opened(model, data)
    assert torch.equal(case.predict(NODE), model(data.x, EDGES)[NODE].float())
    check_gradient(case, copy.deepcopy(model).float(), Data(x=data.x.float(), edge_index=EDGES))
    run_methods(case, only=QUICKEST)


class Autocasts(Around):
    def forward(self, x, edge_index):
        with torch.autocast("cpu"):
            return super().forward(x, edge_index)


def test_autocast_inside_forward():
    plain = normed()
    model = Autocasts(plain.middle)
    model.load_state_dict(plain.state_dict())
    case = opened(model)
    assert torch.equal(case.predict(NODE), model(graph().x, EDGES)[NODE].float())
    check_gradient(case, plain, tolerance=0.03)
    run_methods(case, only=QUICKEST)


def test_a_callers_autocast_changes_nothing():
    model = normed()
    with torch.autocast("cpu"):
        case = opened(model)
        ours = [case.explain(NODE, method) for method in ("lrp", "occlusion")]
        curve = case.deletion_curve(ours[0])
    reference = opened(model)
    close(curve.outputs, reference.deletion_curve(ours[0]).outputs)
    for result in ours:
        close(result.node_scores, reference.explain(NODE, result.method).node_scores)


@pytest.mark.parametrize(
    ("own", "given"),
    [(torch.float32, torch.float64), (torch.float64, torch.float32), (torch.float32, torch.float16)],
)
def test_data_of_another_type_is_cast_to_the_models(own, given):
    model = normed().to(own)
    case, cast = opened(model, typed(given)), Data(x=typed(given).x.to(own), edge_index=EDGES)
    check_gradient(case, model, cast)
    check_masking(case, model, cast)
    run_methods(case, only=QUICKEST)


class Centres(Around):
    def forward(self, x, edge_index):
        return super().forward((x - 1e9).float(), edge_index)


def test_a_model_that_casts_by_itself_gets_the_data_as_it_is():
    model, data = Centres(nn.ReLU()), typed(torch.float64)
    data.x += 1e9
    close(opened(model, data).predict(NODE), model(data.x, EDGES)[NODE])


class EndsInDouble(Around):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index) * torch.ones(2, dtype=torch.float64)


@pytest.mark.parametrize(
    "make",
    [
        lambda: EndsInDouble(nn.Tanh()),
        lambda: around(lambda h, e: (h * torch.linspace(1, 2, 6, dtype=torch.float64)).tanh().float()),
        lambda: around(lambda h, e: h * torch.arange(6) / torch.tensor(2.0, dtype=torch.float64)),
    ],
)
def test_products_of_mixed_types(make):
    model = make()
    case = opened(model)
    check_gradient(case, model)
    check_masking(case, model)
    run_methods(case, only=QUICKEST)
    assert on_nodes(case.explain(NODE, "lrp"), NODES).any()
