"""Questions about a whole data set: `run(case, "scoreboard", count=100)`."""

from typing import Any

from ..case import Case
from ..engine.field import Progress
from ..errors import unknown
from .chemistry import CHEMISTRY
from .class_features import CLASS_FEATURES
from .contributions import CONTRIBUTIONS
from .gate_usage import GATE_USAGE
from .infection import INFECTION
from .latent_attention import LATENT_ATTENTION
from .outbreak import OUTBREAK
from .predictions import PREDICTIONS
from .report import Chart, Report
from .scoreboard import SCOREBOARD
from .study import Study, StudySettings

__all__ = ["STUDIES", "Chart", "Report", "Study", "StudySettings", "applicable", "find", "run"]

STUDIES = {
    study.name: study
    for study in (
        SCOREBOARD,
        PREDICTIONS,
        CLASS_FEATURES,
        CONTRIBUTIONS,
        LATENT_ATTENTION,
        GATE_USAGE,
        CHEMISTRY,
        INFECTION,
        OUTBREAK,
    )
}


def find(name: str) -> Study:
    if not isinstance(name, str) or name not in STUDIES:
        raise unknown("study", name, STUDIES)
    return STUDIES[name]


def applicable(case: Case) -> dict[str, str | None]:
    """Each study, with None if it applies to the case, and else what it needs."""
    return {name: study.obstacle(case) for name, study in STUDIES.items()}


def run(case: Case, name: str, /, *, progress: Progress | None = None, **settings: Any) -> Report:
    """`progress(fraction)` is called between steps, and may raise to cancel."""
    study = find(name)
    configured = study.configure(settings)
    [part] = study.split(case, configured)
    return study.merge(case, configured, [study.measure(case, configured, part, progress)])
