"""Questions about one explanation or one prediction."""

from .curves import Curve, deletion_curve
from .ratios import contribution_ratios

__all__ = ["Curve", "contribution_ratios", "deletion_curve"]
