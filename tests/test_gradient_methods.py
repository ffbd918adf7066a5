import captum.attr
import pytest
import torch
import zoo
from oracles import close, gated_messages, input_gradient, on_edges, on_nodes
from torch import nn
from torch_geometric.explain import CaptumExplainer, Explainer

import glassgraph as gg

NODE, TARGET = 3, 1
pytestmark = pytest.mark.filterwarnings("ignore:Setting backward hooks", "ignore:Input Tensor 0")


def setup(layer="GCN", between=None, features=zoo.FEATURES, **options):
    torch.manual_seed(1)
    data = zoo.random_graph(edges=70, undirected=True, features=features)
    if features > zoo.FEATURES:
        data.x = data.x * (torch.rand_like(data.x) < 0.08)
    model = zoo.Plain(layer, between or nn.ReLU(), features=features, **options)
    return zoo.Specimen(model.eval(), data, zoo.plain)


class OneRow(nn.Module):
    def __init__(self, specimen):
        super().__init__()
        self.model, self.edge_index = specimen.model, specimen.data.edge_index

    def forward(self, batch):
        return torch.stack([self.model(x, self.edge_index)[NODE] for x in batch])


@pytest.mark.parametrize("features", [zoo.FEATURES, 80], ids=["dense", "sparse"])
@pytest.mark.parametrize("layer", ["GCN", "SAGE mean", "GAT", "GIN"])
@pytest.mark.parametrize(
    ("method", "peer", "options"),
    [
        ("sensitivity", captum.attr.Saliency, {"abs": False}),
        ("gradient_x_input", captum.attr.InputXGradient, {}),
        ("guided_backprop", captum.attr.GuidedBackprop, {}),
        ("deconvolution", captum.attr.Deconvolution, {}),
        ("integrated_gradients", captum.attr.IntegratedGradients, {}),
    ],
)
def test_features_equal_captum(method, peer, options, layer, features):
    specimen = setup(layer, features=features)
    steps = {"steps": 50} if method == "integrated_gradients" else {}
    ours = specimen.case().explain(NODE, method, target=TARGET, **steps)
    theirs = peer(OneRow(specimen)).attribute(specimen.data.x[None], target=TARGET, **options)[0]
    assert theirs.any()
    close(on_nodes(ours, 24, "feature_scores"), theirs)
    squared = method not in ("gradient_x_input", "integrated_gradients")
    close(on_nodes(ours, 24), (theirs.square() if squared else theirs).sum(1))
    assert ours.feature_scores.is_sparse == (features == 80 and not squared)


def test_sensitivity_equals_finite_differences():
    specimen = zoo.specimen("float64")
    scores = on_nodes(specimen.case().explain(NODE, "sensitivity", target=TARGET), 24, "feature_scores")
    expected = torch.zeros_like(scores)
    for cell in torch.cartesian_prod(torch.arange(24), torch.arange(zoo.FEATURES)):
        for sign in (1, -1):
            graph = specimen.graph()
            graph.x[tuple(cell)] += sign * 1e-6
            expected[tuple(cell)] += sign * specimen.logits(graph)[TARGET].item() / 2e-6
    close(scores, expected, 1e-6)


@pytest.mark.parametrize("method", ["guided_backprop", "deconvolution"])
@pytest.mark.parametrize(
    "relu", [torch.relu, torch.Tensor.relu_, nn.functional.relu, lambda x: x.clamp(min=0)]
)
def test_a_functional_relu_is_modified_as_a_module_is(method, relu):
    module, functional = setup().case(), setup(between=relu).case()
    scores = functional.explain(NODE, method).feature_scores
    close(scores, module.explain(NODE, method).feature_scores)
    assert not torch.allclose(scores, functional.explain(NODE, "sensitivity").feature_scores, atol=1e-4)


def test_with_positive_weights_and_active_units_both_are_the_gradient():
    specimen = setup()
    specimen.data.x.abs_()
    for parameter in specimen.model.parameters():
        parameter.data.abs_()
    for method in ("guided_backprop", "deconvolution"):
        scores = specimen.case().explain(NODE, method, target=TARGET)
        close(on_nodes(scores, 24, "feature_scores"), input_gradient(specimen, TARGET))


