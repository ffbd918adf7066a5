"""Models in TorchScript, in wrappers or with unused layers, and how `forward` is matched to the data."""

import io

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as gnn
from oracles import close
from strangers import EDGES, NODE, NODES, around, check_masking, graph, opened, run_methods
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.utils import to_torch_csr_tensor

import glassgraph as gg

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning", "ignore::UserWarning"
)


class Mixed(nn.Module):
    def __init__(self, first):
        super().__init__()
        self.first, self.second = first, gnn.TransformerConv(6, 3, heads=2)
        self.across, self.third = nn.MultiheadAttention(6, 2, batch_first=True), gnn.SAGEConv(6, 2)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        h = F.dropout(self.first(x, edge_index).relu(), 0.5, self.training)
        h = self.second(h, edge_index).unsqueeze(1)
        return self.third(self.across(h, h, h, need_weights=False)[0].squeeze(1), edge_index)


def reloaded(model):
    file = io.BytesIO()
    torch.jit.save(model, file)
    file.seek(0)
    return torch.jit.load(file)


def scripted(model):
    script = torch.jit.script(model.train())
    script(graph().x, EDGES[:, :3])  # fills the cache with another graph
    return script


def traced(model):
    return torch.jit.trace(model.eval(), (graph().x, EDGES), check_trace=False)


def with_parallel_layer(model):
    model.third = nn.DataParallel(model.third)
    return model


WRAPPERS = {
    "scripted": scripted,
    "scripted and loaded": lambda model: reloaded(scripted(model)),
    "traced and loaded": lambda model: reloaded(traced(model)),
    "DataParallel": nn.DataParallel,
    "a parallel layer": with_parallel_layer,
    "compiled": lambda model: nn.DataParallel(torch.compile(model)),
}


def mixed(name=""):
    torch.manual_seed(0)
    # Torch cannot load a scripted GCNConv.
    return Mixed(gnn.GCNConv(4, 6, cached=True) if name == "scripted" else gnn.GraphConv(4, 6))


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapped_model_is_explained_as_the_plain_one(name):
    ours, theirs = opened(WRAPPERS[name](mixed(name))), opened(mixed(name))
    close(ours.predict(NODE), mixed(name).eval()(graph().x, EDGES)[NODE])
    for method, settings in (("lrp", {}), ("attention", {}), ("occlusion", {"over": "edges"})):
        one, other = (case.explain(NODE, method, **settings) for case in (ours, theirs))
        assert torch.equal(one.edges, other.edges)
        close(one.edge_scores, other.edge_scores, 1e-3)


def test_every_method_runs_on_torchscript():
    run_methods(opened(reloaded(scripted(mixed()))))


def bare(kind, model):
    """A wrapper without the GPU or the process group that its constructor asks for."""
    wrapper = kind.__new__(kind)
    nn.Module.__init__(wrapper)
    wrapper.module = model
    return wrapper


class WholeGraph(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = gnn.GCNConv(4, 2)

    def forward(self, data):
        return gnn.global_mean_pool(self.conv(data.x, data.edge_index), data.batch)


@pytest.mark.parametrize("forward", [None, lambda m, d: m(d.to_data_list()), lambda m, d: m.module(d)])
def test_pygs_data_parallel(forward):
    model = WholeGraph()
    case = gg.Case(bare(gnn.DataParallel, model), [graph()], "graph_regression", forward=forward)
    close(case.predict(0), model(graph())[0])


def test_distributed_data_parallel():
    model = around(nn.ReLU())
    check_masking(opened(bare(nn.parallel.DistributedDataParallel, model)), model)


def test_a_lazy_layer_is_refused_only_if_it_is_called():
    model = around(nn.ReLU())
    model.spare = nn.Sequential(gnn.Linear(-1, 2), nn.LazyLinear(3), nn.LazyBatchNorm1d())
    case = opened(model)
    check_masking(case, model)
    assert case.fingerprint == opened(model).fingerprint and nn.parameter.is_lazy(model.spare[0].weight)
    model.middle = gnn.Linear(-1, 6)
    with pytest.raises(gg.GlassgraphError, match="middle, which was never initialised"):
        opened(model)


class Signature(nn.Module):
    def __init__(self, normalize=True):
        super().__init__()
        self.conv = gnn.GCNConv(4, 4, normalize=normalize)


class Stateful(Signature):
    def forward(self, feats, edges, h=None, batch_size=None):
        return self.conv(feats, edges) + (0 if h is None else h) + (batch_size or 0)


class NeedsState(Signature):
    def forward(self, x, edge_index, h):
        return self.conv(x, edge_index) + h


class Counted(Signature):
    def forward(self, x, edge_index, batch, batch_size, num_nodes):
        return gnn.global_add_pool(self.conv(x, edge_index).view(num_nodes, 4), batch, batch_size)


class Cloud(Signature):
    def forward(self, x, pos, batch):
        return self.conv.lin(x) * (batch[:, None] == batch).sum(1, keepdim=True)


class TakesAdj(Signature):
    def forward(self, x, adj):
        return self.conv(x, adj)


class TakesAdjT(Signature):
    def forward(self, x, adj_t):
        return self.conv(x, adj_t)


class Multiplies(nn.Module):
    def forward(self, x, adj):
        return adj @ x


def test_an_optional_parameter_gets_only_its_own_attribute():
    model, data = Stateful(), graph()
    close(opened(model).predict(NODE), model(data.x, EDGES)[NODE])
    data.h = torch.ones(NODES, 4)
    close(opened(model, data).predict(NODE), model(data.x, EDGES, data.h)[NODE])
    with pytest.raises(gg.GlassgraphError, match="needs `h`"):
        opened(NeedsState())


def test_counts_and_batch_follow_pygs_conventions():
    model, data = Counted(), graph()
    case = gg.Case(model, [data, data], "graph_regression")
    close(case.predict(1), model(data.x, EDGES, torch.zeros(NODES, dtype=torch.long), 1, NODES)[0])
    cloud = Cloud()
    case = opened(cloud, Data(x=data.x, pos=torch.randn(NODES, 3)))
    close(case.predict(NODE), cloud.conv.lin(data.x)[NODE] * NODES)


def test_an_adjacency_matrix_is_never_guessed():
    data, model = graph(), TakesAdjT()
    matrix = to_torch_csr_tensor(EDGES.flip(0), size=NODES)
    close(opened(model).predict(NODE), model(data.x, matrix)[NODE])
    directed = Data(x=data.x, adj_t=matrix)
    model = TakesAdj()
    close(opened(model, directed).predict(NODE), model(data.x, matrix)[NODE])
    for model, given in ((TakesAdj(), data), (TakesAdjT(normalize=False), data), (Multiplies(), directed)):
        with pytest.raises(gg.GlassgraphError, match="forward="):
            opened(model, given)
