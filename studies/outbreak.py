"""The model and three methods on a new outbreak, of the user's own size and rates."""

import random
from typing import Any

import numpy as np
from pydantic import Field as setting
from torch_geometric.data import Data

from ..case import Case
from ..engine.arrays import to_array
from ..engine.field import Progress
from ..errors import GlassgraphError
from ..explainers.method import Seed
from ..graphs.infection import Outbreaks, outbreak
from . import needs
from .infection import (
    SCORE_CHARTS,
    SCORES,
    SICK,
    alone,
    compared,
    infected_nodes,
    outbreak_model,
    score,
    summary,
)
from .report import Report
from .study import Study, StudySettings

_MOST_DRAWN = 80


class OutbreakSettings(StudySettings):
    nodes: int = setting(30, ge=3, le=5000, description="How many people there are.")
    sick: float = setting(0.15, gt=0, le=1, description="The share that starts sick.")
    immune: float = setting(0.2, ge=0, le=1, description="The share that is immune.")
    virtual: float = setting(0.25, ge=0, le=1, description="The share of contacts that cannot infect.")
    node: int | None = setting(
        None, ge=0, description="The node to explain. By default the newly infected one with most contacts."
    )
    seed: Seed = 0


def _generate(settings: OutbreakSettings) -> Data:
    """With exactly the asked shares, and with roles that do not follow the degrees."""
    size, chance = settings.nodes, random.Random(settings.seed)
    if settings.sick + settings.immune > 1 + 1e-9:
        raise GlassgraphError(
            "Nobody is both sick and immune, so `sick` and `immune` must add up to at most 1."
        )
    [contacts] = Outbreaks(range(size, size + 1), 0, 0, 0).draw(1, settings.seed)
    edges, order = contacts.edge_index.T.tolist(), chance.sample(range(size), size)
    sick, immune = max(round(settings.sick * size), 1), round(settings.immune * size)
    virtual = chance.sample(range(len(edges)), round(settings.virtual * len(edges)))
    graph = outbreak(size, edges, order[:sick], order[sick : sick + immune], virtual)
    graph.x[:, 2:], graph.edge_attr[:, 1:] = contacts.x[:, 2:], contacts.edge_attr[:, 1:]
    return graph


def _places(contacts: Any) -> dict[int, Any]:
    import networkx as nx

    # Nodes that no path joins are drawn a few steps apart.
    steps = np.minimum(nx.floyd_warshall_numpy(contacts), 5)
    lengths = {node: dict(zip(contacts, row, strict=True)) for node, row in zip(contacts, steps, strict=True)}
    return dict(nx.kamada_kawai_layout(contacts, lengths))


def _outbreak(case: Case, settings: OutbreakSettings, _: list[Any], progress: Progress) -> Report:
    import networkx as nx

    graph = _generate(settings)
    infected, contacts = infected_nodes(graph), nx.Graph(graph.edge_index.T.tolist())
    contacts.add_nodes_from(range(settings.nodes))
    entering = np.bincount(to_array(graph.edge_index)[1], minlength=settings.nodes)
    node = max(infected or contacts, key=lambda at: entering[at]) if settings.node is None else settings.node
    new, index = alone(case, graph, node)
    new.graph(index)
    indices, outputs = new.indices(), to_array(new.predict_many(new.indices()))
    is_sick = new.task.default_targets(outputs) == SICK
    nearest = list(nx.single_source_shortest_path_length(contacts, node))
    drawn = contacts if settings.nodes <= _MOST_DRAWN else contacts.subgraph(nearest[:_MOST_DRAWN])
    places = _places(drawn)
    network, charts, story = compared(new, index, places, "network")
    findings = [
        f"Of {settings.nodes:,} nodes, {len(infected):,} are newly infected. The model is right for "
        f"{(is_sick == to_array(graph.y)).mean():.1%} of all nodes.",
        story[0].upper() + story[1:],
    ]
    if not infected:
        return Report(
            [*findings, "Scores need a newly infected node: raise `sick`."], {"network": network}, charts
        )
    scores, _behind, more = summary(score(new, [indices[at] for at in infected], progress))
    return Report(findings + more, {"scores": scores, "network": network}, charts + SCORE_CHARTS)


OUTBREAK = Study(
    name="outbreak",
    title="New outbreak",
    question="How do the model and the three methods fare on an outbreak of your own size and rates?",
    paper="Baldassarre & Azizpour 2019",
    settings=OutbreakSettings,
    tables={"scores": SCORES, "network": f"The three methods' scores, on the nearest {_MOST_DRAWN} nodes."},
    needs=(outbreak_model, needs.relevance, needs.messages),
    work=_outbreak,
)
