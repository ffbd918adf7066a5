"""Integer bookkeeping. It stays in NumPy, which is several times faster than torch on short arrays."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]

# A key packs (copy, row) into one integer, so that many targets' fields are cut in the same few calls.
ROW_BITS = 32
ROW_MASK = (1 << ROW_BITS) - 1
EMPTY: Array = np.empty(0, dtype=np.int64)


def rows_of(keys: Array) -> Array:
    return keys & ROW_MASK


def copies_of(keys: Array) -> Array:
    return keys >> ROW_BITS


def with_rows(keys: Array, rows: Array) -> Array:
    """Keys for other `rows` in the same copies."""
    moved: Array = (keys & ~ROW_MASK) | rows
    return moved


def distinct(*arrays: Array) -> Array:
    """The sorted union. `np.unique` hashes, which is slower at every size met here."""
    values = np.concatenate(arrays)
    values.sort()
    first = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=first[1:])
    return values[first]


def ranges(starts: Array, counts: Array) -> Array:
    """`arange(start, start + count)` for each pair, joined."""
    shifts = (starts - counts.cumsum() + counts).repeat(counts)
    joined: Array = shifts + np.arange(len(shifts))
    return joined


def to_array(tensor: Tensor) -> Array:
    return tensor.numpy(force=True)


def to_tensor(array: Array, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device)
