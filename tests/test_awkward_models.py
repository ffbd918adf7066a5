"""Models that defeat hooks, copies or cuts. Each is explained rightly, or refused with the reason."""

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as gnn
import zoo
from oracles import close, input_gradient, on_nodes
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch_geometric.utils import to_dense_batch

import glassgraph as gg

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(context, slope):
        return 3 * context.saved_tensors[0] ** 2 * slope


class Remembers(zoo.Plain):
    def forward(self, x, edge_index):
        self.embedding = self.first(x, edge_index).relu()
        return self.second(self.embedding, edge_index)


def through_views(x):
    x = x.clone()
    x[:, :3] *= 2
    x[:, 4] = x[:, 5].relu()
    return x


class Sequence(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.recurrent = kind(zoo.FEATURES, 3, num_layers=2, batch_first=True, bidirectional=True)
        self.conv = gnn.GCNConv(6, zoo.CLASSES)

    def forward(self, data):
        padded, present = to_dense_batch(data.x, data.batch)
        packed = pack_padded_sequence(padded, present.sum(1), batch_first=True, enforce_sorted=False)
        outputs, final = self.recurrent(packed)
        states = pad_packed_sequence(outputs, batch_first=True)[0][present]
        last = final if torch.is_tensor(final) else final[1]
        return gnn.global_add_pool(self.conv(states, data.edge_index), data.batch) + last.sum(0)


class Coarsened(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.pool, self.head = (
            gnn.GCNConv(zoo.FEATURES, 8),
            gnn.TopKPooling(8, 0.5),
            nn.Linear(8, 3),
        )

    def forward(self, data):
        x, _, _, batch, _, _ = self.pool(
            self.conv(data.x, data.edge_index).relu(), data.edge_index, batch=data.batch
        )
        return self.head(gnn.global_add_pool(x, batch))


def between(function):
    return lambda: zoo.Specimen(zoo.Plain(between=function), zoo.random_graph(), zoo.plain)


def on_graphs(make):
    return lambda: zoo.Specimen(make(), zoo.random_graphs(), task="graph_classification")


AWKWARD = {
    "weight_norm": lambda: between(nn.utils.weight_norm(nn.Linear(zoo.HIDDEN, zoo.HIDDEN)))(),
    "keeps its embedding": lambda: zoo.Specimen(Remembers(), zoo.random_graph(), zoo.plain),
    "TorchScript part": lambda: between(torch.jit.script(zoo.mlp(zoo.HIDDEN, zoo.HIDDEN)))(),
    "custom autograd": between(Cube.apply),
    "writes through views": between(through_views),
    "divides by a norm": between(lambda x: x / x.norm(dim=1, keepdim=True)),
    "mixes all nodes": between(lambda x: x.relu() + x.mean(0)),
    "packed LSTM": on_graphs(lambda: Sequence(nn.LSTM)),
    "packed GRU": on_graphs(lambda: Sequence(nn.GRU)),
    "top-k pooling": on_graphs(Coarsened),
}


def masked_outputs(specimen, target):
    outputs = []
    for node in range(specimen.graph().num_nodes):
        graph = specimen.graph()
        graph.x[node] = 0
        outputs.append(specimen.logits(graph)[target].detach())
    return torch.stack(outputs)


@pytest.mark.parametrize("name", AWKWARD)
def test_gradients_and_occlusion_are_the_models_own(name):
    torch.manual_seed(0)
    specimen = AWKWARD[name]()
    specimen.logits()  # leaves tensors with a history on the model
    case, count = specimen.case(), specimen.graph().num_nodes
    slope = case.explain(3, "sensitivity", target=1)
    close(on_nodes(slope, count, "feature_scores"), input_gradient(specimen, 1), 1e-3)
    drops = specimen.logits()[1].detach() - masked_outputs(specimen, 1)
    close(on_nodes(case.explain(3, "occlusion", target=1), count), drops, 1e-3)
    relevance = case.explain(3, "lrp", target=1)
    assert float(relevance.node_scores.sum()) + relevance.absorbed == pytest.approx(
        relevance.output, rel=1e-4
    )


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_sequences_of_different_lengths_are_recorded_together(kind):
    torch.manual_seed(0)
    specimen = on_graphs(lambda: Sequence(kind))()
    case = specimen.case()
    assert len(case.field(0).context.binding.together(range(4))) == 1
    assert case.explain(3, "graphmask", steps=2).details["agrees"]


def test_a_model_that_computes_in_numpy_gets_occlusion_and_no_silent_zeros():
    torch.manual_seed(0)
    specimen = between(lambda x: torch.from_numpy(x.detach().numpy().clip(0) ** 2))()
    case = specimen.case()
    drops = specimen.logits()[1].detach() - masked_outputs(specimen, 1)
    close(on_nodes(case.explain(3, "occlusion", target=1), 24), drops, 1e-3)
    for method in ("lrp", "sensitivity", "gradient_x_input", "integrated_gradients", "guided_backprop"):
        assert "NumPy" in case.methods()[method]


def test_an_operation_with_no_rule_is_refused_by_name():
    specimen = between(lambda x: x.cumsum(1))()
    case = specimen.case()
    assert "`cumsum`" in case.methods()["lrp"]
    close(
        on_nodes(case.explain(3, "sensitivity", target=0), 24, "feature_scores"), input_gradient(specimen, 0)
    )


def test_a_step_function_is_refused_by_the_methods_that_need_a_derivative():
    case = between(lambda x: (x > 0).float())().case()
    assert "`gt`" in case.methods()["gradient_x_input"] and case.methods()["occlusion"] is None


def test_dropout_that_is_forced_on_is_off_and_other_noise_is_refused():
    torch.manual_seed(0)
    plain = between(torch.relu)()
    expected = plain.logits().detach()
    plain.model.between = lambda x: F.dropout(x.relu(), 0.5)
    close(plain.case().predict(3), expected)
    plain.model.between = lambda x: x + torch.randn_like(x)
    with pytest.raises(gg.GlassgraphError, match="random numbers"):
        plain.case()


def test_models_with_the_same_weights_have_different_fingerprints():
    data, mean = zoo.random_graph(), zoo.Plain("SAGE mean")
    models = [
        mean,
        zoo.Plain("SAGE max"),
        *(zoo.Plain("SAGE mean", nn.LeakyReLU(slope)) for slope in (0.1, 0.2)),
    ]
    for model in models:
        model.load_state_dict(mean.state_dict())
    prints = [gg.Case(model, data, "node_classification").fingerprint for model in [*models, mean]]
    assert len(set(prints)) == 4 and prints[0] == prints[-1]


def test_scale_and_offset_put_a_regression_in_its_real_unit():
    specimen = zoo.specimen("several regression values")
    plain = specimen.case()
    real = gg.Case(specimen.model, specimen.data, specimen.task, scale=[2, 3, -4], offset=10)
    close(real.predict(3), specimen.logits() * torch.tensor([2, 3, -4]) + 10)
    for method, options in (("gradient_x_input", {}), ("lrp", {}), ("occlusion", {"removal": "delete"})):
        ours, unscaled = (case.explain(3, method, target=2, **options) for case in (real, plain))
        close(ours.node_scores, -4 * unscaled.node_scores, 1e-3)
    close(real.with_data(specimen.data).predict(3), real.predict(3))
