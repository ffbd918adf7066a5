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
from .estimates import combined, interval
from .report import Chart, Report
from .sampling import Count, SampleSettings, explain_all, names_for, sample
from .study import Study

AROMATIC_RINGS = "aromatic rings"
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
    if case.level == "graph" and isinstance(getattr(case.graph(0), "smiles", None), str):
        return None
    return "needs molecules: graphs that each have a `smiles`, with the atoms in RDKit's order"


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


def _groups(smiles: str, graph: Any) -> Iterator[tuple[str, tuple[int, ...]]]:
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles)
    if molecule is not None and molecule.GetNumAtoms() != graph.num_nodes:
        molecule = Chem.AddHs(molecule)
    if molecule is None or molecule.GetNumAtoms() != graph.num_nodes or not _has_bonds(graph, molecule):
        raise GlassgraphError(
            f"The graph of {smiles!r} does not have that molecule's atoms in RDKit's order, so its groups "
            "cannot be found. Number the atoms as `Chem.MolFromSmiles` does."
        )
    for name, pattern in _patterns().items():
        yield from ((name, atoms) for atoms in molecule.GetSubstructMatches(pattern))
    for ring in molecule.GetRingInfo().AtomRings():
        if all(molecule.GetAtomWithIdx(atom).GetIsAromatic() for atom in ring):
            yield AROMATIC_RINGS, ring


def _has_bonds(graph: Any, molecule: Any) -> bool:
    from rdkit import Chem

    unjoined = Chem.GetAdjacencyMatrix(molecule)
    source, destination = to_array(graph.edge_index)
    unjoined[source, destination] = unjoined[destination, source] = 0
    return not unjoined.any()


def _dense(scores: Any, rows: int) -> Array:
    return np.zeros((rows, 0)) if scores is None else to_array(scores.to_dense())


def _entries(case: Case, explanation: Explanation) -> Iterator[Entry]:
    index, graph = explanation.index, case.graph(explanation.index)
    atoms = _dense(explanation.feature_scores, len(explanation.nodes))
    bonds = _dense(explanation.edge_feature_scores, len(explanation.edges))
    by_atom, by_bond, (source, destination) = atoms.sum(1), bonds.sum(1), to_array(explanation.edge_index)
    for name, members in _groups(index if isinstance(index, str) else graph.smiles, graph):
        inside = np.zeros(len(by_atom), dtype=bool)
        inside[list(members)] = True
        yield "groups", name, index, by_atom @ inside + by_bond @ (inside[source] & inside[destination])
    for table, given, totals in (
        ("atom_features", case.feature_names, atoms.sum(0)),
        ("bond_features", case.edge_feature_names, bonds.sum(0)),
    ):
        names = names_for(given, len(totals), "feature")
        yield from ((table, names[column], index, totals[column]) for column in np.flatnonzero(totals))
    sources = {"atoms": by_atom.sum(), "bonds": by_bond.sum()}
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
    towards = (case.unit or "the output") if not case.is_classification else None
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
