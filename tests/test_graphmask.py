"""GraphMask, erasure search and the variant that is not amortised, against hooks on the user's own model."""

import itertools
import math
import os

import numpy as np
import pytest
import torch
import zoo
from oracles import close, gated_messages, on_edges
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch.nn import functional as F
from torch_geometric.data import Data
from torch_geometric.nn import GraphConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import glassgraph as gg
from glassgraph import gallery
from glassgraph.explainers.gates import THRESHOLD, expected_l0, sample_gates
from glassgraph.studies.gate_usage import GATE_USAGE

QUICK = {"steps": 4, "samples": 16}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSGRAPH_HOME", str(tmp_path / "home"))
    return tmp_path / "home" / "gates"


def specimen(layer="GCN"):
    torch.manual_seed(0)
    return zoo.Specimen(zoo.Plain(layer), zoo.random_graph(edges=90, undirected=True), zoo.plain).double()


def with_gates(specimen, path, change):
    """A case whose gates have the right shapes, and numbers that `change(name, tensor)` gives."""
    specimen.case().fit_gates(path=path, **QUICK)
    with safe_open(path, "pt") as file:
        header = file.metadata()
    tensors = {name: change(name, tensor) for name, tensor in load_file(path).items()}
    save_file(tensors, path, header)
    return gg.Case(specimen.model, specimen.data, specimen.task, gates=path), tensors


def scrambled(name, tensor):
    return torch.full_like(tensor, -3.0) if name.endswith("bias") else torch.randn_like(tensor)


def gate_logits(tensors, layer, messages, senders, receivers):
    def part(number, rows):
        normal = F.layer_norm(rows @ tensors[f"{layer}.0.map{number}"].T, (32,), eps=1e-9)
        return normal * tensors[f"{layer}.0.gain{number}"]

    hidden = (tensors[f"{layer}.0.shift"] + part(0, messages) + part(1, senders) + part(2, receivers)) / 3
    return hidden.relu() @ tensors[f"{layer}.0.out"] + tensors[f"{layer}.0.bias"] + 3


@pytest.mark.parametrize("layer", ["GCN", "SAGE mean"])
def test_the_gates_and_the_masked_output_follow_the_published_steps(layer, tmp_path):
    subject = specimen(layer)
    case, tensors = with_gates(subject, tmp_path / "gates", scrambled)
    model, data = subject.model, subject.data
    (source, destination), count = data.edge_index, data.num_edges
    states = [data.x, model.first(data.x, data.edge_index).relu()]
    if layer == "GCN":
        states = [conv.lin(x) for conv, x in zip((model.first, model.second), states, strict=True)]
    logits = torch.stack(
        [gate_logits(tensors, i, h[source], h[source], h[destination]) for i, h in enumerate(states)]
    )
    kept = logits > math.log(7 / 5)
    assert 0.1 < kept.double().mean() < 0.9
    scale = gcn_norm(data.edge_index, dtype=torch.float64)[1][:count, None] if layer == "GCN" else 1

    def replace(depth):
        def hook(_, __, messages):
            own = torch.where(kept[depth, :, None], messages[:count], scale * tensors[f"{depth}.0.baseline"])
            return torch.cat([own, messages[count:]])

        return hook

    original = model(data.x, data.edge_index)
    for depth, conv in enumerate((model.first, model.second)):
        conv.register_message_forward_hook(replace(depth))
    masked = model(data.x, data.edge_index)
    for node, result in enumerate(case.explain_many(range(data.num_nodes), "graphmask")):
        assert torch.equal(result.layer_edge_scores.bool(), kept[:, result.edges] & result.reach)
        close(result.details["probabilities"], logits[:, result.edges].sigmoid() * result.reach, 1e-7)
        close(result.details["masked_output"], masked[node, result.target], 1e-7)
        assert result.details["agrees"] == (masked[node].argmax() == original[node].argmax())
        heard = {node, *source[kept[1] & (destination == node)].tolist()}
        on_path = kept & torch.stack([torch.isin(destination, torch.tensor([*heard])), destination == node])
        assert torch.equal(result.details["on_kept_path"], on_path[:, result.edges])


