"""Three methods on outbreaks, whose true causes are known (Baldassarre & Azizpour 2019)."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field as setting
from torch_geometric.data import Data

from ..case import Case
from ..engine.arrays import Array, to_array
from ..engine.field import Progress
from ..errors import GlassgraphError
from ..evaluation.ranks import auroc
from ..explainers import METHODS
from ..explanation import Explanation
from ..graphs.infection import EDGE_FEATURES, NODE_FEATURES, outbreak
from . import needs
from .estimates import interval, mean, share
from .report import Chart, Report
from .sampling import Count, SampleSettings, draw, explain_all, pool, stage
from .study import Study

COMPARED = ("sensitivity", "guided_backprop", "lrp")
SICK = 1
_WORKED_PLACES = [(-1.0, 0.8), (1.0, 0.8), (0.0, 0.0), (-1.0, -0.8), (1.0, -0.8)]

Row = dict[str, Any]


class InfectionSettings(SampleSettings):
    count: Count = 1000
    weaker: float = setting(
        0.95, gt=0, le=1, description="Of two sick neighbours, the second one's sickness; the first has 1."
    )


def outbreak_model(case: Case) -> str | None:
    widths = needs.trace_of(case).columns[1]
    names = [list(given or ()) for given in (case.feature_names, case.edge_feature_names)]
    if (
        case.task == "node_classification"
        and len(case.class_names) == 2
        and (widths["node"], widths["edge"]) == (len(NODE_FEATURES), len(EDGE_FEATURES))
        and (names[0][:2], names[1][:1]) == (NODE_FEATURES[:2], EDGE_FEATURES[:1])
    ):
        return None
    return (
        f"needs a model of outbreaks, such as the case `infection`: two classes, "
        f"feature_names {NODE_FEATURES} and edge_feature_names {EDGE_FEATURES}"
    )


def _causes(graph: Data) -> Array:
    """The edges that infect a healthy node, by the rule itself, so that any outbreak can be scored."""
    (sick, immune), (sender, receiver) = to_array(graph.x)[:, :2].T > 0, to_array(graph.edge_index)
    causes: Array = sick[sender] & (to_array(graph.edge_attr)[:, 0] <= 0) & ~(immune | sick)[receiver]
    return causes


def infected_nodes(graph: Data) -> list[int]:
    return list(np.unique(to_array(graph.edge_index)[1, _causes(graph)]).tolist())


def _node(index: Any) -> int:
    return int(index[1] if isinstance(index, tuple) else index)


def _scores(explanation: Explanation) -> tuple[Array, Array]:
    assert explanation.node_scores is not None and explanation.edge_scores is not None
    return to_array(explanation.node_scores), to_array(explanation.edge_scores)


def score(case: Case, indices: list[Any], progress: Progress) -> list[Row]:
    rows = []
    for turn, method in enumerate(COMPARED):
        onwards = stage(progress, turn / len(COMPARED), (turn + 1) / len(COMPARED))
        for found in explain_all(case, indices, method, onwards, target=SICK):
            senders, receivers = to_array(found.edge_index)
            edges = _causes(case.graph(found.index))[to_array(found.edges)] & (
                receivers == _node(found.index)
            )
            nodes = np.isin(to_array(found.nodes), senders[edges])
            node_scores, edge_scores = _scores(found)
            rows.append(
                {
                    "index": found.index,
                    "method": method,
                    "cause_first": nodes[node_scores == node_scores.max()].mean(),
                    "node_auroc": auroc(node_scores, nodes),
                    "edge_auroc": auroc(edge_scores, edges),
                }
            )
    return rows


def summary(rows: list[Row]) -> tuple[pd.DataFrame, list[list[Any]], list[str]]:
    """The table of means, each method's nodes with the worst first, and the findings."""
    frame, behind = pd.DataFrame(rows), []
    table: list[Row] = []
    for method in COMPARED:
        own = frame[frame["method"] == method]
        row = {"method": method, "nodes": len(own)} | share("cause_first", own["cause_first"])
        table.append(
            row
            | mean("node_auroc", own["node_auroc"], (0, 1))
            | mean("edge_auroc", own["edge_auroc"], (0, 1))
        )
        behind.append(list(own.sort_values(["cause_first", "node_auroc"], kind="stable")["index"]))
    rates = "; ".join(f"{METHODS[r['method']].title} {interval(r, 'cause_first', '.0%')}" for r in table)
    return (
        pd.DataFrame(table),
        behind,
        [f"Of {len(own):,} newly infected nodes, a true cause ranks first for: {rates}."],
    )


def _network(
    case: Case, index: Any, places: dict[int, Any], columns: dict[str, dict[str, Any]]
) -> pd.DataFrame:
    """A row for each node in `places` and each edge between them, with a column for each explanation."""
    graph, own = case.graph(index), _node(index)
    (sick, immune), ends = to_array(graph.x)[:, :2].T > 0, to_array(graph.edge_index)
    causes = _causes(graph) & (ends[1] == own)
    nodes = pd.DataFrame({"kind": "node", "id": range(graph.num_nodes)})
    nodes["state"] = np.select([sick, immune], ["sick", "immune"], "healthy")
    nodes["is_cause"], nodes["is_explained"] = nodes["id"].isin(ends[0, causes]), nodes["id"] == own
    edges = pd.DataFrame(
        {"kind": "edge", "id": range(len(causes)), "source": ends[0], "destination": ends[1]}
    )
    edges["state"] = np.where(to_array(graph.edge_attr)[:, 0] > 0, "virtual", "real")
    edges["is_cause"], edges["is_explained"] = causes, False
    for name, keywords in columns.items():
        found = case.explain(index, target=SICK, **keywords)
        for frame, ids, scores in zip(
            (nodes, edges), (found.nodes, found.edges), _scores(found), strict=True
        ):
            frame[name] = np.bincount(to_array(ids), scores, len(frame))
        if name == "lrp":
            # A sum can credit a harmless neighbour, and take that back at its edge's `virtual` flag.
            own_part = to_array(found.edge_feature_scores).sum(1)
            edges["lrp_edge_features"] = np.bincount(to_array(found.edges), own_part, len(edges))
    nodes = nodes.merge(
        pd.DataFrame(places.values(), index=places, columns=["x", "y"]), left_on="id", right_index=True
    )
    edges = edges[edges["source"].isin(places) & edges["destination"].isin(places)]
    return pd.concat([nodes, edges], ignore_index=True).astype({"source": "Int64", "destination": "Int64"})


