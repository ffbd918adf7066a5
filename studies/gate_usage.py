"""Which messages a model needs over a whole data set: the share that GraphMask keeps, broken down."""

from itertools import compress, groupby
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field as setting
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from ..case import Case
from ..engine.arrays import Array, to_array
from ..engine.field import Progress
from ..engine.graph import Graph
from ..errors import GlassgraphError
from ..explanation import Explanation
from . import needs, targets
from .estimates import interval, share
from .report import Chart, Report
from .sampling import Count, SampleSettings, draw, explain_all, pool, stage
from .study import Study

_FARTHEST, _MOST_BARS = 4, 24


class UsageSettings(SampleSettings):
    count: Count = 2000
    method: Literal["graphmask", "graphmask_direct", "erasure"] = setting(
        "graphmask", description="What decides which messages stay."
    )
    target: targets.Target = None


def _has(case: Case, attribute: str) -> bool:
    return attribute in case.graph(case.default_index)


def _labels_roles(case: Case) -> bool:
    return (
        case.task == "node_classification"
        and isinstance(case.default_index, tuple)
        and _has(case, "predicate")
    )


def _items(case: Case, settings: UsageSettings) -> list[Any]:
    indices = pool(case, settings.split)
    if not _labels_roles(case):
        return draw(indices, settings.count, settings.seed)
    # Nine words in ten have no role, and need no message for that.
    sentences = [list(words) for _, words in groupby(indices, lambda index: index[0])]
    arguments: list[Any] = []
    for position in np.random.default_rng(settings.seed).permutation(len(sentences)):
        arguments += compress(
            sentences[position], case.task.default_targets(to_array(case.predict_many(sentences[position])))
        )
        if len(arguments) >= settings.count:
            break
    if not arguments:
        raise GlassgraphError("This study needs a predicted argument, and that split has none.")
    return sorted(arguments[: settings.count])


def _types(case: Case, graph: Graph, edges: Array) -> Array:
    if graph.typed:
        stops = [span.stop for span in graph.edge_spans.values()]
        return np.array([" ".join(key) for key in graph.edge_spans])[np.searchsorted(stops, edges, "right")]
    is_stored = edges < graph.num_stored_edges
    names = np.where(is_stored, "edge", "built by the model").astype(object)
    if (given := _on_edges(graph, "edge_type")) is not None:
        types, known = given[edges[is_stored]], list(case.edge_type_names or ())
        numbered = (f"type {n}" for n in range(len(known), types.max(initial=0) + 1))
        names[is_stored] = np.array([*known, *numbered])[types]
    return names


def _on_edges(graph: Graph, name: str) -> Array | None:
    """An attribute with one number for each of the data's own edges."""
    given = None if graph.typed else graph.data.get(name)
    return to_array(given) if given is not None and given.shape == (graph.num_stored_edges,) else None


def _distance(graph: Graph, argument: int) -> str:
    """The arcs between an argument and its predicate."""
    arcs = csr_array((np.ones(graph.num_edges), graph.edge_index), shape=(graph.num_nodes,) * 2)
    steps = shortest_path(arcs, directed=False, unweighted=True, indices=argument)
    nearest = steps[to_array(graph.data.predicate)].min(initial=_FARTHEST)
    return f"{nearest:.0f}" if nearest < _FARTHEST else f"{_FARTHEST} or more"


def _messages(case: Case, explanation: Explanation, graph: Graph) -> dict[str, Array]:
    """A column of facts about each message that can reach the output."""
    assert explanation.layer_edge_scores is not None
    layers, positions = to_array(explanation.reach).nonzero()
    edges, kept = (
        to_array(explanation.edges)[positions],
        to_array(explanation.layer_edge_scores)[layers, positions] > 0,
    )
    data, nothing = graph.data, np.zeros(len(edges), dtype=bool)
    senders = to_array(explanation.edge_index)[0, positions]
    subject = to_array(data.is_subject)[senders] if not graph.typed and "is_subject" in data else nothing
    return {
        "layer": layers + 1,
        "type": _types(case, graph, edges),
        "kept": kept,
        "from_subject": kept & subject,
    }


