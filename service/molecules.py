"""A molecule as a chemist draws it: RDKit's coordinates, atom labels, and the strokes of each bond."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from rdkit import Chem, rdBase
from rdkit.Chem import rdDepictor, rdFMCS

from ..graphs.substructures import read_query

PIXELS_PER_ANGSTROM = 32.0
LINE_GAP = 7.0
LABEL_RADIUS = 12.0
WEDGE_WIDTH = 3.6
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
SUPERSCRIPTS = str.maketrans("0123456789+-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻")

Segment = tuple[complex, complex]


@dataclass(frozen=True)
class Stroke:
    """One line of the bond between atoms `begin` and `end`. Points are x + iy, in pixels."""

    begin: int
    end: int
    segment: Segment


@dataclass(frozen=True)
class Depiction:
    source: str | bytes
    """A SMILES, or a molecule in RDKit's binary form. The atoms are in its order."""
    positions: list[complex]
    symbols: list[str]
    labels: list[str]
    strokes: list[Stroke]
    core: dict[int, int]
    """For each atom that it shares with the molecule that it is aligned on, that molecule's atom."""


def canonical(smiles: str) -> str | None:
    """One spelling for each molecule."""
    molecule = _read(smiles)
    return None if molecule is None else str(Chem.MolToSmiles(molecule))


def _read(source: str | bytes) -> Chem.Mol | None:
    with rdBase.BlockLogs():
        return Chem.Mol(source) if isinstance(source, bytes) else Chem.MolFromSmiles(source)


@lru_cache(maxsize=256)
def depict(source: str | bytes, like: str | bytes | None = None) -> Depiction | None:
    """The core that it shares with the molecule `like`, if they are related, is drawn just as it is there."""
    molecule = _read(source)
    if molecule is None:
        return None
    reference = _read(like) if like else None
    core = _common_core(molecule, reference) if reference else {}
    if core:
        _place(reference)
        rdDepictor.GenerateDepictionMatching2DStructure(
            molecule, reference, [(b, a) for a, b in core.items()]
        )
    else:
        _place(molecule)
    Chem.Kekulize(molecule)
    conformer = molecule.GetConformer()
    Chem.WedgeMolBonds(molecule, conformer)
    positions = [complex(x, -y) * PIXELS_PER_ANGSTROM for x, y, _ in conformer.GetPositions()]
    labels = [_label(atom, positions) for atom in molecule.GetAtoms()]
    strokes = [
        Stroke(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), segment)
        for bond in molecule.GetBonds()
        for segment in _segments(bond, positions, labels)
    ]
    return Depiction(
        source, positions, [atom.GetSymbol() for atom in molecule.GetAtoms()], labels, strokes, core
    )


def _place(molecule: Chem.Mol) -> None:
    rdDepictor.Compute2DCoords(molecule, useRingTemplates=True)
    rdDepictor.StraightenDepiction(molecule)


def _common_core(molecule: Chem.Mol, reference: Chem.Mol) -> dict[int, int]:
    found = rdFMCS.FindMCS([molecule, reference], timeout=1, ringMatchesRingOnly=True, completeRingsOnly=True)
    if found.numAtoms < max(2, min(molecule.GetNumAtoms(), reference.GetNumAtoms()) / 3):
        return {}
    own, theirs = (one.GetSubstructMatch(found.queryMol) for one in (molecule, reference))
    return dict(zip(own, theirs, strict=False))


def _label(atom: Chem.Atom, positions: list[complex]) -> str:
    """Nothing for a plain carbon; else the element, with its hydrogens on the side away from its bonds."""
    charge, isotope, count = atom.GetFormalCharge(), atom.GetIsotope(), atom.GetTotalNumHs()
    if atom.GetSymbol() == "C" and atom.GetDegree() and not (charge or isotope):
        return ""
    element: str = str(isotope or "").translate(SUPERSCRIPTS) + atom.GetSymbol()
    hydrogens = "" if count == 0 else "H" if count == 1 else f"H{count}".translate(SUBSCRIPTS)
    sign = "" if charge == 0 else f"{abs(charge) if abs(charge) > 1 else ''}{'+' if charge > 0 else '-'}"
    pull = sum(
        positions[other.GetIdx()].real - positions[atom.GetIdx()].real for other in atom.GetNeighbors()
    )
    hydrogens_first = (
        pull > 1 if atom.GetDegree() else element in ("O", "S", "F", "Cl", "Br", "I") and not charge
    )
    return (hydrogens + element if hydrogens_first else element + hydrogens) + sign.translate(SUPERSCRIPTS)


