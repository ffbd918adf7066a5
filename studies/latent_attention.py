"""Whether a network's attention to neighbours was learned, or follows from the graph (Hu, Li & Dong 2020)."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from ..case import Case
from ..engine.arrays import Array, to_array
from ..engine.field import Progress
from ..errors import GlassgraphError
from ..evaluation.ranks import rank_correlation
from . import needs, targets, variants
from .contributions import ContributionSettings, contribution_values, own_position, ranks_first
from .estimates import interval, mean, share
from .report import Chart, Report
from .sampling import explain_all, sample, stage
from .study import Study

SMALLEST_GROUP = 5
_PAIRS = (("trained", "untrained"), ("trained", "structure"), ("untrained", "structure"))
_KINDS = ("trained", "untrained", "structure")
_RING_REACH = 2
_DEEPEST_RING = 10
_TYPICAL = ("node_feature", "edge_feature", "graph_feature", "edge_weight", "constant")
"""The roles for which the data's typical value can stand in everywhere."""


def _ratios(values: Array) -> Array:
    # Rounded, so that nodes which the graph treats alike tie.
    ratios: Array = (values.astype(np.float64) / (values.sum() or 1)).round(7)
    return ratios


def _work(case: Case, settings: ContributionSettings, indices: list[Any], progress: Progress) -> pd.DataFrame:
    asked = targets.chosen(case, settings.target)
    found = contribution_values(case, indices, settings.norm, stage(progress, 0, 0.35), target=asked)
    trained = {
        explanation.index: (explanation.target, own_position(explanation), _ratios(values))
        for explanation, values in found
    }
    by_class = defaultdict(list)
    untrained: dict[Any, Array] = {}
    for index, (target, *_) in trained.items():
        by_class[target].append(index)
    blank = variants.untrained(case, settings.seed)
    for target, members in by_class.items():
        start, stop = (0.35 + 0.35 * (len(untrained) + more) / len(indices) for more in (0, len(members)))
        found = contribution_values(
            blank, members, settings.norm, stage(progress, start, stop), target=target
        )
        untrained |= {explanation.index: _ratios(values) for explanation, values in found}
    rows = []
    for structure in explain_all(case, indices, "structure", stage(progress, 0.7, 1)):
        assert structure.node_scores is not None
        _, own, learned = trained[structure.index]
        maps = learned, untrained[structure.index], _ratios(to_array(structure.node_scores))
        ratios = dict(zip(_KINDS, maps, strict=True))
        row = {"index": structure.index, "group": len(learned)}
        for kind, values in ratios.items():
            first = float(ranks_first(values[own], values.max())) if values.any() else math.nan
            row |= {kind: values[own], f"{kind}_first": first}
        for one, other in _PAIRS:
            is_large = len(learned) >= SMALLEST_GROUP
            row[f"{one}_{other}"] = rank_correlation(ratios[one], ratios[other]) if is_large else math.nan
        rows.append(row)
    return pd.DataFrame(rows)


