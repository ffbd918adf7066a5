"""What a featuriser may have made of a molecule, and where a graph may keep its bonds."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, combinations, islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .isomorphism import Ids
from .molecules import without_hydrogens

Values = NDArray[np.float64]

ELEMENT, KIND = "element", "kind"
_MOST_MIXTURES = 256
# Two atoms that a third sees at an angle of more than about 80 degrees are not bonded to each other.
_LEAST_COSINE = 0.17
_NOT_OF_NODES = ("edge", "adj", "batch", "ptr")


class Form:
    """One molecule with a fixed set of atoms, and the facts about them that a feature may state."""

    def __init__(self, molecule: Any) -> None:
        self.molecule, self.size = molecule, molecule.GetNumAtoms()
        self._bonds = [molecule.GetBondWithIdx(at) for at in range(molecule.GetNumBonds())]
        ends = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in self._bonds]
        self.bonds: Ids = np.array(ends, dtype=np.int64).reshape(-1, 2)

    @cached_property
    def facts(self) -> dict[str, list[Any]]:
        """For each property, its value at every atom. An atom's kind is all of them together."""
        atoms = [self.molecule.GetAtomWithIdx(at) for at in range(self.size)]
        orders: list[list[float]] = [[] for _ in atoms]
        for bond, ends in zip(self._bonds, self.bonds.tolist(), strict=True):
            for end in ends:
                orders[end].append(bond.GetBondTypeAsDouble())
        facts: dict[str, list[Any]] = {
            ELEMENT: [atom.GetAtomicNum() for atom in atoms],
            "hydrogens": [atom.GetTotalNumHs(includeNeighbors=True) for atom in atoms],
            "charge": [atom.GetFormalCharge() for atom in atoms],
            "aromatic": [atom.GetIsAromatic() for atom in atoms],
            "bonds": [tuple(sorted(own)) for own in orders],
            "isotope": [atom.GetIsotope() for atom in atoms],
        }
        return facts | {KIND: list(zip(*facts.values(), strict=True))}

    @cached_property
    def kinds(self) -> list[Any]:
        """As the facts' kinds, but ends that resonance makes equal, such as a nitro group's, are one kind."""
        return [
            (element, isotope) if len(bonds) == 1 and not hydrogens else (element, isotope, hydrogens, bonds)
            for element, hydrogens, _, _, bonds, isotope in self.facts[KIND]
        ]

    def other_orders(self) -> list[Ids]:
        """How featurisers that renumber commonly list the atoms: canonically, or backwards."""
        from rdkit import Chem

        Chem.MolToSmiles(self.molecule)
        spelled = self.molecule.GetPropsAsDict(True, True)["_smilesAtomOutputOrder"]
        ranks = np.array(list(Chem.CanonicalRankAtoms(self.molecule)))
        return [np.array(list(spelled)), ranks.argsort(), ranks, np.arange(self.size)[::-1]]


def forms(smiles: str, size: int) -> list[Form] | None:
    """The different readings of the SMILES that have `size` atoms, or None if RDKit cannot read it."""
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        whole = Chem.MolFromSmiles(smiles)
        if whole is None:
            return None
        readings = chain.from_iterable(map(_with_and_without_hydrogens, _mixtures(whole)))
        found = [molecule for molecule in readings if molecule.GetNumAtoms() == size]
        if "[H]" in smiles:
            options = Chem.SmilesParserParams()
            options.removeHs = False
            found += [m for m in [Chem.MolFromSmiles(smiles, options)] if m and m.GetNumAtoms() == size]
    if len(found) > 1:
        found = list({Chem.MolToSmiles(molecule): molecule for molecule in reversed(found)}.values())[::-1]
    return [Form(molecule) for molecule in found]


def _mixtures(whole: Any) -> Iterator[Any]:
    """The molecule, and what is left of it when salts or solvents are stripped."""
    from rdkit import Chem

    yield whole
    parts = Chem.GetMolFrags(whole)
    stripped = chain.from_iterable(combinations(parts, count) for count in range(1, len(parts)))
    for kept in islice(stripped, _MOST_MIXTURES):
        rest = Chem.RWMol(whole)
        for atom in sorted(set(range(whole.GetNumAtoms())).difference(*kept), reverse=True):
            rest.RemoveAtom(atom)
        with suppress(Chem.MolSanitizeException):
            Chem.SanitizeMol(rest)
            yield rest.GetMol()


