"""The gamma rule where sums are negative, against its dense formula."""

import pytest
import torch
import zoo
from oracles import close, dense_layers, dense_lrp, on_nodes, shares
from study_models import Weighed, path_graph

import glassgraph as gg

NODE = 3


@pytest.fixture(scope="module", params=["GCN", "SAGE mean"])
def negative(request):
    torch.manual_seed(5)
    data = zoo.random_graph(edges=60, undirected=True)
    data.x = data.x.double()
    model = zoo.Plain(request.param).double()
    (model.second.lin_l if hasattr(model.second, "lin_l") else model.second).bias.data -= 1.5
    return zoo.Specimen(model, data, zoo.plain)


def test_a_negative_output_is_shared_as_the_dense_formula_says(negative):
    ours = negative.case().explain(NODE, "lrp", target=0, rule="gamma", gamma=2.0, epsilon=0.0)
    inputs, _ = dense_lrp(negative.model, negative.data, NODE, 0, rule="gamma", gamma=2.0)
    assert ours.output < 0
    close(on_nodes(ours, 24, "feature_scores"), inputs, 1e-7)


def test_walks_to_a_negative_output_equal_enumeration(negative):
    (first, first_bias, _), (second, second_bias, out) = dense_layers(negative.model, negative.data)
    upper = shares(second, second_bias, "gamma", gamma=2.0)[NODE, 0].view(24, -1, zoo.HIDDEN).sum(1)
    expected = torch.einsum(
        "vkuj,vk->uv", shares(first, first_bias, "gamma", gamma=2.0), upper * out[NODE, 0]
    )
    found = torch.zeros_like(expected)
    ours = negative.case().explain(NODE, "walks", target=0, gamma=2.0, top=10_000)
    for (start, middle, _), relevance in ours.details["walks"]:
        found[start, middle] = relevance
    close(found, expected, 1e-6)


def test_positive_terms_cannot_cancel_a_negative_sum():
    # Favouring the positive term would make the denominator −1 + 0.25 × 4, which is zero.
    graphs = [path_graph([4.0, -3, -2]), path_graph([-4.0, 3, 2])]
    case = gg.Case(Weighed(), graphs, "graph_regression")
    down, up = (case.explain(index, "lrp", rule="gamma").node_scores for index in range(2))
    close(down, torch.tensor([4, -3.75, -2.5]) / 2.25)
    close(up, -down)