def _ring(case: Case, settings: ContributionSettings) -> pd.DataFrame:
    """The model on a ring of alike nodes, each joined to its four nearest. A GCN's ratios there are Â^L."""
    trace = needs.trace_of(case)
    depth, graph = trace.depth, trace.graph
    if graph.typed or not 0 < depth <= _DEEPEST_RING:
        raise GlassgraphError(f"it needs one type of node, and from 1 to {_DEEPEST_RING} layers.")
    if graph.schema.holds_graph or graph.schema.numbers_nodes:
        raise GlassgraphError("the model holds edges or nodes of its own, so it runs on no other graph.")
    for (_, name), meaning in graph.schema.meanings.items():
        if meaning.role not in _TYPICAL or meaning.rows not in ("node", "edge", "graph"):
            raise GlassgraphError(f"the model reads `{name}`, and what that would be on a ring is not known.")
    if graph.num_edges > graph.num_stored_edges:
        raise GlassgraphError("the model builds its own edges.")
    size = 2 * _RING_REACH * depth + 3
    steps = np.minimum(np.arange(size), size - np.arange(size))
    near = np.stack([np.roll(steps <= _RING_REACH, node) for node in range(size)])
    ring = Data(
        edge_index=torch.from_numpy(np.array(np.nonzero(near & ~np.eye(size, dtype=bool)))), num_nodes=size
    )
    for attribute in graph.attributes:
        tensor = graph.tensor(attribute).cpu().to_dense()
        count = {"node": size, "edge": ring.num_edges, "graph": 1}[attribute.level]
        typical = tensor.mean(0, keepdim=True) if tensor.is_floating_point() else tensor[:1]
        ring[attribute.name] = typical.repeat_interleave(count, dim=0)
    is_listed = isinstance(case.default_index, tuple)
    try:
        synthetic = case.with_data([ring] if is_listed else ring)
    except (GlassgraphError, RuntimeError, IndexError) as error:
        raise GlassgraphError(f"the model does not run on another graph ({error}).") from error
    [(explanation, values)] = contribution_values(
        synthetic,
        [(0, 0) if is_listed else 0],
        settings.norm,
        lambda _: None,
        target=targets.chosen(case, settings.target),
    )
    if not values.any():
        raise GlassgraphError("no feature contributes there.")
    measured = np.bincount(to_array(explanation.nodes), _ratios(values), size)
    predicted = np.linalg.matrix_power(near / near[0].sum(), depth)[0]
    rows = [
        {"steps": step, "shared": (near[0] & near[step]).sum(), "of": name, "ratio": ratios[step]}
        for name, ratios in (("predicted", predicted), ("measured", measured))
        for step in range(size // 2 + 1)
    ]
    return pd.DataFrame(rows)


def _conclude(case: Case, settings: ContributionSettings, parts: list[pd.DataFrame]) -> Report:
    nodes = pd.concat(parts, ignore_index=True)
    columns = [f"{one}_{other}" for one, other in _PAIRS]
    pairs = [
        {"pair": name.replace("_", " and ")} | mean("spearman", nodes[name], (-1, 1)) for name in columns
    ]
    firsts = [{"ratios": kind} | share("share", nodes[f"{kind}_first"]) for kind in _KINDS]
    findings = [
        f"The node itself ranks first in {firsts[0]['share']:.0%} of {len(nodes):,} groups when trained, "
        f"{firsts[1]['share']:.0%} untrained, and {firsts[2]['share']:.0%} by shared neighbours alone."
    ]
    if nodes[columns[0]].notna().any():
        findings += [
            f"Within a group, trained and untrained ratios have ρ {interval(pairs[0], 'spearman')}.",
            f"With the shared-neighbour prediction, ρ is {interval(pairs[1], 'spearman')} trained and "
            f"{interval(pairs[2], 'spearman')} untrained.",
        ]
    else:
        findings.append(
            f"A correlation needs groups of at least {SMALLEST_GROUP} nodes that differ, and found none."
        )
    tables = {"correlations": pd.DataFrame(pairs), "first": pd.DataFrame(firsts), "nodes": nodes}
    charts = [
        Chart("bars", "Agreement within a group", "correlations", "pair", "spearman"),
        Chart("bars", "How often the node itself ranks first", "first", "ratios", "share"),
        Chart("points", "Its own ratio, trained or not", "nodes", "untrained", "trained", diagonal=True),
        Chart(
            "points", "Its own ratio, against the graph alone", "nodes", "structure", "trained", diagonal=True
        ),
    ]
    try:
        tables["ring"] = ring = _ring(case, settings)
        miss = np.ptp(ring["ratio"].to_numpy().reshape(2, -1), axis=0).max()
        outcome = "equal the prediction" if miss < 1e-5 else f"differ from the prediction by up to {miss:.3f}"
        findings.append(f"On a ring of identical nodes, this model's ratios {outcome}.")
        note = "Every node has the same features and four neighbours."
        charts.append(Chart("bars", "The exact case: a ring", "ring", "steps", "ratio", "of", note=note))
    except GlassgraphError as error:
        findings.append(f"The ring of identical nodes is left out: {error}")
    behind = {
        "correlations": [list(nodes.dropna(subset=name).sort_values(name)["index"]) for name in columns],
        "first": [list(nodes["index"][nodes[f"{kind}_first"] == 1]) for kind in _KINDS],
        "nodes": [[index] for index in nodes["index"]],
    }
    return Report(findings + targets.described(case, settings.target), tables, charts, behind)


LATENT_ATTENTION = Study(
    name="latent_attention",
    title="Latent attention",
    question="Did training decide which neighbours count, or does the graph?",
    paper="Hu, Li & Dong 2020",
    settings=ContributionSettings,
    tables={
        "correlations": "Spearman's ρ within a group, between trained, untrained and predicted ratios.",
        "first": "How often the node itself ranks first.",
        "nodes": "For each explained node: its own ratios, whether it is first, and the correlations.",
        "ring": "Predicted and measured ratios on a ring of identical nodes, by steps along it.",
    },
    needs=(needs.node_task, needs.relevance),
    items=sample,
    work=_work,
    conclude=_conclude,
)
