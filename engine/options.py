"""Checks the options that say how a model is run."""

from typing import Any

import numpy as np
import torch

from ..errors import GlassgraphError
from .runner import Rescaling


def chosen_device(device: str | torch.device | None) -> torch.device:
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        return torch.empty(0, device=chosen).device
    except (RuntimeError, AssertionError) as error:
        raise GlassgraphError(
            f"The device {device!r} cannot be used ({error}). Leave it out, or use 'cpu'."
        ) from None


def rescaling(scale: Any, offset: Any, classifies: bool) -> Rescaling:
    scales, offsets = (np.asarray(given, dtype=float).ravel() for given in (scale, offset))
    if (scales == 1).all() and not offsets.any():
        return None
    if classifies or not (np.isfinite(scales).all() and np.isfinite(offsets).all() and scales.all()):
        raise GlassgraphError(
            "`scale` and `offset` are for a regression: finite numbers, with no scale of 0."
        )
    return scales.tolist(), offsets.tolist()
