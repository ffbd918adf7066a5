"""Rankings that know nothing of what the model learned. An explanation has to beat both."""

import numpy as np

from ..engine.arrays import rows_of
from ..engine.field import Field
from ..engine.scores import Scores
from .method import MethodSettings, Seed, register

# Where no layers can be seen, the usual depth.
_ASSUMED_DEPTH = 2


class RandomSettings(MethodSettings):
    seed: Seed = 0


@register(
    "random",
    title="Random",
    meaning="Random numbers: the control that any explanation must beat.",
    settings=RandomSettings,
    signed=False,
    unit="none",
    cost="instant",
    random=True,
    agnostic=True,
    perturbs=False,
    replays=False,
)
def random(field: Field, settings: RandomSettings) -> Scores:
    generator = np.random.default_rng([settings.seed, *repr(field.questions[0].index).encode()])
    return Scores(
        node_scores=generator.random(len(field.nodes)), edge_scores=generator.random(len(field.edges))
    )


@register(
    "structure",
    title="Structure",
    paper="Kipf & Welling 2017",
    meaning="The weight that an untrained GCN of this depth gives each node and edge: the graph alone.",
    signed=False,
    unit="walk weight",
    cost="instant",
    agnostic=True,
    perturbs=False,
    replays=False,
    takes_many=True,
)
def structure(field: Field, _: MethodSettings) -> Scores:
    """A node scores its entry of Â^L, and an edge the weight of the walks that use it."""
    count, degrees = len(field.nodes), field.graph.degrees[rows_of(field.nodes)]
    assumed = [(np.arange(len(field.edges)), field.edge_index[0], field.edge_index[1])] * _ASSUMED_DEPTH
    directions = field.directions if field.trace.taps else assumed
    layers = [
        (edges, senders, receivers, (senders != receivers) / np.sqrt(degrees[senders] * degrees[receivers]))
        for edges, senders, receivers in directions
    ]
    arriving = [np.ones(count)]
    for _edges, senders, receivers, weights in layers[:-1]:
        arriving.append(
            arriving[-1] / degrees + np.bincount(receivers, weights * arriving[-1][senders], count)
        )
    leaving = (
        np.bincount(field.nodes.searchsorted(field.focus.ravel()), minlength=count)
        if field.focus.size
        else np.ones(count)
    )
    edge_scores = np.zeros(len(field.edges))
    for (edges, senders, receivers, weights), mass in zip(reversed(layers), reversed(arriving), strict=True):
        flow = weights * leaving[receivers]
        edge_scores += np.bincount(edges, flow * mass[senders], len(edge_scores))
        leaving = leaving / degrees + np.bincount(senders, flow, count)
    return Scores(node_scores=leaving, edge_scores=edge_scores)