def _segments(bond: Chem.Bond, positions: list[complex], labels: list[str]) -> list[Segment]:
    begin, end = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()
    along = positions[end] - positions[begin]
    along /= abs(along) or 1
    across = 1j * along
    start = positions[begin] + along * _clearance(labels[begin], along)
    stop = positions[end] - along * _clearance(labels[end], along)

    def parallel(offset: float) -> Segment:
        return start + across * offset, stop + across * offset

    order = bond.GetBondTypeAsDouble()
    if order == 3:
        return [parallel(offset * 0.75) for offset in (-LINE_GAP, 0, LINE_GAP)]
    if order == 2:
        side = _inner_side(bond, positions, across)
        if side == 0:
            return [parallel(-LINE_GAP / 2.5), parallel(LINE_GAP / 2.5)]
        first, last = parallel(side * LINE_GAP)
        inset = 0.8 * LINE_GAP * along
        return [parallel(0), (first + inset * (not labels[begin]), last - inset * (not labels[end]))]
    flare = across * WEDGE_WIDTH
    if bond.GetBondDir() == Chem.BondDir.BEGINWEDGE:
        return [*((start, stop + flare * step / 2) for step in range(-2, 3)), (stop - flare, stop + flare)]
    if bond.GetBondDir() == Chem.BondDir.BEGINDASH:
        rungs = [(start + (stop - start) * step / 6, flare * (step + 1) / 6) for step in range(1, 7)]
        return [(centre - half, centre + half) for centre, half in rungs]
    return [parallel(0)]


def _clearance(label: str, along: complex) -> float:
    """How far short of an atom its bond stops. A long label needs more room sideways."""
    return LABEL_RADIUS + 3 * (len(label) - 1) * abs(along.real) if label else 0.0


def _inner_side(bond: Chem.Bond, positions: list[complex], across: complex) -> int:
    """The side of a double bond's second line: inside its ring, else by the substituents. 0 centres both."""
    atoms = bond.GetBeginAtom(), bond.GetEndAtom()
    info = bond.GetOwningMol().GetRingInfo()
    rings = [
        ring for ring, bonds in zip(info.AtomRings(), info.BondRings(), strict=True) if bond.GetIdx() in bonds
    ]
    if rings:
        molecule = bond.GetOwningMol()
        around = max(rings, key=lambda ring: sum(molecule.GetAtomWithIdx(i).GetIsAromatic() for i in ring))
    elif any(atom.GetDegree() == 1 for atom in atoms):
        return 0
    else:
        around = [other.GetIdx() for atom in atoms for other in atom.GetNeighbors()]
    lean = sum(((positions[i] - positions[atoms[0].GetIdx()]) / across).real for i in around)
    return 1 if lean >= 0 else -1


def search(molecules: Sequence[str | None], pattern: str) -> tuple[list[bool], str]:
    """Which molecules have the substructure, and how it was read if another reading would find others."""
    query = read_query(pattern)
    parsed = [smiles and _kept(smiles) for smiles in molecules]
    found, otherwise = (
        reading and [bool(molecule and molecule.HasSubstructMatch(reading)) for molecule in parsed]
        for reading in (query.pattern, query.other)
    )
    return found, "" if otherwise in (None, found) else query.note(sum(found), sum(otherwise))


_kept = lru_cache(maxsize=16_384)(_read)


def structure_svg(smiles: str, pattern: str = "") -> str | None:
    """A small line drawing, with the atoms that match `pattern` marked."""
    if (depiction := depict(smiles)) is None:
        return None
    places = depiction.positions
    molecule = _kept(smiles)
    marked = molecule.GetSubstructMatch(read_query(pattern).pattern) if molecule and pattern else ()
    xs, ys = [place.real for place in places], [place.imag for place in places]
    width, height = max(max(xs) - min(xs) + 70, 380), max(max(ys) - min(ys) + 40, 150)
    corner = f"{(max(xs) + min(xs) - width) / 2:.0f} {(max(ys) + min(ys) - height) / 2:.0f}"
    path = "".join(
        f"M{a.real:.0f} {a.imag:.0f}L{b.real:.0f} {b.imag:.0f}"
        for a, b in (s.segment for s in depiction.strokes)
    )
    parts = [
        *(f'<circle cx="{xs[atom]:.0f}" cy="{ys[atom]:.0f}" r="24" fill="#ffd98a"/>' for atom in marked),
        f'<path d="{path}" stroke="black" stroke-width="{max(width / 140, height / 56):.1f}"/>',
        *(
            f'<text x="{x:.0f}" y="{y + 9:.0f}">{label}</text>'
            for x, y, label in zip(xs, ys, depiction.labels, strict=True)
            if label
        ),
    ]
    font = 'font-size="25" font-family="sans-serif" text-anchor="middle"'
    frame = f'viewBox="{corner} {width:.0f} {height:.0f}" {font}'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>{"".join(parts)}</svg>'
