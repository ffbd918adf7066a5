"""Relevance by functional group, atom feature and bond feature (Baldassarre & Azizpour 2019)."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field as setting

from ..case import Case
from ..engine.arrays import Array, to_array
from ..engine.field import Progress
from ..errors import GlassgraphError
from ..explanation import Explanation
from ..graphs.atom_matching import match_atoms
from .estimates import combined, interval
from .report import Chart, Report
from .sampling import Count, SampleSettings, explain_all, sample
from .study import Study

AROMATIC_RINGS = "aromatic rings"
_UNMATCHED = "unmatched"
_MOST_CHARTED = 24
_KINDS = {"groups": "group", "atom_features": "feature", "bond_features": "feature"}

Entry = tuple[str, str, Any, float]
"""A table, one of its names, a molecule, and the relevance of one occurrence there."""


class ChemistrySettings(SampleSettings):
    split: str | None = setting("all", description='A split, or "all".')
    count: Count = 2000
    molecule: str | None = setting(
        None, description="One molecule, by number or SMILES, in place of a sample."
    )
    method: Literal["lrp", "integrated_gradients", "gradient_x_input"] = setting(
        "lrp", description="A method whose scores are shares of the output."
    )
    target: str | None = setting(
        None, description="The class or output that every molecule is explained for. By default the last."
    )
    least: int = setting(
        10, ge=1, description="In a sample, chart only groups that this many molecules have."
    )


def _molecules(case: Case) -> str | None:
    if case.task.level == "graph" and isinstance(getattr(case.graph(0), "smiles", None), str):
        return None
    return "needs molecules: graphs that each have a `smiles`"


@cache
def _patterns() -> dict[str, Any]:
    """RDKit's fragment descriptors by description, up to its sites of metabolism, which are no groups."""
    from rdkit import Chem, RDConfig

    text = (Path(RDConfig.RDDataDir) / "FragmentDescriptors.csv").read_text(encoding="utf-8")
    rows = [
        line.split("\t") for line in text.partition("# Topliss")[0].splitlines() if line.startswith("fr_")
    ]
    return {
        re.sub(r'^"(Number of )?|(  .*)?"$', "", words): Chem.MolFromSmarts(smarts)
        for _, words, smarts, *_ in rows
    }


def _groups(molecule: Any) -> Iterator[tuple[str, list[int]]]:
    """A hydrogen that is a node goes with its atom, just as one that is only counted there."""
    from rdkit import Chem

    heavy, nodes = molecule, [[atom] for atom in range(molecule.GetNumAtoms())]
    if molecule.GetNumHeavyAtoms() < molecule.GetNumAtoms():
        # The patterns count neighbours, and expect the hydrogens to be implicit.
        marked = Chem.Mol(molecule)
        for atom in marked.GetAtoms():
            atom.SetIntProp("node", atom.GetIdx())
            nodes[atom.GetIdx()] += [
                other.GetIdx() for other in atom.GetNeighbors() if other.GetAtomicNum() == 1
            ]
        heavy = Chem.RemoveAllHs(marked)
        nodes = [nodes[atom.GetIntProp("node")] for atom in heavy.GetAtoms()]
    found = [
        (name, atoms) for name, pattern in _patterns().items() for atoms in heavy.GetSubstructMatches(pattern)
    ]
    for ring in heavy.GetRingInfo().AtomRings():
        if all(heavy.GetAtomWithIdx(atom).GetIsAromatic() for atom in ring):
            found.append((AROMATIC_RINGS, ring))
    for name, atoms in found:
        yield name, [node for atom in atoms for node in nodes[atom]]


def _dense(scores: Any, rows: int) -> Array:
    return np.zeros((rows, 0)) if scores is None else to_array(scores.to_dense())


def _entries(case: Case, explanation: Explanation) -> Iterator[Entry]:
    index, match = explanation.index, match_atoms(case, explanation.index)
    atoms = _dense(explanation.feature_scores, len(explanation.nodes))
    bonds = _dense(explanation.edge_feature_scores, len(explanation.edges))
    by_atom, by_bond, (source, destination) = atoms.sum(1), bonds.sum(1), to_array(explanation.edge_index)
    if explanation.feature_scores is None and explanation.node_scores is not None:
        by_atom = to_array(explanation.node_scores)
    if match is None or match.molecule is None:
        yield _UNMATCHED, match.reason if match else "it has no SMILES", index, 0.0
    else:
        nodes = to_array(explanation.nodes)
        for name, members in _groups(match.molecule):
            inside = np.zeros(match.molecule.GetNumAtoms(), dtype=bool)
            inside[members] = True
            relevance = by_atom @ inside[nodes] + by_bond @ (inside[source] & inside[destination])
            yield "groups", name, index, relevance
    for table, names, totals in (
        ("atom_features", case.feature_columns("node"), atoms.sum(0)),
        ("bond_features", case.feature_columns("edge"), bonds.sum(0)),
    ):
        yield from ((table, names[column], index, totals[column]) for column in np.flatnonzero(totals))
    sources = {"atoms": by_atom.sum(), "bonds": by_bond.sum()}
    if explanation.graph_feature_scores is not None:
        sources["features of the whole molecule"] = to_array(explanation.graph_feature_scores).sum()
    sources["biases and the rest"] = explanation.output - sum(sources.values())
    yield from (("sources", name, index, amount) for name, amount in sources.items())


