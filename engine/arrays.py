"""Integer bookkeeping. It stays in NumPy, which is several times faster than torch on short arrays."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]

# A key packs (copy, row) into one integer, so that many targets' fields are cut in the same few calls.
ROW_BITS = 32
# As arrays, which NumPy need not convert at each use.
ROW_MASK, COPY_MASK = np.array((1 << ROW_BITS) - 1), np.array(-1 << ROW_BITS)
EMPTY: Array = np.empty(0, dtype=np.int64)
_CPU = torch.device("cpu")
_LEAST = np.array([np.iinfo(np.int64).min])


def rows_of(keys: Array) -> Array:
    rows: Array = keys & ROW_MASK
    return rows


def copies_of(keys: Array) -> Array:
    return keys >> ROW_BITS


def with_rows(keys: Array, rows: Array) -> Array:
    """Keys for other `rows` in the same copies."""
    moved: Array = (keys & COPY_MASK) | rows
    return moved


def distinct(*arrays: Array) -> Array:
    """The sorted union. `np.unique` hashes, which is slower at every size met here."""
    values = np.concatenate((_LEAST, *arrays))
    values.sort()
    rest = values[1:]
    found: Array = rest[rest != values[:-1]]
    return found


def ranges(starts: Array, counts: Array) -> Array:
    """`arange(start, start + count)` for each pair, joined."""
    shifts = (starts - counts.cumsum() + counts).repeat(counts)
    joined: Array = shifts + np.arange(len(shifts))
    return joined


def to_array(tensor: Tensor) -> Array:
    return tensor.numpy(force=True)


def to_tensor(array: Array, device: torch.device) -> Tensor:
    return torch.from_numpy(array) if device == _CPU else torch.from_numpy(array).to(device)
