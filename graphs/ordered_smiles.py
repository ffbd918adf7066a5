"""Spells a molecule with its atoms in a given order, so that a featuriser numbers them as an SDF file does.

A SMILES normally follows the bonds. Any other order can be written as separate atoms that ring closures join:
C1.O2.C12 is ethanol with the oxygen second.
"""

from itertools import combinations, count
from typing import Any

_BONDS = {"SINGLE": "-", "DOUBLE": "=", "TRIPLE": "#", "QUADRUPLE": "$", "AROMATIC": ":"}
# Each symbol as read from the bond's first atom, and from its second.
_DIRECTED = {"ENDUPRIGHT": ("/", "\\"), "ENDDOWNRIGHT": ("\\", "/"), "DATIVE": ("->", "<-")}


def smiles_in_order(molecule: Any) -> str:
    from rdkit import Chem

    usual = str(Chem.MolToSmiles(molecule, canonical=False))
    order = list(molecule.GetPropsAsDict(True, True).get("_smilesAtomOutputOrder", []))
    # Reading the usual spelling puts the slashes of double bonds in place.
    reread = None if order == sorted(order) else Chem.MolFromSmiles(usual)
    if reread is None or reread.GetNumAtoms() != len(order):
        return usual
    molecule = Chem.RenumberAtoms(reread, sorted(range(len(order)), key=order.__getitem__))
    atoms = [molecule.GetAtomWithIdx(at) for at in range(len(order))]
    symbols, closures = [atom.GetSmarts() for atom in atoms], _closures(atoms)

    def spelled() -> str:
        return ".".join(symbol + closure for symbol, closure in zip(symbols, closures, strict=True))

    # Whether @ or @@ is right depends on the order of the neighbours, so the reader is asked.
    if centres := [at for at, symbol in enumerate(symbols) if "@" in symbol]:
        trial = Chem.MolFromSmiles(spelled(), sanitize=False)
        for at in centres:
            if _is_clockwise(trial.GetAtomWithIdx(at)) != _is_clockwise(atoms[at]):
                symbols[at] = symbols[at].replace(*(("@@", "@") if "@@" in symbols[at] else ("@", "@@")))
    return spelled()


def readable(smiles: str) -> str:
    """The usual spelling of a SMILES that `smiles_in_order` took apart. Any other is left as it is."""
    from rdkit import Chem

    molecule = Chem.MolFromSmiles(smiles) if "." in smiles else None
    if molecule is None or len(Chem.GetMolFrags(molecule)) > smiles.count("."):
        return smiles
    return str(Chem.MolToSmiles(molecule))


def _closures(atoms: list[Any]) -> list[str]:
    """For each atom, the ring closures that stand for its bonds."""
    closures: list[str] = []
    numbers: dict[int, int] = {}
    for atom in atoms:
        text, taken = "", set(numbers.values())
        for bond in atom.GetBonds():
            if (number := numbers.pop(bond.GetIdx(), None)) is None:
                number = numbers[bond.GetIdx()] = next(free for free in count(1) if free not in taken)
                taken.add(number)
                kind = bond.GetBondType().name
                both = _DIRECTED.get(kind) or (kind == "SINGLE" and _DIRECTED.get(bond.GetBondDir().name))
                text += both[bond.GetEndAtomIdx() == atom.GetIdx()] if both else _BONDS.get(kind, "~")
            text += str(number) if number < 10 else f"%{number}" if number < 100 else f"%({number})"
        closures.append(text)
    return closures


def _is_clockwise(atom: Any) -> bool:
    """With the neighbours taken by their numbers. RDKit's own tag takes them in the order of the bonds."""
    neighbours = [bond.GetOtherAtomIdx(atom.GetIdx()) for bond in atom.GetBonds()]
    swaps = sum(first > second for first, second in combinations(neighbours, 2))
    return bool((atom.GetChiralTag().name == "CHI_TETRAHEDRAL_CW") != swaps % 2)
