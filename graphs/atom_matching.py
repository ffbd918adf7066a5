"""Ties the nodes of a graph to the atoms of its SMILES. Whatever names an atom goes through `match_atoms`.

1. List the forms of the molecule that have as many atoms as the graph has nodes: with or without hydrogens,
   with or without salts.
2. Find the molecule's bonds among the graph's edges, or in its coordinates.
3. Where the bonds leave a choice, as between the two ends of OCCN, narrow it by what the features say.
4. Accept the match if the choices that remain are symmetries of the molecule, or if the featuriser has been
   seen to keep the order of the SMILES. Otherwise say why there is none.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, proxy

import numpy as np
import torch
from torch_geometric.data import Data

from ..errors import GlassgraphError
from .atom_legend import Legend, Pairing
from .isomorphism import Ids, colours_of, fits, is_balanced, isomorphism, refine
from .molecule_forms import ELEMENT, KIND, Form, Values, forms, node_tables, possible_bonds, undirected
from .molecules import ATOM_FEATURES, featurize, parse, without_hydrogens

if TYPE_CHECKING:
    from ..case import Case

_SAMPLE = 100
# These show a featuriser's common elements and groups, and none is spelled canonically.
_PROBES = (
    "OC(CC)CCN",
    "FC(CC)CCCCl",
    "BrC(CC)CCCI",
    "Fc1c(Cl)c(Br)nc(I)c1",
    "SC(CC)CCC#N",
    "O=C(CC)CCCOC",
    "N(C)(CC)CCC=C",
    "c1(O)ncccc1CC",
    "C(CC)(CS(C)(=O)=O)CP(C)C",
    "[O-]C(CC)CC[NH3+]",
    "N=C(CC)CCC(=S)CC",
)
_OTHER_ELEMENTS = "the features give other elements than its SMILES has"
_OTHER_BONDS = "its edges are not the bonds of its SMILES"
_OPEN = "its nodes fit the atoms of its SMILES in several ways, and the features do not tell which is meant"


@dataclass(frozen=True)
class Match:
    smiles: str
    molecule: Any = None
    """An RDKit molecule whose atom i is node i, or None if no match is certain."""
    reason: str = ""
    """Why there is none, as a clause about the graph."""


def match_atoms(case: "Case", index: Any) -> Match | None:
    """None for a graph that has no SMILES."""
    graph = case.graph(index)
    smiles = _smiles_of(graph) or index
    if not isinstance(smiles, str) or not isinstance(graph, Data):
        return None
    if (molecule := _of_our_featurizer(graph, smiles)) is not None:
        return Match(smiles, molecule)
    with _lock:
        if case not in _featurizers:
            _featurizers[case] = _Featurizer(proxy(case))
        featurizer = _featurizers[case]
    return featurizer.match(graph, smiles, lambda: case.structure(index).edge_index)


def _smiles_of(graph: Any) -> Any:
    """A graph from an SDF file also has the spelling that its featuriser was given."""
    return getattr(graph, "smiles_in_order", None) or getattr(graph, "smiles", None)


def _of_our_featurizer(graph: Data, smiles: str) -> Any:
    """Our own graphs are recognised by making them again, which is far quicker than a search."""
    x, ends, width = graph.get("x"), graph.get("edge_index"), len(ATOM_FEATURES)
    if not isinstance(x, torch.Tensor) or ends is None or x.dim() != 2 or x.size(1) < width or x.is_sparse:
        return None
    with suppress(GlassgraphError):
        for as_written in (False, True):
            ours = featurize(smiles, as_written)
            if ours.edge_index.equal(ends.cpu().long()) and ours.x.equal(x[:, :width].cpu().float()):
                molecule = parse(ours.smiles)
                return molecule if as_written else without_hydrogens(molecule)
    return None


class _Featurizer:
    """What is known of the featuriser behind one case. It is studied only when a match needs it."""

    def __init__(self, case: "Case") -> None:
        self._case = case
        names = case.feature_names
        self._names = [str(name) for name in names] if isinstance(names, list | tuple) else []

    def match(self, graph: Data, smiles: str, edges: Callable[[], Any]) -> Match:
        from rdkit import Chem

        readings = forms(smiles, graph.num_nodes)
        if readings is None:
            return Match(smiles, reason="RDKit cannot read its SMILES")
        if not readings:
            atoms = "the atoms of its SMILES, with or without hydrogens and salts"
            return Match(smiles, reason=f"its {graph.num_nodes:,} nodes are not as many as {atoms}")
        tables, found, reasons = node_tables(graph), [], []
        for form in readings:
            pairing = _pair(form, graph, tables, edges)
            order = self._order(pairing) if pairing else self._order_with_no_bonds(form, graph)
            if isinstance(order, str):
                reasons.append(order)
            else:
                found.append(Chem.RenumberAtoms(form.molecule, order.tolist()))
        if len(found) == 1 and _OPEN not in reasons:
            return Match(smiles, found[0])
        return Match(smiles, reason=_OPEN if found or _OPEN in reasons else reasons[0])

    def _order(self, pairing: Pairing) -> Ids | str:
        """Each node's atom, or why that is not certain."""
        form, legend = pairing.form, self._legend
        stated = pairing.narrowed(legend.stated(form, pairing.tables))
        if stated is None or legend.contradicts(pairing):
            return _OTHER_ELEMENTS
        pairing = stated
        for clue in legend.clues(pairing):
            if pairing.settles(form.facts[KIND]):
                break
            # A clue that fits no match rests on a coincidence in a small sample.
            pairing = pairing.narrowed(clue) or pairing
        order = isomorphism(pairing.colours, pairing.pairs)
        if order is None:
            return _OTHER_BONDS
        certain = pairing.settles(form.kinds) or _alike_for_the_model(pairing) or self._keeps_order(pairing)
        return order if certain else _OPEN

    def _keeps_order(self, pairing: Pairing) -> bool:
        """Whether the order of the SMILES always fits, and each usual other order is ruled out."""
        everything = [pairing, *self._legend.sample]
        if not all(fits(np.arange(one.form.size), one.colours, one.pairs) for one in everything):
            return False
        kinds = pairing.form.kinds
        return all(
            [kinds[atom] for atom in order] == kinds
            or not all(fits(one.form.other_orders()[at], one.colours, one.pairs) for one in everything)
            for at, order in enumerate(pairing.form.other_orders())
        )

    def _order_with_no_bonds(self, form: Form, graph: Data) -> Ids | str:
        """A graph that does not show its bonds can only be in the order of its SMILES, or be unknown."""
        written = np.arange(form.size)
        if not self._is_possible(form, graph, written):
            has_edges = graph.get("edge_index") is not None
            return _OTHER_BONDS if has_edges else "it has neither edges nor coordinates that show its bonds"
        for order in form.other_orders():
            symmetric = _pair_set(order[form.bonds].T) == _pair_set(form.bonds.T)
            symmetric &= [form.kinds[atom] for atom in order] == form.kinds
            if not symmetric and self._is_possible(form, graph, order):
                return _OPEN
        return written if self._others_keep_order else _OPEN

    def _is_possible(self, form: Form, graph: Data, order: Ids) -> bool:
        """Whether the features and the edges allow each node i to be the atom `order[i]`."""
        tables, ends = node_tables(graph), graph.get("edge_index")
        stated = colours_of(self._legend.stated(form, tables))
        features = np.column_stack([np.zeros(form.size), *tables.values()])
        return (
            np.array_equal(stated[: form.size], stated[form.size + order])
            and _tell_elements(features, np.array(form.facts[ELEMENT])[order])
            and (ends is None or _pair_set(order.argsort()[form.bonds].T) <= _pair_set(ends.cpu()))
        )

    @cached_property
    def _others_keep_order(self) -> bool:
        return all(
            any(self._is_possible(form, graph, np.arange(form.size)) for form in readings)
            for graph, readings, _ in self._examples()
        )

    @cached_property
    def _legend(self) -> Legend:
        """From the examples whose bonds leave no doubt about their form."""
        sample = []
        for graph, readings, edges in self._examples():
            tables = node_tables(graph)
            pairings = [pairing for form in readings if (pairing := _pair(form, graph, tables, edges))]
            sample += pairings if len(pairings) == 1 else []
        return Legend(sample, self._names)

    def _examples(self) -> Iterator[tuple[Data, list[Form], Callable[[], Any]]]:
        """Some of the case's molecules, and the probes, each with the forms that it may be."""
        case = self._case

        def edges(index: int | str) -> Any:
            return case.structure(index).edge_index if case.task.level == "graph" else np.zeros((2, 0))

        graphs = [case.data] if isinstance(case.data, Data) else case.data
        positions = np.unique(np.linspace(0, len(graphs) - 1, _SAMPLE).astype(int)).tolist()
        examples = [(graphs[at], _smiles_of(graphs[at]), at) for at in positions]
        for probe in _PROBES:
            # A featuriser may refuse a probe in any way that it likes, as for an element that it lacks.
            with suppress(Exception):
                examples.append((case.featurize and case.featurize(probe), probe, probe))
        for graph, smiles, index in examples:
            if (
                isinstance(graph, Data)
                and isinstance(smiles, str)
                and (readings := forms(smiles, graph.num_nodes))
            ):
                yield graph, readings, partial(edges, index)