def _items(case: Case, settings: ChemistrySettings) -> list[Any]:
    if settings.molecule is None:
        return sample(case, settings)
    text = settings.molecule.strip()
    index = int(text) if text.isdecimal() else text
    case.graph(index)
    return [index]


def _target(case: Case, settings: ChemistrySettings) -> int | str:
    given = settings.target or str(len(case.class_names) - 1)
    return int(given) if given.isdecimal() else given


def _work(case: Case, settings: ChemistrySettings, indices: list[Any], progress: Progress) -> list[Entry]:
    explanations = explain_all(case, indices, settings.method, progress, target=_target(case, settings))
    return [entry for explanation in explanations for entry in _entries(case, explanation)]


def _summaries(entries: pd.DataFrame, kind: str) -> tuple[pd.DataFrame, list[list[Any]]]:
    """Occurrences within a molecule are not independent, so the interval resamples whole molecules."""
    sums = entries.groupby(["name", "index"], sort=False)["relevance"].agg(["sum", "size"]).reset_index()
    rows = []
    for name, part in sums.groupby("name", sort=False):
        mean = combined("relevance", np.divide, part["sum"], part["size"])
        counts = {"molecules": len(part), "occurrences": part["size"].sum()}
        strongest = list(part.sort_values("sum", key=abs, ascending=False)["index"])
        rows.append(({kind: name} | mean | counts, strongest))
    rows.sort(key=lambda row: -row[0]["relevance"])
    return pd.DataFrame([row for row, _ in rows]), [strongest for _, strongest in rows]


def _conclude(case: Case, settings: ChemistrySettings, parts: list[list[Entry]]) -> Report:
    entries = pd.DataFrame(
        [e for part in parts for e in part], columns=["table", "name", "index", "relevance"]
    )
    count, tables, behind, charts = entries["index"].nunique(), {}, {}, []
    unmatched = entries[entries["table"] == _UNMATCHED]
    example = "".join(
        f"molecule {index}, {why}" for index, why in unmatched[["index", "name"]].to_numpy()[:1]
    )
    if len(unmatched) == count:
        raise GlassgraphError(
            f"The nodes cannot be tied to atoms, so no group can be found: for {example}. "
            "Give each graph its own molecule's `smiles`, and the element as a feature."
        )
    least = min(settings.least, max(count // 20, 1))
    for table, kind in (*_KINDS.items(), ("sources", "source")):
        if (entries["table"] == table).any():
            frame, behind[table] = _summaries(entries[entries["table"] == table], kind)
            common = frame["molecules"].where(frame["molecules"] >= least).nlargest(_MOST_CHARTED).dropna()
            tables[table] = frame.assign(charted=frame.index.isin(common.index))
            title = f"By {table.replace('_', ' ')[:-1]}"
            note = "For one occurrence: its atoms and the bonds between them." if table == "groups" else ""
            charts.append(Chart("bars", title, table, kind, "relevance", where={"charted": True}, note=note))
    target = _target(case, settings)
    is_only_value = not case.task.has_probabilities and len(case.class_names) == 1
    towards = (case.unit or "the output") if is_only_value else None
    towards = towards or repr(case.class_names[target] if isinstance(target, int) else target)
    findings = [f"Relevance for {towards}, by {settings.method}, in {count:,} molecule{'s' * (count != 1)}."]
    if "groups" in tables and not (shown := tables["groups"].query("charted")).empty:
        for words, rows in (
            ("Raising it most", shown[shown["relevance"] > 0]),
            ("Lowering it most", shown[shown["relevance"] < 0][::-1]),
        ):
            if named := [
                f"{row['group']} {interval(row, 'relevance')}" for row in rows[:3].to_dict("records")
            ]:
                findings.append(f"{words}: {'; '.join(named)}.")
    else:
        findings.append("None of RDKit's functional groups is common here.")
    if len(unmatched):
        findings.append(
            f"The groups leave out {len(unmatched):,} whose nodes cannot be tied to atoms: for {example}."
        )
    return Report(findings, tables, charts, behind)


CHEMISTRY = Study(
    name="chemistry",
    title="Functional groups",
    question="Which groups, and which atom and bond features, raise or lower the prediction?",
    paper="Baldassarre & Azizpour 2019",
    settings=ChemistrySettings,
    tables={
        "groups": "The mean relevance of one occurrence of each of RDKit's groups. Groups overlap.",
        "atom_features": "Each atom feature's relevance in a molecule that has it.",
        "bond_features": "Each bond feature's relevance in a molecule that has it.",
        "sources": "How much of the output the atoms and bonds hold, and how much is left to the biases.",
    },
    needs=(_molecules,),
    items=_items,
    work=_work,
    conclude=_conclude,
)
