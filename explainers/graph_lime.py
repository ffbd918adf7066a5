"""GraphLIME: which features vary with the prediction across the neighbourhood (HSIC lasso)."""

import numpy as np
import torch
from pydantic import Field as setting
from torch import Tensor

from ..engine.arrays import Array, distinct, to_array, to_tensor
from ..engine.copies import capacity
from ..engine.field import Field
from ..engine.scores import Scores, on_explained_node
from ..engine.trace import Trace
from ..errors import GlassgraphError
from . import needs
from .method import MethodSettings, Seed, register


class GraphLimeSettings(MethodSettings):
    hops: int = setting(2, ge=1, le=10, description="The neighbourhood whose nodes are the samples.")
    rho: float = setting(0.1, ge=0, description="The lasso penalty; from 1 up every score is zero.")
    samples: int = setting(200, ge=2, le=1000, description="A larger neighbourhood is sampled down to this.")
    seed: Seed = 0


def _node_task(trace: Trace) -> str | None:
    if not trace.span:
        return f"needs a prediction for each neighbour, and this model predicts for {trace.level}s"
    used = [value.site.attribute for value in trace.inputs]
    return (
        needs.node_features(trace)
        if any(a.span == trace.span for a in used)
        else "needs features on the explained nodes"
    )


def _neighbourhood(field: Field, settings: GraphLimeSettings) -> Array:
    graph, span, nodes = field.graph, field.trace.span, field.focus[0]
    assert span
    for _ in range(settings.hops):
        nodes = distinct(nodes, graph.edge_index[0, graph.by_endpoint[1].positions(nodes)])
    nodes = nodes[(nodes >= span.start) & (nodes < span.stop)]
    if len(nodes) > settings.samples:
        others = np.random.default_rng(settings.seed).permutation(np.setdiff1d(nodes, field.focus))
        nodes = distinct(field.focus[0], others[: settings.samples - 1])
    rows: Array = nodes - span.start
    return rows


def _features(field: Field, rows: Tensor) -> Tensor:
    """The explained type's features as the user gave them, in the order of the explanation's columns."""
    trace = field.trace
    sources = {
        source.attribute: source for source in sorted(trace.columns[0], key=trace.columns[0].__getitem__)
    }
    tables = [
        source.tensor if source.columns is None else field.graph.tensor(attribute)
        for attribute, source in sources.items()
        if attribute.level == "node" and attribute.span == trace.span
    ]
    return torch.cat([table[rows].reshape(len(rows), -1).double() for table in tables], 1)


def _normalised(kernels: Tensor) -> Tensor:
    """Centred, flattened and of norm one. Takes kernels less one, which keeps the digits of wide ones."""
    kernels = kernels - kernels.mean(1, keepdim=True)
    kernels = (kernels - kernels.mean(2, keepdim=True)).flatten(1)
    return torch.nn.functional.normalize(kernels, eps=1e-300)


@register(
    "graph_lime",
    title="GraphLIME",
    paper="Huang et al. 2020",
    meaning="Features that vary with the prediction among nearby nodes: correlation, with no sign or class.",
    settings=GraphLimeSettings,
    signed=False,
    unit="coefficient",
    agnostic=True,
    needs=(_node_task,),
    perturbs=False,
)
def graph_lime(field: Field, settings: GraphLimeSettings) -> Scores:
    from scipy.optimize import nnls  # slow to import, and needed only here

    rows = _neighbourhood(field, settings)
    features = _features(field, to_tensor(rows, field.device))
    outputs = field.trace.outputs[torch.from_numpy(rows)].to(features)
    if field.task.has_probabilities:
        outputs = field.task.probabilities(outputs)
    if not field.task.picks_class:
        outputs = outputs[:, field.direction[0] != 0]
    distances = (outputs[:, None] - outputs).square().sum(2)
    goal = _normalised(torch.expm1(-distances / (0.2 * outputs.size(1)))[None])[0]

    def kernels(columns: Tensor) -> Tensor:
        values = features[:, columns].t()
        return _normalised(
            torch.expm1(-(values[:, :, None] - values[:, None]).square() / (0.2 * features.size(1)))
        )

    size = max(1, capacity(field) // (4 * len(rows) ** 2))
    varying = (features != features[0]).any(0).nonzero()[:, 0]
    fits = torch.cat([kernels(part) @ goal for part in varying.split(size)])
    # Kernels never correlate negatively, so only a feature that beats the penalty alone can enter.
    chosen, gains = varying[fits > settings.rho], to_array(fits[fits > settings.rho]) - settings.rho
    if len(chosen) ** 2 > field.context.settings.memory_mb * 2**20 // 32:
        raise GlassgraphError(
            f"GraphLIME has {len(chosen):,} candidate features. Raise `rho`, or GLASSGRAPH_MEMORY_MB."
        )
    coefficients = np.zeros(0)
    if len(chosen):
        parts = chosen.split(size)
        gram = to_array(
            torch.cat([torch.cat([left @ kernels(p).t() for p in parts], 1) for left in map(kernels, parts)])
        )
        # The small ridge makes identical features share their weight evenly.
        factor = np.linalg.cholesky(gram + 1e-7 * np.eye(len(gram)))
        coefficients = nnls(factor.T, np.linalg.solve(factor, gains), maxiter=50 * len(gram))[0]
    return Scores(
        feature_scores=on_explained_node(field, to_array(chosen), coefficients),
        details=[{"samples": len(rows)}],
    )
