"""A generated heterogeneous graph of dishes, ingredients and techniques. Its recipes are random.

A dish's own features say little about its cuisine: the evidence is in what it is linked to.
"""

import random

import torch
from torch_geometric.data import HeteroData

from .graph_set import GraphSet
from .splits import node_masks

# For each cuisine, its typical ingredients and techniques.
_CUISINES = {
    "Italian": ("basil parmesan mozzarella oregano polenta pesto ricotta pancetta", "baked braised"),
    "Japanese": ("miso nori tofu dashi wasabi mirin daikon shiitake", "steamed pickled"),
    "Indian": ("turmeric paneer ghee cardamom lentil tamarind fenugreek okra", "simmered roasted"),
    "Mexican": ("tortilla jalapeño avocado chipotle tomatillo lime maize hominy", "grilled fried"),
}
_STAPLES = "onion garlic rice tomato chicken egg potato carrot prawn spinach pork aubergine"
_DISH_FEATURES = ["spicy", "vegetarian", "served hot", "quick"]
# The chance that a dish of each cuisine has each of those features.
_FEATURE_RATES = [[0.2, 0.4, 0.8, 0.5], [0.2, 0.3, 0.5, 0.6], [0.7, 0.6, 0.9, 0.3], [0.6, 0.3, 0.7, 0.5]]


def generate_dishes(dishes: int = 240, seed: int = 0) -> GraphSet:
    chance = random.Random(seed)
    pantries = [typical.split() for typical, _ in _CUISINES.values()]
    habits = [typical.split() for _, typical in _CUISINES.values()]
    ingredients = [name for pantry in pantries for name in pantry] + _STAPLES.split()
    techniques = [name for habit in habits for name in habit]
    cuisines = [chance.randrange(len(_CUISINES)) for _ in range(dishes)]

    names, flags, contains, cooked = [], [], [], []
    for dish, cuisine in enumerate(cuisines):
        typical = chance.sample(pantries[cuisine], chance.randint(1, 3))
        borrowed = chance.sample(ingredients, chance.randint(0, 1))
        staples = chance.sample(_STAPLES.split(), chance.randint(1, 2))
        technique = chance.choice(habits[cuisine] if chance.random() < 0.6 else techniques)
        contains += [(ingredients.index(name), dish) for name in sorted({*typical, *borrowed, *staples})]
        cooked.append((techniques.index(technique), dish))
        # Flags are ±1, because an input of 0 can never receive relevance.
        flags.append([1.0 if chance.random() < rate else -1.0 for rate in _FEATURE_RATES[cuisine]])
        names.append(f"{technique.capitalize()} {staples[0]} with {typical[0]}")

    labels = torch.tensor(cuisines)
    masks = node_masks(labels, train_per_class=dishes // 10, validation=dishes // 5)
    data = HeteroData(
        dish={"x": torch.tensor(flags), "y": labels, **masks},
        ingredient={"x": torch.eye(len(ingredients))},
        technique={"x": torch.eye(len(techniques))},
    )
    data["ingredient", "goes_into", "dish"].edge_index = torch.tensor(contains).T.contiguous()
    data["dish", "contains", "ingredient"].edge_index = torch.tensor(contains).T.flip(0).contiguous()
    data["technique", "makes", "dish"].edge_index = torch.tensor(cooked).T.contiguous()
    data["dish", "is_made_by", "technique"].edge_index = torch.tensor(cooked).T.flip(0).contiguous()
    return GraphSet(
        data,
        class_names=list(_CUISINES),
        feature_names={
            "dish": _DISH_FEATURES,
            "ingredient": [f"is {name}" for name in ingredients],
            "technique": [f"is {name}" for name in techniques],
        },
        node_names={"dish": names, "ingredient": ingredients, "technique": techniques},
    )
