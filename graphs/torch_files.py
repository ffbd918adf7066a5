"""What `torch.save` wrote, opened with `weights_only=True`: tensors, NumPy values and PyG's data."""

import argparse
import collections
import io
import pathlib
import re
import threading
import warnings
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import BaseStorage, EdgeStorage, GlobalStorage, NodeStorage

from ..errors import GlassgraphError
from .file import File

_NUMPY_BUILDERS: list[Any] = [np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]]
_PLAIN_VALUES: list[Any] = [
    *_NUMPY_BUILDERS,
    # Their names in files that NumPy 1 wrote.
    *((builder, f"numpy.core.multiarray.{builder.__name__}") for builder in _NUMPY_BUILDERS),
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdUS"},
    *(np.dtype, np.ndarray, argparse.Namespace, collections.defaultdict, dict, list, int, float),
    *(pathlib.PosixPath, Data, HeteroData, DataEdgeAttr, DataTensorAttr),
    *(BaseStorage, EdgeStorage, GlobalStorage, NodeStorage),
]
# torch keeps one list of allowed classes for the whole process.
_ALLOWING = threading.Lock()


def unpickle_safely(file: File, remedy: str) -> Any:
    if file.uploaded:
        raise GlassgraphError(
            f"{file.name} is a pickle, and an upload is never unpickled. Save its arrays with numpy.savez, "
            "or give the file to `glassgraph train`."
        )
    if file.content.startswith(b"PK"):
        file.archive()
    with _ALLOWING, warnings.catch_warnings(action="ignore"):
        # Leaving the context would also take away what the user's own code has allowed.
        allowed = torch.serialization.get_safe_globals()
        try:
            with torch.serialization.safe_globals([kind for kind in _PLAIN_VALUES if kind not in allowed]):
                return torch.load(io.BytesIO(file.content), map_location="cpu", weights_only=True)
        except Exception as error:  # A damaged pickle can raise nearly anything.
            if found := re.search(r"GLOBAL (\S+)", str(error)):
                raise GlassgraphError(
                    f"{file.name} holds a pickled {found[1]}, and opening that could run code. {remedy}"
                ) from None
            raise GlassgraphError(
                f"{file.name} is damaged, or torch.save did not write it. {remedy}"
            ) from error