@pytest.mark.parametrize(
    "name", ["GAT", "RGCN", "ARMA", "MetaLayer", "AttentiveFP", "HeteroConv", "link regression"]
)
def test_open_gates_reproduce_the_model(name, tmp_path):
    subject = zoo.specimen(name)
    case, _ = with_gates(subject, tmp_path / "gates", lambda name, t: t + 50 * name.endswith("bias"))
    result = case.explain(subject.index, "graphmask")
    result = result.flat
    assert torch.equal(result.layer_edge_scores.bool(), result.reach) and result.details["agrees"]
    close(result.details["masked_output"], result.output)


def test_a_closed_message_cannot_change_the_output(tmp_path):
    subject = specimen()
    case, _ = with_gates(subject, tmp_path / "gates", lambda name, t: t - 50 * name.endswith("bias"))
    changed = subject.data.clone()
    changed.x[torch.arange(24) != 3] += 1
    before, after = (own.explain(3, "graphmask", target=0) for own in (case, case.with_data(changed)))
    assert before.output != pytest.approx(after.output) and not before.edge_scores.any()
    close(after.details["masked_output"], before.details["masked_output"], 1e-12)


def test_hard_concrete_samples():
    logits = torch.tensor([-2.0, 0.0, THRESHOLD, 2.0]).expand(40_000, 4).clone().requires_grad_()
    gates = sample_gates(logits, np.random.default_rng(0))
    assert set(gates.detach().round(decimals=6).unique().tolist()) == {0, 1}
    # A sample that is not clipped to zero has a gradient.
    unclipped = torch.autograd.grad(gates.sum(), logits)[0][:, :3] > 0
    close(unclipped.float().mean(0), expected_l0(logits[0, :3]), 0.02)
    close(gates.detach().mean(0), (logits[0] - math.log(7 / 5) / 3).sigmoid(), 0.02)


class Count(torch.nn.Module):
    """Whether a node hears more of the first colour than of the second. Four more colours have no effect."""

    def __init__(self):
        super().__init__()
        self.conv = GraphConv(6, 1, bias=False)
        self.conv.lin_rel.weight.data, self.conv.lin_root.weight.data = (
            torch.tensor([[6.0, -6, 0, 0, 0, 0]]),
            torch.zeros(1, 6),
        )

    def forward(self, x, edge_index):
        return self.conv(x, edge_index) - 3


def counting_case(stars=300):
    colours = torch.randint(6, (stars * 7,), generator=torch.Generator().manual_seed(0))
    edge_index = torch.stack([torch.arange(stars, stars * 7), torch.arange(stars).repeat(6)])
    data = Data(x=F.one_hot(colours).float(), edge_index=edge_index, test_mask=torch.arange(stars * 7) < 40)
    return gg.Case(Count(), data, "node_classification"), colours


def test_fitted_gates_keep_what_the_model_uses_and_the_searches_show_hindsight():
    case, colours = counting_case()
    report = case.fit_gates(steps=500, agreement=1)
    recalled = {"erasure": [], "graphmask_direct": []}
    for node in case.indices("test")[:12]:
        result = case.explain(node, "graphmask")
        used = colours[result.edge_index[0]] < 2
        assert torch.equal(result.edge_scores.bool(), used)
        for method, found in recalled.items():
            result = case.explain(node, method)
            found += result.edge_scores[used].tolist()
            assert result.details["agrees"]
    assert report["agreement"] == 1 and all(0 < np.mean(found) < 0.6 for found in recalled.values())


def test_gates_are_kept_for_this_model_and_data_only(home):
    subject = specimen()
    case = subject.case()
    before = case.gates_fingerprint
    assert not case.has_gates
    case.fit_gates(**QUICK)
    again = subject.case()
    assert again.has_gates and again.gates_fingerprint == case.gates_fingerprint != before
    close(*(own.explain(3, "graphmask").details["probabilities"] for own in (again, case)), 0)
    [stored] = home.iterdir()
    subject.model.first.bias.data += 1
    assert (
        not subject.case().has_gates
        and not gg.Case(subject.model, subject.data, subject.task, gates=stored).has_gates
    )
    stored.write_bytes(stored.read_bytes()[:-9])
    assert not specimen().case().has_gates


