"""Studies as jobs: cached, and spread over the workers that there are."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..case import Case
from ..errors import GlassgraphError
from ..studies import Report, StudySettings, find, targets
from .cache import cache_key
from .indices import Index, format_index, name_of, title_of
from .jobs import Job, Task
from .jobs import Report as Progress
from .results import method_stamp
from .service import Service
from .workers import run_here

MOST_LISTED = 120
_PATIENCE_SECONDS = 5


def _measure(name: str, settings: StudySettings, part: list[Any], case: Case, progress: Progress) -> Any:
    return find(name).measure(case, settings, part, progress)


def start(service: Service, case_name: str, study_name: str, given: Mapping[str, Any]) -> Job[Report]:
    case, study = service.cases.open(case_name), find(study_name)
    settings = study.configure(given)
    study.require(case)
    stamps = [method_stamp(case, method) for method in study.methods(case, settings)]
    # The fingerprint holds none of the words that a report uses, nor the splits.
    key = cache_key(
        case.fingerprint,
        "study",
        name=study.name,
        task=case.task,
        settings=settings.model_dump(mode="json"),
        methods=stamps,
        words=repr(
            [
                case.name,
                case.class_names,
                case.feature_names,
                case.edge_feature_names,
                case.graph_feature_names,
                case.unit,
            ]
        ),
        splits={split: case.indices(split) for split in case.splits},
    )
    label = f"{study.name} of {case.name}"

    def compute(progress: Progress) -> Report:
        # No worker knows a user's own method.
        is_local = any(registration for _, registration, *_ in stamps)
        parts = study.split(case, settings, 1 if is_local else service.workers.count(case))
        work = [partial(_measure, study.name, settings, part) for part in parts]
        if is_local:
            return study.merge(case, settings, [run_here(case, work[0], progress, label)])
        return study.merge(case, settings, service.workers.map(case, work, progress, label))

    cache = service.results.cache
    # One that is ready need not wait behind those that are not.
    priority: Any = "click" if cache.has(key) else "long"
    return service.jobs.submit(
        Task(lambda progress: cache.fetch(key, lambda: compute(progress)), key, priority, label)
    )


def finished(service: Service, case_name: str, study_name: str, given: Mapping[str, Any]) -> Report:
    """A report that the page shows, and that is therefore in the cache."""
    job = start(service, case_name, study_name, given)
    if not job.wait(_PATIENCE_SECONDS).finished:
        job.cancel()
        raise GlassgraphError("The server no longer has this result. Run the study again.")
    return job.result()


@dataclass(frozen=True)
class Listed:
    index: str
    title: str
    name: str | None


def behind(case: Case, report: Report, table: object, row: object) -> tuple[list[Listed], int]:
    """The first of the predictions that a table's row stands for, and how many there are."""
    rows = report.behind.get(table, ()) if isinstance(table, str) else ()
    indices: list[Index] = list(rows[row]) if isinstance(row, int) and 0 <= row < len(rows) else []
    listed = [Listed(format_index(i), title_of(case, i), name_of(case, i)) for i in indices[:MOST_LISTED]]
    return listed, len(indices)


def target_behind(case: Case, report: Report, row: Mapping[Any, Any]) -> str | None:
    """The label or output that a table's row is about, or else the one that the study was asked about."""
    if not targets.has_several(case):
        return None
    own = [row[name] for name in ("target", "output", "label") if row.get(name) in case.class_names]
    asked = [report.settings.get(name) for name in ("target", "output")]
    target = targets.chosen(case, next((given for given in own + asked if given is not None), None))
    return None if target is None else str(target)