def _work(
    case: Case, settings: UsageSettings, indices: list[Any], progress: Progress
) -> dict[str, pd.DataFrame]:
    target = targets.chosen(case, settings.target)
    if settings.method == "graphmask" and not case.has_gates:
        case.explain(indices[0], "graphmask", progress=stage(progress, 0, 0.9))
        progress = stage(progress, 0.9, 1)
    columns, examples, roles = [], [], _labels_roles(case)
    found = explain_all(case, indices, settings.method, progress, target=target)
    for index, explanation in zip(indices, found, strict=True):
        graph = case.structure(index)
        columns.append(own := _messages(case, explanation, graph))
        example = {
            "index": index,
            "agrees": explanation.details["agrees"],
            "messages": len(own["kept"]),
            "kept": int(own["kept"].sum()),
        }
        if roles:
            example["distance"] = _distance(graph, explanation.focus[0])
        truth = None if case.task.is_about_nodes else _on_edges(graph, "edge_truth")
        if truth is not None and truth.any():
            assert explanation.edge_scores is not None
            chosen = to_array(explanation.edges)[to_array(explanation.edge_scores) > 0]
            gold = np.flatnonzero(truth)
            example |= {"edges": len(chosen), "gold": len(gold), "found": int(np.isin(chosen, gold).sum())}
        examples.append(example)
    messages = pd.DataFrame({name: np.concatenate([own[name] for own in columns]) for name in columns[0]})
    return {
        "counts": messages.assign(messages=1).groupby(["layer", "type"], as_index=False).sum(),
        "examples": pd.DataFrame(examples),
    }


def _shares(rows: pd.DataFrame, *by: str) -> pd.DataFrame:
    sums = rows.groupby(list(by), as_index=False)[["messages", "kept"]].sum()
    return sums.assign(share=sums["kept"] / sums["messages"].clip(lower=1))


def _kept(rows: pd.DataFrame) -> str:
    return f"{rows['kept'].sum() / max(rows['messages'].sum(), 1):.1%}"


def _conclude(case: Case, settings: UsageSettings, parts: list[dict[str, pd.DataFrame]]) -> Report:
    counts, examples = (
        pd.concat([part[name] for part in parts], ignore_index=True) for name in ("counts", "examples")
    )
    what = "predicted arguments" if "distance" in examples else "predictions"
    agreement = interval(share("agrees", examples["agrees"]), "agrees", ".1%")
    findings = [
        f"Of the messages that can reach the output, {_kept(counts)} are kept. The masked model agrees "
        f"with the original on {agreement} of {len(examples):,} {what}."
    ]
    tables = {"layers": _shares(counts, "layer")}
    charts = [Chart("bars", "Share kept, by layer", "layers", "layer", "share")]
    if counts["type"].nunique() > 1:
        types = tables["types"] = _shares(counts, "type").sort_values(
            "messages", ascending=False, ignore_index=True
        )
        tables["layer_types"], commonest = _shares(counts, "layer", "type"), types["type"][0]
        findings.append(
            f"Without the commonest type, {commonest}, {_kept(counts[counts['type'] != commonest])} are kept."
        )
        charts += [
            Chart("bars", "Share kept, by edge type", "types", "type", "share", most=_MOST_BARS),
            Chart(
                "grid", "Share kept, by layer and edge type", "layer_types", "type", "layer", value="share"
            ),
        ]
    if _has(case, "is_subject"):
        from_subject = counts.groupby("layer")["from_subject"].sum().to_numpy()
        tables["layers"]["from_subject"] = from_subject / tables["layers"]["kept"].where(
            lambda kept: kept > 0
        )
        charts.append(
            Chart("bars", "Share of the kept that start at the subject", "layers", "layer", "from_subject")
        )
    behind = {}
    if "distance" in examples:
        tables["distances"] = _shares(examples, "distance")
        behind["distances"] = examples.groupby("distance")["index"].agg(list).tolist()
        charts.append(
            Chart("bars", "Share kept, by arcs from argument to predicate", "distances", "distance", "share")
        )
    if "gold" in examples:
        chosen, gold, found = (examples[name].sum() for name in ("edges", "gold", "found"))
        scores = {
            "precision": found / max(chosen, 1),
            "recall": found / gold,
            "f1": 2 * found / (chosen + gold),
        }
        tables["truth"] = pd.DataFrame([scores])
        findings.append(
            "Against the true edges: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}.".format(
                **scores
            )
        )
    tables["examples"] = examples.sort_values("agrees", kind="stable", ignore_index=True)
    behind["examples"] = [[index] for index in tables["examples"]["index"]]
    return Report(findings + targets.described(case, settings.target), tables, charts, behind)


GATE_USAGE = Study(
    name="gate_usage",
    title="Messages that are needed",
    question="Which messages does each layer need, by edge type?",
    paper="Schlichtkrull, De Cao & Titov 2021",
    settings=UsageSettings,
    tables={
        "layers": "The messages that can reach an output, and the share that is kept, in each layer.",
        "types": "The same for each edge type, the commonest first.",
        "layer_types": "The same for each layer and edge type.",
        "distances": "For semantic roles: the same by the arcs between argument and predicate.",
        "truth": "The edges that any layer keeps, against `edge_truth`, pooled over the graphs.",
        "examples": "Each prediction; those on which the masked model disagrees come first.",
    },
    columns={
        "from_subject": "The share of the kept messages that start at a mention of the question's subject."
    },
    needs=(needs.messages,),
    items=_items,
    work=_work,
    conclude=_conclude,
)
