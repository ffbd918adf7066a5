"""Molecules for the solubility model: Delaney's ESOL set, or unlabelled ones that need no download."""

import csv
from contextlib import suppress
from itertools import islice
from pathlib import Path

import torch
from torch_geometric.data import Data

from ..errors import GlassgraphError
from .graph_set import GraphSet
from .molecules import ATOM_FEATURES, BOND_FEATURES, featurize
from .sources import is_present, locate
from .splits import consecutive

SUCROSE = "OCC2OC(OC1(CO)OC(CO)C(O)C1O)C(O)C(O)C2O"
# Of the file's 4,999, so that the case opens at once.
NCI_MOLECULES = 500

# The file also has a column of *predicted* solubility, which is not the target.
_MEASURED = "measured log solubility in mols per litre"


def read_esol(as_written: bool = False) -> GraphSet:
    """The published split keeps the last 339 rows for testing; the 89 before them validate."""
    with locate("esol")[0].open(encoding="utf-8", newline="") as table:
        molecules = [
            _named(row["smiles"], row["Compound ID"], as_written, y=torch.tensor([float(row[_MEASURED])]))
            for row in csv.DictReader(table)
        ]
    return _molecule_set(molecules, as_written, consecutive(700, 89, 339))


def read_familiar_molecules(as_written: bool = False) -> GraphSet:
    """Well-known molecules, then the first of the NCI compounds that RDKit installs."""
    with Path(__file__).with_name("familiar_molecules.tsv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    molecules = [_named(row["smiles"], row["name"], as_written) for row in rows]
    return _molecule_set(molecules + _nci_molecules(as_written), as_written)


def read_molecules_at_hand(as_written: bool = False) -> GraphSet:
    return read_esol(as_written) if is_present("esol") else read_familiar_molecules(as_written)


def _nci_molecules(as_written: bool) -> list[Data]:
    from rdkit import RDConfig

    path = Path(RDConfig.RDDataDir) / "NCI" / "first_5K.smi"
    if not path.is_file():
        return []
    molecules = []
    for line in islice(path.read_text(encoding="utf-8").splitlines(), NCI_MOLECULES):
        smiles, number = line.split()
        # The file has a few metal complexes that RDKit itself rejects.
        with suppress(GlassgraphError):
            molecules.append(_named(smiles, f"NCI {number}", as_written))
    return molecules


def _named(smiles: str, name: str, as_written: bool, **labels: torch.Tensor) -> Data:
    return featurize(smiles, as_written).update({"name": name.strip(), **labels})


def _molecule_set(
    molecules: list[Data], as_written: bool, splits: dict[str, list[int]] | None = None
) -> GraphSet:
    return GraphSet(
        molecules,
        feature_names=ATOM_FEATURES,
        edge_feature_names=BOND_FEATURES,
        unit="log mol/L",
        splits=splits,
        featurizer="atoms_and_bonds" if as_written else "atoms_and_bonds_2",
    )