def compared(
    case: Case, index: Any, places: dict[int, Any], table: str
) -> tuple[pd.DataFrame, list[Chart], str]:
    frame = _network(case, index, places, {method: {"method": method} for method in COMPARED})
    charts = [Chart("network", METHODS[method].title, table, "x", "y", value=method) for method in COMPARED]
    nodes = frame[frame["kind"] == "node"].set_index("id")
    firsts = "; ".join(
        f"{METHODS[method].title}, {_named(nodes.index[np.isclose(nodes[method], nodes[method].max())])}"
        for method in COMPARED
    )
    causes, chance = nodes.index[nodes["is_cause"]], float(case.probabilities(index)[SICK])
    story = f"is infected by {_named(causes)}" if len(causes) else "is not newly infected"
    words = f"node {_node(index)} {story}, and the model gives it a {chance:.0%} chance of being sick."
    return frame, charts, f"{words} Ranked first: {firsts}."


def _named(nodes: Any) -> str:
    if len(nodes) > 3:
        return f"{len(nodes)} nodes"
    return f"node{'s' * (len(nodes) > 1)} {' and '.join(map(str, nodes))}"


def alone(case: Case, graph: Data, node: int) -> tuple[Case, Any]:
    """The model on one new graph, given to it in the way that its own data is."""
    return (
        (case.with_data([graph]), (0, node))
        if isinstance(case.default_index, tuple)
        else (case.with_data(graph), node)
    )


def _two_neighbours(case: Case, weaker: float) -> tuple[pd.DataFrame, list[Chart], str]:
    graph = outbreak(3, [(1, 0), (2, 0)], sick=[1, 2])
    graph.x[2, 0] = weaker
    rules = {rule: {"method": "lrp", "pooling": rule} for rule in ("winner", "search")}
    frame = _network(*alone(case, graph, 0), {0: (0.0, -0.6), 1: (-0.8, 0.6), 2: (0.8, 0.6)}, rules)
    note = f"Node 1 has sickness 1, and node 2 has {weaker:g}."
    charts = [
        Chart("network", f"LRP, {r} rule", "two_neighbours", "x", "y", value=r, note=note) for r in rules
    ]
    winner, search = (f"{frame[rule][1]:.2f} and {frame[rule][2]:.2f}".replace("-", "−") for rule in rules)
    words = f"the winner rule gives them {winner}, and the search rule {search}"
    if np.allclose(frame["winner"], frame["search"]):
        words = f"both rules give them {winner}: no maximum hides either"
    return frame, charts, f"Of two sick neighbours of slightly unequal strength, {words}."


def _newly_infected(case: Case, settings: InfectionSettings) -> list[Any]:
    infected: dict[Any, set[int]] = {}
    found = []
    for index in pool(case, settings.split):
        which = index[0] if isinstance(index, tuple) else None
        if which not in infected:
            infected[which] = set(infected_nodes(case.graph(index)))
        if _node(index) in infected[which]:
            found.append(index)
    if not found:
        raise GlassgraphError(
            "This study needs newly infected nodes, and that split has none. Choose another `split`."
        )
    return draw(found, settings.count, settings.seed)


def _conclude(case: Case, settings: InfectionSettings, parts: list[list[Row]]) -> Report:
    scores, behind, findings = summary([row for part in parts for row in part])
    graph = outbreak(5, [(0, 2), (1, 2), (4, 3), (3, 2), (4, 2)], sick=[1, 4], virtual=[0, 1, 2])
    worked, charts, story = compared(*alone(case, graph, 2), dict(enumerate(_WORKED_PLACES)), "worked")
    pair, pair_charts, pair_story = _two_neighbours(case, settings.weaker)
    return Report(
        [f"In the worked outbreak, {story}", *findings, pair_story],
        {"scores": scores, "worked": worked, "two_neighbours": pair},
        [*charts, *SCORE_CHARTS, *pair_charts],
        {"scores": behind},
    )


SCORE_CHARTS = [
    Chart("bars", "A true cause ranks first", "scores", "method", "cause_first"),
    Chart("bars", "Infecting nodes found", "scores", "method", "node_auroc"),
    Chart("bars", "Infecting edges found", "scores", "method", "edge_auroc"),
]
SCORES = "How well each method finds the nodes and edges that infected a node."

INFECTION = Study(
    name="infection",
    title="Infection",
    question="Do sensitivity, guided backpropagation and LRP find who infected whom?",
    paper="Baldassarre & Azizpour 2019",
    settings=InfectionSettings,
    tables={
        "scores": SCORES,
        "worked": "The three methods' scores on a worked outbreak of five nodes.",
        "two_neighbours": "LRP's two rules for a maximum, on a node with two sick neighbours.",
    },
    needs=(outbreak_model, needs.relevance, needs.messages),
    items=_newly_infected,
    work=lambda case, settings, indices, progress: score(case, indices, progress),
    conclude=_conclude,
)
