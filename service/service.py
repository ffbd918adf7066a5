"""The one object that the dashboard talks to."""

from collections.abc import Sequence

from ..case import Case
from ..errors import GlassgraphError
from ..explanation import Explanation
from ..settings import read_settings
from .cache import ResultCache
from .cases import OpenCases
from .jobs import JobQueue
from .results import Results
from .scene import Request, Scene, build_scene
from .subject import Subject
from .tabs import TabJobs
from .view import View
from .workers import Workers


class Service:
    def __init__(self, cases: Sequence[Case | str] = (), cache: ResultCache | None = None) -> None:
        self.settings = read_settings()
        self.cases = OpenCases(cases)
        self.workers = Workers()
        self.results = Results(cache or ResultCache(), self.workers)
        self.jobs = JobQueue(self.settings.queue_limit)
        self._tabs: TabJobs[Explanation] = TabJobs(self.jobs)

    def subject(self, sent: object) -> Subject:
        """Checks a view that a browser sent, as a mapping or as an address's query."""
        view = View.read(sent)
        name = view.case or self.cases.default
        return Subject.of(self.cases.open(name), view.model_copy(update={"case": name}))

    def scene(self, sent: object, request: Request) -> Scene:
        return build_scene(self.subject(sent), request, self.results, self._tabs)

    def require_writable(self, action: str) -> None:
        """Call before anything that stores, such as `require_writable("Uploading")`."""
        if self.settings.read_only:
            raise GlassgraphError(
                f"{action} is turned off: this server is read-only. Run your own Glassgraph."
            )

    def close(self) -> None:
        self.jobs.close()