def test_a_cancelled_or_failed_fit_leaves_the_old_gates(home, monkeypatch):
    case = specimen().case()
    case.fit_gates(**QUICK)
    [stored] = home.iterdir()
    content = stored.read_bytes()

    def stop(fraction=1):
        if fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        case.fit_gates(progress=stop, seed=1, **QUICK)
    monkeypatch.setattr(os, "fsync", lambda _: stop())
    with pytest.raises(KeyboardInterrupt):
        case.fit_gates(seed=1, **QUICK)
    assert list(home.iterdir()) == [stored] and stored.read_bytes() == content


def test_the_test_split_has_no_part_in_the_fit():
    graphs, fitted = zoo.random_graphs(12), []
    model = zoo.specimen("sum pooling").model
    for _ in range(2):
        case = gg.Case(model, graphs, "graph_classification", splits={"test": [0, 5]})
        fitted.append(case.explain(1, "graphmask", agreement=0, **QUICK).details["probabilities"])
        graphs[0].x, graphs[5].x = graphs[0].x * 50, -graphs[5].x
    close(*fitted, 1e-6)


@torch.no_grad()
def label_under(subject, node, reach, chosen):
    gates = torch.ones(reach.shape, dtype=torch.float64)
    gates[reach] = torch.tensor(chosen, dtype=torch.float64)
    with gated_messages(subject.model, gates):
        return int(subject.model(subject.data.x, subject.data.edge_index)[node].argmax())


def test_erasure_finds_the_smallest_set_or_says_that_it_was_greedy():
    torch.manual_seed(1)
    subject = zoo.Specimen(
        zoo.Plain("GraphConv"), zoo.random_graph(16, 40, undirected=True), zoo.plain
    ).double()
    case, sizes = subject.case(), []
    for node in range(16):
        exact, greedy = (case.explain(node, "erasure", samples=samples) for samples in (4096, 0))
        reach, count = on_edges(exact, subject.data.num_edges, "reach"), int(exact.reach.sum())
        if 0 < count <= 8:
            sets = sorted(itertools.product((0, 1), repeat=count), key=sum)
            smallest = next(own for own in sets if label_under(subject, node, reach, own) == exact.target)
            assert exact.details["exact"] and exact.layer_edge_scores.sum() == sum(smallest)
            sizes.append(sum(smallest))
        if count:
            chosen = greedy.layer_edge_scores[greedy.reach].tolist()
            assert not greedy.details["exact"] and label_under(subject, node, reach, chosen) == exact.target
            for position in np.flatnonzero(chosen):
                fewer = [keep * (other != position) for other, keep in enumerate(chosen)]
                assert label_under(subject, node, reach, fewer) != exact.target
    assert max(sizes) > 0


def usage(case, **settings):
    configured = GATE_USAGE.configure(settings)
    parts = [GATE_USAGE.measure(case, configured, part) for part in GATE_USAGE.split(case, configured, 2)]
    return GATE_USAGE.merge(case, configured, parts)


def test_the_shipped_gates_find_the_gold_edges_of_stars():
    case = gg.load("stars")
    assert case.has_gates
    report, stars = usage(case), [case.graph(index) for index in case.indices("test")]
    assert report["truth"]["f1"][0] >= 0.99
    colours, gold = (torch.cat([star[name] for star in stars]) for name in ("edge_type", "edge_truth"))
    for colour, name in enumerate(case.edge_type_names):
        row = report["types"].set_index("type").loc[name]
        assert row["messages"] == (colours == colour).sum()
        assert row["share"] == pytest.approx(float(gold[colours == colour].float().mean()), abs=0.01)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "agreement", "kept"), [("cora", 0.97, 1), ("srl", 0.95, 0.5), ("qa", 0.97, 0.5)]
)
def test_the_shipped_gates_agree_on_examples_that_they_never_saw(name, agreement, kept):
    if not gallery.RECIPES[name].available():
        pytest.skip("the data set is not at hand")
    case = gg.load(name)
    assert case.has_gates
    if "test" not in case.splits:
        pytest.skip("the test split is not at hand")
    examples = usage(case, count=10_000)["examples"]
    assert (
        examples["agrees"].mean() >= agreement and examples["kept"].sum() < kept * examples["messages"].sum()
    )
