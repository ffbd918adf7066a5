"""The choices that one seed makes."""

from dataclasses import dataclass, fields
from functools import cached_property

from .heads import HEADS
from .layers import ACTIVATIONS, LAYERS, NORMS
from .readouts import READOUTS
from .tricks import TRICKS

STEPS = LAYERS | ACTIVATIONS | NORMS | TRICKS

_EDGE_ATTRIBUTES = {"edge_attr", "edge_weight", "edge_type", "rev_edge_index"}
_STRUCTURES = {
    # How the graph reaches the model: its share of the seeds, and what a piece may then read of it.
    "edges": (68, {"edge_index", "pos", *_EDGE_ATTRIBUTES}),
    "dense": (11, {"adj"}),
    "sparse": (6, {"adj"}),
    "transposed": (3, {"adj_t"}),
    "radius": (6, {"edge_index", "pos"}),
    "nearest": (4, {"edge_index", "pos"}),
    "held": (2, {"edge_index"}),
}
_STRUCTURAL = set().union(*(readable for _, readable in _STRUCTURES.values()))
_ODDITIES = {
    "isolated_node": 0.25,
    "parallel_edges": 0.2,
    "self_loops": 0.2,
    "single_node": 0.08,
    "width_is_node_count": 0.15,
    "charge": 0.15,
    "descriptors": 0.2,
    "flat_descriptors": 0.3,
    "unread": 0.3,
    "normalised_adj": 0.5,
    "repeated_link": 0.3,
    "overwrites_input": 0.04,
    "residual": 0.3,
    "squeezed": 0.4,
    "training_mode": 0.3,
    "warm": 0.5,
    "unlabelled": 0.25,
    "called_classification": 0.3,
    "tuple": 0.08,
}


@dataclass(frozen=True)
class Recipe:
    level: str
    kind: str
    columns: int
    graphs: int
    """How many are in the list, or 0 for one graph that is in no list."""
    shape: str
    structure: str
    node_input: str
    edge_input: str
    steps: tuple[str, ...]
    readout: str
    head: str
    dtype: str
    call: str
    oddities: tuple[str, ...]

    def __str__(self):
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return " ".join(f"{k}={','.join(v) if isinstance(v, tuple) else v}" for k, v in values.items())

    def has(self, oddity):
        return oddity in self.oddities

    @property
    def task(self):
        # Only labels can show that raw outputs are independent of each other.
        shown = self.has("called_classification") and not self.has("unlabelled")
        named = self.kind == "regression" or (self.kind == "multilabel" and not shown)
        return f"{self.level}_{self.kind if named else 'classification'}"

    @property
    def pieces(self):
        return [*(STEPS[name] for name in self.steps), READOUTS[self.level][self.readout]]

    @property
    def ending(self):
        return HEADS[self.kind][self.head]

    @cached_property
    def features(self):
        """The attributes that should get scores, by level."""
        nodes = {"atomic_numbers": ["z"], "both": ["x", "z"]}.get(self.node_input, ["x"])
        edges = ["edge_attr", "length"] if self.edge_input == "with_length" else ["edge_attr"]
        return {
            "node": nodes + ["charge"] * self.has("charge"),
            "edge": edges if any("edge_attr" in piece.reads for piece in self.pieces) else [],
            "graph": ["descriptors"] * self.has("descriptors"),
        }

    @cached_property
    def reads(self):
        """What the model takes from the data."""
        names = set().union(*(piece.reads for piece in self.pieces), *self.features.values())
        if self.structure in ("radius", "nearest"):
            return names - {"edge_index"} | {"pos", "batch"}
        return names - {"edge_index"} if self.structure == "held" else names

    def any_piece(self, trait):
        return any(trait in piece.traits for piece in self.pieces)

    @property
    def is_piecewise_linear(self):
        ends_plainly = self.ending.stripped or self.head.startswith("raw")
        return ends_plainly and all("linear" in piece.traits for piece in self.pieces)


def _weighted(chance, **weights):
    return chance.choices(list(weights), list(weights.values()))[0]


def draw_recipe(chance):
    level = _weighted(chance, node=35, graph=37, link=15, edge=13)
    kind = _weighted(chance, binary=25, multiclass=30, multilabel=20, regression=25)
    structure = _weighted(chance, **{name: share for name, (share, _) in _STRUCTURES.items()})
    if level == "edge" or (level, structure) == ("graph", "held"):
        structure = "edges"
    many = level == "graph" or (structure != "held" and chance.random() < 0.35)

    def pick(table, needs=frozenset()):
        fitting = [
            name
            for name, piece in table.items()
            if piece.reads & _STRUCTURAL <= _STRUCTURES[structure][1]
            and needs <= piece.reads
            and not ("dense" in piece.traits and structure != "dense")
            and not ("cached" in piece.traits and many)
        ]
        return chance.choice(fitting)

    # The first layer always reads the structure, and often the coordinates if there may be any.
    needs = _STRUCTURES[structure][1] & {"edge_index", "adj", "adj_t"}
    if chance.random() < {"edges": 0.08, "radius": 0.7, "nearest": 0.7}.get(structure, 0):
        needs = {"pos"}
    blocks = []
    for depth in range(chance.choice([1] * 6 + [2] * 4 + [3])):
        norms = [pick(NORMS)] if chance.random() < 0.2 else []
        blocks.append([pick(LAYERS, set() if depth else needs), *norms, pick(ACTIVATIONS)])
    for _ in range(chance.choice([0, 0, 0, 1, 1, 2])):
        blocks.insert(chance.randint(0, len(blocks)), [pick(TRICKS)])
    head = chance.choice(list(HEADS[kind]))
    columns = {"binary": 1, "regression": chance.choice([1, 1, 2, 3])}.get(kind, chance.randint(2, 4))
    return Recipe(
        level=level,
        kind=kind,
        columns=2 if head == "both_classes" else columns,
        graphs=chance.choice([1, 2, 2, 3, 3, 6]) if many else 0,
        shape=_weighted(chance, undirected=45, directed=25, ring=15, path=10, star=5),
        structure=structure,
        node_input=_weighted(chance, floats=58, flags=12, atomic_numbers=10, codes=8, one_hot=5, both=7),
        edge_input=_weighted(chance, floats=60, codes=20, with_length=20),
        steps=tuple(name for block in blocks for name in block),
        readout=pick(READOUTS[level]),
        head=head,
        dtype=_weighted(chance, float32=70, float64=18, float16=4, bfloat16=4, autocast=4),
        call=_weighted(chance, named=45, optional_batch=15, data=28, forward=10, data_parallel=2),
        oddities=tuple(name for name, share in _ODDITIES.items() if chance.random() < share),
    )
