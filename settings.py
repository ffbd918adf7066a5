"""Settings, read from `GLASSGRAPH_*` environment variables."""

from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from .errors import GlassgraphError

Secret = Annotated[str | None, Field(min_length=16, repr=False)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="GLASSGRAPH_", env_ignore_empty=True, frozen=True, str_strip_whitespace=True
    )

    home: Path = Field(default_factory=lambda: user_data_path("glassgraph", appauthor=False))
    """Holds stored bundles, fitted gates and the cache."""
    data: Path | None = None
    """A folder that holds public data sets. It is only read."""
    downloads: Path | None = None
    """Where downloaded data sets are kept; by default, in the user's cache folder."""
    offline: bool = False
    """Never download."""
    memory_mb: PositiveInt = 256
    """Working memory for one batch of an explanation; larger jobs run in chunks."""
    max_work: PositiveInt = 200_000_000_000
    """The most values that one explanation may compute, over all its model runs."""
    read_only: bool = False
    """For public demos: visitors can look and explain, but neither upload, train nor store."""
    upload_mb: PositiveInt = 200
    """The largest request that the server reads, and so the largest upload."""
    queue_limit: Annotated[int, Field(ge=1, le=256)] = 64
    """How many unfinished jobs of each priority there may be. Past it, the answer is "busy"."""
    cache_mb: NonNegativeInt = 1024
    """The most disk that cached results take. With 0, they are kept in memory only."""
    token: Secret = None
    """What every visitor must show. A server that others can reach makes one up if there is none."""
    hosts: Annotated[tuple[str, ...], NoDecode] = ()
    """The names, separated by commas, under which browsers reach the server."""
    prefix: Annotated[str, Field(pattern=r"^/([\w~-][\w.~-]*/)*$")] = "/"
    """The path under which a reverse proxy offers the server."""
    redis_url: Annotated[str | None, Field(pattern=r"^rediss?://", repr=False)] = None
    """With it, jobs run on workers, and the cache lives in Redis."""
    secret: Secret = None
    """Signs what the server and its workers pass through Redis; by default, a file in `home`."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("home")
    @classmethod
    def _expanded(cls, given: Path) -> Path:
        return given.expanduser().absolute()

    @field_validator("hosts", mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        if not isinstance(given, str):
            return given
        if "/" in given or "*" in given:
            raise ValueError("give names such as lab.example.org, with no scheme, path or wildcard")
        return given.lower().replace(",", " ").split()

    @field_validator("prefix", mode="before")
    @classmethod
    def _between_slashes(cls, given: str) -> str:
        return f"/{given.strip().strip('/')}/".replace("//", "/")

    @field_validator("log_level", mode="before")
    @classmethod
    def _lower_case(cls, given: str) -> str:
        return given.lower()

    @property
    def bundles(self) -> Path:
        return self.home / "bundles"

    @property
    def gates(self) -> Path:
        return self.home / "gates"

    @property
    def cache(self) -> Path:
        return self.home / "cache"


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        shown = repr(problem["input"]) if Settings.model_fields[name].repr else "not valid"
        reason = problem["msg"].removeprefix("Value error, ")
        raise GlassgraphError(
            f"GLASSGRAPH_{name.upper()} is {shown}. {reason[0].upper()}{reason[1:]}."
        ) from None
