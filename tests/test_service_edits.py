"""What if. The oracle is the user's own model, run on a graph that the test edits by itself."""

from itertools import combinations

import networkx as nx
import pytest
import torch
from test_service import TAB, small_case
from torch_geometric.data import Data
from torch_geometric.nn import GCN, global_mean_pool
from torch_geometric.utils import from_networkx, subgraph

import glassgraph as gg
from glassgraph.service.edits import describe_edits, what_if
from glassgraph.service.service import Service
from glassgraph.service.trials import remove_top, smallest_flip

GRAPH = nx.lollipop_graph(4, 3)


def quiet(_fraction):
    pass


@torch.no_grad()
def run(case, edges, x=None):
    pairs = torch.tensor([*edges, *((b, a) for a, b in edges)], dtype=torch.long).reshape(-1, 2).T
    return case.model.eval()(case.data.x if x is None else x, pairs)


def test_edits_give_what_the_model_gives_on_the_edited_graph_and_touch_nothing():
    case = small_case(GRAPH)
    before = case.data.clone()
    edited, index = what_if(
        case, 3, ["remove:0", "cut:3,4", "join:3,6", "set:1,2,-4.5", "cut:1,2", "join:2,1"]
    )
    x = before.x.clone()
    x[1, 2] = -4.5
    expected = run(case, [(1, 2), (1, 3), (2, 3), (4, 5), (5, 6), (3, 6)], x)
    assert torch.allclose(edited.predict(index), expected[3], atol=1e-6)
    assert torch.equal(case.data.x, before.x) and torch.equal(case.data.edge_index, before.edge_index)
    assert torch.allclose(case.predict(3), run(case, GRAPH.edges)[3], atol=1e-6)


class Pooled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gcn = GCN(3, 8, 2, out_channels=2)

    def forward(self, x, edge_index, batch):
        return global_mean_pool(self.gcn(x, edge_index), batch)


def test_a_removed_node_leaves_the_pooling_and_the_others_keep_their_numbers():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        graph, model = Data(x=torch.randn(7, 3), edge_index=from_networkx(GRAPH).edge_index), Pooled().eval()
    case, kept = gg.Case(model, [graph], task="graph_classification"), [0, 2, 3, 4, 6]
    x = graph.x[kept].requires_grad_()
    edges = subgraph(kept, graph.edge_index, relabel_nodes=True)[0]
    model(x, edges, torch.zeros(5, dtype=torch.long))[0, 1].backward()

    scene = Service([case]).scene("?methods=gradient_x_input&target=1&edit=remove:1&edit=remove:5", TAB)
    assert [pane.slot.stage for pane in scene.panes] == ["before", "after"]
    expected = dict(zip(kept, (x * x.grad).sum(1).tolist(), strict=True))
    assert scene.panes[1].heat["nodes"]["values"] == pytest.approx(
        [expected.get(node) for node in range(7)], abs=1e-6
    )
    assert scene.panes[0].heat["nodes"]["limit"] == scene.panes[1].heat["nodes"]["limit"]


def test_a_person_can_be_made_immune_and_typed_graphs_can_be_edited():
    infection = gg.load("infection")
    graph, node = infection.default_index
    edited, index = what_if(infection, (graph, node), [f"set:{node},1,1"])
    assert (infection.probabilities((graph, node)).argmax(), edited.probabilities(index).argmax()) == (1, 0)

    dishes = gg.load("dishes")
    explanation = dishes.explain(dishes.default_index, "lrp").flat
    trial = remove_top(dishes, dishes.default_index, explanation, 2, quiet)
    edited, index = what_if(dishes, dishes.default_index, ["remove:{},{}".format(*trial.nodes)])
    assert edited.predict(index)[explanation.target].item() == pytest.approx(trial.after, abs=1e-4)
    assert trial.after < trial.random


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ("remove:3", "explained"),
        ("remove:7", "no node 7"),
        ("remove:-1", "Cannot read"),
        ("cut:3", "Cannot read"),
        ("cut:0,6", "no edge"),
        ("join:0,1", "already an edge"),
        ("set:0,3,1", "no feature 3"),
        ("set:0,0,nan", "Cannot read"),
        ("smiles:CCO", "takes no SMILES"),
        ("paint:1", "Cannot read"),
    ],
)
def test_a_bad_edit_is_refused(edit, cause):
    with pytest.raises(gg.GlassgraphError, match=cause):
        what_if(small_case(GRAPH), 3, [edit])


def test_edits_are_told_in_the_users_names():
    service = Service([small_case(GRAPH, node_names=list("abcdefg"), feature_names=["x", "y", "z"])])
    subject = service.subject("?index=3&edit=remove:0,1&edit=join:3,6&edit=set:2,1,0.5")
    assert describe_edits(subject) == ["Remove a, b", "Add d – g", "Set y of c to 0.5"]


@pytest.mark.parametrize("seed", range(4))
def test_the_smallest_change_is_as_small_as_brute_force_finds(seed):
    case = small_case(GRAPH, model_seed=seed, data_seed=seed)
    edges, predicted = set(GRAPH.edges), case.predict(3).argmax()

    def flips(gone):
        return run(case, edges - set(gone))[3].argmax() != predicted

    sizes = range(1, len(edges) + 1)
    fewest = next((size for size in sizes if any(map(flips, combinations(edges, size)))), 0)
    flip = smallest_flip(3, case, quiet)
    assert (len(flip.pairs), flip.proven) == (fewest, True)
    assert flips(flip.pairs) == bool(fewest)


def test_a_greedy_change_flips_the_class_and_claims_no_more(monkeypatch):
    monkeypatch.setattr("glassgraph.service.trials.EXHAUSTIVE_RUNS", 60)
    case = gg.load("topics")
    flip = smallest_flip(case.default_index, case, quiet)
    edited, index = what_if(case, case.default_index, [f"cut:{a},{b}" for a, b in flip.pairs])
    assert edited.predict(index).argmax() == flip.becomes != case.predict(case.default_index).argmax()
    assert flip.proven == (len(flip.pairs) <= 2)


def test_edges_are_tested_where_the_model_cannot_do_without_a_node():
    stars = gg.load("stars")
    explanation = stars.explain(stars.default_index, "lrp")
    trial = remove_top(stars, stars.default_index, explanation, 2, quiet)
    edited, index = what_if(stars, stars.default_index, [f"cut:{a},{b}" for a, b in trial.pairs])
    assert (trial.nodes, len(trial.pairs)) == ([], 2)
    assert edited.explain(index, "lrp", target=explanation.target).output == pytest.approx(
        trial.after, abs=1e-4
    )
