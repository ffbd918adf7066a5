"""Reads what a user types into a substructure search, which may be SMARTS or SMILES."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..errors import GlassgraphError


@dataclass(frozen=True)
class Query:
    """Both readings of the text, as RDKit patterns."""

    pattern: Any
    language: str
    other: Any = None
    """The reading that was not taken, for a text that is both SMARTS and SMILES."""

    def note(self, found: int, found_otherwise: int) -> str:
        """Says which reading was taken, for a search in which the two differ."""
        other = "SMILES" if self.language == "SMARTS" else "SMARTS"
        return f"Read as {self.language}, which finds {found:,}; as {other} it would find {found_otherwise:,}"


@lru_cache(maxsize=64)
def read_query(text: str) -> Query:
    """The text is SMARTS, unless as SMARTS it would not even find the molecule that it spells as SMILES.

    That is so for what RDKit rewrites on reading: a Kekulé ring, N(=O)=O, or a hydrogen written as an atom.
    """
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        smarts = Chem.MolFromSmarts(text)
        # RDKit makes this change too, but not where the nitro group is attached to nothing.
        charged = text.replace("N(=O)=O", "[N+](=O)[O-]")
        spelled = None if re.search(r"[*~,;!$&]|\[#", text) else Chem.MolFromSmiles(charged)
        smiles = spelled and _smiles_pattern(charged)
    if spelled and spelled.GetNumAtoms() and not (smarts and spelled.HasSubstructMatch(smarts)):
        return Query(smiles, "SMILES", smarts)
    if smarts is None or not smarts.GetNumAtoms():
        raise GlassgraphError(f"{text!r} is neither SMILES nor SMARTS. Try c1ccccc1 or [OX2H].")
    # A bracket atom such as [OH] is a radical in SMILES, which nobody means.
    is_radical = spelled and any(atom.GetNumRadicalElectrons() for atom in spelled.GetAtoms())
    return Query(smarts, "SMARTS", None if is_radical else smiles)


def _smiles_pattern(text: str) -> Any:
    """A hydrogen that is written out must be there, so that [OH] finds no ether."""
    from rdkit import Chem
    from rdkit.Chem import rdqueries

    options = Chem.SmilesParserParams()
    options.removeHs = options.sanitize = False
    pattern = Chem.RWMol(Chem.MolFromSmiles(text, options))
    written = [atom.GetNumExplicitHs() for atom in pattern.GetAtoms()]
    Chem.SanitizeMol(pattern)
    for at, count in enumerate(written):
        atom = pattern.GetAtomWithIdx(at)
        # An open valence is where the rest of the molecule goes, and no radical.
        atom.SetNumRadicalElectrons(0)
        if count:
            query = rdqueries.AtomNumEqualsQueryAtom(atom.GetAtomicNum())
            query.ExpandQuery(rdqueries.HCountEqualsQueryAtom(count))
            query.ExpandQuery(rdqueries.FormalChargeEqualsQueryAtom(atom.GetFormalCharge()))
            pattern.ReplaceAtom(at, query)
    return Chem.MergeQueryHs(pattern)
