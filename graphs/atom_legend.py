"""What the columns of an unknown featuriser say about an atom, learned from its own molecules.

The bonds alone already tell what most nodes are. A column whose value at those nodes follows from one
property, such as the element or the number of hydrogens, then tells the other nodes apart.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .isomorphism import Ids, colours_of, is_balanced, refine
from .molecule_forms import ELEMENT, Form, Values

# A few molecules may be listed with the wrong SMILES, or have an isotope where a column holds the mass.
_MOST_EXCEPTIONS = 0.1
# With fewer molecules, a column can follow the element by chance.
_LEAST_TO_CONTRADICT = 8


@dataclass(frozen=True)
class Pairing:
    """A graph beside a molecule that has the same bonds. See `isomorphism` for the numbering."""

    form: Form
    tables: dict[str, Values]
    pairs: Ids
    colours: Ids

    def settled(self, values: Sequence[Any]) -> dict[int, Any]:
        """The nodes whose candidate atoms all have one value, with that value."""
        nodes, atoms = self.colours.reshape(2, -1).tolist()
        seen: dict[int, set[Any]] = {}
        for colour, value in zip(atoms, values, strict=True):
            seen.setdefault(colour, set()).add(value)
        return {node: next(iter(seen[colour])) for node, colour in enumerate(nodes) if len(seen[colour]) == 1}

    def settles(self, values: Sequence[Any]) -> bool:
        return len(self.settled(values)) == len(values)

    def narrowed(self, clue: Values) -> "Pairing | None":
        """With only the matches that keep the rows of `clue`, or None if there are none."""
        colours = refine(colours_of(self.colours, clue), self.pairs)
        return replace(self, colours=colours) if is_balanced(colours) else None


@dataclass(frozen=True)
class _Law:
    """The value of some columns of one attribute, for each value of a property that has been seen."""

    fact: str
    attribute: str
    width: int
    columns: Ids
    rows: dict[Any, Values]

    @cached_property
    def shown(self) -> Any:
        """The other columns were zero wherever they could be checked."""
        return np.any(list(self.rows.values()), axis=0)


class Legend:
    def __init__(self, sample: Sequence[Pairing], feature_names: Sequence[str] = ()) -> None:
        self._names = feature_names
        self._laws: dict[str, list[_Law]] = {}
        stated = (pairing.narrowed(self.stated(pairing.form, pairing.tables)) for pairing in sample)
        self.sample = [pairing for pairing in stated if pairing]
        # What a first round learns settles more nodes, such as a fluorine among hydrogens, for the second.
        self.sample = [one.narrowed(self._read(one, ELEMENT, shown=True)) or one for one in self.sample]
        self._laws = {}

    def stated(self, form: Form, tables: dict[str, Values]) -> Values:
        """The columns that give the element outright, as atomic numbers or under a name such as "is O".

        The rows are the nodes' values, followed by the values that the atoms should have.
        """
        from rdkit import Chem

        elements = np.array(form.facts[ELEMENT], dtype=float)
        found = [np.zeros(2 * form.size)]
        for name, table in tables.items():
            # OGB counts from hydrogen as 0.
            for expected in (elements, elements - 1):
                fitting = (np.sort(table, axis=0) == np.sort(expected)[:, None]).all(0)
                # Small numbers could as well be counts, and small molecules match them by chance.
                if fitting.any() and expected.max() > 4:
                    found.append(np.append(table[:, fitting.argmax()], expected))
                    break
            else:
                if name == "z" and table.shape[1] == 1 and table.min() >= 1 and 6 in table:
                    found.append(np.append(table[:, 0], elements))
        if "x" in tables and tables["x"].shape[1] == len(self._names):
            for number in set(form.facts[ELEMENT]):
                name = f"is {Chem.GetPeriodicTable().GetElementSymbol(number)}"
                if name in self._names:
                    column = tables["x"][:, list(self._names).index(name)]
                    found.append(np.append(column > 0, elements == number))
        return np.column_stack(found)

    def clues(self, pairing: Pairing) -> Iterator[Values]:
        """What the learned columns say, in the form of `stated`, with the best evidence first."""
        yield self._read(pairing, ELEMENT, shown=True)
        yield from (self._read(pairing, fact, shown=True) for fact in pairing.form.facts if fact != ELEMENT)
        yield self._read(pairing, ELEMENT, shown=False)

    def contradicts(self, pairing: Pairing) -> bool:
        """Whether the nodes are plainly other elements than the molecule has."""
        elements = pairing.form.facts[ELEMENT]
        if len(self.sample) < _LEAST_TO_CONTRADICT:
            return False
        for law in self._applicable(pairing, ELEMENT):
            if all(element in law.rows for element in elements):
                expected = np.array([law.rows[element] for element in elements])
                given = pairing.tables[law.attribute][:, law.columns]
                known = {row.tobytes() for row in law.rows.values()}
                colours = colours_of(np.vstack([given, expected]))
                if all(row.tobytes() in known for row in given) and not is_balanced(colours):
                    return True
        return False

    def _read(self, pairing: Pairing, fact: str, shown: bool) -> Values:
        values = pairing.form.facts[fact]
        found = [np.zeros(2 * len(values))]
        for law in self._applicable(pairing, fact):
            unseen = np.array([value not in law.rows for value in values])
            blank = np.zeros(len(law.columns))
            expected = np.array([law.rows.get(value, blank) for value in values])
            given = pairing.tables[law.attribute][:, law.columns]
            for column in np.flatnonzero((law.shown == shown) & (given != given[0]).any(0)):
                left = Counter(given[:, column].tolist()) - Counter(expected[~unseen, column].tolist())
                # Values that the sample lacks take what is left over, if that is one number.
                if len(left) <= 1 and left.total() == unseen.sum():
                    expected[unseen, column] = next(iter(left), 0)
                    found.append(np.append(given[:, column], expected[:, column]))
        return np.column_stack(found)

    def _applicable(self, pairing: Pairing, fact: str) -> list[_Law]:
        if fact not in self._laws:
            self._laws[fact] = list(self._learn(fact))
        return [
            law
            for law in self._laws[fact]
            if law.attribute in pairing.tables and pairing.tables[law.attribute].shape[1] == law.width
        ]

    def _learn(self, fact: str) -> Iterator[_Law]:
        settled = [pairing.settled(pairing.form.facts[fact]) for pairing in self.sample]
        for attribute, width in _widths(self.sample).items():
            parts = [
                (pairing.tables[attribute][list(nodes)], list(nodes.values()))
                for pairing, nodes in zip(self.sample, settled, strict=True)
                if nodes and attribute in pairing.tables and pairing.tables[attribute].shape[1] == width
            ]
            groups: dict[Any, list[Values]] = {}
            for rows, values in parts:
                for row, value in zip(rows, values, strict=True):
                    groups.setdefault(value, []).append(row)
            if not groups:
                continue
            usual = {value: np.sort(rows, axis=0)[len(rows) // 2] for value, rows in groups.items()}
            exceptions = np.sum([(rows != [usual[v] for v in values]).any(0) for rows, values in parts], 0)
            # A column that is rarely set would otherwise pass as a constant with exceptions.
            varies = np.ptp(list(usual.values()), axis=0) > 0
            columns = np.flatnonzero(exceptions <= varies * _MOST_EXCEPTIONS * len(parts))
            if len(columns):
                yield _Law(
                    fact, attribute, width, columns, {value: row[columns] for value, row in usual.items()}
                )


def _widths(sample: Sequence[Pairing]) -> dict[str, int]:
    """The attributes of the sample, with the widths that they have in its first graph that has them."""
    return {name: table.shape[1] for pairing in reversed(sample) for name, table in pairing.tables.items()}