@pytest.mark.parametrize("layer", ["GCN", "SAGE mean", "SAGE max", "GAT", "GIN"])
def test_edge_scores_are_the_gradients_of_message_gates(layer):
    specimen = setup(layer)
    count = specimen.data.num_edges
    gates = torch.ones(2, count, requires_grad=True)
    with gated_messages(specimen.model, gates):
        [expected] = torch.autograd.grad(specimen.logits()[TARGET], gates)
    ours = specimen.case().explain(NODE, "gradient_x_input", target=TARGET)
    close(on_edges(ours, count, "layer_edge_scores"), expected)
    close(on_edges(ours, count), expected.sum(0))
    assert not expected[~on_edges(ours, count, "reach")].any()
    assert ours.reach[1].tolist() == (ours.edge_index[1] == NODE).tolist()


def test_sensitivity_of_a_message_is_its_squared_gradient():
    specimen, messages = setup(), []
    case, count = specimen.case(), specimen.data.num_edges
    for layer in (specimen.model.first, specimen.model.second):
        layer.register_message_forward_hook(lambda layer, inputs, out: messages.append(out))
    expected = torch.stack(
        [g.square().sum(1) for g in torch.autograd.grad(specimen.logits()[TARGET], messages)]
    )
    ours = case.explain(NODE, "sensitivity", target=TARGET)
    close(on_edges(ours, count, "layer_edge_scores"), expected[:, :count])
    close(on_nodes(ours, 24, "self_scores"), expected[:, count:].sum(0))


@pytest.mark.parametrize("layer", ["GCN", "GAT"])
def test_integrated_gradients_on_edges_equal_pyg_with_captum(layer):
    specimen = setup(layer)
    data, ours = specimen.data, specimen.case().explain(NODE, "integrated_gradients", target=TARGET)
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(
        specimen.model, CaptumExplainer("IntegratedGradients"), "phenomenon", config, None, "object"
    )
    theirs = explainer(data.x, data.edge_index, target=torch.full((24,), TARGET), index=NODE)
    close(on_edges(ours, data.num_edges), theirs.edge_mask)


def test_integrated_gradients_are_complete_and_report_their_error():
    specimen = zoo.specimen("GINE")
    blank = specimen.graph()
    blank.x, blank.edge_attr = 0 * blank.x, 0 * blank.edge_attr
    change = (specimen.logits() - specimen.logits(blank))[TARGET].item()
    for steps, bound in ((2, None), (1000, 1e-3)):
        ours = specimen.case().explain(NODE, "integrated_gradients", target=TARGET, steps=steps)
        error = (ours.node_scores.sum() + ours.edge_feature_scores.sum()).item() - change
        assert ours.details["completeness_error"] == pytest.approx(error, abs=1e-6)
        assert bound is None or abs(error) < bound


def test_without_biases_integrated_gradients_are_gradient_x_input():
    specimen = setup()
    specimen.model.first.bias = specimen.model.second.bias = None
    scores = specimen.case().explain(NODE, "integrated_gradients", target=TARGET, steps=3)
    close(on_nodes(scores, 24, "feature_scores"), specimen.data.x * input_gradient(specimen, TARGET))


def test_integers_are_scored_at_their_embeddings():
    specimen, embedded = zoo.specimen("integer features"), []
    ours = specimen.case().explain(specimen.index, "gradient_x_input")
    for table in specimen.model.atoms:
        table.register_forward_hook(lambda table, inputs, out: embedded.append(out))
    gradients = torch.autograd.grad(specimen.logits()[0], embedded)
    close(
        ours.feature_scores,
        torch.stack([(e * g).sum(1) for e, g in zip(embedded, gradients, strict=True)], 1),
    )
    assert ours.edge_feature_scores.shape == specimen.graph().edge_attr.shape


def test_integers_stored_as_floats_are_scored_too():
    specimen = zoo.specimen("integer features")
    expected = specimen.case().explain(3, "gradient_x_input").feature_scores
    for graph in specimen.data:
        graph.x = graph.x.float()
    case = gg.Case(
        specimen.model,
        specimen.data,
        "graph_regression",
        forward=lambda model, data: model(data.x.long(), data.edge_index, data.edge_attr, data.batch),
    )
    close(case.explain(3, "gradient_x_input").feature_scores, expected)
