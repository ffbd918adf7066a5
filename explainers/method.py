"""How a method declares itself. Forms, flags, docs and the applicability report all come from this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import torch
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic import Field as setting

from ..engine.field import Field
from ..engine.scores import Scores
from ..engine.trace import Trace
from ..errors import GlassgraphError, unknown

Need = Callable[[Trace], str | None]
"""Says why a method cannot work on a model, if it cannot."""
Model = TypeVar("Model", bound=BaseModel)
Run = TypeVar("Run", bound=Callable[[Field, Any], Scores])

Seed = Annotated[int, setting(ge=0, le=2**32, description="The same seed gives the same result.")]
Paired = Annotated[bool, setting(description="Treat the two directions of an undirected edge as one.")]


class MethodSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def allows_many(self) -> bool:
        """False where these settings need a field of one target, though the method could take many."""
        return True


@dataclass(frozen=True)
class Method:
    name: str
    run: Callable[[Field, Any], Scores]
    title: str
    meaning: str
    """What the scores mean, as a legend says it."""
    paper: str = ""
    settings: type[MethodSettings] = MethodSettings
    signed: bool = True
    unit: str = "output"
    cost: Literal["instant", "batched", "optimised"] = "batched"
    random: bool = False
    intrinsic: bool = False
    local: bool = True
    agnostic: bool = False
    needs: tuple[Need, ...] = ()
    perturbs: bool = True
    """Whether it runs the model on changed inputs."""
    takes_many: bool = False
    """Whether `run` can be given a field of many targets."""
    replays: bool = True
    """False if its scores do not come from running the model on the field, so that no run can go wrong."""

    def obstacle(self, trace: Trace) -> str | None:
        trace = trace.replayed if self.perturbs else trace
        return trace.remember(
            self.needs, lambda: next(filter(None, (need(trace) for need in self.needs)), None)
        )

    def require(self, trace: Trace) -> None:
        if reason := self.obstacle(trace):
            raise GlassgraphError(f"{self.name} {reason}. See which methods apply with `case.methods()`.")

    def check(self, field: Field) -> None:
        """Checks the field's output, unless the method has. One that replays nothing is checked once."""

        def replay() -> None:
            with torch.no_grad():
                field.checked(field.program().run())

        if not self.replays:
            field.trace.remember(Method.check, replay)
        elif not field.is_checked:
            replay()

    def configure(self, given: Mapping[str, Any]) -> MethodSettings:
        return configured(self.name, self.settings, given)


def configured(owner: str, kind: type[Model], given: Mapping[str, Any]) -> Model:
    """The settings of a method or a study, or one message on the first that is wrong."""
    try:
        return kind(**given)
    except ValidationError as error:
        problem = error.errors()[0]
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        raise unknown(f"{owner} setting", name, kind.model_fields)
    raise GlassgraphError(f"{owner} cannot take {name}={problem['input']!r}. {problem['msg']}.")


METHODS: dict[str, Method] = {}


def register(name: str, **declaration: Any) -> Callable[[Run], Run]:
    """Adds `run(field, settings) -> Scores` as a method. The keywords are those of `Method`."""

    def add(run: Run) -> Run:
        if (
            name in METHODS
            and METHODS[name].run.__module__.startswith(__package__ or "")
            and not _is_adapter(name)
        ):
            raise GlassgraphError(f"{name!r} is a built-in method. Choose another name.")
        defaults: dict[str, Any] = {"title": name, "meaning": (run.__doc__ or name).strip().splitlines()[0]}
        METHODS[name] = Method(name, run, **defaults | declaration)
        return run

    return add


def _is_adapter(name: str) -> bool:
    return METHODS[name].run.__module__.endswith(".pyg")


def find(name: str) -> Method:
    if not isinstance(name, str) or name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]
