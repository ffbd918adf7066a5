"""Your own featuriser. The page draws the molecule, since the nodes can be matched to its atoms."""

import torch
from rdkit import Chem
from torch_geometric.data import Data


def featurize(smiles):
    molecule = Chem.MolFromSmiles(smiles)
    rows = [
        [
            *(atom.GetSymbol() == symbol for symbol in "CNO"),
            atom.GetSymbol() in ("F", "Cl", "Br", "I"),
            atom.GetIsAromatic(),
            atom.GetTotalNumHs(),
        ]
        for atom in molecule.GetAtoms()
    ]
    bonds = torch.tensor(Chem.GetAdjacencyMatrix(molecule)).nonzero().T
    return Data(x=torch.tensor(rows, dtype=torch.float), edge_index=bonds)
