"""What holds for every model and every method."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import zoo
from every_method import QUICK, applicable, scores_of
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import close, input_gradient, on_edges, on_nodes
from rdkit import Chem

import glassgraph as gg
from glassgraph.explainers import METHODS

# Their scores follow from the model and the graph alone, with no draw and no choice among equals.
DETERMINISTIC = [
    name for name, method in METHODS.items() if not method.random and name not in ("graphmask", "erasure")
]
ACTIVATIONS = [torch.relu, torch.tanh, torch.nn.functional.elu]


@st.composite
def specimens(draw):
    nodes, seed = draw(st.integers(2, 14)), draw(st.integers(0, 999))
    data = zoo.random_graph(nodes, draw(st.integers(0, 30)), seed, undirected=draw(st.booleans()))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = zoo.Stack(draw(st.sampled_from(list(zoo.LAYERS))), draw(st.sampled_from(ACTIVATIONS)))
        return zoo.Specimen(model, data, index=draw(st.integers(0, nodes - 1)))


def without_caches(specimen):
    for module in specimen.model.modules():
        if getattr(module, "cached", False):
            module.cached, module._cached_x, module._cached_edge_index = False, None, None
    return specimen


@settings(max_examples=60)
@given(specimens())
def test_the_explained_output_is_the_whole_graphs_and_the_ledger_balances(specimen):
    case, logits = without_caches(specimen).case(), specimen.logits().detach()
    for rule in ("epsilon", "gamma", "alpha_beta"):
        result = case.explain(specimen.index, "lrp", rule=rule)
        close(result.output, logits[result.target])
        inputs = [part for part in (result.node_scores, result.edge_feature_scores) if part is not None]
        total = sum(float(part.double().sum()) for part in inputs) + result.absorbed
        assert total == pytest.approx(result.output, rel=1e-4, abs=1e-7)
    slope = case.explain(specimen.index, "sensitivity", target=1)
    close(on_nodes(slope, specimen.data.num_nodes, "feature_scores"), input_gradient(specimen, 1), 1e-3)


@settings(max_examples=30)
@given(specimens(), st.randoms(use_true_random=False))
def test_relabelling_nodes_and_shuffling_edges_permutes_the_scores(specimen, chance):
    data = without_caches(specimen).double().data
    # Of two self-loops on one node, PyG keeps whichever comes last.
    loops = data.edge_index[0] == data.edge_index[1]
    data.edge_weight[loops] = 1.0
    nodes, edges = (
        torch.tensor(chance.sample(range(n), n), dtype=torch.long) for n in (data.num_nodes, data.num_edges)
    )
    new_ids, shuffled = nodes.argsort(), data.clone()
    shuffled.x, shuffled.edge_index = data.x[nodes], new_ids[data.edge_index[:, edges]]
    for name in ("edge_attr", "edge_weight", "edge_type"):
        shuffled[name] = data[name][edges]

    def by_ends(result, graph, ids):
        """Repeated edges are summed, since nothing tells them apart."""
        table = torch.zeros(data.num_nodes, data.num_nodes, dtype=torch.float64)
        return table.index_put(
            tuple(ids[graph.edge_index]), on_edges(result, data.num_edges), accumulate=True
        )

    case = specimen.case()
    other = case.with_data(shuffled)
    for method in set(applicable(case)) & set(DETERMINISTIC) - {"graph_lime"}:
        ours, theirs = (
            case.explain(specimen.index, method),
            other.explain(int(new_ids[specimen.index]), method),
        )
        if ours.node_scores is not None:
            close(on_nodes(theirs, data.num_nodes), on_nodes(ours, data.num_nodes)[nodes], 1e-6)
        if ours.edge_scores is not None:
            close(by_ends(theirs, shuffled, nodes), by_ends(ours, data, torch.arange(data.num_nodes)), 1e-6)


@pytest.mark.parametrize("smiles", ["c1ccccc1", "Cc1ccc(C)cc1", "OCC(CO)(CO)CO"])
@pytest.mark.parametrize("pool", ["sum", "max"])
def test_symmetric_atoms_score_alike(smiles, pool):
    esol = gg.load("esol")
    torch.manual_seed(0)
    width = esol.graph(smiles).num_features
    model = zoo.Pooled(zoo.gnn.global_max_pool, outputs=1)
    model.body = zoo.Stack("SAGE max", outputs=zoo.HIDDEN, features=width)
    case = esol if pool == "sum" else esol.with_model(model, class_names=None)
    classes = torch.tensor(list(Chem.CanonicalRankAtoms(Chem.MolFromSmiles(smiles), breakTies=False)))
    twin = (classes[:, None] == classes).int().argmax(1)
    for method in set(applicable(case)) & set(DETERMINISTIC):
        if (scores := case.explain(smiles, method).node_scores) is not None:
            close(scores, scores[twin], 1e-3, floor=1e-6)


def state_of(specimen):
    modules = list(specimen.model.modules())
    tensors = [*specimen.model.state_dict().values(), *specimen.data.to_dict().values()]
    return [tensor.clone() for tensor in tensors], (
        [(p.requires_grad, p.grad is None) for p in specimen.model.parameters()],
        [(module.training, sorted(vars(module)), len(module._forward_hooks)) for module in modules],
        [(getattr(module, "explain", None), getattr(module, "fuse", None)) for module in modules],
        sorted(specimen.data.keys()),
        specimen.data.x.requires_grad,
    )


class Greedy(zoo.Plain):
    def forward(self, x, edge_index):
        return super().forward(x.mul_(2), edge_index)


@pytest.mark.parametrize("name", ["GCN cached", "batch norm", "writes to its input"])
def test_the_model_and_the_data_are_untouched_even_when_a_method_raises(name):
    specimen = (
        zoo.specimen(name) if name in zoo.SPECIMENS else zoo.Specimen(Greedy(), zoo.random_graph(), zoo.plain)
    )
    tensors, flags = state_of(specimen)
    case = specimen.case()
    expected = case.explain(3, "lrp").node_scores

    def fail(_):
        raise ZeroDivisionError

    for method in applicable(case):
        case.explain(3, method, **QUICK.get(method, {}))
    for method in ("integrated_gradients", "shapley", "gnn_explainer", "pg_explainer", "graphmask"):
        with pytest.raises(ZeroDivisionError):
            case.explain(
                3, method, progress=fail, **({} if method == "integrated_gradients" else {"seed": 5})
            )
    after, flags_after = state_of(specimen)
    assert flags_after == flags and all(map(torch.equal, tensors, after))
    assert torch.equal(case.explain(3, "lrp").node_scores, expected)


def test_later_changes_to_the_model_or_the_data_do_not_reach_a_case():
    specimen = zoo.specimen("GCN")
    case, expected = specimen.case(), specimen.case().explain(5, "occlusion", removal="delete")
    specimen.model.first.bias.data += 1
    specimen.data.x += 1
    assert torch.equal(case.explain(5, "occlusion", removal="delete").node_scores, expected.node_scores)


@pytest.mark.parametrize("name", ["TransformerConv", "AttentiveFP"])
def test_any_order_and_any_number_of_threads_give_the_same_numbers(name):
    specimen = zoo.specimen(name)
    asks = [(index, method) for method in applicable(specimen.case()) for index in (1, 3)]

    def run(case, ask):
        return scores_of(case.explain(*ask, **QUICK.get(ask[1], {})))

    first, second = specimen.case(), specimen.case()
    expected = {ask: run(first, ask) for ask in asks}
    random.Random(0).shuffle(asks)
    with ThreadPoolExecutor(4) as pool:
        for ask, scores in zip(asks, pool.map(lambda ask: run(second, ask), asks), strict=True):
            assert all(torch.equal(scores[key], values) for key, values in expected[ask].items()), ask


@pytest.mark.parametrize(
    "method", [name for name, method in METHODS.items() if "seed" in method.settings.model_fields]
)
def test_a_seed_repeats_exactly_and_leaves_the_global_generators_alone(method):
    specimen = zoo.specimen("GAT")
    options = QUICK.get(method, {}) | {
        "graph_lime": {"samples": 4, "hops": 4},
        "graphmask": {"agreement": 0},
        "graphmask_direct": {"epochs": 5, "tolerance": 0},
    }.get(method, {})

    def numbers(seed):
        result = specimen.case().explain(3, method, seed=seed, **options)
        parts = [*scores_of(result).values(), result.details.get("probabilities", torch.zeros(0))]
        return torch.cat([part.flatten() for part in parts])

    before = torch.get_rng_state(), random.getstate(), np.random.get_state()[1].copy()
    assert torch.equal(numbers(1), numbers(1)) and not torch.equal(numbers(1), numbers(2))
    assert torch.equal(torch.get_rng_state(), before[0]) and random.getstate() == before[1]
    assert (np.random.get_state()[1] == before[2]).all()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_gradient_mode_does_not_matter(mode):
    specimen = zoo.specimen("GAT")
    case = specimen.case()
    with mode():
        inside = copy.deepcopy(specimen).case()
        results = {m: inside.explain(3, m, **QUICK.get(m, {})) for m in applicable(inside)}
    for method, result in results.items():
        for key, scores in scores_of(case.explain(3, method, **QUICK.get(method, {}))).items():
            assert torch.equal(scores_of(result)[key], scores)


def test_a_rather_than_b_is_the_explanation_of_their_difference():
    specimen = zoo.specimen("GCN").double()
    case, logits = specimen.case(), specimen.logits().detach()
    for method in applicable(case):
        result = case.explain(3, method, target=2, versus=0, **QUICK.get(method, {}))
        close(result.output, logits[2] - logits[0], 1e-9)
        if method in ("gradient_x_input", "integrated_gradients", "lrp", "occlusion", "shapley", "lime"):
            one, other = (case.explain(3, method, target=t, **QUICK.get(method, {})) for t in (2, 0))
            close(result.node_scores, one.node_scores - other.node_scores, 1e-6)
