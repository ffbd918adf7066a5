"""The data sets and featurisers that a bundle may refer to by name."""

from collections.abc import Callable
from functools import partial

from torch_geometric.data import Data

from .citations import PLANETOID_CLASSES, read_cora_ml, read_planetoid
from .graph_set import GraphSet
from .karate import read_karate
from .molecules import featurize
from .solubility import read_molecules_at_hand

DATA_SETS: dict[str, Callable[[], GraphSet]] = {
    **{name: partial(read_planetoid, name) for name in PLANETOID_CLASSES},
    "cora-ml": read_cora_ml,
    "karate": read_karate,
    "solubility": read_molecules_at_hand,
}

FEATURIZERS: dict[str, Callable[[str], Data]] = {"atoms_and_bonds": featurize}
