"""The built-in cases, in the order in which they are shown."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from ..graphs import infection
from ..graphs.catalog import DATA_SETS
from ..graphs.dishes import generate_dishes
from ..graphs.graph_set import GraphSet
from ..graphs.molecules import ATOM_FEATURES, BOND_FEATURES
from ..graphs.solubility import SUCROSE, read_esol
from ..graphs.splits import consecutive
from ..graphs.topics import generate_topic_links, generate_topics
from ..models.tasks import run
from ..models.training import Schedule
from . import openings
from .question_recipe import QA
from .recipe import Recipe
from .role_recipes import ROLE_RECIPES
from .scored_recipes import SCORED_RECIPES
from .star_recipe import STARS

# Kipf & Welling's settings.
_STANDARD_GCN = Schedule(epochs=200, learning_rate=0.01, weight_decay=5e-4, decay_only="conv1", restarts=3)

_OUTBREAK_COUNTS = (10_000, 1_000, 2_000)
_OUTBREAKS_SHOWN = (20, 20, 60)

_node_case = partial(Recipe, task="node_classification", opening=openings.readable_node)


def _public_graph(name: str, title: str, description: str, features: int, classes: int) -> Recipe:
    return _node_case(
        name=name,
        title=title,
        description=description,
        graphs=DATA_SETS[name],
        data_set=name,
        architecture="gcn",
        arguments={"features": features, "outputs": classes},
        schedule=_STANDARD_GCN,
    )


def _outbreaks() -> GraphSet:
    """Training and validation graphs are small; the test graphs are larger, with higher rates."""
    train, validation, test = _OUTBREAK_COUNTS
    graphs = infection.TRAINING_OUTBREAKS.draw(train + validation, seed=0)
    return infection.outbreak_set(
        graphs + infection.TEST_OUTBREAKS.draw(test, seed=1), consecutive(*_OUTBREAK_COUNTS)
    )


def _some_outbreaks(graphs: GraphSet) -> GraphSet:
    parts = zip((graphs.splits or {}).values(), _OUTBREAKS_SHOWN, strict=True)
    kept = [graphs.data[position] for part, count in parts for position in part[:count]]
    return infection.outbreak_set(kept, consecutive(*_OUTBREAKS_SHOWN))


def _count_loss(result: tuple[Tensor, Tensor], batch: Data) -> Tensor:
    # Counts are several times the size of the per-node loss, which must stay in charge.
    return 0.02 * nn.functional.mse_loss(result[1][:, 0], batch.sick_count)


@torch.no_grad()
def _count_error(model: nn.Module, graphs: GraphSet) -> dict[str, float]:
    batch = Batch.from_data_list([graphs.data[position] for position in (graphs.splits or {})["test"]])
    return {"test_count_mae": (run(model, batch)[1][:, 0] - batch.sick_count).abs().mean().item()}


def _infection(name: str, aggregation: str) -> Recipe:
    return Recipe(
        name=name,
        title=f"Infection, {aggregation} pooling (generated)",
        description=f"A Graph Network with {aggregation} pooling predicts who is sick after one step of a "
        "generated outbreak, where the true causes are known.",
        task="node_classification",
        graphs=_outbreaks,
        architecture="infection_network",
        arguments={
            "features": len(infection.NODE_FEATURES),
            "edge_features": len(infection.EDGE_FEATURES),
            "aggregation": aggregation,
        },
        schedule=Schedule(
            epochs=30,
            anneal=True,
            weight_decay=0,
            l1_penalty=1e-4,
            batch_size=64,
            restarts=3,
            extra_loss=_count_loss,
        ),
        opening=openings.newly_infected_node,
        shown=_some_outbreaks,
        further_metrics=_count_error,
        returns_tuple=True,
    )


_CORA = _public_graph(
    "cora",
    "Cora",
    "A GCN sorts 2,708 machine-learning papers into seven subjects by their words and citations.",
    1433,
    7,
)

_RECIPES = [
    _node_case(
        name="topics",
        title="Topics (generated)",
        description="A GCN sorts 600 generated papers into six topics by their words and citations.",
        graphs=generate_topics,
        architecture="gcn",
        arguments={"features": 120, "outputs": 6},
        schedule=_STANDARD_GCN,
    ),
    _CORA,
    _public_graph(
        "citeseer", "CiteSeer", "A GCN sorts 3,327 computer-science papers into six fields.", 3703, 6
    ),
    _public_graph("pubmed", "PubMed", "A GCN sorts 19,717 papers on diabetes into three kinds.", 500, 3),
    _public_graph(
        "cora-ml",
        "Cora-ML",
        "A GCN sorts 2,995 machine-learning papers by their real words and citations.",
        2879,
        7,
    ),
    _public_graph(
        "karate", "Karate club", "A GCN finds four communities among the 34 members of Zachary's club.", 34, 4
    ),
    Recipe(
        name="esol",
        title="Solubility (ESOL)",
        description="A Graph Network predicts how well a molecule dissolves in water.",
        task="graph_regression",
        graphs=read_esol,
        data_set="solubility",
        architecture="graph_network",
        arguments={"features": len(ATOM_FEATURES), "edge_features": len(BOND_FEATURES), "outputs": 1},
        # Chosen by four-fold cross-validation inside the first 789 rows.
        schedule=Schedule(
            epochs=300, patience=300, learning_rate=3e-3, anneal=True, weight_decay=1e-3, restarts=3
        ),
        opening=lambda model, graphs: SUCROSE,
    ),
    _infection("infection", "max"),
    _infection("infection-sum", "sum"),
    STARS,
    *ROLE_RECIPES,
    QA,
    *SCORED_RECIPES,
    replace(
        _CORA,
        name="cora-gat",
        title="Cora, attention (GAT)",
        description="A graph attention network with eight heads sorts Cora's papers into seven subjects.",
        architecture="gat",
        schedule=Schedule(epochs=600, patience=100, learning_rate=0.005),
    ),
    replace(
        _CORA,
        name="cora-sage",
        title="Cora, GraphSAGE",
        description="GraphSAGE with mean aggregation sorts Cora's papers into seven subjects.",
        architecture="sage",
        schedule=Schedule(),
    ),
    Recipe(
        name="topics-links",
        title="Citation links (generated)",
        description="A GCN predicts whether one generated paper cites another.",
        task="link_classification",
        graphs=generate_topic_links,
        architecture="link_gcn",
        arguments={"features": 120},
        schedule=Schedule(restarts=3),
        opening=openings.readable_link,
    ),
    _node_case(
        name="dishes",
        title="Dishes (generated, heterogeneous)",
        description="GraphSAGE tells a generated dish's cuisine from its ingredients and technique.",
        graphs=generate_dishes,
        architecture="hetero_sage",
        arguments={
            "features": {"dish": 4, "ingredient": 44, "technique": 8},
            "edge_types": [
                ["ingredient", "goes_into", "dish"],
                ["dish", "contains", "ingredient"],
                ["technique", "makes", "dish"],
                ["dish", "is_made_by", "technique"],
            ],
            "target": "dish",
            "outputs": 4,
        },
        schedule=Schedule(weight_decay=5e-3, restarts=3),
        opening=openings.simple_dish,
    ),
]

RECIPES = {recipe.name: recipe for recipe in _RECIPES}
