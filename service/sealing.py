"""Values as bytes that are unpickled only if they are intact, under their own name, and ours."""

import hmac
import io
import pickle
from typing import Any

import torch
from torch import Tensor

SEAL_BYTES = 32
_NUMPY_TYPES = (torch.float32, torch.float64, torch.int32, torch.int64, torch.bool)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """torch's own way is slow, takes the whole of a sliced tensor, and never frees a sparse one."""
        if type(value) is Tensor and value.layout is torch.sparse_coo:
            return _sparse, (value._indices(), value._values(), tuple(value.shape), value.is_coalesced())
        if (
            type(value) is Tensor
            and value.is_cpu
            and value.layout is torch.strided
            and value.dtype in _NUMPY_TYPES
            and value.numel()
        ):
            return torch.from_numpy, (value.numpy(force=True),)
        return NotImplemented


def _sparse(indices: Tensor, values: Tensor, shape: tuple[int, ...], is_coalesced: bool) -> Tensor:
    return torch.sparse_coo_tensor(indices, values, shape, is_coalesced=is_coalesced, check_invariants=False)


def pack(value: object) -> bytes:
    packed = io.BytesIO()
    _Pickler(packed, pickle.HIGHEST_PROTOCOL).dump(value)
    return packed.getvalue()


def seal(secret: bytes, name: str, content: bytes) -> bytes:
    return _signature(secret, name, content) + content


def unseal(secret: bytes, name: str, sealed: bytes) -> bytes | None:
    content = sealed[SEAL_BYTES:]
    return content if hmac.compare_digest(sealed[:SEAL_BYTES], _signature(secret, name, content)) else None


def _signature(secret: bytes, name: str, content: bytes) -> bytes:
    return hmac.digest(hmac.digest(secret, name.encode(), "sha256"), content, "sha256")
