"""SMILES to `Data`, with the atom and bond features of Baldassarre & Azizpour (2019).

Atoms are in the order of the SMILES, hydrogens are implicit, and RDKit's bond k is edges 2k and 2k + 1.
Every spelling of a molecule gives the same graph, up to that order.
"""

import re
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from ..errors import GlassgraphError
from .file import quoted

MAX_ATOMS = 500
# Checked before parsing, which is itself slow on a huge ring system.
MAX_CHARACTERS = 20 * MAX_ATOMS

_SYMBOLS = (
    "C N O S F Si P Cl Br Mg Na Ca Fe As Al I B V K Tl Yb Sb Sn Ag Pd Co Se Ti Zn H Li Ge Cu Au Ni Cd In "
    "Mn Zr Cr Pt Hg Pb"
)
_COUNTS = ["degree", "hydrogens", "implicit valence"]
_ELEMENT_COLUMNS = {symbol: column for column, symbol in enumerate(_SYMBOLS.split(), start=len(_COUNTS))}
# The elements that a SMILES may write with no brackets.
_ORGANIC_SUBSET = frozenset(["B", "C", "N", "O", "P", "S", "F", "Cl", "Br", "I"])
_BOND_TYPES = ["SINGLE", "DOUBLE", "TRIPLE", "AROMATIC"]

ATOM_FEATURES = [*_COUNTS, *(f"is {symbol}" for symbol in _ELEMENT_COLUMNS), "is another element"]
BOND_FEATURES = ["conjugated", "in a ring", *(kind.lower() for kind in _BOND_TYPES)]


def featurize(smiles: str, as_written: bool = False) -> Data:
    """With `as_written`, brackets and stereo marks show in the graph, as stored bundles may expect."""
    smiles = smiles.strip()
    molecule = parse(smiles) if as_written else without_hydrogens(parse(smiles))

    atoms = np.zeros((molecule.GetNumAtoms(), len(ATOM_FEATURES)), dtype=np.float32)
    # By index: RDKit's own iterators are several times slower.
    for row, atom in enumerate(map(molecule.GetAtomWithIdx, range(len(atoms)))):
        symbol, hydrogens = atom.GetSymbol(), atom.GetTotalNumHs()
        if as_written:
            implicit = atom.GetNumImplicitHs()
        else:
            implicit = 0 if hydrogens and _needs_brackets(atom, symbol) else hydrogens
        atoms[row, : len(_COUNTS)] = atom.GetDegree(), hydrogens, implicit
        atoms[row, _ELEMENT_COLUMNS.get(symbol, -1)] = 1

    ends, bonds = [], []
    for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())):
        begin, end, kind = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), bond.GetBondType().name
        # Flags are ±1, because an input of 0 can never receive relevance.
        flags = [1 if flag else -1 for flag in (bond.GetIsConjugated(), bond.IsInRing())]
        ends += [(begin, end), (end, begin)]
        bonds += 2 * [flags + [kind == known for known in _BOND_TYPES]]

    return Data(
        x=torch.from_numpy(atoms),
        edge_index=torch.from_numpy(np.array(ends, dtype=np.int64).reshape(-1, 2).T.copy()),
        edge_attr=torch.from_numpy(np.array(bonds, dtype=np.float32).reshape(-1, len(BOND_FEATURES))),
        smiles=smiles,
    )


def _needs_brackets(atom: Any, symbol: str) -> bool:
    """Whether even the plainest SMILES must count this atom's hydrogens, as in [nH] and [NH3+]."""
    if symbol not in _ORGANIC_SUBSET or atom.GetFormalCharge() or atom.GetNumRadicalElectrons():
        return True
    return symbol != "C" and bool(atom.GetIsAromatic())


def without_hydrogens(molecule: Any) -> Any:
    """RDKit's reader keeps a hydrogen that carries a stereo mark, as in [H]/N=C. Isotopes stay atoms."""
    from rdkit import Chem

    if molecule.GetNumHeavyAtoms() == molecule.GetNumAtoms():
        return molecule
    options = Chem.RemoveHsParameters()
    options.removeDefiningBondStereo = options.removeNontetrahedralNeighbors = True
    options.removeDummyNeighbors, options.showWarnings = True, False
    return Chem.RemoveHs(molecule, options)


def skeleton(smiles: str) -> str:
    """One spelling for all the SMILES that get the same graph: stereochemistry is not a feature."""
    from rdkit import Chem

    return str(Chem.MolToSmiles(without_hydrogens(parse(smiles)), isomericSmiles=False))


def parse(smiles: str) -> Any:
    from rdkit import Chem, rdBase

    if not smiles:
        raise GlassgraphError("The SMILES is empty. Type one, such as CCO for ethanol.")
    if len(smiles) > MAX_CHARACTERS:
        raise GlassgraphError(
            f"The SMILES has {len(smiles):,} characters; the limit is {MAX_CHARACTERS:,} characters and "
            f"{MAX_ATOMS} atoms. Give a smaller molecule."
        )
    shown = quoted(smiles)
    # RDKit would stop reading at such a character and return the molecule so far.
    if stray := re.search(r"[^!-~]", smiles):
        what = "a space" if stray.group().isspace() else f"the character {stray.group()!r}"
        raise GlassgraphError(
            f"{shown} is not a valid SMILES: it has {what} at position {stray.start() + 1}. "
            "Give the SMILES alone, with no name after it."
        )
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles)
        if molecule is None:
            as_written = Chem.MolFromSmiles(smiles, sanitize=False)
            problems = [] if as_written is None else Chem.DetectChemistryProblems(as_written)
            cause = " ".join(problems[0].Message().split()) if problems else "RDKit cannot read it"
            raise GlassgraphError(
                f"{shown} is not a valid SMILES: {cause}. Check its atoms, brackets and ring numbers."
            )
    if molecule.GetNumAtoms() > MAX_ATOMS:
        raise GlassgraphError(
            f"The molecule has {molecule.GetNumAtoms():,} atoms; the limit is {MAX_ATOMS}. "
            "Give a smaller molecule."
        )
    return molecule
