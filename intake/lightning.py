"""The tensors of a Lightning checkpoint whose hyper-parameters are pickled objects.

Such a file names classes of its author's, which `torch.load` must either refuse or call. Here no name in the
file is ever imported. A few names stand for this module's own tensor builders, and all others for a dummy.
"""

import io
import pickle
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any
from zipfile import ZipFile

import torch
from torch import Tensor

from ..graphs.file import File

_DTYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _Dummy:
    """Takes whatever a pickle does to an object, and keeps nothing."""

    def _ignore(self, *arguments: Any, **keywords: Any) -> None:
        pass

    __init__ = __call__ = __setstate__ = __setitem__ = append = extend = add = _ignore


class _TensorsOnly(pickle.Unpickler):
    def __init__(self, archive: ZipFile) -> None:
        [name] = (name for name in archive.namelist() if PurePosixPath(name).parts[1:] == ("data.pkl",))
        super().__init__(io.BytesIO(archive.read(name)))
        self._archive, self._folder = archive, name.removesuffix(".pkl")
        self._storages: dict[str, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        # Functions and dummies are made anew, because a pickle can set attributes on what it is given.
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, size, stride, *_: torch.as_strided(storage, size, stride, offset)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        return _DTYPES[name] if module == "torch" and name in _DTYPES else type("Dummy", (_Dummy,), {})

    def persistent_load(self, pid: Any) -> Tensor:
        _, dtype, key, *_ = pid
        if key not in self._storages:
            content = bytearray(self._archive.read(f"{self._folder}/{key}"))
            self._storages[key] = (
                torch.frombuffer(content, dtype=dtype)
                if content
                else torch.empty(0, dtype=dtype, device="cpu")
            )
        return self._storages[key]


def lightning_weights(file: File) -> dict[str, Tensor] | None:
    """The checkpoint's `state_dict`, or None if the file is no such checkpoint."""
    try:
        content = _TensorsOnly(file.archive()).load()
    except Exception:  # A damaged pickle can raise nearly anything.
        return None
    weights = content.get("state_dict") if isinstance(content, Mapping) else None
    if not isinstance(weights, Mapping):
        return None
    return {str(name): value for name, value in weights.items() if isinstance(value, Tensor)} or None
