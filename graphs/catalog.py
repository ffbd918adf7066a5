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

SMILES_SETS: dict[str, Callable[..., GraphSet]] = {
    **{name: partial(read_attribution_task, name) for name in ("benzene", "logic8", "crippen")},
    "bbbp": read_bbbp,
    "solubility": read_molecules_at_hand,
}
"""The sets that are made from SMILES. Their readers pass `as_written` on to the featuriser."""

DATA_SETS: dict[str, Callable[[], GraphSet]] = {
    **{name: partial(read_planetoid, name) for name in PLANETOID_CLASSES},
    "cora-ml": read_cora_ml,
    "karate": read_karate,
    **SMILES_SETS,
    "mutagenicity": read_mutagenicity,
    "stars": partial(generate_stars, training=3_000),
    "propositions": read_propositions_at_hand,
    "questions": read_questions,
}

AS_WRITTEN: dict[str, Callable[[str], Data]] = {
    "atoms_and_bonds": partial(featurize, as_written=True),
    "atoms_only": partial(featurize_atoms_only, as_written=True),
}
"""The featurisers whose graphs depend on the spelling. A model that was trained on one must keep it."""

FEATURIZERS: dict[str, Callable[[str], Data]] = {
    "atoms_and_bonds_2": featurize,
    "atoms_only_2": featurize_atoms_only,
    **AS_WRITTEN,
}
