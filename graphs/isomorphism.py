"""Matches two undirected graphs with coloured nodes, by colour refinement and individualisation.

The two graphs are handled as one: nodes 0 to n - 1 are the first graph's, and n to 2n - 1 the second's.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]

# Refinement leaves almost no wrong choice open, so a search that backtracks this often has no end in sight.
_MOST_DEAD_ENDS = 200


def colours_of(*columns: NDArray[np.generic]) -> Ids:
    """One number for each distinct row of the arrays, which are set side by side."""
    # Adding zero turns -0.0 into 0.0.
    rows = np.column_stack(columns).astype(np.float64) + 0.0
    known: dict[bytes, int] = {}
    return np.array([known.setdefault(row.tobytes(), len(known)) for row in rows], dtype=np.int64)


def refine(colours: Ids, pairs: Ids) -> Ids:
    """Splits the colours until all nodes of one colour have the same colours around them."""
    senders, receivers = np.concatenate([pairs, pairs[:, ::-1]]).T
    count = 0
    while True:
        distinct, colours = np.unique(colours, return_inverse=True)
        if len(distinct) == count:
            return colours
        count = len(distinct)
        # A sum of random numbers stands for the multiset of the neighbours' colours.
        own, sent = np.random.default_rng(0).integers(2**50, size=(2, count))
        around = own[colours]
        np.add.at(around, receivers, sent[colours[senders]])
        colours = around


def is_balanced(colours: Ids) -> bool:
    """Whether both graphs have as many nodes of each colour."""
    first, second = np.sort(colours.reshape(2, -1))
    return bool((first == second).all())


def isomorphism(colours: Ids, pairs: Ids) -> Ids | None:
    """For each node of the first graph, its number within the second. The identity is preferred."""
    size = len(colours) // 2
    if fits(np.arange(size), colours, pairs):
        return np.arange(size)
    choices, dead_ends = [iter([refine(colours, pairs)])], 0
    while choices and dead_ends < _MOST_DEAD_ENDS:
        chosen = next(choices[-1], None)
        if chosen is None:
            choices.pop()
        elif not is_balanced(chosen):
            dead_ends += 1
        else:
            first, second = np.argsort(chosen.reshape(2, -1), kind="stable")
            order: Ids = second[first.argsort()]
            if fits(order, chosen, pairs):
                return order
            choices.append(_individualised(chosen, pairs))
    return None


def fits(order: Ids, colours: Ids, pairs: Ids) -> bool:
    """Whether sending each node i of the first graph to `order[i]` keeps the colours and the edges."""
    size = len(order)
    in_first = pairs[:, 0] < size
    sent, second = (
        np.sort(np.sort(ends) @ [size, 1]) for ends in (order[pairs[in_first]], pairs[~in_first] - size)
    )
    return np.array_equal(sent, second) and np.array_equal(colours[:size], colours[size + order])


def _individualised(colours: Ids, pairs: Ids) -> Iterator[Ids]:
    """Ties one node that is still open to each of its candidates in turn."""
    size = len(colours) // 2
    # Nodes with one neighbour are tied by that neighbour, so they come last.
    degrees = np.bincount(pairs.ravel(), minlength=len(colours))[:size]
    undecided = np.flatnonzero(np.bincount(colours)[colours[:size]] > 2)
    if len(undecided):
        node = undecided[degrees[undecided].argmax()]
        for candidate in size + np.flatnonzero(colours[size:] == colours[node]):
            tied = colours.copy()
            tied[[node, candidate]] = len(colours)
            yield refine(tied, pairs)
