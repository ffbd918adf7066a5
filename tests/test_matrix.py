"""Every architecture with every method."""

import functools

import pytest
import torch
import zoo
from every_method import PARTIAL, QUICK, scores_of
from oracles import close, input_gradient, on_edges, on_nodes

import glassgraph as gg
from glassgraph.explainers import METHODS

# A clipped map may be empty.
CLIPPED = {
    "grad_cam",
    "erasure",
    "contrastive_excitation_backprop",
    "graph_lime",
    "guided_backprop",
    "deconvolution",
    "excitation_backprop",
}
every_model = pytest.mark.parametrize("name", zoo.SPECIMENS)


@functools.cache
def opened(name):
    specimen = zoo.specimen(name)
    return specimen, specimen.case()


def explained(specimen, target):
    logits = specimen.logits()
    binary = len(logits) == 1 and specimen.task.endswith("classification")
    return logits[0] * (2 * target - 1) if binary else logits[target]


@every_model
def test_each_method_gives_a_result_or_its_reason(name):
    specimen, case = opened(name)
    close(case.predict(specimen.index), specimen.logits())
    for method, reason in case.methods().items():
        if reason:
            assert method in PARTIAL or name == "no edges", f"{method} {reason}"
            with pytest.raises(gg.GlassgraphError) as refusal:
                case.explain(specimen.index, method)
            assert reason in str(refusal.value)
            continue
        result = case.explain(specimen.index, method, **QUICK.get(method, {}))
        close(result.output, explained(specimen, result.target))
        scores = scores_of(result)
        assert scores and all(values.isfinite().all() for values in scores.values())
        has_something_to_score = any(values.numel() for values in scores.values())
        assert (
            method in CLIPPED or not has_something_to_score or any(values.any() for values in scores.values())
        ), method


@every_model
def test_the_field_has_the_whole_graphs_gradient(name):
    specimen, case = zoo.specimen(name), opened(name)[1]
    graph = specimen.graph()
    if name == "SGConv":  # its cache holds the propagated features, which cuts the oracle's gradient
        for layer in (specimen.model.first, specimen.model.second):
            layer.cached, layer._cached_x = False, None
    if name in ("integer features", "node embedding"):
        table = specimen.model.atoms[0] if name == "integer features" else specimen.model.embedding
        [slope] = torch.autograd.grad(specimen.logits()[0], table.weight)
        scores = case.explain(specimen.index, "gradient_x_input", target=0).feature_scores
        close((scores[:, 0] if name == "integer features" else scores).sum(), (slope * table.weight).sum())
    elif hasattr(graph, "node_types"):
        inputs = {kind: x.requires_grad_() for kind, x in graph.x_dict.items()}
        slopes = torch.autograd.grad(specimen.logits(graph)[0], list(inputs.values()))
        result = case.explain(specimen.index, "sensitivity", target=0)
        for (kind, x), slope in zip(inputs.items(), slopes, strict=True):
            close(on_nodes(result[kind], len(x), "feature_scores"), slope)
    else:
        last = len(case.class_names) - 1
        result = case.explain(specimen.index, "sensitivity", target=last)
        close(on_nodes(result, graph.num_nodes, "feature_scores"), input_gradient(specimen, -1), 1e-3)
        if result.edge_feature_scores is not None:
            close(
                on_edges(result, graph.num_edges, "edge_feature_scores"),
                input_gradient(specimen, -1, "edge_attr"),
            )


@every_model
@pytest.mark.parametrize(
    "settings", [{}, {"rule": "gamma"}, {"rule": "alpha_beta", "alpha": 2, "pooling": "lp"}], ids=str
)
def test_the_ledger_balances(name, settings):
    specimen, case = opened(name)
    result = case.explain(specimen.index, "lrp", **settings).flat
    inputs = [
        scores.double().sum()
        for scores in (result.node_scores, result.edge_feature_scores)
        if scores is not None
    ]
    assert float(sum(inputs)) + result.absorbed == pytest.approx(result.output, rel=1e-4)


@every_model
def test_many_at_once_equal_one_at_a_time(name):
    # In double precision, since some maps are zero but for rounding: deconvolution through a graph norm.
    specimen = zoo.specimen(name).double()
    case = specimen.case()
    indices = [specimen.index, *case.indices()[:3], specimen.index]
    for method, reason in case.methods().items():
        if not reason and METHODS[method].takes_many:
            for index, together in zip(
                indices, case.explain_many(indices, method, **QUICK.get(method, {})), strict=True
            ):
                alone = case.explain(index, method, **QUICK.get(method, {}))
                assert together.index == index and torch.equal(together.flat.edges, alone.flat.edges)
                for key, scores in scores_of(alone).items():
                    close(scores_of(together)[key], scores, 1e-7)
                assert together.ledger == (alone.ledger and pytest.approx(alone.ledger, rel=1e-7, abs=1e-9))


def run_everything(case, index):
    for method, reason in case.methods().items():
        if not reason:
            yield method, case.explain(index, method, **QUICK.get(method, {}))
    for settings in ({"rule": "gamma", "pooling": "search"}, {"rule": "alpha_beta", "pooling": "lp"}):
        yield "lrp", case.explain(index, "lrp", **settings)
    for over in ("nodes", "edges", "features"):
        for removal in ("mask", "delete"):
            yield "occlusion", case.explain(index, "occlusion", over=over, removal=removal)


DEVICE_MODELS = [
    "GCN",
    "SAGE max",
    "GAT",
    "MetaLayer",
    "sum pooling",
    "integer features",
    "HeteroConv",
    "link regression",
]


@pytest.mark.parametrize("name", DEVICE_MODELS)
def test_no_tensor_is_left_on_the_default_device(name):
    specimen, reference = opened(name)
    expected = list(run_everything(reference, specimen.index))
    with torch.device("meta"):
        case = gg.Case(specimen.model, specimen.data, specimen.task, device="cpu")
        results = list(run_everything(case, specimen.index))
        curve = case.deletion_curve(results[0][1])
        case.activations(specimen.index)
    close(curve.outputs, reference.deletion_curve(expected[0][1]).outputs)
    for (_, ours), (_, theirs) in zip(results, expected, strict=True):
        for key, scores in scores_of(theirs).items():
            close(scores_of(ours)[key], scores)


@pytest.mark.gpu
@pytest.mark.parametrize("name", DEVICE_MODELS)
def test_the_gpu_agrees_with_the_cpu(name):
    specimen = zoo.specimen(name)
    cases = [
        gg.Case(specimen.model, specimen.data, specimen.task, device=device) for device in ("cuda", "cpu")
    ]
    for (_, ours), (_, theirs) in zip(*(run_everything(case, specimen.index) for case in cases), strict=True):
        for key, scores in scores_of(theirs).items():
            close(scores_of(ours)[key], scores, 1e-3)
