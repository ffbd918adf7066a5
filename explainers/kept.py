"""Turns a choice of messages to keep into scores, with what a reader needs to judge it."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ..engine.arrays import Array, to_array
from ..engine.field import Field
from ..engine.scores import Scores
from .objectives import likeness_of


def _on_kept_path(field: Field, kept: Array) -> Array:
    """The kept messages from which kept messages, and nodes' own states, lead on to the output."""
    if not field.task.is_about_nodes:
        return kept
    on_path, needed = np.zeros_like(kept), np.zeros(len(field.nodes), dtype=bool)
    needed[field.nodes.searchsorted(field.focus.ravel())] = True
    needed[field.directions[-1][2]] = True
    for layer, (edges, senders, receivers) in reversed(list(enumerate(field.directions))):
        arrives = kept[layer, edges] & needed[receivers]
        on_path[layer, edges[arrives]] = needed[senders[arrives]] = True
    return on_path


def kept_scores(field: Field, kept: Array, masked: Tensor, **tables: Array) -> Scores:
    """`kept` and `tables` are layers × edges, and `masked` has each target's outputs under that mask."""
    agrees = likeness_of(field).agrees(torch.from_numpy(field.outputs), masked.cpu()).tolist()
    explained = (to_array(masked) * to_array(field.direction)).sum(1).tolist()
    tables = {name: table.astype(field.output.dtype) for name, table in tables.items()}
    tables["on_kept_path"] = _on_kept_path(field, kept)
    details = [
        {
            "agrees": agrees[copy],
            "masked_output": explained[copy],
            **{name: torch.from_numpy(table[:, start:stop].copy()) for name, table in tables.items()},
        }
        for copy, (start, stop) in enumerate(pairwise(field.bounds(field.edges)))
    ]
    return Scores(edge_scores=kept.any(0), layer_edge_scores=kept, details=details)
