import numpy as np
import pytest
import torch
import zoo
from oracles import close, gated_messages, on_edges, on_nodes
from torch import nn
from torch_geometric.data import Data
from torch_geometric.explain import CaptumExplainer, GNNExplainer, GraphMaskExplainer
from torch_geometric.nn import SimpleConv

import glassgraph as gg
from glassgraph.explainers import METHODS


@pytest.fixture
def registry():
    before = dict(METHODS)
    yield
    METHODS.clear()
    METHODS.update(before)


def specimen():
    torch.manual_seed(4)
    return zoo.Specimen(zoo.Plain(), zoo.random_graph(edges=60, undirected=True), zoo.plain)


def test_gnn_explainer_follows_adam_on_pygs_objective():
    own = specimen()
    ours = own.case().explain(3, "gnn_explainer", target=1, seeds=1, seed=7, epochs=30, paired=False)
    edges, nodes = len(ours.edges), len(ours.nodes)
    start = torch.tensor(np.random.default_rng(7).standard_normal(edges + nodes)).float()
    logits = [(start[:edges] * (2 / nodes) ** 0.5).requires_grad_(), (start[edges:] * 0.1).requires_grad_()]
    optimiser = torch.optim.Adam(logits, lr=0.01)

    def entropy(mask):
        return -(mask * mask.log() + (1 - mask) * (1 - mask).log()).mean()

    for _ in range(30):
        edge_mask, node_mask = (part.sigmoid() for part in logits)
        graph, gate = own.graph(), torch.ones(own.data.num_edges).index_copy(0, ours.edges, edge_mask)
        graph.x = graph.x * torch.ones(24).index_copy(0, ours.nodes, node_mask)[:, None]
        with gated_messages(own.model, [gate, gate]):
            loss = -own.logits(graph).log_softmax(0)[1]
        optimiser.zero_grad()
        (
            loss + 0.005 * edge_mask.sum() + entropy(edge_mask) + node_mask.mean() + 0.1 * entropy(node_mask)
        ).backward()
        optimiser.step()
    close(ours.edge_scores, logits[0].sigmoid())
    close(ours.node_scores, logits[1].sigmoid())


def test_a_batch_of_seeds_is_the_seeds_one_by_one():
    case = specimen().case()
    together = case.explain(3, "gnn_explainer", seeds=3, epochs=20)
    apart = torch.stack(
        [case.explain(3, "gnn_explainer", seeds=1, seed=seed, epochs=20).edge_scores for seed in range(3)]
    )
    close(together.edge_scores, apart.mean(0))
    close(together.details["edge_spread"], apart.std(0, correction=0))


class Alarm(nn.Module):
    """Class 1 exactly where a marked neighbour's message arrives."""

    def __init__(self):
        super().__init__()
        self.conv = SimpleConv("sum", combine_root="cat")

    def forward(self, x, edge_index):
        hidden = self.conv(x, edge_index).relu()
        return hidden @ torch.tensor([[0.0, 0], [0, 0], [-6, 6], [0, 0]]) + torch.tensor([3.0, -3])


@pytest.mark.parametrize("method", ["gnn_explainer", "pg_explainer"])
def test_learned_masks_find_the_one_edge_that_matters(method):
    stars, leaves = 30, 5
    centres = torch.arange(stars).repeat_interleave(leaves)
    marked = torch.cat([torch.zeros(stars), torch.eye(leaves)[torch.arange(stars) % leaves].flatten()])
    data = Data(
        x=torch.stack([marked, 1 - marked], 1),
        edge_index=torch.stack([torch.arange(stars * leaves) + stars, centres]),
        train_mask=torch.arange(len(marked)) < 20,
    )
    case = gg.Case(Alarm(), data, "node_classification")
    for centre in range(25, 30):
        ours = case.explain(
            centre, method, **({"epochs": 100} if method == "pg_explainer" else {"edge_entropy": 0})
        )
        assert ((ours.edge_scores > 0.5) == marked[ours.edge_index[0]].bool()).all()


def test_a_pyg_algorithm_gives_its_own_numbers(registry):
    gg.register_pyg("captum", CaptumExplainer("InputXGradient"), node_mask_type="attributes")
    case = specimen().case()
    for versus in (None, 2):
        theirs, ours = (
            case.explain(3, method, target=1, versus=versus) for method in ("captum", "gradient_x_input")
        )
        close(on_nodes(theirs, 24, "feature_scores"), on_nodes(ours, 24, "feature_scores"))
        close(on_edges(theirs, 120), on_edges(ours, 120))


@pytest.mark.parametrize(
    "algorithm", [GNNExplainer(epochs=3), GraphMaskExplainer(2, epochs=2, log=False)], ids=str
)
def test_a_pyg_algorithm_leaves_nothing_behind(registry, algorithm):
    gg.register_pyg("theirs", algorithm, node_mask_type="object")
    own = specimen()
    case, state = own.case(), torch.random.get_rng_state()
    logits, before = own.logits(), case.explain(3, "occlusion", removal="delete")
    first, second = case.explain(3, "theirs"), case.explain(3, "theirs")
    assert torch.equal(first.edge_scores, second.edge_scores)
    assert torch.equal(state, torch.random.get_rng_state())
    assert torch.equal(own.logits(), logits)
    assert torch.equal(case.explain(3, "occlusion", removal="delete").node_scores, before.node_scores)


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(gg.GlassgraphError, match="built-in"):
        gg.register("lrp")(lambda field, settings: gg.Scores())


def test_scores_of_the_wrong_length_are_refused(registry):
    gg.register("short")(lambda field, settings: gg.Scores(node_scores=[1.0]))
    with pytest.raises(gg.GlassgraphError, match="short's node_scores have shape"):
        specimen().case().explain(3, "short")