_featurizers: "WeakKeyDictionary[Case, _Featurizer]" = WeakKeyDictionary()
_lock = threading.Lock()


def _pair(form: Form, graph: Data, tables: dict[str, Values], edges: Callable[[], Any]) -> Pairing | None:
    """The graph beside the molecule, if it has the molecule's bonds in some order."""

    def as_the_model_reads_them() -> Iterator[Ids]:
        # Finding the edges of an adjacency matrix may run the model, so it comes last.
        if graph.get("edge_index") is None:
            with suppress(GlassgraphError):
                yield undirected(edges())

    for bonds in chain(possible_bonds(graph, len(form.bonds)), as_the_model_reads_them()):
        if len(bonds) == len(form.bonds):
            pairs = np.concatenate([bonds, form.size + form.bonds])
            colours = refine(np.zeros(2 * form.size, dtype=np.int64), pairs)
            if is_balanced(colours):
                return Pairing(form, tables, pairs, colours)
    return None


def _alike_for_the_model(pairing: Pairing) -> bool:
    """Whether the open choices are between nodes of one element that no feature tells apart.

    Such nodes get equal scores, as do the oxygens of an acid when only elements are features.
    """
    size, settled = pairing.form.size, pairing.settled(pairing.form.kinds)
    by_bonds = pairing.colours[:size]
    own_pairs = pairing.pairs[pairing.pairs[:, 0] < size]
    by_features = refine(colours_of(by_bonds, *pairing.tables.values()), own_pairs)
    undecided = [node for node in range(size) if node not in settled]
    alike = len(set(by_features[undecided])) == len(set(by_bonds[undecided]))
    return alike and pairing.settles(pairing.form.facts[ELEMENT])


def _pair_set(edge_index: Any) -> set[tuple[int, ...]]:
    return set(map(tuple, undirected(edge_index).tolist()))


def _tell_elements(features: Values, elements: Ids) -> bool:
    """Whether the columns that are constant within each element tell all the elements apart."""
    _, firsts, element_of = np.unique(elements, return_index=True, return_inverse=True)
    constant = (features == features[firsts[element_of]]).all(0)
    return len(set(colours_of(features[firsts][:, constant]))) == len(firsts)
