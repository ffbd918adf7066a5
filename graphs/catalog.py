"""The data sets and featurisers that a bundle may refer to by name."""

from collections.abc import Callable
from functools import partial

from torch_geometric.data import Data

from .attribution import featurize_atoms_only, read_attribution_task, read_bbbp, read_mutagenicity
from .citations import PLANETOID_CLASSES, read_cora_ml, read_planetoid
from .graph_set import GraphSet
from .karate import read_karate
from .molecules import featurize
from .propositions import read_propositions_at_hand
from .questions import read_questions
from .solubility import read_molecules_at_hand
from .stars import generate_stars

DATA_SETS: dict[str, Callable[[], GraphSet]] = {
    **{name: partial(read_planetoid, name) for name in PLANETOID_CLASSES},
    "cora-ml": read_cora_ml,
    "karate": read_karate,
    **{name: partial(read_attribution_task, name) for name in ("benzene", "logic8", "crippen")},
    "mutagenicity": read_mutagenicity,
    "bbbp": read_bbbp,
    "stars": partial(generate_stars, training=3_000),
    "propositions": read_propositions_at_hand,
    "questions": read_questions,
    "solubility": read_molecules_at_hand,
}

FEATURIZERS: dict[str, Callable[[str], Data]] = {
    "atoms_and_bonds": featurize,
    "atoms_only": featurize_atoms_only,
}