def _with_and_without_hydrogens(molecule: Any) -> Iterator[Any]:
    from rdkit import Chem

    yield molecule
    if molecule.GetNumHeavyAtoms() < molecule.GetNumAtoms():
        yield without_hydrogens(molecule)
        yield Chem.RemoveAllHs(molecule)
    yield Chem.AddHs(molecule)
    if polar := [atom.GetIdx() for atom in molecule.GetAtoms() if atom.GetAtomicNum() != 6]:
        yield Chem.AddHs(molecule, onlyOnAtoms=polar)


def node_tables(graph: Any) -> dict[str, Values]:
    """Every attribute that has a row for each node. An edge attribute is summed at the ends of its edges."""
    tables, size, ends = {}, graph.num_nodes, graph.get("edge_index")
    for name, value in graph.items():
        if not isinstance(value, torch.Tensor) or not value.dim() or "index" in name or name == "y":
            continue
        if name.startswith(("edge", "bond")) and ends is not None and len(value) == ends.size(1):
            tables[name] = np.zeros((size, value.shape[1:].numel()))
            np.add.at(tables[name], ends.cpu().numpy(), _rows(value))
        elif len(value) == size and not name.startswith(_NOT_OF_NODES):
            tables[name] = _rows(value)
    return {name: np.nan_to_num(table).round(4) for name, table in tables.items()}


def _rows(value: torch.Tensor) -> Values:
    rows = value.detach().to_dense().cpu().double()
    return np.asarray(rows.reshape(len(value), value.shape[1:].numel()).numpy())


def undirected(edge_index: Any) -> Ids:
    """Each joined pair once, the lower node first, with no self-loops."""
    pairs = np.sort(np.asarray(edge_index, dtype=np.int64).T.reshape(-1, 2))
    keys = np.unique(pairs[pairs[:, 0] != pairs[:, 1]] @ [2**31, 1])
    return np.column_stack(np.divmod(keys, 2**31))


def possible_bonds(graph: Any, count: int) -> Iterator[Ids]:
    """The graph's edges, those of them that have a bond type, and what its coordinates show."""
    ends = graph.get("edge_index")
    if ends is not None:
        yield undirected(ends.cpu())
        for name in ("edge_attr", "edge_type"):
            if isinstance(value := graph.get(name), torch.Tensor) and len(value) == ends.size(1):
                rows = _rows(value)
                yield undirected(ends.cpu().numpy()[:, rows[:, (rows % 1 == 0).all(0)].any(1)])
    for _, value in graph.items():
        if (
            isinstance(value, torch.Tensor)
            and value.is_floating_point()
            and tuple(value.shape) in ((graph.num_nodes, 3), (graph.num_nodes, 2))
        ):
            yield _nearest_pairs(_rows(value), _covalent_radii(graph), count)


def _covalent_radii(graph: Any) -> Values:
    from rdkit import Chem

    numbers, table = graph.get("z"), Chem.GetPeriodicTable()
    if isinstance(numbers, torch.Tensor) and numbers.numel() == graph.num_nodes:
        elements = numbers.flatten().long().tolist()
        if all(0 < element <= 118 for element in elements):
            return np.array([table.GetRcovalent(element) for element in elements])
    return np.ones(graph.num_nodes)


def _nearest_pairs(places: Values, radii: Values, count: int) -> Ids:
    """The `count` closest pairs that have no atom between them. The unit of length does not matter."""
    first, second = np.triu_indices(len(places), 1)
    lengths = np.linalg.norm(places[first] - places[second], axis=1) / (radii[first] + radii[second])
    nearest = np.argsort(lengths, kind="stable")[: 4 * count]
    first, second = first[nearest], second[nearest]
    to_first, to_second = places[first, None] - places, places[second, None] - places
    sizes = np.linalg.norm(to_first, axis=2) * np.linalg.norm(to_second, axis=2)
    blocked = ((to_first * to_second).sum(2) < _LEAST_COSINE * sizes).any(1)
    return np.column_stack([first[~blocked], second[~blocked]])[:count]
