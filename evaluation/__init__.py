"""Questions about one explanation or one prediction."""

from .curves import Curve, deletion_curve
from .ratios import contribution_ratios
from .verdict import Verdict, verdicts

__all__ = ["Curve", "Verdict", "contribution_ratios", "deletion_curve", "verdicts"]
