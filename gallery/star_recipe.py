"""The case on which GraphMask was first checked: stars whose gold edges are known."""

from torch import nn

from ..graphs.catalog import DATA_SETS
from ..graphs.graph_set import GraphSet
from ..graphs.stars import COLOURS, QUERY_FEATURES, generate_stars
from ..models.tasks import run
from ..models.training import Schedule
from .recipe import Recipe


def _lopsided_star(model: nn.Module, graphs: GraphSet) -> int:
    """A star with a wide margin, where methods with hindsight keep only a few of the gold edges."""
    test = (graphs.splits or {})["test"]
    for position in test:
        star = graphs.data[position]
        colours = star.edge_type[star.edge_truth]
        if len(colours) == 5 and len(colours.unique()) == 2 and star.y == 1 and run(model, star) > 0:
            return position
    return test[0]


STARS = Recipe(
    name="stars",
    title="Coloured stars (generated)",
    description="An R-GCN says whether a star has more edges of one colour than of another. "
    "The edges that matter are known: all those of the two colours.",
    task="graph_classification",
    graphs=generate_stars,
    data_set="stars",
    shown=lambda graphs: DATA_SETS["stars"](),
    architecture="star_network",
    arguments={"features": len(QUERY_FEATURES), "types": len(COLOURS)},
    schedule=Schedule(epochs=12, learning_rate=5e-4, anneal=True, weight_decay=0),
    opening=_lopsided_star,
)
